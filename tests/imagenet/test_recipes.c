#include "tests.h"

#include <math.h>

#define RECIPE                                                                                     \
    "{pipeline: imagenet, mode: %s, files: data, batch_size: %d, params: {recipe: %s, %s}}"
#define SMALL "crop_size: 8, num_classes: 10"
#define STAGES                                                                                     \
    "{mode: eval, files: data, batch_size: 64, features: {image: {type: bytes}, %s}, "             \
    "stages: [decode_image, %s]}"

static json_t *describe_recipe(const char *mode, const char *recipe, const char *params)
{
    hr_config *config = make_config(RECIPE, mode, 1, recipe, params);
    hr_error err;
    char *json;
    ASSERT_OK(hr_describe(config, &json, &err), err);
    hr_config_free(config);
    return json_array_get(json_object_get(parse_and_free_json(json), "sources"), 0);
}

START_TEST(test_recipe_defaults_can_be_overridden)
{
    write_dataset("data", 10, 3);
    json_t *params =
        json_object_get(describe_recipe("train", "deit", "rand_magnitude: 3"), "params");
    ck_assert(json_number_value(json_object_get(params, "mixup_alpha")) == 0.8);
    ck_assert(json_number_value(json_object_get(params, "rand_magnitude")) == 3);
    ck_assert_uint_eq(digest_run(3, RECIPE, "train", 6, "deit", SMALL),
                      digest_run(3, RECIPE, "train", 6, "resnet_a1",
                                 SMALL
                                 ", rand_magnitude: 9, mixup_alpha: 0.8, random_erasing: 0.25"));

    hr_loader *loader = open_loader(RECIPE, "train", 2, "deit", SMALL ", dtype: uint8");
    hr_batch *batch = read_next_batch(loader);
    get_batch_array(batch, "image", HR_UINT8, "[6, 3, 8, 8]");
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(test_duplicates_are_augmented_independently)
{
    write_dataset("data", 10, 1);
    hr_loader *loader = open_loader(RECIPE, "train", 2, "deit", SMALL ", mixup: false");
    hr_batch *batch = read_next_batch(loader);
    const int64_t *records = get_batch_array(batch, "record", HR_INT64, "[6]");
    const float *images = get_batch_array(batch, "image", HR_FLOAT32, "[6, 3, 8, 8]");
    for (size_t a = 0; a < 6; a++) {
        int copies = 0;
        for (size_t b = 0; b < 6; b++) {
            copies += records[a] == records[b];
            ck_assert(a == b || memcmp(images + a * 192, images + b * 192, 192 * sizeof(float)));
        }
        ck_assert_int_eq(copies, 3);
    }
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(test_any_batch_size_can_be_mixed)
{
    write_dataset("data", 10, 7);
    hr_loader *loader = open_loader(RECIPE, "train", _i, "deit", SMALL ", batch_duplicates: 1");
    for (int step = 0; step < 10; step++) {
        hr_batch *batch = read_next_batch(loader);
        const float *targets =
            get_batch_array(batch, "target", HR_FLOAT32, format_string("[%d, 10]", _i));
        const int64_t *labels = hr_batch_array(batch, "label")->data;
        for (int64_t row = 0; row < _i; row++, targets += 10) {
            int64_t label = labels[row], other = labels[_i - 1 - row];
            for (int64_t k = 0; k < 10; k++)
                ck_assert(k == label || k == other || fabsf(targets[k] - 0.01f) < 1e-6);
            ck_assert_float_eq_tol(targets[label] + (label == other ? 0.01f : targets[other]), 0.92,
                                   1e-6);
        }
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
}

START_TEST(test_tfds_directory_gives_one_split)
{
    write_dataset("data/pets-train.tfrecord-00000-of-00001", 10, 1);
    write_dataset("data/pets-test.tfrecord-00000-of-00001", 4, 1);
    write_test_text(
        "data/dataset_info.json",
        "{\"name\": \"pets\", \"splits\": [{\"name\": \"train\", \"shardLengths\": [\"10\"]}, "
        "{\"name\": \"test\", \"shardLengths\": [\"4\"]}]}");
    static const struct {
        const char *mode, *params;
        int64_t batches;
    } cases[] = {{"train", "", 10}, {"eval", "", 4}, {"eval", "split: 'train[70%:]'", 3}};
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_loader *loader = open_loader(RECIPE, cases[i].mode, 1, "deit", cases[i].params);
        hr_error err;
        int64_t batches;
        ASSERT_OK(hr_loader_length(loader, &batches, &err), err);
        ck_assert_int_eq(batches, cases[i].batches);
        hr_batch_release(read_next_batch(loader));
        hr_loader_close(loader);
    }
    /* Metadata that cannot be read must not leave the splits to be read as one. */
    ck_assert_int_eq(remove("data/dataset_info.json"), 0);
    write_dataset("data/dataset_info.json/child", 1, 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, RECIPE, "train", 1, "deit", ""),
                    "dataset_info.json");
}

START_TEST(test_degenerate_sizes_pass_every_operation)
{
    static const int sizes[][2] = {{1, 1}, {1, 100}, {100, 1}, {2, 2}, {3, 300}};
    hr_writer *writer = start_records("data", HR_PLAIN);
    for (size_t i = 0; i < HR_COUNT(sizes); i++) {
        hr_bytes image = make_png(0, sizes[i][0], sizes[i][1]);
        for (int copy = 0; copy < 64; copy++)
            ADD_EXAMPLE(writer, BYTES("image", image.data, image.size), INTS("label", 0));
    }
    finish_records(writer);
    hr_loader *loader =
        open_loader(STAGES, "",
                    "{rand_augment: {layers: 4, p: 1, magnitude_std: 9, draws: draws}}, "
                    "trivial_augment, {random_erasing: {p: 1}}");
    for (size_t i = 0; i < HR_COUNT(sizes); i++) {
        hr_batch *batch = read_next_batch(loader);
        get_batch_array(batch, "image", HR_UINT8,
                        format_string("[64, %d, %d, 3]", sizes[i][0], sizes[i][1]));
        const double *draws = get_batch_array(batch, "draws", HR_FLOAT64, "[64, 4, 2]");
        unsigned seen = 0;
        for (size_t k = 0; k < 256; k++)
            seen |= 1u << (int)draws[2 * k];
        ck_assert_uint_eq(seen, 0xfffe);
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
}

START_TEST(test_boxes_follow_operation)
{
    hr_bytes image = make_png(0, 20, 20);
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, BYTES("image", image.data, image.size), FLOATS("boxes", 8, 4, 12, 8));
    finish_records(writer);
    hr_loader *loader = open_loader(STAGES, "boxes: {type: float32, shape: [1, 4]}",
                                    "{attach_boxes: {format: xyxy, unit: pixel}}, "
                                    "{image_operation: {op: shear_x, amount: 0.5}}, "
                                    "{image_operation: {op: translate_y, amount: -3}}");
    hr_batch *batch = read_next_batch(loader);
    ck_assert_mem_eq(get_batch_array(batch, "boxes", HR_FLOAT32, "[1, 1, 4]"),
                     ((float[]){4, 7, 10, 11}), 4 * sizeof(float));
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(test_invalid_params_are_config_errors)
{
    static const char *const params[][3] = {
        {"diet", "", "deit"},
        {"deit", "rand_magnitude: 11", "rand_magnitude"},
        {"deit", "random_erasing: 25", "random_erasing"},
        {"basic", "cutmix_p: -1", "cutmix_p"},
    };
    static const char *const stages[][2] = {
        {"{rand_augment: {ops: [rotate, equalise]}}", "equalize"},
        {"{rand_augment: {p: 1.5}}", "1.5"},
        {"{rand_augment: {fill: [1, 2]}}", "fill"},
        {"normalize, trivial_augment", "must be uint8"},
        {"{image_operation: {op: rotat}}", "rotate"},
        {"{image_operation: {op: posterize, amount: 9}}", "from 0 to 8"},
        {"{image_operation: {op: rotate}}", "needs an amount"},
        {"{image_operation: {op: invert, amount: 1}}", "no amount"},
        {"{random_erasing: {area: [0.5, 0.1]}}", "area"},
        {"{mixup: {alpha: 0}}", "both 0"},
    };
    write_test_text("data", "no records at all");
    for (size_t i = 0; i < HR_COUNT(params); i++)
        ASSERT_CONTAINS(
            get_failure_message(HR_ERR_CONFIG, RECIPE, "train", 1, params[i][0], params[i][1]),
            params[i][2]);
    for (size_t i = 0; i < HR_COUNT(stages); i++)
        ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, STAGES, "", stages[i][0]), stages[i][1]);
}

TCase *recipe_tests(void)
{
    TCase *tests = CASE("recipes", test_recipe_defaults_can_be_overridden,
                        test_duplicates_are_augmented_independently,
                        test_degenerate_sizes_pass_every_operation, test_boxes_follow_operation,
                        test_invalid_params_are_config_errors);
    tcase_add_loop_test(tests, test_any_batch_size_can_be_mixed, 1, 4);
    if (HAS_TFDS)
        tcase_add_test(tests, test_tfds_directory_gives_one_split);
    return tests;
}
