#include "tests.h"

#include <headrace/numbers.h>
#include <png.h>

#define CONFIG "{pipeline: detection, files: data, mode: eval, params: {%s}}"

static void write_video_record(int64_t length, size_t frames, hr_entry boxes, hr_entry labels)
{
    remove("data");
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, INTS("length", length), make_counting_frames("images", frames), boxes,
                labels);
    finish_records(writer);
}

#define BOXES(...) FLOATS("anno/bboxes", __VA_ARGS__)
#define LABELS(...) INTS("anno/label", __VA_ARGS__)

static void write_single_frame(hr_entry boxes, hr_entry labels)
{
    write_video_record(1, 1, make_feature_list(boxes, 1, nullptr),
                       make_feature_list(labels, 1, nullptr));
}

/* Returns an anchor's values in the first frame. `anchor` counts over all the default levels. */
static const void *get_anchor_values(const hr_batch *batch, const char *name, int anchor,
                                     int values)
{
    int level = anchor < 4704 ? 3 : anchor < 5880 ? 4 : 5;
    int first = level == 3 ? 0 : level == 4 ? 4704 : 5880;
    const char *array = hr_batch_array(batch, format_string("%s/%d", name, level))->data;
    return array + (size_t)((anchor - first) * values) * 4;
}

/* Lists the anchors whose class target is `class`. */
static const char *list_class_anchors(const hr_batch *batch, int32_t class)
{
    const char *all = "";
    const int32_t *levels[] = {get_anchor_values(batch, "cls_targets", 0, 1),
                               get_anchor_values(batch, "cls_targets", 4704, 1),
                               get_anchor_values(batch, "cls_targets", 5880, 1)};
    for (int i = 0; i < 6174; i++)
        if ((i < 4704   ? levels[0][i]
             : i < 5880 ? levels[1][i - 4704]
                        : levels[2][i - 5880]) == class)
            all = format_string("%s%s%d", all, *all ? " " : "", i);
    return all;
}

static void assert_offsets(const hr_batch *batch, int anchor, const float expected[4])
{
    const float *offsets = get_anchor_values(batch, "box_targets", anchor, 4);
    for (int i = 0; i < 4; i++)
        ck_assert_float_eq_tol(offsets[i], expected[i], 2e-6f);
}

START_TEST(test_large_box_matches_many_anchors)
{
    write_single_frame(BOXES(0.25f, 0.25f, 0.75f, 0.75f), LABELS(1));
    const hr_batch *batch = read_first_batch(CONFIG, "");
    ck_assert_str_eq(list_class_anchors(batch, 0),
                     "5987 6022 6024 6025 6026 6027 6028 6029 6033 6034 6069 6071");
    assert_offsets(batch, 6027, (float[]){0.018414f, 0.018414f, -0.170347f, -0.170347f});
    ck_assert_str_eq(format_batch_array(batch, "num_positives"), "12 0");
}

START_TEST(test_first_small_box_wins_best_anchor)
{
    write_single_frame(BOXES(0.5f, 0.5f, 0.52f, 0.52f, 0.5f, 0.5f, 0.52f, 0.52f), LABELS(30, 2));
    const hr_batch *batch = read_first_batch(CONFIG, "");
    ck_assert_str_eq(list_class_anchors(batch, 29), "2270");
    ck_assert_str_eq(list_class_anchors(batch, 1), "");
    assert_offsets(batch, 2270, (float[]){0.261607f, 0.047024f, -1.992829f, -1.299681f});
}

START_TEST(test_box_equal_to_anchor_has_zero_offsets)
{
    /* Anchor 6 is (-8, 0, 16, 24), so the one a row below it is (0, 0, 24, 24). */
    write_single_frame(BOXES(0, 0, 24 / 229.f, 24 / 229.f), LABELS(1));
    const hr_batch *batch = read_first_batch(CONFIG, "match_threshold: 0.99");
    ck_assert_str_eq(list_class_anchors(batch, 0), "174");
    assert_offsets(batch, 174, (float[]){0, 0, 0, 0});
}

static void assert_frame_filled(const hr_batch *batch, const char *name, int64_t frame,
                                double expected)
{
    const hr_array *array = hr_batch_array(batch, name);
    size_t size = (size_t)(hr_shape_count(&array->shape) / array->shape.dims[1]);
    for (size_t i = (size_t)frame * size; i < (size_t)(frame + 1) * size; i++)
        if (hr_number_at(array->field->dtype, array->data, i) != expected)
            ck_abort_msg("%s: element %zu is not %g", name, i, expected);
}

