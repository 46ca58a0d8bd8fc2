/* This file is compiled once for each instruction set, with KERNELS set to the name of its function
 * table. The loops are short and branch-free, so that the compiler vectorises them. */
#include "kernels.h"
#include "fast_math.h"
#include "flow.h"

/* Forces inlining, so that a function is specialised for its constant arguments. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef float float4 __attribute__((vector_size(16)));
typedef double double4 __attribute__((vector_size(32)));

/* Rounds `count` up to a multiple of NOISE_LANES, so that vector loops need no remainder. */
static inline int32_t round_up_count(int32_t count)
{
    return (count + NOISE_LANES - 1) & -NOISE_LANES;
}

/* `offset` may be outside the array. */
static inline void prefetch(const uint8_t *data, int64_t offset)
{
    __builtin_prefetch((const void *)((uintptr_t)data + (uintptr_t)offset));
}

/* ---- Positions ---- */

static constexpr int32_t SPAN_CENTER = SPAN_LENGTH / 2;

/* Source coordinates along one axis, relative to `base`, a pixel near the span's centre. */
typedef struct {
    int32_t base;
    float center, step, low, high;
} axis;

static inline axis make_axis(double start, double step, int32_t size)
{
    double center = start + step * SPAN_CENTER;
    int32_t base = (int32_t)clamp_float((float)center, 0, (float)(size - 1));
    return (axis){base, (float)(center - base), (float)step, (float)-base,
                  (float)(size - 1 - base)};
}

static inline float get_coordinate(axis a, int32_t i)
{
    return clamp_float(a.center + (float)(i - SPAN_CENTER) * a.step, a.low, a.high);
}

static inline float round_down(float value)
{
#if defined __x86_64__ && !defined __SSE4_1__
    float rounded = (float)(int32_t)value;
    return rounded > value ? rounded - 1 : rounded;
#else
    return floorf(value);
#endif
}

/* For each pixel: the index of the top-left source pixel of its 2 x 2 neighbourhood, and the
 * bilinear weights. */
typedef struct {
    alignas(32) int32_t corner[SPAN_LENGTH];
    float right[SPAN_LENGTH], below[SPAN_LENGTH];
    int64_t prefetch_distance;
} footprints;

static void compute_footprints(footprints *restrict out, const stored_array *image,
                               const pixel_span *span)
{
    out->prefetch_distance = span->prefetch_distance;
    axis x_axis = make_axis(span->start.x, span->step.x, image->width);
    axis y_axis = make_axis(span->start.y, span->step.y, image->height);
    int32_t width = image->width, base = y_axis.base * width + x_axis.base,
            count = round_up_count(span->count);
    for (int32_t i = 0; i < count; i++) {
        float x = get_coordinate(x_axis, i), y = get_coordinate(y_axis, i);
        float left = round_down(HR_MIN(x, x_axis.high - 1));
        float top = round_down(HR_MIN(y, y_axis.high - 1));
        out->corner[i] = base + (int32_t)top * width + (int32_t)left;
        out->right[i] = x - left;
        out->below[i] = y - top;
    }
}

/* ---- Images. All types are interpolated on the 0-255 scale, for identical results. ---- */

static inline float extract_byte(uint32_t word, int byte)
{
    return (float)(int32_t)(word >> 8 * byte & 0xff);
}

static void warp_uint8(planes *restrict out, const stored_array *image, const footprints *footprint,
                       int32_t count)
{
    /* A word holds a left pixel in its first three bytes, and a right one in its last three. */
    alignas(32) uint32_t top_left[SPAN_LENGTH], top_right[SPAN_LENGTH], bottom_left[SPAN_LENGTH],
        bottom_right[SPAN_LENGTH];
    const uint8_t *top = image->data, *bottom = top + 3 * (size_t)image->width;
    for (int32_t i = 0; i < count; i++) {
        size_t offset = 3 * (size_t)footprint->corner[i];
        memcpy(&top_left[i], top + offset, 4);
        memcpy(&top_right[i], top + offset + 2, 4);
        memcpy(&bottom_left[i], bottom + offset, 4);
        memcpy(&bottom_right[i], bottom + offset + 2, 4);
    }
    for (int32_t i = 0; i < count; i++)
        for (int c = 0; c < 3; c++) {
            float below = footprint->below[i];
            float left = lerp(extract_byte(top_left[i], c), extract_byte(bottom_left[i], c), below);
            float right = lerp(extract_byte(top_right[i], c + 1),
                               extract_byte(bottom_right[i], c + 1), below);
            out->channel[c][i] = lerp(left, right, footprint->right[i]) / 255;
        }
}

