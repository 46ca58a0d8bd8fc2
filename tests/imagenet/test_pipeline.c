#include "tests.h"

#define SMALL "crop_size: 8, resize_pre_crop: 10"
#define EVAL "{pipeline: imagenet, mode: eval, files: data, batch_size: 4"
#define TRAIN "{pipeline: imagenet, mode: train, files: data"

static void assert_text(const hr_batch *batch, const char *name, const char *expected)
{
    const hr_bytes *value = get_batch_array(batch, name, HR_BYTES, "[1]");
    ck_assert_str_eq(format_string("%.*s", (int)value->size, (const char *)value->data), expected);
}

static const struct {
    const char *image, *label, *filename, *synset, *params;
    int64_t stored;
} layouts[] = {
    {"image", "label", "filename", "synset", "", 7},
    {"image/encoded", "image/class/label", "image/filename", "image/class/synset", "", 8},
    {"image", "label", "file_name", nullptr, "", 7},
    {"image/encoded", "image/class/label", "image/filename", nullptr, "label_offset: 0", 7},
    {"jpg", "cls", "filename", nullptr, "image_key: jpg, label_key: cls, label_offset: 100", 107},
};

START_TEST(test_record_layout_is_detected_from_keys)
{
    hr_bytes image = make_jpeg(0, 30, 20);
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, BYTES(layouts[_i].image, image.data, image.size),
                INTS(layouts[_i].label, layouts[_i].stored), TEXT(layouts[_i].filename, "a.JPEG"),
                TEXT(layouts[_i].synset ? layouts[_i].synset : "other", "n07"),
                INTS("height", 999));
    finish_records(writer);

    hr_loader *loader = open_loader(EVAL ", params: {%s}}", layouts[_i].params);
    hr_batch *batch = read_next_batch(loader);
    get_batch_array(batch, "image", HR_UINT8, "[1, 224, 224, 3]");
    ck_assert_int_eq(*(int64_t *)get_batch_array(batch, "label", HR_INT64, "[1]"), 7);
    const float *target = get_batch_array(batch, "target", HR_FLOAT32, "[1, 1000]");
    for (int i = 0; i < 1000; i++)
        ck_assert(target[i] == (i == 7));
    assert_text(batch, "filename", "a.JPEG");
    if (layouts[_i].synset)
        assert_text(batch, "synset", "n07");
    ck_assert_uint_eq(batch->array_count, layouts[_i].synset ? 6 : 5);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(test_unknown_keys_are_listed)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, TEXT("photo", "x"), INTS("kind", 0));
    finish_records(writer);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, EVAL "}"),
                    "set `image_key` to one of its keys: kind, photo");
}

START_TEST(test_describing_needs_no_files)
{
    hr_config *config = make_config("{pipeline: imagenet, mode: train}");
    hr_error err;
    char *json;
    ASSERT_OK(hr_describe(config, &json, &err), err);
    hr_config_free(config);
    json_t *source = json_array_get(json_object_get(parse_and_free_json(json), "sources"), 0),
           *stage;
    const char *names = "";
    size_t i;
    json_array_foreach (json_object_get(source, "stages"), i, stage)
        names = format_string("%s %s", names, json_object_iter_key(json_object_iter(stage)));
    ck_assert_str_eq(names,
                     " decode_image random_resized_crop random_flip one_hot mixup pca_jitter");
}

static const char *const invalid_cases[][2] = {
    {"label", "1000 is out of range"},
    {"label", "-1 is out of range"},
    {"label", "no such feature"},
    {"label", "float"},
    {"image", "JPEG"},
    {"image", "JPEG"},
};

