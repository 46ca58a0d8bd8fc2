/* The arithmetic of the image operations, since ABI 1.1. The vision plugin's loops and the GPU
 * kernels both call these, so they give the same bytes. Compile without fused multiply-adds. */
#ifndef HEADRACE_PIXEL_MATH_H
#define HEADRACE_PIXEL_MATH_H

#include <headrace/numbers.h>

#define HR_PIXEL_FUNCTION static inline HR_HOST_DEVICE

/* ---- Levels and types ---- */

/* As x86's instructions: if either argument is NaN, both return `b`. */
HR_PIXEL_FUNCTION float hr_max_float(float a, float b)
{
    return a > b ? a : b;
}

HR_PIXEL_FUNCTION float hr_min_float(float a, float b)
{
    return a < b ? a : b;
}

HR_PIXEL_FUNCTION float hr_clamp_unit(float value)
{
    return hr_min_float(1, hr_max_float(0, value));
}

HR_PIXEL_FUNCTION uint8_t hr_clamp_level(int32_t level)
{
    return (uint8_t)HR_MIN(HR_MAX(level, 0), 255);
}

/* Rounds a value in [0, 255] half to even: adding 2^23 leaves the result in the lowest bits. */
HR_PIXEL_FUNCTION uint8_t hr_round_level(float value)
{
    return (uint8_t)hr_float_bits(value + 0x1p23f);
}

/* Returns element `i` of an array of uint8 or float32. */
HR_PIXEL_FUNCTION float hr_load_element(const void *in, hr_dtype dtype, size_t i)
{
    return dtype == HR_UINT8 ? (float)((const uint8_t *)in)[i] : ((const float *)in)[i];
}

/* Sets element `i` of an array of uint8, float32, float16 or bfloat16. */
HR_PIXEL_FUNCTION void hr_store_element(void *out, hr_dtype dtype, size_t i, float value)
{
    if (dtype == HR_UINT8)
        ((uint8_t *)out)[i] = hr_round_level(hr_min_float(hr_max_float(value, 0), 255));
    else if (dtype == HR_FLOAT32)
        ((float *)out)[i] = value;
    else
        ((uint16_t *)out)[i] = dtype == HR_FLOAT16 ? hr_to_float16(value) : hr_to_bfloat16(value);
}

/* ---- Resampling ---- */

/* A weight for uint8 pixels is an int16_t with HR_WEIGHT_BITS fraction bits. Pillow's filters need
 * HR_FINE_BITS more, which a second list holds, after the first. */
#define HR_WEIGHT_BITS 14
#define HR_FINE_BITS 8
#define HR_SUM_BITS (HR_WEIGHT_BITS + HR_FINE_BITS)
#define HR_SUM_HALF (1 << (HR_SUM_BITS - 1))

/* Returns the length of each of the two lists, which are padded with zeros. */
HR_PIXEL_FUNCTION int32_t hr_pad_tap_count(int32_t count)
{
    return (count + 3) / 4 * 4;
}

HR_PIXEL_FUNCTION int32_t hr_get_full_weight(const int16_t *weights, int32_t count, int32_t tap)
{
    return weights[tap] * (1 << HR_FINE_BITS) + weights[hr_pad_tap_count(count) + tap];
}

/* `sum` is HR_SUM_HALF plus the products of levels and full weights. */
HR_PIXEL_FUNCTION uint8_t hr_sum_to_level(int32_t sum)
{
    return hr_clamp_level(sum >> HR_SUM_BITS);
}

/* Between the two passes of a two-tap filter, an int16_t holds a level with this many fraction
 * bits. */
#define HR_WIDE_BITS 7

HR_PIXEL_FUNCTION int16_t hr_interpolate_to_wide(uint8_t a, uint8_t b, int16_t b_weight)
{
    int32_t delta = (b - a) * (1 << HR_WIDE_BITS) * b_weight;
    return (int16_t)((a << HR_WIDE_BITS) +
                     ((delta + (1 << (HR_WEIGHT_BITS - 1))) >> HR_WEIGHT_BITS));
}

/* Rounds through float, so that ties go to even: halving an image produces many. */
HR_PIXEL_FUNCTION uint8_t hr_interpolate_from_wide(int16_t a, int16_t b, const int16_t weights[2])
{
    return hr_round_level((float)(a * weights[0] + b * weights[1]) *
                          (1.0f / (1 << (HR_WEIGHT_BITS + HR_WIDE_BITS))));
}

/* ---- Blending ---- */

HR_PIXEL_FUNCTION float hr_blend_floats(float a, float b, float a_weight)
{
    return a * a_weight + b * (1 - a_weight);
}

