#include "tests.h"

int main(void)
{
    return RUN_CASES("video_alignment", pack_tests(), pipeline_tests());
}
