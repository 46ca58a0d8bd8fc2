#pragma once

#include "support.h"

TCase *make_tfrecord_tests(void);
TCase *make_tfds_tests(void);
