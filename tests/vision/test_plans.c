/* Plans: fusing changes no byte, and nothing is decoded that the result does not show. */
#include "plan/operations.h"
#include "tests.h"

#include <stdlib.h>

static hr_error err;

static hr_status run_parts(hr_worker *worker, int64_t count, hr_part run, void *job,
                           hr_error *error)
{
    for (int64_t part = 0; part < count; part++)
        HR_PASS(run(job, part, worker, error));
    return HR_OK;
}

static hr_status write_value(hr_worker *worker, const hr_value *value, void *out, hr_error *error)
{
    return value->deferred->write(value, out, worker, error);
}

static void set_up_worker(void)
{
    test_worker.parallel = run_parts;
    test_worker.write = write_value;
}

static hr_value compute_plan(const image_op *plan, bool planar)
{
    hr_value value = {.shape.rank = 4};
    ck_assert_int_eq((planar ? set_planar_plan : set_plan)(&value, plan, &err), HR_OK);
    ck_assert_msg(hr_value_realize(&value, &test_worker, &err) == HR_OK, "%s", err.message);
    return value;
}

static const image_op *make_random_source(hr_dtype dtype, hr_shape shape)
{
    hr_value array = {dtype, shape, make_random_elements(dtype, (size_t)hr_shape_count(&shape))};
    return create_array_op(&array, &test_worker);
}

static void mark_columns(const void *user, const void *in, void *out, int64_t x, int64_t y,
                         int64_t pixels)
{
    size_t size = *(const size_t *)user;
    memcpy(out, in, (size_t)pixels * size);
    for (int64_t i = 0; i < pixels; i++)
        ((uint8_t *)out)[(size_t)i * size] ^= (uint8_t)(x + i + 3 * y);
}

/* The random parameters of an op have their own generator, which can be reset to repeat them. */
static unsigned short choices[3];

static int64_t choose_int(int64_t low, int64_t high)
{
    return low + nrand48(choices) % (high - low + 1);
}

