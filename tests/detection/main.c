#include "tests.h"

int main(void)
{
    return RUN_CASES("detection", make_pack_tests(), make_pipeline_tests());
}