/* Returns `weight` with 15 fraction bits, for hr_blend_levels. */
HR_PIXEL_FUNCTION int16_t hr_quantize_blend_weight(float weight)
{
    return (int16_t)hr_min_float(rintf(weight * 0x1p15f), INT16_MAX);
}

HR_PIXEL_FUNCTION uint8_t hr_blend_levels(uint8_t a, uint8_t b, int16_t a_weight)
{
    return (uint8_t)(b + (((a - b) * a_weight + (1 << 14)) >> 15));
}

/* ---- Colour ---- */

typedef struct hr_rgb {
    float r, g, b;
} hr_rgb;

/* ITU-R 601 luma, rounded as Pillow does. The weights sum to 2^16, so grey is unchanged. */
HR_PIXEL_FUNCTION uint32_t hr_compute_luma(uint32_t r, uint32_t g, uint32_t b)
{
    return (r * 19595 + g * 38470 + b * 7471 + 0x8000) >> 16;
}

/* Returns one RGB channel of a CMYK pixel whose inks are stored inverted, as Adobe's are. */
HR_PIXEL_FUNCTION uint8_t hr_convert_ink(uint32_t ink, uint32_t black)
{
    return (uint8_t)((ink * black + 127) / 255);
}

/* TensorFlow's weights. */
HR_PIXEL_FUNCTION float hr_compute_grey(hr_rgb pixel)
{
    return pixel.r * 0.2989f + pixel.g * 0.587f + pixel.b * 0.114f;
}

HR_PIXEL_FUNCTION float hr_get_max_channel(hr_rgb pixel)
{
    return hr_max_float(hr_max_float(pixel.r, pixel.g), pixel.b);
}

HR_PIXEL_FUNCTION float hr_get_chroma(hr_rgb pixel)
{
    return hr_get_max_channel(pixel) - hr_min_float(hr_min_float(pixel.r, pixel.g), pixel.b);
}

/* Returns how far a channel lies below the maximum, as a fraction of the chroma, at a hue of
 * [0, 18) sixths of a revolution. */
HR_PIXEL_FUNCTION float hr_get_hue_depth(float sixths)
{
    sixths -= sixths >= 6 ? 6.0f : 0.0f;
    sixths -= sixths >= 6 ? 6.0f : 0.0f;
    return hr_min_float(hr_max_float(hr_min_float(sixths, 4 - sixths), 0), 1);
}

HR_PIXEL_FUNCTION hr_rgb hr_rotate_hue(hr_rgb pixel, float revolutions)
{
    const float max = hr_get_max_channel(pixel), chroma = hr_get_chroma(pixel);
    float delta = pixel.g == max ? pixel.b - pixel.r : pixel.r - pixel.g;
    float sector = pixel.g == max ? 2.0f : 4.0f;
    delta = pixel.r == max ? pixel.g - pixel.b : delta;
    sector = pixel.r == max ? 0.0f : sector;
    const float sixths =
        sector + delta / hr_max_float(chroma, 0x1p-126f) + 6 * (revolutions - floorf(revolutions));
    const hr_rgb result = {max - chroma * hr_get_hue_depth(sixths + 5),
                           max - chroma * hr_get_hue_depth(sixths + 3),
                           max - chroma * hr_get_hue_depth(sixths + 1)};
    return result;
}

HR_PIXEL_FUNCTION hr_rgb hr_scale_saturation(hr_rgb pixel, float factor)
{
    const float max = hr_get_max_channel(pixel), chroma = hr_get_chroma(pixel);
    /* At max / chroma, the smallest channel reaches 0. */
    const float scale =
        hr_max_float(hr_min_float(max / hr_max_float(chroma, 0x1p-126f), factor), 0);
    const hr_rgb result = {max - (max - pixel.r) * scale, max - (max - pixel.g) * scale,
                           max - (max - pixel.b) * scale};
    return result;
}

/* A row is summed in this many interleaved float32 lanes, which hold whole pixels of 1 to 4
 * channels. Each lane is then summed over the rows, and each channel over its lanes, in float64. */
#define HR_SUM_LANES 24

/* Scales the contrast of `value * gain + bias` by `factor`. */
typedef struct hr_contrast {
    double gain, bias, factor;
} hr_contrast;

/* The result is value * gain * factor plus this bias. */
HR_PIXEL_FUNCTION double hr_get_contrast_bias(hr_contrast change, double sum, int64_t pixel_count)
{
    return change.bias + change.gain * (sum / (double)pixel_count) * (1 - change.factor);
}

#endif
