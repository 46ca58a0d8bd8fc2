#include "tests.h"

enum { PAIRS = 4, HEIGHT = 24, WIDTH = 300 };

#define SIZES "source_height: 24, source_width: 300"
#define CROP "crop_height: 8, crop_width: 20"
#define CONFIG(mode, file, params, rest)                                                           \
    "{pipeline: flow, mode: " mode ", files: " file "_train.tfrecords, batch_size: 4, "            \
    "params: {" params "}, " rest "}"

static void pack_both_formats(void)
{
    for (int pair = 0; pair < PAIRS; pair++)
        write_pair(format_string("pairs/%d", pair + 1), pair, HEIGHT, WIDTH);
    run_command("pack flow", "{}", "{source: pairs, out: compact}", nullptr);
    run_command("pack flow", "{}", "{source: pairs, out: original, format: original}", nullptr);
}

static void assert_region(const char *config, int top, int left, int height, int width)
{
    hr_loader *loader = open_loader("%s", config);
    hr_batch *batch = read_next_batch(loader);
    const char *shape = format_string("[4, %d, %d, 3]", height, width);
    const float *images[] = {get_batch_array(batch, "image_a", HR_FLOAT32, shape),
                             get_batch_array(batch, "image_b", HR_FLOAT32, shape)};
    const float *flow =
        get_batch_array(batch, "flow", HR_FLOAT32, format_string("[4, %d, %d, 2]", height, width));
    const int64_t *records = get_batch_array(batch, "record", HR_INT64, "[4]");
    for (int i = 0; i < PAIRS * height * width; i++) {
        int pair = (int)records[i / width / height], x = left + i % width,
            y = top + i / width % height;
        for (int k = 0; k < 6; k++)
            REQUIRE(images[k / 3][3 * i + k % 3] ==
                    (float)(get_test_level(pair, k / 3, x, y, 2 - k % 3) / 255.0));
        REQUIRE(flow[2 * i] == get_test_flow(pair, x, y, 0) &&
                flow[2 * i + 1] == get_test_flow(pair, x, y, 1));
    }
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(test_empty_preset_gives_center_crop)
{
    pack_both_formats();
    assert_region(CONFIG("train", "compact", CROP ", preset: none", ""), 8, 140, 8, 20);
    assert_region(
        CONFIG("train", "original", SIZES ", preset: none, crop_height: 24, crop_width: 300", ""),
        0, 0, 24, 300);
    assert_region(CONFIG("eval", "original", SIZES ", crop_height: 7, crop_width: 281", ""), 8, 9,
                  7, 281);
    assert_region(CONFIG("eval", "compact", CROP, "edit: {remove: crop_flow}"), 0, 0, 24, 300);
}
END_TEST

START_TEST(test_both_formats_give_same_batches_on_any_number_of_threads)
{
    pack_both_formats();
    uint64_t first = digest_run(6, CONFIG("train", "compact", CROP, "threads: 1"));
    ck_assert(digest_run(6, CONFIG("train", "compact", CROP, "threads: 3")) == first);
    ck_assert(digest_run(6, CONFIG("train", "original", CROP ", " SIZES, "threads: 2")) == first);
    ck_assert(digest_run(6, CONFIG("train", "compact", CROP, "seed: 1")) != first);
}
END_TEST

START_TEST(test_change_of_preset_can_be_switched_off)
{
    pack_both_formats();
    uint64_t off =
        digest_run(1, CONFIG("train", "compact", CROP ", image_a: {noise: {rand_type: none}}", ""));
    ck_assert(digest_run(1, CONFIG("train", "compact", CROP ", image_a: {noise: null}", "")) ==
              off);
    ck_assert(digest_run(1, CONFIG("train", "compact", CROP, "")) != off);
}
END_TEST

START_TEST(test_fallbacks_are_counted)
{
    pack_both_formats();
    hr_loader *loader = open_loader(
        CONFIG("train", "compact",
               CROP ", preset: none, image_b: {zoom: {rand_type: uniform, mean: 0.1}}", ""));
    hr_batch_release(read_next_batch(loader));
    ck_assert_int_eq(get_statistic(loader, "image_a_fallbacks"), 0);
    ck_assert_int_eq(get_statistic(loader, "image_b_fallbacks"), 4);
    hr_loader_close(loader);
}
END_TEST

START_TEST(test_invalid_params_are_reported_in_both_modes)
{
    static const char *const cases[][2] = {
        {"image_a: {zooom: {}}", "image_a: unknown parameter \"zooom\""},
        {"image_a: {mirror: {}}", "unknown parameter \"mirror\""},
        {"image_b: {zoom: {rand_type: normal}}", "zoom: rand_type: must be one of"},
        {"image_b: {zoom: {prob: 1.5}}", "prob: must be from 0 to 1"},
        {"image_a: {gamma: {spread: 0.1}}", "image_a: gamma: needs a `rand_type`"},
        {"image_b: {noise: {mean: 0.1}}", "image_b: noise: needs a `rand_type`"},
        {"image_b: {schedule: {half_life: 0}}", "image_b: schedule: needs a `half_life` above 0"},
        {"image_a: {schedule: {initial_coeff: 0}}", "image_a: schedule: needs a `half_life`"},
    };
    for (size_t i = 0; i < 2 * HR_COUNT(cases); i++)
        ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, CONFIG("%s", "absent", "%s", ""),
                                            i % 2 ? "train" : "eval", cases[i / 2][0]),
                        cases[i / 2][1]);
}
END_TEST

