#include "tests.h"

int main(void)
{
    return RUN_CASES("records", make_tfrecord_tests(), make_tfds_tests());
}
