/* Kernels over a span of pixels in one row. Each gives the same bytes for every instruction set. */
#ifndef FLOW_KERNELS_H
#define FLOW_KERNELS_H

#include "affine.h"

#include <headrace/types.h>

/* A span is short enough to stay in the cache, and for float32 coordinates within it to be precise.
 */
constexpr int32_t SPAN_LENGTH = 256;
constexpr int32_t NOISE_LANES = 16;

/* An unaligned view into a record: [height, width, 3] of uint8, float32 or float64, or [height,
 * width, 2] of float32. */
typedef struct {
    const uint8_t *data;
    hr_dtype dtype;
    int32_t height, width;
    double to_levels; /* for a float image: the factor that maps white to 255 */
} stored_array;

/* Pixel i of the span samples the source at start + i * step. */
typedef struct {
    point start, step;
    int32_t count;
    int64_t prefetch_distance; /* in pixels; it does not affect the result */
} pixel_span;

/* A span's channels, from 0 to 1. Kernels may compute a few pixels beyond its count. */
typedef struct {
    alignas(32) float channel[3][SPAN_LENGTH];
} planes;

typedef struct {
    float gamma, brightness, contrast, color[3];
} color_params;

/* Independent generators, one for each SIMD lane, with four words of state each. */
typedef struct {
    uint32_t word[4][NOISE_LANES];
} noise_state;

/* At pixel i of the span, the stored (u, v) becomes u * per_u + v * per_v + start + i * step. */
typedef struct {
    point per_u, per_v, start, step;
} flow_transform;

typedef struct {
    /* Bilinear. Returns false if a value is outside the range from 0 to 1. */
    bool (*warp)(planes *out, const stored_array *image, const pixel_span *span);
    void (*adjust_color)(planes *pixels, int32_t count, const color_params *params);
    void (*add_noise)(planes *pixels, int32_t count, float sigma, noise_state *state);
    /* Clamps and interleaves the channels. */
    void (*store)(float *out, const planes *pixels, int32_t count);
    /* Nearest neighbour, so that no two motions blend. */
    void (*warp_flow)(float *out, const stored_array *flow, const pixel_span *span,
                      const flow_transform *params);
} flow_kernels;

extern const flow_kernels flow_kernels_baseline, flow_kernels_avx2;

/* Returns the fastest kernels that this CPU supports. */
static inline const flow_kernels *select_flow_kernels(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return &flow_kernels_avx2;
#endif
    return &flow_kernels_baseline;
}

#endif
