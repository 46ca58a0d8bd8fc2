/* The loops over one row of pixels. Each is compiled once for each instruction set, and gives the
 * same bytes in all. None writes past its output. */
#pragma once

#include <headrace/codec.h>
#include <headrace/pixel_math.h>

/* The resampling kernels may read this many bytes past the end of a source row. */
#define ROW_SLACK HR_CODEC_SLACK

/* Three vectors of eight floats hold whole pixels of 1, 2, 3 or 4 channels. */
#define SCALE_BIAS_PERIOD HR_SUM_LANES
#define MAX_CHANNEL_COUNT 4

/* Element i becomes in * gain[i % SCALE_BIAS_PERIOD] + bias[i % SCALE_BIAS_PERIOD]. */
typedef struct {
    float gain[SCALE_BIAS_PERIOD], bias[SCALE_BIAS_PERIOD];
    bool clamp; /* a float32 result, to [0, 1] */
} scale_bias_table;

#define SHIFT_PERIOD 96

/* The same for whole levels of uint8 and a gain of 1. Of `increment` and `decrement`, one is 0. */
typedef struct {
    uint8_t increment[SHIFT_PERIOD], decrement[SHIFT_PERIOD];
} level_shift;

/* How to resample one axis: output i is the weighted sum of `count` inputs from first[i] on. */
typedef struct {
    int64_t outputs;
    int32_t count;
    size_t weights_size; /* the bytes of each output's weights */
    int32_t *first;
    void *weights;
} taps;

/* Positions between two pixels are quantised to this many phases. */
#define PHASE_BITS 10
#define PHASES (1 << PHASE_BITS)

/* Points along a line through an image, at each of which 4 x 4 pixels are filtered. */
typedef struct {
    const uint8_t *pixels;
    size_t stride;
    const int16_t (*weights)[4]; /* by phase */
    int64_t x, y, dx, dy;        /* of the first tap, with 32 fraction bits that give the phase */
} sample_line;

static inline uint32_t get_phase(int64_t position)
{
    return (uint32_t)position >> (32 - PHASE_BITS);
}

static inline const uint8_t *get_first_tap(const sample_line *line, size_t channels)
{
    return line->pixels + (size_t)(line->y >> 32) * line->stride +
           (size_t)(line->x >> 32) * channels;
}

/* The source points of a row of a warp: pixel i samples (x + dx * c, y + dy * c) / (w + dw * c),
 * where c is first_column + i. */
typedef struct {
    double first_column, x, y, w, dx, dy, dw;
    double width, height; /* of the source image */
    double shift;         /* from a point to its first tap, which is at the integer part */
    /* A buffer holds the taps from (origin_x, origin_y) on, with `stride` pixels in a row. A point
     * outside the image takes the tap (origin_x, fill_y). */
    int32_t origin_x, origin_y, fill_y, stride;
} projected_line;

constexpr int32_t FRACTION_ONE = 1 << 15;

typedef struct {
    const void *pixels;     /* with ROW_SLACK */
    size_t stride;          /* in pixels */
    const int32_t *indices; /* of each point's top left tap among `pixels` */
    /* Each point's distance from that tap, in units of 1 / FRACTION_ONE: x in the low 16 bits, and
     * y in the high ones. */
    const uint32_t *fractions;
    size_t count;
} sample_points;

/* `hue` is added, in revolutions. The others are factors, whose results are clamped. */
typedef struct {
    float hue, saturation, value;
} hsv_change;

/* A horizontal kernel resamples one row. A vertical one combines `size` elements of `count` rows.
 */
typedef void horizontal_kernel(void *out, const void *in, const taps *columns, int64_t channels);
typedef void vertical_kernel(void *out, const void *const *rows, const void *weights, int32_t count,
                             size_t size);

typedef struct {
    const char *name;

    /* From uint8 or float32 to those, float16 or bfloat16. With one type, `out` may be `in`. */
    void (*apply_scale_bias)(void *out, hr_dtype out_type, const void *in, hr_dtype in_type,
                             size_t size, const scale_bias_table *table);
    void (*shift_levels)(void *out, const void *in, size_t size, const level_shift *by);
    /* a * fraction + b * (1 - fraction) */
    void (*blend_float)(float *out, const float *a, const float *b, size_t size, float fraction);
    void (*blend_uint8)(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t size,
                        float fraction);
    /* Adds element i to sums[i % SCALE_BIAS_PERIOD]. */
    void (*sum_floats)(double *sums, const float *in, size_t size);
    void (*sum_levels)(double *sums, const uint8_t *in, size_t size);
    /* Of RGB pixels. */
    void (*rotate_hue)(float *out, const float *in, size_t pixels, float revolutions);
    void (*scale_saturation)(float *out, const float *in, size_t pixels, float factor);
    void (*convert_to_grey)(float *out, const float *in, size_t pixels);

    /* Pillow's grey of uint8 RGB pixels, in all three channels. */
    void (*compute_luma)(uint8_t *out, const uint8_t *in, size_t pixels);
    /* Pillow's SMOOTH filter at the middle row, except at its first and last pixel. */
    void (*smooth_row)(uint8_t *out, const uint8_t *const rows[3], size_t size, size_t channels);
    /* base_image + factor * (in - base_image), rounded down and clamped. */
    void (*enhance_row)(uint8_t *out, const uint8_t *in, const uint8_t *base_image, size_t size,
                        float factor);
    void (*sample_along_line)(uint8_t *out, const sample_line *line, size_t pixels,
                              size_t channels);

    /* Of uint8 RGB pixels. */
    void (*change_hsv)(uint8_t *out, const uint8_t *in, size_t pixels, hsv_change change);

    /* Computes the `indices` and `fractions` of sample_points. */
    void (*locate_points)(int32_t *indices, uint32_t *fractions, const projected_line *line,
                          int32_t count);
    /* Copies each point's first tap. */
    void (*gather_points)(void *out, const sample_points *points, size_t pixel_size);
    /* Bilinear, from 2 x 2 taps. */
    void (*interpolate_points_uint8)(void *out, const sample_points *points, size_t channels);
    void (*interpolate_points_float)(void *out, const sample_points *points, size_t channels);

    horizontal_kernel *horizontal_float, *horizontal_uint8;
    vertical_kernel *vertical_float, *vertical_uint8;
    /* For two taps: vertically from uint8 to int16_t, and then horizontally back to uint8. */
    vertical_kernel *vertical_wide;
    horizontal_kernel *horizontal_wide;

    void (*reverse_pixels)(void *out, const void *in, size_t pixels, size_t pixel_size);
    /* Puts channel c of the pixels at out + c * plane_size. */
    void (*split_channels)(void *out, size_t plane_size, const void *in, size_t pixels,
                           size_t channels, size_t element_size);
    /* Copies without filling the cache. Other threads see the bytes after `end_stream`. */
    void (*stream_bytes)(void *out, const void *in, size_t size);
    void (*end_stream)(void);
} kernels;

extern const kernels kernels_baseline, kernels_avx2;

/* Returns the fastest kernels that this processor supports. */
static inline const kernels *select_kernels(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return &kernels_avx2;
#endif
    return &kernels_baseline;
}