START_TEST(test_bad_record_is_named_or_skipped)
{
    hr_bytes jpeg = make_jpeg(0, 64, 64);
    const hr_entry image = BYTES("image", jpeg.data, jpeg.size), label = INTS("label", 0);
    const hr_entry bad[][2] = {
        {image, INTS("label", 1000)},
        {image, INTS("label", -1)},
        {image, INTS("class", 0)},
        {image, FLOATS("label", 1)},
        {BYTES("image", jpeg.data, jpeg.size * 2 / 3), label},
        {TEXT("image", "<html>404</html>"), label},
    };
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, image, label);
    ADD_EXAMPLE(writer, BYTES("image", jpeg.data, jpeg.size - 2), label); /* no end marker */
    add_example(writer, bad[_i], 2);
    finish_records(writer);

    const char *message = get_failure_message(HR_ERR_DATA, EVAL ", params: {" SMALL "}}");
    ASSERT_CONTAINS(message, "data: record 2");
    ASSERT_CONTAINS(message, invalid_cases[_i][0]);
    ASSERT_CONTAINS(message, invalid_cases[_i][1]);

    hr_loader *loader = open_loader(EVAL ", params: {" SMALL "}, on_error: skip}");
    hr_batch *batch = read_next_batch(loader);
    const uint8_t *pixels = get_batch_array(batch, "image", HR_UINT8, "[2, 8, 8, 3]");
    ck_assert_mem_eq(pixels, pixels + 192, 192);
    ck_assert_int_eq(get_statistic(loader, "skipped"), 1);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(test_label_counted_from_one_cannot_be_zero)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, TEXT("image/encoded", ""), INTS("image/class/label", 0));
    finish_records(writer);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, EVAL "}"),
                    "0 is out of range: label_offset is 1; set it to");
}

START_TEST(test_config_errors_precede_data_errors)
{
    static const char *const invalid_configs[][2] = {
        {"mixpu: false", "mixup"},
        {"area_factor: 1.5", "area_factor"},
        {"crop_size: 384", "438 is typical"},
        {"dtype: uint8, mean: 0.5", "need a float `dtype`"},
        {"color_jitter: true, hue: [0.2, 0.1]", "hue"},
    };
    write_test_text("data", "no records at all");
    for (size_t i = 0; i < HR_COUNT(invalid_configs); i++)
        ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, TRAIN ", batch_size: 1, params: {%s}}",
                                            invalid_configs[i][0]),
                        invalid_configs[i][1]);
}

static const char *const variants[] = {"", "color_jitter: true, dtype: bfloat16, layout: CHW",
                                       "recipe: deit", "recipe: basic, auto_augment: trivial"};

START_TEST(test_threads_and_resuming_change_no_byte)
{
    write_dataset("data", 25, 2);
    const char *config =
        format_string(TRAIN ", batch_size: 9, params: {" SMALL ", %s}", variants[_i]);
    uint64_t expected = digest_run(12, "%s, threads: 1}", config);
    ck_assert_uint_eq(digest_run(12, "%s, threads: 2}", config), expected);
    ck_assert_uint_eq(digest_run(12, "%s, threads: 7}", config), expected);
    ck_assert_uint_ne(digest_run(12, "%s, seed: 1}", config), expected);

    hr_loader *first = open_loader("%s, threads: 2}", config);
    hr_loader *resumed = open_loader("%s, threads: 7}", config);
    digest_batches(first, 3);
    hr_error err;
    char *state;
    ASSERT_OK(hr_loader_save(first, &state, &err), err);
    ASSERT_OK(hr_loader_restore(resumed, state, &err), err);
    hr_free(state);
    ck_assert_uint_eq(digest_batches(resumed, 9), digest_batches(first, 9));
    hr_loader_close(first);
    hr_loader_close(resumed);
}

START_TEST(test_sorted_classes_all_reach_first_batch)
{
    write_dataset("data", 20, 1000);
    hr_loader *loader = open_loader(TRAIN ", batch_size: 256, params: {" SMALL "}}");
    hr_batch *batch = read_next_batch(loader);
    const int64_t *labels = get_batch_array(batch, "label", HR_INT64, "[256]");
    uint32_t seen = 0;
    for (int i = 0; i < 256; i++)
        seen |= 1u << labels[i];
    ck_assert_uint_eq(seen, (1u << 20) - 1);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

TCase *pipeline_tests(void)
{
    TCase *tests =
        CASE("pipeline", test_unknown_keys_are_listed, test_describing_needs_no_files,
             test_label_counted_from_one_cannot_be_zero, test_config_errors_precede_data_errors,
             test_sorted_classes_all_reach_first_batch);
    tcase_add_loop_test(tests, test_record_layout_is_detected_from_keys, 0, HR_COUNT(layouts));
    tcase_add_loop_test(tests, test_bad_record_is_named_or_skipped, 0, HR_COUNT(invalid_cases));
    tcase_add_loop_test(tests, test_threads_and_resuming_change_no_byte, 0, HR_COUNT(variants));
    return tests;
}
