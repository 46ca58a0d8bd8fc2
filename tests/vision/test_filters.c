/* Operations on neighbourhoods, and the kernels of filter_kernels.h. */
#include "plan/filters.h"
#include "tests.h"

constexpr int MAX_WIDTH = 140;

static const image_op *make_source(hr_dtype dtype, int64_t height, int64_t width, int64_t channels)
{
    const hr_value array = {dtype, HR_SHAPE(height, width, channels),
                            make_random_elements(dtype, (size_t)(height * width * channels))};
    return create_array_op(&array, &test_worker);
}

static row_reader *open_region(const image_op *plan, hr_rect region)
{
    hr_error err;
    row_reader *reader;
    ck_assert_int_eq(open_op(plan, (read_request){0, region, false, &test_worker}, &reader, &err),
                     HR_OK);
    return reader;
}

static hr_rect choose_region(const image_op *plan)
{
    const int32_t x = random_int(0, (int32_t)plan->width - 1);
    const int32_t y = random_int(0, (int32_t)plan->height - 1);
    return (hr_rect){x, y, random_int(1, (int32_t)plan->width - x),
                     random_int(1, (int32_t)plan->height - y)};
}

/* The textbook definition, which shares nothing with the op's. */
static int64_t get_border_index(int64_t index, int64_t length, hr_border border)
{
    if (border == HR_BORDER_REPLICATE || length == 1)
        return index < 0 ? 0 : index >= length ? length - 1 : index;
    const int64_t phase = llabs(index) % (2 * length - 2);
    return phase < length ? phase : 2 * length - 2 - phase;
}

typedef struct {
    const uint8_t *const *source_rows;
    hr_rect source;
    hr_border border;
    int64_t *pixel_count, *mismatch_count;
} window_check;

static void check_window(const void *user, const hr_window *window, void *out)
{
    const window_check *check = user;
    *check->pixel_count += window->width;
    for (int64_t row = 0; row <= 2 * window->radius_y; row++)
        for (int64_t column = 0; column < window->width + 2 * window->radius_x; column++) {
            const int64_t y = get_border_index(window->y - window->radius_y + row,
                                               check->source.height, check->border);
            const int64_t x = get_border_index(window->x - window->radius_x + column,
                                               check->source.width, check->border);
            *check->mismatch_count += memcmp((const uint8_t *)window->rows[row] + 3 * column,
                                             check->source_rows[y] + 3 * x, 3) != 0;
        }
}

START_TEST(a_window_holds_its_neighbours_and_only_the_region_is_computed)
{
    for (int trial = 0; trial < 200; trial++) {
        const image_op *source = make_source(HR_UINT8, random_int(1, 24), random_int(1, 24), 3);
        const hr_rect whole = get_full_region(source), region = choose_region(source);
        int64_t pixel_count = 0, mismatch_count = 0;
        const window_check check = {(const uint8_t **)read_all_rows(open_region(source, whole)),
                                    whole, trial % 2, &pixel_count, &mismatch_count};
        const hr_neighborhood operation = {sizeof operation, random_int(0, 6), random_int(0, 6),
                                           check.border,     check_window,     &check};
        row_reader *reader =
            open_region(append_neighborhood_op(source, operation, &test_worker), region);
        for (int64_t i = 0; i < region.height; i++)
            read_row(reader, region.y + random_int(0, (int32_t)region.height - 1),
                     reader->row_buffer);
        ck_assert_int_eq(mismatch_count, 0);
        ck_assert_int_eq(pixel_count, region.width * region.height);
        ck_assert_int_le(reader->input->request.region.width,
                         region.width + 2 * operation.radius_x);
        ck_assert_int_le(reader->input->request.region.height,
                         region.height + 2 * operation.radius_y);
        reset_worker();
    }
}

static jitter_list make_jitter_list(void)
{
    jitter_list list = {.count = MAX_JITTER_STEP_COUNT, .mean_grey = 0.4f};
    for (int i = 0, first = random_int(0, 3); i < MAX_JITTER_STEP_COUNT; i++) {
        list.steps[i].kind = (jitter_kind)((first + i) % MAX_JITTER_STEP_COUNT);
        list.steps[i].amount =
            random_int(-500, 500) / 1000.0 + (list.steps[i].kind == JITTER_HUE ? 0 : 1);
    }
    return list;
}

START_TEST(a_region_of_a_filtered_image_equals_that_part_of_the_whole)
{
    for (int trial = 0; trial < 40; trial++) {
        const jitter_list list = make_jitter_list();
        const image_op *plan = make_source(trial % 2 ? HR_UINT8 : HR_FLOAT32, random_int(1, 20),
                                           random_int(1, 60), trial % 3 ? 3 : 1);
        plan = append_gaussian_blur_op(plan, 2, random_int(1, 8), &test_worker);
        plan = append_solarize_op(append_jitter_op(plan, &list, &test_worker), 200, &test_worker);
        const hr_rect region = choose_region(plan);
        const void **whole = read_all_rows(open_region(plan, get_full_region(plan)));
        const void **part = read_all_rows(open_region(plan, region));
        const size_t pixel_size = get_pixel_size(plan);
        for (int64_t y = 0; y < region.height; y++)
            ck_assert_mem_eq(part[y],
                             (const uint8_t *)whole[region.y + y] + (size_t)region.x * pixel_size,
                             (size_t)region.width * pixel_size);
        reset_worker();
    }
}

START_TEST(filter_kernels_agree)
{
    const filter_kernels *levels[] = {&filter_kernels_baseline, select_filter_kernels()};
    const pixel_format format = {_i % 2 ? HR_UINT8 : HR_FLOAT32, _i < 2 ? 3 : 1};
    const blur_filter filter = {{0.2f, 0.2f, 0.1f}, {6554, 6553, 3277}};
    for (size_t width = 1; width < MAX_WIDTH; width++) {
        const size_t count = width * format.channels, size = count * hr_dtype_size(format.dtype);
        const size_t padded_count = count + 4 * format.channels;
        const void *in = make_random_elements(format.dtype, count), *rows[5];
        for (size_t i = 0; i < HR_COUNT(rows); i++)
            rows[i] = make_random_elements(format.dtype, padded_count);
        const hr_window window = {rows,
                                  allocate_guarded(8 * padded_count),
                                  .width = (int64_t)width,
                                  .radius_x = 2,
                                  .radius_y = 2,
                                  .channels = (int64_t)format.channels,
                                  .dtype = format.dtype};
        const jitter_list list = make_jitter_list();
        void *outs[2][3];
        for (size_t level = 0; level < 2; level++) {
            levels[level]->blur_window(&filter, &window, outs[level][0] = allocate_guarded(size));
            levels[level]->solarize(outs[level][1] = allocate_guarded(size), in, count,
                                    format.dtype, 99.5);
            levels[level]->apply_jitter(outs[level][2] = allocate_guarded(size), in, width, format,
                                        &list);
        }
        for (size_t i = 0; i < 3; i++)
            ck_assert_mem_eq(outs[0][i], outs[1][i], size);
        ck_assert(levels[0]->sum_grey(in, width, format) == levels[1]->sum_grey(in, width, format));
        reset_worker();
    }
}

TCase *filter_tests(void)
{
    TCase *tests = make_empty_case("filters");
    tcase_add_test(tests, a_window_holds_its_neighbours_and_only_the_region_is_computed);
    tcase_add_test(tests, a_region_of_a_filtered_image_equals_that_part_of_the_whole);
    tcase_add_loop_test(tests, filter_kernels_agree, 0, 4);
    return tests;
}
