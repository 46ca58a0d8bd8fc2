/* Class lists: looking up each parsed name gives its index. */
#include "fuzz.h"

#include "classes.h"

void try_input(hr_bytes input)
{
    hr_error err = {""};
    hr_call *call = call_reading(input);
    class_list source_classes, list;
    REQUIRE(class_list_make(call, HR_TEXTS("#1", "name"), "source", &source_classes, &err) ==
            HR_OK);
    if (!accepted(class_list_read(call, "file", &source_classes, &list, &err), &err))
        return;
    for (size_t i = 0; i < list.names.count; i++)
        REQUIRE(class_list_find(&list, list.names.items[i]) == (int64_t)i);
}

void prepare(void)
{
    add_seed(LITERAL("\xef\xbb\xbf"
                     "cat\r\n\r\n  sea lion\t\rdog\n"));
    add_seed(LITERAL("# comment\nClass name:\n#1\n"));
}