START_TEST(test_empty_and_padding_frames_are_background)
{
    write_video_record(2, 2, make_feature_list(BOXES(0, 0, 1, 1), 2, (int64_t[]){4, 0}),
                       make_feature_list(LABELS(3), 2, (int64_t[]){1, 0}));
    const hr_batch *batch = read_first_batch(CONFIG, "sequence_length: 3");
    get_batch_array(batch, "images", HR_FLOAT32, "[1, 3, 229, 229, 3]");
    get_batch_array(batch, "example_length", HR_INT32, "[1, 1]");
    get_batch_array(batch, "cls_targets/3", HR_INT32, "[1, 3, 28, 28, 6]");
    get_batch_array(batch, "box_targets/5", HR_FLOAT32, "[1, 3, 7, 7, 24]");
    get_batch_array(batch, "boxes", HR_FLOAT32, "[1, 3, 50, 4]");
    get_batch_array(batch, "classes", HR_FLOAT32, "[1, 3, 50, 1]");
    ck_assert_str_eq(format_batch_array(batch, "example_length"), "2");
    ck_assert_str_eq(format_batch_array(batch, "loss_masks"), "1 1 0");
    ck_assert_str_eq(format_batch_array(batch, "frame_numbers"), "0 1 -1");
    assert_frame_filled(batch, "images", 2, 0);
    for (int64_t frame = 1; frame < 3; frame++) {
        assert_frame_filled(batch, "boxes", frame, -1);
        assert_frame_filled(batch, "classes", frame, -1);
        assert_frame_filled(batch, "cls_targets/5", frame, -1);
        assert_frame_filled(batch, "box_targets/5", frame, 0);
        assert_frame_filled(batch, "num_positives", frame, 0);
    }
}

START_TEST(test_empty_boxes_are_dropped_and_counted)
{
    write_single_frame(
        BOXES(0.5f, 0, 0.5f, 1, 1, 1, 0, 0, 2, 2, 3e38f, 3, 0, 0, 1, 1, -1, -1, 0.5f, 9),
        LABELS(1, 2, 3, 0, 5));
    hr_loader *loader = open_loader(CONFIG, "sequence_length: 1, max_boxes: 2, box_unit: fraction");
    hr_batch *batch = read_next_batch(loader);
    ck_assert_str_eq(format_batch_array(batch, "boxes"), "0 0 114.5 228 -1 -1 -1 -1");
    ck_assert_str_eq(format_batch_array(batch, "classes"), "4 -1");
    char *json;
    hr_error err;
    ASSERT_OK(hr_loader_stats(loader, &json, &err), err);
    json_t *stats = parse_and_free_json(json), *counters = json_object_get(stats, "counters");
    ck_assert(json_is_false(json_object_get(stats, "index_would_help")));
    ck_assert_int_eq(json_integer_value(json_object_get(counters, "dropped_boxes")), 3);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(test_pixel_boxes_require_box_unit)
{
    write_single_frame(BOXES(0, 2, 3, 4), LABELS(1));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG, ""), "pixel");
    const hr_batch *batch = read_first_batch(
        CONFIG, "sequence_length: 1, max_boxes: 1, image_size: 64, box_unit: pixel");
    ck_assert_str_eq(format_batch_array(batch, "boxes"), "0 16 32 32");
}

START_TEST(test_level_and_grid_parameters)
{
    write_single_frame(BOXES(0, 0, 1, 1), LABELS(1));
    const hr_batch *batch =
        read_first_batch(CONFIG, "image_size: 256, min_level: 6, max_level: 7, num_scales: 3, "
                                 "aspect_ratios: [[1, 2]], dtype: float16, layout: CHW");
    get_batch_array(batch, "images", HR_FLOAT16, "[1, 2, 3, 256, 256]");
    get_batch_array(batch, "cls_targets/6", HR_INT32, "[1, 2, 4, 4, 3]");
    get_batch_array(batch, "box_targets/7", HR_FLOAT32, "[1, 2, 2, 2, 12]");
    ck_assert_float_eq(hr_from_float16(*(uint16_t *)hr_batch_array(batch, "images")->data), -123);
    batch = read_first_batch(CONFIG, "grid_size: [256, 64]");
    get_batch_array(batch, "cls_targets/5", HR_INT32, "[1, 2, 8, 2, 6]");

    static const char *const invalid_cases[][2] = {
        {"grid_size: 229", "229 is not a multiple of max_level's stride, 32"},
        {"image_size: 31", "smaller than max_level's stride"},
        {"min_level: 6", "min_level (6) is above max_level (5)"},
        {"aspect_ratios: [0.5, 1, 2]", "pairs [width, height]"},
        {"aspect_ratios: [[1, 0]]", "pairs [width, height]"},
        {"image_size: 8192, min_level: 0", "anchors are more than the limit"},
    };
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++)
        ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, CONFIG, invalid_cases[i][0]),
                        invalid_cases[i][1]);
}

