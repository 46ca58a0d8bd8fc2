#include "tests.h"

int main(void)
{
    TCase *cases[] = {jpeg_tests(), entropy_tests(), metadata_tests(), png_tests(), nullptr};
    for (size_t i = 0; cases[i]; i++)
        tcase_add_checked_fixture(cases[i], nullptr, reset_worker);
    return run_cases("codecs", cases);
}
