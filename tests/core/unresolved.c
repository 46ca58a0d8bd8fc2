/* A plugin that a lazy loader would accept, and that would then kill the process. */
#include <headrace/plugin.h>

const char *a_function_that_nobody_has(void);

static const char *details(void)
{
    return a_function_that_nobody_has();
}

HR_PLUGIN(.name = "unresolved", .version = "1", .details = details);
