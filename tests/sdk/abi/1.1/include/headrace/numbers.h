/* Single elements of any numeric type, for code that is not worth a loop per type. */
#ifndef HEADRACE_NUMBERS_H
#define HEADRACE_NUMBERS_H

#include <headrace/types.h>

#include <math.h>

static inline HR_HOST_DEVICE uint32_t hr_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float hr_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Both narrowings round to nearest, ties to even, as the hardware does. */
static inline HR_HOST_DEVICE uint16_t hr_to_bfloat16(float value)
{
    uint32_t bits = hr_float_bits(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline HR_HOST_DEVICE uint16_t hr_to_float16(float value)
{
    uint32_t sign = hr_float_bits(value) >> 16 & 0x8000;
    float size = fabsf(value);
    uint32_t bits = hr_float_bits(size);
    if (!(size < 65520.0f))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 | (bits >> 13 & 0x3ff) : 0x7c00));
    if (size < 0x1p-14f) /* adding 0.5 leaves the subnormal, rounded, in the lowest bits */
        return (uint16_t)(sign | (hr_float_bits(size + 0.5f) & 0x7ff));
    return (uint16_t)(sign | (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

static inline float hr_from_float16(uint16_t half)
{
    uint32_t rest = (uint32_t)(half & 0x7fff) << 13;
    float size = (half & 0x7c00) == 0x7c00 ? hr_float_of_bits(rest | 0x7f800000)
                                           : hr_float_of_bits(rest) * 0x1p112f;
    return half & 0x8000 ? -size : size;
}

/* Element `i` of an array. Integers beyond 2^53 lose their last bits. */
static inline double hr_number_at(hr_dtype dtype, const void *data, size_t i)
{
    switch (dtype) {
    case HR_INT8: return ((const int8_t *)data)[i];
    case HR_UINT16: return ((const uint16_t *)data)[i];
    case HR_INT16: return ((const int16_t *)data)[i];
    case HR_UINT32: return ((const uint32_t *)data)[i];
    case HR_INT32: return ((const int32_t *)data)[i];
    case HR_UINT64: return (double)((const uint64_t *)data)[i];
    case HR_INT64: return (double)((const int64_t *)data)[i];
    case HR_FLOAT16: return hr_from_float16(((const uint16_t *)data)[i]);
    case HR_BFLOAT16: return hr_float_of_bits((uint32_t)((const uint16_t *)data)[i] << 16);
    case HR_FLOAT32: return ((const float *)data)[i];
    case HR_FLOAT64: return ((const double *)data)[i];
    default: return ((const uint8_t *)data)[i];
    }
}

/* Whether an integer type holds `value` once its fraction is dropped. Other types hold any. */
static inline bool hr_number_fits(hr_dtype dtype, double value)
{
    if (dtype > HR_INT64)
        return true;
    double span = ldexp(1, 8 * (int)hr_dtype_size(dtype));
    double lowest = dtype % 2 ? -span / 2 : 0;
    return trunc(value) >= lowest && value < lowest + span;
}

/* Sets element `i` to a value that fits. Integer types drop the fraction. */
static inline void hr_number_put(hr_dtype dtype, void *data, size_t i, double value)
{
    switch (dtype) {
    case HR_UINT8: ((uint8_t *)data)[i] = (uint8_t)value; break;
    case HR_INT8: ((int8_t *)data)[i] = (int8_t)value; break;
    case HR_UINT16: ((uint16_t *)data)[i] = (uint16_t)value; break;
    case HR_INT16: ((int16_t *)data)[i] = (int16_t)value; break;
    case HR_UINT32: ((uint32_t *)data)[i] = (uint32_t)value; break;
    case HR_INT32: ((int32_t *)data)[i] = (int32_t)value; break;
    case HR_UINT64: ((uint64_t *)data)[i] = (uint64_t)value; break;
    case HR_INT64: ((int64_t *)data)[i] = (int64_t)value; break;
    case HR_FLOAT16: ((uint16_t *)data)[i] = hr_to_float16((float)value); break;
    case HR_BFLOAT16: ((uint16_t *)data)[i] = hr_to_bfloat16((float)value); break;
    case HR_FLOAT32: ((float *)data)[i] = (float)value; break;
    case HR_FLOAT64: ((double *)data)[i] = value; break;
    default: ((uint8_t *)data)[i] = value != 0; break;
    }
}

#endif
