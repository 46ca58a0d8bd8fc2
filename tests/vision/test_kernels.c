/* The best instruction set's kernels give the baseline's bytes, at every width. Each buffer is as
 * small as the contract allows, so that a sanitizer detects any overrun. */
#include "kernels/kernels.h"
#include "plan/plan.h"
#include "plan/taps.h"
#include "tests.h"

#include <headrace/numbers.h>

constexpr int MAX_WIDTH = 70;

static const kernels *get_kernels(int which)
{
    return which ? select_kernels() : &kernels_baseline;
}

/* Runs `call` at both levels, as `run`, with `size` bytes at `out`, and compares those. */
#define COMPARE(size, call)                                                                        \
    do {                                                                                           \
        void *outs[2];                                                                             \
        for (int which = 0; which < 2; which++) {                                                  \
            const kernels *run = get_kernels(which);                                               \
            void *out = outs[which] = memset(allocate_guarded(size), 0, size);                     \
            call;                                                                                  \
        }                                                                                          \
        if (memcmp(outs[0], outs[1], size) != 0)                                                   \
            ck_abort_msg("%s differs in %zu bytes of output", #call, (size_t)(size));              \
    } while (0)

static float *make_edge_case_floats(size_t count)
{
    static const float cases[] = {0,     -0.0f, 0.5f,    1.5f,     254.5f,    255.5f, 3e9f,
                                  -3e9f, 1e-7f, 65520.f, INFINITY, -INFINITY, NAN,    0x1.01p0f};
    float *numbers = make_random_elements(HR_FLOAT32, count);
    for (size_t i = 0; i < count; i++)
        numbers[i] =
            random_int(0, 2) ? numbers[i] * 300 - 20 : cases[random_int(0, HR_COUNT(cases) - 1)];
    return numbers;
}

START_TEST(scale_bias_kernels_agree)
{
    static const hr_dtype types[] = {HR_UINT8, HR_FLOAT32, HR_FLOAT16, HR_BFLOAT16};
    for (size_t size = 1; size < 3 * MAX_WIDTH; size++) {
        scale_bias_table table = {.clamp = size % 3 == 0};
        level_shift by = {0};
        for (size_t i = 0; i < SCALE_BIAS_PERIOD; i++) {
            table.gain[i] = size % 2 ? 1 : (float)random_int(1, 2000) / 1000;
            table.bias[i] = size % 2 ? 0 : (float)random_int(-2000, 2000) / 100;
        }
        for (size_t i = 0; i < SHIFT_PERIOD; i++)
            (random_int(0, 1) ? by.increment : by.decrement)[i] = (uint8_t)random_int(0, 255);
        const uint8_t *bytes = make_random_elements(HR_UINT8, size);
        const float *floats = make_edge_case_floats(size);
        for (size_t t = 0; t < HR_COUNT(types); t++) {
            size_t out_size = size * hr_dtype_size(types[t]);
            COMPARE(out_size, run->apply_scale_bias(out, types[t], bytes, HR_UINT8, size, &table));
            COMPARE(out_size,
                    run->apply_scale_bias(out, types[t], floats, HR_FLOAT32, size, &table));
        }
        COMPARE(size, run->shift_levels(out, bytes, size, &by));
    }
}

START_TEST(bytes_round_half_to_even_and_saturate)
{
    const float in[SCALE_BIAS_PERIOD] = {0.5f, 1.5f, 2.5f, 254.5f, 255.5f, -7, 3e9f, INFINITY, NAN};
    const uint8_t expected[SCALE_BIAS_PERIOD] = {0, 2, 2, 254, 255, 0, 255, 255, 0};
    scale_bias_table table = {0};
    for (size_t i = 0; i < SCALE_BIAS_PERIOD; i++)
        table.gain[i] = 1;
    uint8_t out[SCALE_BIAS_PERIOD];
    get_kernels(_i)->apply_scale_bias(out, HR_UINT8, in, HR_FLOAT32, SCALE_BIAS_PERIOD, &table);
    ck_assert_mem_eq(out, expected, sizeof expected);
}

START_TEST(colours_agree)
{
    for (size_t pixels = 1; pixels < MAX_WIDTH; pixels++) {
        size_t size = 3 * pixels, bytes = size * sizeof(float);
        float *a = make_random_elements(HR_FLOAT32, size),
              *b = make_random_elements(HR_FLOAT32, size);
        for (size_t i = 1; i < size; i++) /* ties between channels, and grey */
            a[i] = random_int(0, 2) ? a[i] : a[i - 1];
        const uint8_t *c = make_random_elements(HR_UINT8, size),
                      *d = make_random_elements(HR_UINT8, size);
        float amount = (float)random_int(0, 16) / 16;
        COMPARE(bytes, run->rotate_hue(out, a, pixels, amount - 0.5f));
        COMPARE(bytes, run->scale_saturation(out, a, pixels, 3 * amount));
        COMPARE(bytes, run->convert_to_grey(out, a, pixels));
        COMPARE(SCALE_BIAS_PERIOD * sizeof(double), run->sum_floats(out, a, size));
        COMPARE(SCALE_BIAS_PERIOD * sizeof(double), run->sum_levels(out, c, size));
        COMPARE(bytes, run->blend_float(out, a, b, size, amount));
        COMPARE(size, run->blend_uint8(out, c, d, size, amount));
    }
}

static taps make_random_taps(hr_filter filter, int64_t outputs, bool fixed_point, input_range *read)
{
    int64_t inputs = random_int(1, (int32_t)outputs * (random_int(0, 3) ? 2 : 9));
    axis part = {filter, inputs, outputs, 0, outputs, random_int(0, 1), fixed_point};
    taps made;
    hr_error err;
    ck_assert_int_eq(make_taps(&part, &made, read, &test_worker, &err), HR_OK);
    return made;
}

START_TEST(resampling_agrees)
{
    const hr_filter filter = _i;
    const hr_dtype types[] = {HR_UINT8, HR_FLOAT32};
    for (int64_t width = 1; width < MAX_WIDTH; width++)
        for (int64_t variant = 0; variant < 8; variant++) {
            hr_dtype dtype = types[variant % 2];
            int64_t channels = 1 + variant / 2;
            bool bytes = dtype == HR_UINT8, wide = bytes && has_two_taps(filter);
            input_range x, y;
            taps columns = make_random_taps(filter, width, bytes, &x);
            taps rows = make_random_taps(filter, 1, bytes, &y);
            size_t size = (size_t)(x.length * channels), element = hr_dtype_size(dtype);
            const void **in = allocate_guarded((size_t)rows.count * sizeof *in);
            for (int32_t k = 0; k < rows.count; k++)
                in[k] = make_random_elements(dtype, size);

            size_t middle_size = size * (wide ? 2 : element);
            ck_assert_uint_le(middle_size, INT32_MAX);
            void *middle = make_random_elements(HR_UINT8, middle_size + ROW_SLACK);
#define PASS(name) (wide ? run->name##_wide : bytes ? run->name##_uint8 : run->name##_float)
            COMPARE(middle_size, (PASS(vertical)(out, in, rows.weights, rows.count, size),
                                  memcpy(middle, out, middle_size)));
            COMPARE((size_t)(width * channels) * element,
                    PASS(horizontal)(out, middle, &columns, channels));
        }
}

START_TEST(operations_agree)
{
    sampling *how = allocate_guarded(sizeof *how);
    how->filter = SAMPLE_BICUBIC;
    prepare_sampling(how);
    const sampling *cubic = how;
    for (size_t pixels = 1; pixels < MAX_WIDTH; pixels++) {
        size_t size = 3 * pixels, stride = size + 9;
        const uint8_t *in = make_random_elements(HR_UINT8, (pixels + 3) * stride + ROW_SLACK);
        const uint8_t *rows[] = {in, in + stride, in + 2 * stride};
        float factor = (float)random_int(0, 200) / 100;
        COMPARE(size, run->compute_luma(out, in, pixels));
        COMPARE(size, run->smooth_row(out, rows, size, 3));
        COMPARE(size, run->enhance_row(out, in, rows[1], size, factor));
        sample_line line = {in,
                            stride,
                            cubic->weights,
                            random_int(0, 1 << 30),
                            random_int(0, 1 << 30),
                            INT64_C(4) * random_int(0, 1 << 30),
                            INT64_C(4) * random_int(0, 1 << 30)};
        COMPARE(size, run->sample_along_line(out, &line, pixels, 3));
    }
}

START_TEST(warps_and_hsv_agree)
{
    constexpr int32_t side = 20;
    for (size_t count = 1; count < MAX_WIDTH; count++) {
        const projected_line line = {.first_column = 0.5,
                                     .x = random_int(-500, 500) / 99.0,
                                     .y = random_int(0, 1500) / 99.0,
                                     .w = 1,
                                     .dx = random_int(0, 99) / 99.0,
                                     .dy = random_int(-30, 30) / 99.0,
                                     .dw = count % 2 ? 0 : random_int(-9, 9) / 299.0,
                                     .width = side - 2,
                                     .height = side - 4,
                                     .shift = 0.5,
                                     .fill_y = side - 2,
                                     .stride = side};
        int32_t indices[MAX_WIDTH];
        uint32_t fractions[MAX_WIDTH];
        COMPARE(count * sizeof *indices, run->locate_points(out, fractions, &line, (int32_t)count));
        COMPARE(count * sizeof *fractions, run->locate_points(indices, out, &line, (int32_t)count));
        for (size_t channels = 1; channels <= 5; channels++) {
            const size_t size = channels * side * side;
            sample_points points = {make_random_elements(HR_UINT8, size + ROW_SLACK), side, indices,
                                    fractions, count};
            COMPARE(count * channels, run->gather_points(out, &points, channels));
            COMPARE(count * channels, run->interpolate_points_uint8(out, &points, channels));
            points.pixels = make_random_elements(HR_FLOAT32, size);
            COMPARE(count * channels * sizeof(float),
                    run->interpolate_points_float(out, &points, channels));
        }
        const uint8_t *rgb = make_random_elements(HR_UINT8, 3 * 5 * count);
        const hsv_change change = {(float)random_int(-99, 99) / 99, (float)random_int(0, 199) / 99,
                                   (float)random_int(0, 199) / 99};
        COMPARE(3 * 5 * count, run->change_hsv(out, rgb, 5 * count, change));
    }
}

START_TEST(copies_agree)
{
    for (size_t pixels = 1; pixels < MAX_WIDTH; pixels++)
        for (size_t channels = 1; channels <= 4; channels++)
            for (size_t element = 1; element <= 4; element *= 2) {
                size_t size = pixels * channels * element, offset = (size_t)random_int(0, 40);
                const void *in = make_random_elements(HR_UINT8, size);
                COMPARE(size, run->reverse_pixels(out, in, pixels, channels * element));
                COMPARE(size,
                        run->split_channels(out, pixels * element, in, pixels, channels, element));
                COMPARE(offset + size,
                        (run->stream_bytes((uint8_t *)out + offset, in, size), run->end_stream()));
            }
}

TCase *kernel_tests(void)
{
    TCase *tests = make_empty_case("kernels");
    tcase_add_checked_fixture(tests, nullptr, reset_worker);
    tcase_add_test(tests, scale_bias_kernels_agree);
    tcase_add_loop_test(tests, bytes_round_half_to_even_and_saturate, 0, 2);
    tcase_add_test(tests, colours_agree);
    tcase_add_loop_test(tests, resampling_agrees, 0, HR_FILTER_NEAREST);
    tcase_add_test(tests, operations_agree);
    tcase_add_test(tests, warps_and_hsv_agree);
    tcase_add_test(tests, copies_agree);
    return tests;
}