ALWAYS_INLINE float4 load_four_levels(const uint8_t *data, hr_dtype dtype, double to_levels)
{
    if (dtype == HR_FLOAT32) {
        float4 values;
        memcpy(&values, data, sizeof values);
        return values * (float)to_levels;
    }
    double4 values;
    memcpy(&values, data, sizeof values);
    return __builtin_convertvector(values * to_levels, float4);
}

ALWAYS_INLINE bool warp_floats(planes *restrict out, const stored_array *image, hr_dtype dtype,
                               const footprints *footprint, int32_t count)
{
    size_t size = hr_dtype_size(dtype);
    int64_t prefetch_distance = 3 * (int64_t)size * footprint->prefetch_distance;
    const uint8_t *top = image->data, *bottom = top + 3 * size * (size_t)image->width;
    double to_levels = image->to_levels;
    float4 pixels[SPAN_LENGTH];
    for (int32_t i = 0; i < count; i++) {
        size_t offset = 3 * size * (size_t)footprint->corner[i];
        prefetch(top + offset, prefetch_distance);
        float4 left = load_four_levels(top + offset, dtype, to_levels);
        float4 right = load_four_levels(top + offset + 2 * size, dtype, to_levels);
        left += footprint->below[i] * (load_four_levels(bottom + offset, dtype, to_levels) - left);
        right += footprint->below[i] *
                 (load_four_levels(bottom + offset + 2 * size, dtype, to_levels) - right);
        right = (float4){right[1], right[2], right[3], right[0]};
        pixels[i] = left + footprint->right[i] * (right - left);
    }
    const float *levels = (const float *)pixels;
    int32_t in_range = 1;
    for (int32_t i = 0; i < count; i++)
        for (int c = 0; c < 3; c++) {
            float value = levels[4 * i + c] / 255;
            in_range &= fabsf(value - 0.5f) < 0.501f;
            out->channel[c][i] = value;
        }
    return in_range;
}

static bool warp(planes *out, const stored_array *image, const pixel_span *span)
{
    footprints footprint;
    compute_footprints(&footprint, image, span);
    if (image->dtype == HR_FLOAT64)
        return warp_floats(out, image, HR_FLOAT64, &footprint, round_up_count(span->count));
    if (image->dtype == HR_FLOAT32)
        return warp_floats(out, image, HR_FLOAT32, &footprint, round_up_count(span->count));
    warp_uint8(out, image, &footprint, round_up_count(span->count));
    return true;
}

static void adjust_color(planes *restrict pixels, int32_t count, const color_params *params)
{
    const color_params t = *params;
    const float black = t.gamma > 0 ? 0 : t.gamma < 0 ? INFINITY : 1;
    count = round_up_count(count);
    for (int32_t i = 0; i < count; i++) {
        float sum = 0, scaled_sum = 0.01f;
        for (int c = 0; c < 3; c++) {
            sum += pixels->channel[c][i];
            scaled_sum += pixels->channel[c][i] * t.color[c];
        }
        for (int c = 0; c < 3; c++)
            pixels->channel[c][i] =
                clamp_float(pixels->channel[c][i] * t.color[c] * (sum / scaled_sum), 0, 1);
    }
    for (int c = 0; c < 3; c++) {
        float *values = pixels->channel[c];
        alignas(32) float powers[SPAN_LENGTH];
        for (int32_t i = 0; i < count; i++)
            powers[i] = fast_log2(values[i]);
        for (int32_t i = 0; i < count; i++)
            powers[i] = fast_exp2(clamp_float(t.gamma * powers[i], -125, 125));
        for (int32_t i = 0; i < count; i++) {
            float power = values[i] > 0 ? powers[i] : black;
            values[i] = clamp_float(0.5f + t.contrast * (power + (t.brightness - 0.5f)), 0, 1);
        }
    }
}