static hr_reals make_random_numbers(int64_t count)
{
    double *numbers = allocate_guarded((size_t)count * sizeof *numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (double)choose_int(0, 300) / 100;
    return (hr_reals){numbers, (size_t)count};
}

static const image_op *append_random_augmentation(const image_op *from, hr_reals fill, float amount)
{
    hr_worker *worker = &test_worker;
    if (from->channels != 1 && from->channels != 3)
        return from;
    from = append_cast_op(from, HR_UINT8, worker);
    augment_operation op = (augment_operation)choose_int(OP_AUTO_CONTRAST, OP_TRANSLATE_Y);
    if (op <= OP_CONTRAST)
        return append_level_map_op(from, op, 2 * amount, worker);
    if (op <= OP_SHARPNESS)
        return (op == OP_COLOR ? append_color_op : append_sharpness_op)(from, 2 * amount, worker);
    sampling *how = allocate_guarded(sizeof *how);
    *how = (sampling){(hr_choice)choose_int(SAMPLE_NEAREST, SAMPLE_BICUBIC), fill};
    prepare_sampling(how);
    const affine maps[] = {
        {amount, 0.6, -4, -0.7, amount, 5}, {1, amount, 0, 0, 1, 0}, {1, 0, 0, 0, 1, -9 * amount}};
    return append_transform_op(from, maps[choose_int(0, 2)], how, worker);
}

static const image_op *append_random_op(const image_op *from)
{
    hr_worker *worker = &test_worker;
    int64_t width = choose_int(1, from->width), height = choose_int(1, from->height);
    int64_t left = choose_int(0, 9), top = choose_int(0, 9);
    int64_t frame_indices[] = {choose_int(-1, from->frames - 1), choose_int(0, from->frames - 1), 0,
                               0};
    hr_reals numbers = make_random_numbers(from->channels);
    float amount = (float)choose_int(0, 100) / 100;
    size_t *size = allocate_guarded(sizeof *size);
    *size = get_pixel_size(from);

    switch (choose_int(0, 16)) {
    case 0:
    case 1:
        return append_crop_op(from,
                              (hr_rect){choose_int(0, from->width - width),
                                        choose_int(0, from->height - height), width, height},
                              worker);
    case 2:
        return append_pad_op(from,
                             (hr_rect){-left, -top, left + from->width + choose_int(0, 9),
                                       top + from->height + choose_int(0, 9)},
                             numbers, worker);
    case 3:
    case 4: return append_flip_op(from, choose_int(0, 2) == 0, worker);
    case 5:
    case 6:
        return append_resize_op(from, choose_int(1, 40), choose_int(1, 40),
                                (hr_filter)choose_int(0, HR_FILTER_NEAREST), worker);
    case 7:
        return append_frame_selection_op(from, (hr_ints){frame_indices, (size_t)choose_int(1, 4)},
                                         worker);
    case 8:
        return append_scale_bias_op(
            from, choose_int(0, 1) ? HR_UINT8 : HR_FLOAT32,
            (scale_bias_params){make_random_numbers(choose_int(0, 1)), numbers}, worker);
    case 9:
        return append_contrast_op(
            from->dtype == HR_UINT8 ? from : append_cast_op(from, HR_FLOAT32, worker),
            (scale_bias){0.5, 3}, amount, false, worker);
    case 10:
        if (from->channels != 3)
            return from;
        return append_rgb_op(append_cast_op(from, HR_FLOAT32, worker),
                             (rgb_operation)choose_int(0, 2), amount, worker);
    case 11:
        return append_warp_op(from, height, width, (affine){amount, 0.6, -4, -0.7, amount, 5},
                              numbers, worker);
    case 12:
        return append_paste_op(from, append_flip_op(from, true, worker),
                               (hr_rect){left, top, width, height}, worker);
    case 13:
    case 14:
    case 15: return append_random_augmentation(from, numbers, amount);
    default: return append_map_op(from, mark_columns, size, worker);
    }
}

START_TEST(fused_ops_equal_separate_ops)
{
    choices[2] = (unsigned short)_i;
    for (int round = 0; round < 100; round++) {
        hr_shape shape = HR_SHAPE(random_int(1, 3), random_int(1, 40), random_int(1, 40),
                                  random_int(0, 1) ? 3 : random_int(1, 4));
        const image_op *fused = make_random_source(random_int(0, 1) ? HR_UINT8 : HR_FLOAT32, shape);
        hr_value single = compute_plan(fused, false);
        for (int64_t steps = random_int(2, 7); steps > 0; steps--) {
            unsigned short before[3];
            memcpy(before, choices, sizeof before);
            fused = append_random_op(fused);
            memcpy(choices, before, sizeof before);
            single = compute_plan(append_random_op(create_array_op(&single, &test_worker)), false);
        }
        hr_value full = compute_plan(fused, false);
        ck_assert_mem_eq(full.shape.dims, single.shape.dims, 4 * sizeof(int64_t));
        ck_assert_msg(memcmp(full.data, single.data, hr_value_size(&full)) == 0, "round %d", round);
    }
}

/* Large enough to be streamed, with rows of an odd size, and with a frame that repeats. */
START_TEST(large_outputs_hold_every_element_in_both_layouts)
{
    constexpr int HEIGHT = 131;
    constexpr int WIDTH = 229;
    constexpr int PLANE = HEIGHT * WIDTH;
    const bool planar = _i;
    const int64_t frame_indices[] = {1, 0, 1};
    const image_op *source = make_random_source(HR_FLOAT32, HR_SHAPE(2, HEIGHT, WIDTH, 3));
    const float *in =
        compute_plan(
            append_frame_selection_op(source, (hr_ints){frame_indices + 1, 1}, &test_worker), false)
            .data;
    const float *again =
        compute_plan(append_frame_selection_op(source, (hr_ints){frame_indices, 1}, &test_worker),
                     false)
            .data;
    const float *out =
        compute_plan(append_frame_selection_op(source, (hr_ints){frame_indices, 3}, &test_worker),
                     planar)
            .data;
    size_t mismatch_count = 0;
    for (size_t frame = 0; frame < 3; frame++)
        for (size_t i = 0; i < (size_t)3 * PLANE; i++)
            mismatch_count += out[frame * 3 * PLANE + (planar ? i % 3 * PLANE + i / 3 : i)] !=
                              (frame_indices[frame] ? again : in)[i];
    ck_assert_uint_eq(mismatch_count, 0);
}

/* ---- A codec that records its requests. A file is '#', height, width and a level. ---- */

static hr_codec_request requests[8];
static size_t request_count;

static bool spy_recognise(hr_bytes file)
{
    return file.size == 4 && file.data[0] == '#';
}

static hr_status spy_header(hr_bytes file, hr_codec_header *header, hr_worker *worker,
                            hr_error *error)
{
    *header = (hr_codec_header){file.data[2], file.data[1], 3, 8, 1};
    return HR_OK;
}

static hr_status spy_decode(hr_bytes file, const hr_codec_request *request, hr_codec_rows *rows,
                            hr_worker *worker, hr_error *error)
{
    ck_assert_uint_lt(request_count, HR_COUNT(requests));
    requests[request_count++] = *request;
    rows->stride = (size_t)request->width * 3;
    size_t size = rows->stride * (size_t)request->height + HR_CODEC_SLACK;
    rows->data = worker->alloc(worker, size);
    HR_NEED(rows->data, error);
    memset(rows->data, file.data[3], size);
    return HR_OK;
}

static const image_op *make_spy_clip(const char *const *frames, size_t count)
{
    static const hr_codec spy = {sizeof(hr_codec), "spy", spy_recognise, spy_header, spy_decode};
    static const hr_codec *const codecs[] = {&spy, nullptr};
    static const hr_decoding options = {sizeof(hr_decoding), codecs};
    hr_bytes *files = allocate_guarded(count * sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = (hr_bytes){(const uint8_t *)frames[i], strlen(frames[i])};
    hr_value value = {HR_BYTES, HR_DIMS((int64_t)count), files};
    ck_assert_int_eq(defer_decoding(&value, "video", &options, &test_worker, &err), HR_OK);
    request_count = 0;
    return value.data;
}

START_TEST(only_the_region_is_decoded_even_after_a_cast)
{
    hr_worker *worker = &test_worker;
    const image_op *plan =
        append_cast_op(make_spy_clip((const char *[]){"#\x64\x64x"}, 1), HR_FLOAT32, worker);
    plan =
        append_flip_op(append_resize_op(plan, 50, 50, HR_FILTER_BILINEAR, worker), false, worker);
    compute_plan(append_crop_op(plan, (hr_rect){5, 10, 20, 30}, worker), false);
    ck_assert_uint_eq(request_count, 1);
    const int32_t region[] = {requests[0].x, requests[0].y, requests[0].width, requests[0].height};
    ck_assert_mem_eq(region, ((int32_t[]){50, 20, 40, 60}), sizeof region);
}

START_TEST(each_chosen_frame_is_decoded_once_even_for_its_mean)
{
    hr_worker *worker = &test_worker;
    const image_op *plan = make_spy_clip((const char *[]){"#\1\1a", "junk", "#\1\1c", "#\1\1d"}, 4);
    plan = append_frame_selection_op(plan, (hr_ints){(int64_t[]){3, 2, 3, 1}, 4}, worker);
    plan = append_contrast_op(append_cast_op(plan, HR_FLOAT32, worker), (scale_bias){1, 0}, 0.5f,
                              false, worker);
    plan = append_frame_selection_op(plan, (hr_ints){(int64_t[]){0, 1, -1, 2, 1}, 5}, worker);
    ck_assert_mem_eq(compute_plan(append_cast_op(plan, HR_UINT8, worker), false).data,
                     "dddccc\0\0\0dddccc", 15);
    ck_assert_uint_eq(request_count, 2);
}

START_TEST(a_frame_of_another_size_is_a_bad_record)
{
    hr_value value = {.shape.rank = 4};
    ck_assert_int_eq(set_plan(&value, make_spy_clip((const char *[]){"#\2\3a", "#\3\2a"}, 2), &err),
                     HR_OK);
    ck_assert_int_eq(hr_value_realize(&value, &test_worker, &err), HR_ERR_DATA);
    ck_assert_str_eq(err.message,
                     "decoding video, frame 1: is 2 wide and 3 high, but frame 0 is 3 wide and 2 "
                     "high: a clip's frames must have one size");
}

START_TEST(every_allocation_failure_is_reported)
{
    hr_status status = HR_ERR_MEMORY;
    for (int failing = 1; status == HR_ERR_MEMORY; failing++) {
        const image_op *plan = make_spy_clip((const char *[]){"#\7\7a", "#\7\7b"}, 2);
        hr_worker *worker = &test_worker;
        allocations_until_failure = failing;
        plan = append_flip_op(
            append_frame_selection_op(plan, (hr_ints){(int64_t[]){1, -1}, 2}, worker), false,
            worker);
        plan = append_resize_op(plan, 5, 5, HR_FILTER_BICUBIC, worker);
        plan = append_contrast_op(append_cast_op(plan, HR_FLOAT32, worker), (scale_bias){1, 0}, 2,
                                  true, worker);
        plan = append_warp_op(append_nearest_resize_op(plan, 6, 6, worker), 6, 6,
                              (affine){.xy = 1, .yx = 1}, (hr_reals){0}, worker);
        plan = append_pad_op(plan, (hr_rect){0, 0, 9, 9}, (hr_reals){0}, worker);
        hr_value value = {.shape.rank = 4};
        status = set_planar_plan(&value, plan, &err);
        if (status == HR_OK)
            status = hr_value_realize(&value, worker, &err);
        ck_assert_int_eq(status, allocations_until_failure ? HR_OK : HR_ERR_MEMORY);
    }
    allocations_until_failure = 0;
}

TCase *plan_tests(void)
{
    TCase *tests = make_empty_case("plans");
    tcase_add_checked_fixture(tests, set_up_worker, reset_worker);
    tcase_add_loop_test(tests, fused_ops_equal_separate_ops, 0, 10);
    tcase_add_loop_test(tests, large_outputs_hold_every_element_in_both_layouts, 0, 2);
    tcase_add_test(tests, only_the_region_is_decoded_even_after_a_cast);
    tcase_add_test(tests, each_chosen_frame_is_decoded_once_even_for_its_mean);
    tcase_add_test(tests, a_frame_of_another_size_is_a_bad_record);
    tcase_add_test(tests, every_allocation_failure_is_reported);
    return tests;
}
