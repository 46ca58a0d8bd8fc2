#include "tests.h"

int main(void)
{
    return RUN_CASES("imagenet", pack_tests(), pipeline_tests(), recipe_tests());
}
