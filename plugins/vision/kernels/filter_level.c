/* One instruction set's filter_kernels, compiled as level.c is. */
#include "filter_kernels.h"

#include <headrace/pixel_math.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define SPECIALISED static inline __attribute__((always_inline))

#include "blur_tmpl.h"
#include "jitter_tmpl.h"

static void solarize(void *out, const void *in, size_t size, hr_dtype dtype, double threshold)
{
    if (dtype == HR_FLOAT32) {
        const float *values = in, limit = (float)(threshold / 255);
        for (size_t i = 0; i < size; i++)
            ((float *)out)[i] = values[i] >= limit ? 1 - values[i] : values[i];
        return;
    }
    const uint8_t *levels = in, limit = (uint8_t)ceil(HR_MIN(HR_MAX(threshold, 0), 255));
    const uint8_t inversion = threshold > 255 ? 0 : 255;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = levels[i] >= limit ? levels[i] ^ inversion : levels[i];
}

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

const filter_kernels JOIN(filter_kernels_, LEVEL) = {blur_window, solarize, apply_jitter, sum_grey};