/* Each error is in the last of three frames, which is outside the clip. */
START_TEST(test_invalid_record_errors)
{
    const int64_t one[] = {0, 0, 1}, two[] = {0, 0, 2}, four[] = {0, 0, 4};
    const hr_entry box = make_feature_list(BOXES(0, 0, 1, 1), 3, four),
                   label = make_feature_list(LABELS(1), 3, one);
    const struct {
        int64_t length;
        hr_entry boxes, labels;
        const char *message;
    } records[] = {
        {4, box, label, "length: is 4, but there are 3 frames"},
        {2, box, label, "length: is 2, but there are 3 frames"},
        {3, make_feature_list(box, 1, nullptr), label, "boxes: has 1 entries for 3 frames"},
        {3, box, make_feature_list(label, 1, nullptr), "labels: has 1 entries for 3 frames"},
        {3, box, make_feature_list(LABELS(1, 1), 3, two), "frame 2: has 2 labels for 1 boxes"},
        {3, box, make_feature_list(label, 3, (int64_t[]){1, 0, 0}),
         "frame 0: has 1 labels for 0 boxes"},
        {3, make_feature_list(BOXES(0, 1), 3, two), label, "step 2: holds 2 values"},
        {3, box, make_feature_list(LABELS(31), 3, one),
         "frame 2: box 0: has the label 31, but num_classes"},
        {3, make_feature_list(BOXES(0, NAN, 1, 1), 3, four), label,
         "frame 2: box 0: (0, nan, 1, 1) is not"},
        {3, make_feature_list(BOXES(0, 0, INFINITY, 1), 3, four), label, "is not finite"},
        {3, make_feature_list(BOXES(0, 0, 1, 1, 0, 0, 1, 1), 3, (int64_t[]){0, 0, 8}),
         make_feature_list(LABELS(1, 1), 3, two), "frame 2: has 2 boxes, but max_boxes is 1"},
    };
    for (size_t i = 0; i < HR_COUNT(records); i++) {
        write_video_record(records[i].length, 3, records[i].boxes, records[i].labels);
        const char *message =
            get_failure_message(HR_ERR_DATA, CONFIG, "max_boxes: 1, image_size: 32");
        ASSERT_CONTAINS(message, "data: record 0");
        ASSERT_CONTAINS(message, records[i].message);
    }
    write_video_record(0, 0, box, label);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG, ""), "has no frames");
}

#define STILL                                                                                      \
    "{files: data, mode: eval, features: {image: {type: bytes}, boxes: {type: float32, shape: "    \
    "[-1, 4]}, label: {type: int64, shape: [-1]}}, stages: [decode_image, %s, {anchor_targets: "   \
    "{classes: label, label_offset: 1}}]}"

static void write_still_image(hr_entry boxes, hr_entry labels)
{
    remove("data");
    hr_bytes image = make_flat_frame(0, 6, 8);
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, BYTES("image", image.data, image.size), boxes, labels);
    finish_records(writer);
}

START_TEST(test_anchor_targets_for_still_images)
{
    const char *stages = "attach_boxes, {resize: {size: 229}}, {normalize: {layout: CHW}}";
    write_still_image(FLOATS("boxes", 0, 0, 1, 1, 0.5f, 0.5f, 0.52f, 0.52f, 1, 1, 0, 0),
                      INTS("label", 0, 7, 7));
    const hr_batch *batch = read_first_batch(STILL, stages);
    get_batch_array(batch, "cls_targets/3", HR_INT32, "[1, 28, 28, 6]");
    ck_assert_str_eq(list_class_anchors(batch, 6), "2270");
    ck_assert_str_eq(format_batch_array(batch, "num_positives"), "1");

    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, STILL, "attach_boxes"), "vary in size");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, STILL, "{resize: {size: 64}}"),
                    "put attach_boxes first");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, STILL, "{attach_boxes: {format: xywh}}"),
                    "convert_boxes");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, STILL,
                                        "{tag: {field: boxes, key: boxes, value: label}}"),
                    "is attached to 'label', which is not an image");
    write_still_image(FLOATS("boxes", 0, 0, 1, 1), INTS("label", 1, 1));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, STILL, stages),
                    "label: has shape [2], but 'boxes' has");
    write_still_image(FLOATS("boxes", 0, 0, NAN, 1), INTS("label", 1));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, STILL, stages), "box 0");
}

static int64_t sum_preview_pixels(const char *params)
{
    static uint8_t pixels[1 << 22];
    run_command("preview", format_string(CONFIG, params), "{out: preview.png, size: 229}", nullptr);
    png_image preview = {.version = PNG_IMAGE_VERSION};
    ck_assert(png_image_begin_read_from_file(&preview, "preview.png"));
    ck_assert_uint_le(PNG_IMAGE_SIZE(preview), sizeof pixels);
    ck_assert(png_image_finish_read(&preview, nullptr, pixels, 0, nullptr));
    int64_t sum = 0;
    for (size_t i = 0; i < PNG_IMAGE_SIZE(preview); i++)
        sum += pixels[i];
    return sum;
}

START_TEST(test_preview_draws_matched_anchors)
{
    write_single_frame(BOXES(0.25f, 0.25f, 0.75f, 0.75f), LABELS(1));
    ck_assert_int_gt(sum_preview_pixels("match_threshold: 0.5"),
                     sum_preview_pixels("match_threshold: 1"));
}

TCase *make_pipeline_tests(void)
{
    return CASE("pipeline", test_large_box_matches_many_anchors,
                test_first_small_box_wins_best_anchor, test_box_equal_to_anchor_has_zero_offsets,
                test_empty_and_padding_frames_are_background,
                test_empty_boxes_are_dropped_and_counted, test_pixel_boxes_require_box_unit,
                test_level_and_grid_parameters, test_invalid_record_errors,
                test_anchor_targets_for_still_images, test_preview_draws_matched_anchors);
}
