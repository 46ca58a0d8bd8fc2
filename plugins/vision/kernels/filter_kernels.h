/* The kernels of blurring, solarizing and torchvision's colour changes, under the rules of
 * kernels.h. They take uint8 or float32. */
#pragma once

#include <headrace/vision.h>

/* Up to this radius, the rounding errors of the uint8 blur sum to less than one level. */
constexpr int MAX_BLUR_RADIUS = 31;

/* One half of a symmetric filter. Entry k weights the sum of the two pixels at distance k, so entry
 * 0 is half of the centre's weight. */
typedef struct {
    float weights[MAX_BLUR_RADIUS + 1];
    int16_t fixed_weights[MAX_BLUR_RADIUS + 1]; /* with 15 fraction bits */
} blur_filter;

typedef enum : uint8_t {
    JITTER_BRIGHTNESS,
    JITTER_CONTRAST,
    JITTER_HUE,
    JITTER_SATURATION
} jitter_kind;

constexpr int MAX_JITTER_STEP_COUNT = 4;

typedef struct {
    struct {
        jitter_kind kind;
        double amount;
    } steps[MAX_JITTER_STEP_COUNT];
    size_t count;
    float mean_grey; /* of the frame as it reaches JITTER_CONTRAST */
} jitter_list;

/* The type of pixels of 1 or 3 channels. */
typedef struct {
    hr_dtype dtype;
    size_t channels;
} pixel_format;

typedef struct {
    /* The function of an hr_neighborhood with equal radii, whose `user` is a blur_filter. */
    void (*blur_window)(const void *filter, const hr_window *window, void *out);
    /* Inverts the elements from the level `threshold` up. `out` may be `in`, here and below. */
    void (*solarize)(void *out, const void *in, size_t size, hr_dtype dtype, double threshold);
    void (*apply_jitter)(void *out, const void *in, size_t pixels, pixel_format format,
                         const jitter_list *list);
    double (*sum_grey)(const void *in, size_t pixels, pixel_format format);
} filter_kernels;

extern const filter_kernels filter_kernels_baseline, filter_kernels_avx2;

static inline const filter_kernels *select_filter_kernels(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &filter_kernels_avx2;
#endif
    return &filter_kernels_baseline;
}
