#include "fast_math.h"
#include "kernels.h"
#include "tests.h"

#include <stdlib.h>

START_TEST(test_fast_math_meets_error_bounds)
{
    for (int i = 0; i <= 100000; i++) {
        float fraction = (float)i / 100000, x = exp2f(-8 * fraction), power = 250 * fraction - 125;
        REQUIRE(fabs(fast_log2(x) - log2((double)x)) < 3e-6 && fast_log2(x) <= 0);
        REQUIRE(fabs(fast_exp2(power) / exp2((double)power) - 1) < 4e-6);
        float angle = (fraction - 0.5f) * (float)M_PI_2;
        REQUIRE(fabs(fast_sin(angle) - sin((double)angle)) < 4e-7);
    }
}
END_TEST

/* Allocates the exact size, unaligned, so that a sanitizer detects any overrun. */
static stored_array make_random_array(hr_rng *rng, hr_dtype dtype, int channels, uint8_t **memory)
{
    stored_array array = {nullptr, dtype, (int32_t)hr_integer(rng, 2, 12),
                          (int32_t)hr_integer(rng, 2, 40), 255};
    size_t count = (size_t)array.height * (size_t)array.width * (size_t)channels;
    size_t size = hr_dtype_size(dtype);
    *memory = malloc(1 + count * size);
    for (size_t i = 0; i < count; i++) {
        double number, value = hr_uniform(rng, 0, dtype == HR_UINT8 ? 256 : 1);
        hr_number_put(dtype, &number, 0, channels == 2 && value < 0.1 ? NAN : value);
        memcpy(*memory + 1 + i * size, &number, size);
    }
    array.data = *memory + 1;
    return array;
}

static point make_random_point(hr_rng *rng, double low, double high)
{
    double x = hr_uniform(rng, low, high);
    return (point){x, hr_uniform(rng, low, high)};
}

/* Passes one random span, which may leave the source, through every kernel. */
static float *render_span(const flow_kernels *kernels, int seed, size_t *size)
{
    static const hr_dtype dtypes[] = {HR_UINT8, HR_FLOAT32, HR_FLOAT64};
    hr_rng rng = make_rng((uint64_t)seed);
    uint8_t *image_memory, *flow_memory;
    stored_array image = make_random_array(&rng, dtypes[seed % 3], 3, &image_memory);
    stored_array flow = make_random_array(&rng, HR_FLOAT32, 2, &flow_memory);
    pixel_span span = {make_random_point(&rng, -3, 14), .count = 1 + seed % SPAN_LENGTH,
                       .prefetch_distance = 1000};
    span.step = make_random_point(&rng, -0.2, seed % 7 ? 0.2 : 1e30);
    noise_state noise;
    for (int i = 0; i < 4 * NOISE_LANES; i++)
        noise.word[i % 4][i / 4] = (uint32_t)rng.bits(&rng);
    color_params colors = {
        (float)hr_uniform(&rng, -1, 3), 0.05f, 1.1f, {0.9f, 1.2f, (float)(seed % 5 - 1)}};

    float *out = malloc(*size = 5 * (size_t)span.count * sizeof *out);
    planes pixels;
    REQUIRE(kernels->warp(&pixels, &image, &span));
    if (seed % 2)
        kernels->adjust_color(&pixels, span.count, &colors);
    if (seed % 5)
        kernels->add_noise(&pixels, span.count, 0.1f, &noise);
    kernels->store(out, &pixels, span.count);
    for (int i = 0; i < 3 * span.count; i++)
        REQUIRE(out[i] >= 0 && out[i] <= 1);
    kernels->warp_flow(out + 3 * span.count, &flow, &span,
                       &(flow_transform){{1.1, 0.2}, {-0.3, 0.9}, {4, 5}, {0.01, -0.02}});
    free(image_memory);
    free(flow_memory);
    return out;
}

START_TEST(test_every_instruction_set_gives_same_bytes)
{
    for (int seed = 0; seed < 3 * SPAN_LENGTH; seed++) {
        size_t size;
        float *baseline = render_span(&flow_kernels_baseline, seed, &size);
        float *best = render_span(select_flow_kernels(), seed, &size);
        REQUIRE(memcmp(baseline, best, size) == 0);
        free(baseline);
        free(best);
    }
}
END_TEST

START_TEST(test_black_stays_black_under_small_gamma)
{
    planes pixels = {0};
    select_flow_kernels()->adjust_color(&pixels, 1, &(color_params){0.01f, 0, 1, {1, 1, 1}});
    ck_assert_float_eq(pixels.channel[0][0], 0);
}
END_TEST

/* An all-zero state generates only zeros, which gives the largest radius. */
START_TEST(test_maximum_noise_is_finite)
{
    planes pixels = {0};
    select_flow_kernels()->add_noise(&pixels, 1, 1, &(noise_state){0});
    ck_assert_float_eq_tol(pixels.channel[0][0], 6.5555f, 1e-3f);
}
END_TEST

TCase *kernel_tests(void)
{
    return CASE("kernels", test_fast_math_meets_error_bounds,
                test_every_instruction_set_gives_same_bytes,
                test_black_stays_black_under_small_gamma, test_maximum_noise_is_finite);
}
