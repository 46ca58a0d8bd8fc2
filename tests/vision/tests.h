/* What the tests of kernels and plans share, beside the codec tests' guarded worker. */
#pragma once

#include "codecs/support.h"

#include <support.h>

#include <check.h>

/* Any uint8, or float32 from 0 to 1. */
static inline void *make_random_elements(hr_dtype dtype, size_t count)
{
    void *elements = allocate_guarded(count * hr_dtype_size(dtype));
    for (size_t i = 0; i < count; i++)
        if (dtype == HR_UINT8)
            ((uint8_t *)elements)[i] = (uint8_t)random_int(0, 255);
        else
            ((float *)elements)[i] = (float)random_int(0, 1000000) / 1000000;
    return elements;
}

TCase *filter_tests(void);
TCase *kernel_tests(void);
TCase *plan_tests(void);
TCase *service_tests(void);
