#include "tests.h"

int main(void)
{
    return RUN_CASES("vision", filter_tests(), kernel_tests(), plan_tests(), service_tests());
}