/* Blackman and Vigna's xoshiro128+ in each lane. Its lowest bits are the weakest. */
static void generate_bits(uint32_t *restrict out, int32_t count, noise_state *restrict state)
{
    for (int32_t i = 0; i < count; i += NOISE_LANES)
#pragma GCC unroll 1 /* or it is unrolled before it can be vectorised */
        for (int lane = 0; lane < NOISE_LANES; lane++) {
            uint32_t a = state->word[0][lane], b = state->word[1][lane];
            uint32_t c = state->word[2][lane] ^ a, d = state->word[3][lane];
            out[i + lane] = a + d;
            d ^= b;
            state->word[0][lane] = a ^ d;
            state->word[1][lane] = b ^ c;
            state->word[2][lane] = c ^ b << 9;
            state->word[3][lane] = d << 11 | d >> 21;
        }
}

/* Box-Muller transform: a radius and an angle give two normal values. The radius reaches 6.6 sigma.
 * The angle covers 180 degrees, and a random sign covers the rest. */
static void add_noise(planes *restrict pixels, int32_t count, float sigma, noise_state *state)
{
    int32_t pairs = round_up_count(count) / 2;
    alignas(32) uint32_t bits[SPAN_LENGTH] = {};
    float scale = sigma * sigma * (float)(-2 * M_LN2);
    for (int c = 0; c < 3; c++) {
        alignas(32) float logs[SPAN_LENGTH / 2], half_sines[SPAN_LENGTH / 2];
        const uint32_t *angle_bits = bits + pairs;
        generate_bits(bits, 2 * pairs, state);
        for (int32_t i = 0; i < pairs; i++)
            logs[i] = fast_log2((float)(int32_t)(bits[i] >> 1 | 1) * 0x1p-31f);
        for (int32_t i = 0; i < pairs; i++)
            half_sines[i] =
                fast_sin((float)(int32_t)(angle_bits[i] << 1) * (float)(M_PI_4 / 0x1p31));
        float *restrict first = pixels->channel[c], *restrict second = first + pairs;
        for (int32_t i = 0; i < pairs; i++) {
            uint32_t sign = angle_bits[i] & 1u << 31;
            float radius = hr_float_of_bits(hr_float_bits(sqrtf(scale * logs[i])) ^ sign);
            float square = half_sines[i] * half_sines[i];
            first[i] += radius * (1 - 2 * square);
            second[i] += radius * (2 * half_sines[i] * sqrtf(1 - square));
        }
    }
}

static void store(float *restrict out, const planes *pixels, int32_t count)
{
    for (int32_t i = 0; i < count; i++)
        for (int c = 0; c < 3; c++)
            out[3 * i + c] = clamp_float(pixels->channel[c][i], 0, 1);
}

/* ---- Flow ---- */

static void warp_flow(float *restrict out, const stored_array *flow, const pixel_span *span,
                      const flow_transform *params)
{
    axis x_axis = make_axis(span->start.x, span->step.x, flow->width);
    axis y_axis = make_axis(span->start.y, span->step.y, flow->height);
    int32_t width = flow->width, base = y_axis.base * width + x_axis.base, count = span->count;
    alignas(32) int32_t nearest[SPAN_LENGTH];
    for (int32_t i = 0; i < count; i++)
        nearest[i] = base + (int32_t)round_down(get_coordinate(y_axis, i) + 0.5f) * width +
                     (int32_t)round_down(get_coordinate(x_axis, i) + 0.5f);

    alignas(32) float stored[SPAN_LENGTH][2];
    const uint8_t *data = flow->data;
    int64_t prefetch_distance = span->prefetch_distance * (int64_t)sizeof *stored;
    for (int32_t i = 0; i < count; i++) {
        const uint8_t *vector = data + (size_t)nearest[i] * sizeof *stored;
        prefetch(vector, prefetch_distance);
        memcpy(stored[i], vector, sizeof *stored);
    }

    const float x[] = {(float)params->per_u.x, (float)params->per_v.x, (float)params->start.x,
                       (float)params->step.x};
    const float y[] = {(float)params->per_u.y, (float)params->per_v.y, (float)params->start.y,
                       (float)params->step.y};
    for (int32_t i = 0; i < count; i++) {
        float u = stored[i][0], v = stored[i][1];
        float new_u = u * x[0] + v * x[1] + (x[2] + (float)i * x[3]);
        float new_v = u * y[0] + v * y[1] + (y[2] + (float)i * y[3]);
        out[2 * i] = is_flow_known(u, v) ? new_u : UNKNOWN_FLOW;
        out[2 * i + 1] = is_flow_known(u, v) ? new_v : UNKNOWN_FLOW;
    }
}

const flow_kernels KERNELS = {warp, adjust_color, add_noise, store, warp_flow};
