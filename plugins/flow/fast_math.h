/* Approximations built from basic arithmetic, which vectorise and give the same bits on every
 * platform. */
#ifndef FLOW_FAST_MATH_H
#define FLOW_FAST_MATH_H

#include <headrace/numbers.h>

/* NaN becomes `low`. */
static inline float clamp_float(float value, float low, float high)
{
    value = value > low ? value : low;
    return value < high ? value : high;
}

static inline float lerp(float from, float to, float fraction)
{
    return from + fraction * (to - from);
}

/* For positive x; the error is below 3e-6 down to 2^-8. With x = m * 2^e and m near 1, it evaluates
 * the series of 2 atanh((m - 1) / (m + 1)). */
static inline float fast_log2(float x)
{
    int32_t exponent = (int32_t)(hr_float_bits(x) - hr_float_bits((float)M_SQRT1_2)) >> 23;
    float m = hr_float_of_bits(hr_float_bits(x) - ((uint32_t)exponent << 23));
    float z = (m - 1) / (m + 1), zz = z * z;
    const float c = (float)(2 * M_LOG2E);
    return (float)exponent + z * c + z * zz * (c / 3 + zz * (c / 5));
}

/* For x from -125 to 125; the relative error is below 4e-6. */
static inline float fast_exp2(float x)
{
    const float rounder = 0x1.8p23f; /* adding it leaves the rounded integer in the low bits */
    float rounded = x + rounder, f = x - (rounded - rounder), ff = f * f;
    const float c1 = (float)M_LN2, c2 = c1 * c1 / 2, c3 = c2 * c1 / 3, c4 = c3 * c1 / 4,
                c5 = c4 * c1 / 5;
    float series = (1 + c1 * f) + ff * ((c2 + c3 * f) + ff * (c4 + c5 * f));
    return hr_float_of_bits(hr_float_bits(series) + (hr_float_bits(rounded) << 23));
}

/* For x from -pi/4 to pi/4; the error is below 4e-7. */
static inline float fast_sin(float x)
{
    float xx = x * x;
    return x * (1 + xx * (-1.0f / 6 + xx * (1.0f / 120 + xx * (-1.0f / 5040))));
}

#endif