START_TEST(test_crop_larger_than_source_is_rejected)
{
    pack_both_formats();
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, CONFIG("train", "compact", "", "")),
                    "crop_height (320) is more than the source's height (24)");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG,
                                        CONFIG("eval", "original", SIZES ", crop_height: 8", "")),
                    "crop_width (448) is more than the source's width (300)");
    write_pair("pairs/4", 3, 7, WIDTH);
    run_command("pack flow", "{}", "{source: pairs, out: mixed}", nullptr);
    const char *message = get_failure_message(HR_ERR_DATA, CONFIG("eval", "mixed", CROP, ""));
    ASSERT_CONTAINS(message, "record 3");
    ASSERT_CONTAINS(message, "crop_height (8) is more than the source's height (7)");
}
END_TEST

START_TEST(test_uncropped_pairs_are_padded_with_unknown_flow)
{
    write_pair("pairs/1", 1, 8, 20);
    write_pair("pairs/2", 2, 9, 20);
    run_command("pack flow", "{}", "{source: pairs, out: mixed}", nullptr);
    hr_loader *loader = open_loader(CONFIG("eval", "mixed", CROP, "edit: {remove: crop_flow}"));
    hr_batch *batch = read_next_batch(loader);
    float (*flow)[9][20][2] = get_batch_array(batch, "flow", HR_FLOAT32, "[2, 9, 20, 2]");
    ck_assert(flow[0][8][0][0] == 1e10f && flow[1][8][0][0] == 2 && flow[0][7][0][0] == 1);
    ck_assert_int_eq(*(int64_t *)get_batch_array(batch, "flow/lengths", HR_INT64, "[2, 2]"), 8);
    hr_batch_release(batch);
    hr_loader_close(loader);
}
END_TEST

START_TEST(test_array_of_wrong_length_names_both_sizes_and_parameters)
{
    pack_both_formats();
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("eval", "original", "", "")),
                    "image_a: holds 172800 bytes, but float64 [384, 512, 3] takes 4718592; the "
                    "parameters `source_height` and `source_width` set that size");
}
END_TEST

#define TINY(params)                                                                               \
    CONFIG("eval", "tiny",                                                                         \
           "source_height: 2, source_width: 2, crop_height: 2, crop_width: 2, " params, "")

static void write_tiny_record(double pixel, size_t image_size, size_t flow_size, int64_t version,
                              int64_t side)
{
    const double image[12] = {[5] = pixel};
    const float flow[8] = {0};
    hr_writer *writer = start_records("tiny_train.tfrecords", HR_PLAIN);
    ADD_EXAMPLE(writer, BYTES("image_a", image, image_size), BYTES("image_b", image, image_size),
                BYTES("flow", flow, flow_size), INTS("format_version", version),
                INTS("height", side), INTS("width", side));
    finish_records(writer);
}

START_TEST(test_bad_compact_record_is_rejected)
{
    write_tiny_record(0, 12, 32, 2, 2);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, TINY("")), "format_version is 2");
    write_tiny_record(0, 12, 31, 1, 2);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, TINY("")),
                    "flow: holds 31 bytes, but float32 [2, 2, 2] takes 32; the record's `height`");
    write_tiny_record(0, 12, 32, 1, (INT64_C(1) << 32) + 2);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, TINY("")), "must be from 2 to 16384");
}
END_TEST

START_TEST(test_pixels_on_wrong_scale_are_rejected)
{
    write_tiny_record(51, 96, 32, 0, 0);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, TINY("")), "not from 0 to 1; set `scale`");
    hr_loader *loader = open_loader(TINY("scale: true"));
    hr_batch *batch = read_next_batch(loader);
    ck_assert_float_eq(((float *)get_batch_array(batch, "image_b", HR_FLOAT32, "[1, 2, 2, 3]"))[5],
                       0.2f);
    hr_batch_release(batch);
    hr_loader_close(loader);
    write_tiny_record(0.2, 96, 32, 0, 0);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, TINY("scale: true")), "leave `scale` off");
    write_tiny_record(NAN, 96, 32, 0, 0);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, TINY("")),
                    "image_a: holds a value that is not from 0");
}
END_TEST

#define RAW(flow_shape)                                                                            \
    "{mode: train, files: compact_train.tfrecords, batch_size: 4, features: {"                     \
    "image_a: {type: uint8, shape: [24, 300, 3], raw: true}, "                                     \
    "image_b: {type: uint8, shape: [24, 300, 3], raw: true}, "                                     \
    "flow: {type: float32, shape: " flow_shape ", raw: true}}, stages: [augment_flow: {" CROP      \
    "}]}"

START_TEST(test_stages_accept_raw_arrays)
{
    pack_both_formats();
    ck_assert(digest_run(2, RAW("[24, 300, 2]")) ==
              digest_run(2, CONFIG("train", "compact", CROP, "")));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, RAW("[24, 200, 3]")),
                    "must be float32 [height, width, 2]");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, RAW("[48, 150, 2]")),
                    "but the flow 48 high and 150 wide");
    assert_region(
        CONFIG("eval", "compact", CROP, "stages: [crop_flow: {crop_height: 4, crop_width: 2}]"), 10,
        149, 4, 2);
}
END_TEST

TCase *pipeline_tests(void)
{
    return CASE("pipeline", test_empty_preset_gives_center_crop,
                test_both_formats_give_same_batches_on_any_number_of_threads,
                test_change_of_preset_can_be_switched_off, test_fallbacks_are_counted,
                test_invalid_params_are_reported_in_both_modes,
                test_crop_larger_than_source_is_rejected,
                test_uncropped_pairs_are_padded_with_unknown_flow,
                test_array_of_wrong_length_names_both_sizes_and_parameters,
                test_bad_compact_record_is_rejected, test_pixels_on_wrong_scale_are_rejected,
                test_stages_accept_raw_arrays);
}
