#include "grey_png.h"
#include "tests.h"

#include <headrace/plugin.h>

#include <stdlib.h>
#include <unistd.h>

#define EVAL "{pipeline: tfds, mode: eval, batch_size: 64, "

/* JSON, written with single quotes. */
static void write_json(const char *directory, const char *name, const char *json)
{
    char *content = strdup(json);
    for (char *quote = content; (quote = strchr(quote, '\''));)
        *quote = '"';
    write_test_text(format_string("%s/%s", directory, name), content);
    free(content);
}

static void write_shard(const char *path, int64_t first, int64_t count)
{
    hr_writer *writer = start_records(path, HR_PLAIN);
    for (int64_t id = first; id < first + count; id++)
        ADD_EXAMPLE(writer, INTS("id", id), BYTES("image", png, sizeof png),
                    INTS("things/a/label", 1, 0), FLOATS("things/bbox", 0, 0, 1, 0.5f, 0, 0, 1, 1),
                    INTS("grid/ragged_flat_values", 1, 2, 3),
                    INTS("grid/ragged_row_lengths_0", 1, 2), INTS("record", 5));
    finish_records(writer);
}

/* Ids from `first`: train has shards of 4 and 6, and test one of 2. */
static void write_dataset(const char *directory, int64_t first)
{
    write_shard(format_string("%s/mini-train.tfrecord-00000-of-00002", directory), first, 4);
    write_shard(format_string("%s/mini-train.tfrecord-00001-of-00002", directory), first + 4, 6);
    write_shard(format_string("%s/test/00000.00001", directory), first + 10, 2);
    write_json(
        directory, "dataset_info.json",
        "\xef\xbb\xbf{'name': 'mini', 'splits': [{'name': 'train', 'shardLengths': ['4', '6']},"
        "{'name': 'test', 'shardLengths': [2], 'filepathTemplate': "
        "'{SPLIT}/{SHARD_INDEX}.{NUM_SHARDS}'}]}");
}

static const char *read_ids(const char *files, const char *params)
{
    const hr_batch *batch = read_first_batch(EVAL "files: '%s', params: {%s}}", files, params);
    const char *ids = "";
    for (int64_t row = 0; row < batch->rows; row++)
        ids = format_string("%s%s%" PRId64, ids, row ? " " : "",
                            ((int64_t *)hr_batch_array(batch, "id")->data)[row]);
    return ids;
}

START_TEST(test_splits_are_sliced_and_joined)
{
    static const char *const cases[][2] = {
        {"null", "10 11"},
        {"'train[25%:45%]'", "2 3"},
        {"'train[-2:] + train[3:5]'", "8 9 3 4"},
        {"['train[0shard]', test]", "0 1 2 3 10 11"},
        {"'train[-1shard:]'", "4 5 6 7 8 9"},
        {"all", "0 1 2 3 4 5 6 7 8 9 10 11"},
    };
    write_dataset("mini", 0);
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        ck_assert_str_eq(read_ids("mini", format_string("split: %s", cases[i][0])), cases[i][1]);

    static const char *const invalid_cases[][2] = {
        {"val", "no split \"val\"; mini has train, test"},
        {"train[:11]", "11 is beyond the 10 examples"},
        {"train[:101%]", "beyond the 100 percent"},
        {"train[1.5:]", "only a percent"},
        {"train[5:5]", "holds no example"},
        {"all[:5]", "cannot be sliced"},
        {"train[:]", "not of a form"},
        {"train[3]", "not of a form"},
        {"train[:3", "not of a form"},
        {"train+", "not of a form"},
        {"train test", "not of a form"},
    };
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++)
        ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG,
                                            EVAL "files: mini, params: {split: '%s'}}",
                                            invalid_cases[i][0]),
                        invalid_cases[i][1]);
}
END_TEST

START_TEST(test_versions_and_configs_are_found)
{
    write_dataset("data/mini/a/1.9.0", 100);
    write_dataset("data/mini/a/1.10.0", 200);
    write_dataset("data/mini/a/2.0.0.incomplete1", 300);
    write_dataset("data/mini/b/0.1.0", 400);
    ck_assert_str_eq(read_ids("data/mini/a/", ""), "210 211");
    ck_assert_str_eq(read_ids("data", "name: 'mini/a:1.9.*'"), "110 111");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, EVAL "files: data/mini}"), "data/mini/b/0.1.0");
    ASSERT_CONTAINS(
        get_failure_message(HR_ERR_IO, EVAL "files: data, params: {name: 'mini/a:3.0.0'}}"),
        "data/mini/a: is not a prepared dataset of version 3.0.0");

    write_shard("data/mini/.config/other", 0, 1);
    write_json("data/mini/.config", "metadata.json", "{'default_config_name': 'b'}");
    setenv("TFDS_DATA_DIR", "data", 1);
    ASSERT_ARRAY(read_first_batch(EVAL "params: {name: mini}}"), "id", HR_INT64, "[2]", int64_t,
                 410, 411);
}
END_TEST

START_TEST(test_oldest_features_format)
{
    write_dataset("mini", 0);
    write_json(
        "mini", "features.json",
        "{'type': 'a.FeaturesDict', 'content': {"
        " 'id': {'type': 'Tensor', 'content': {'shape': [], 'dtype': 'int32'}},"
        " 'record': {'pythonClassName': 'Tensor', 'jsonFeature': {'json': '{\\'shape\\': [1], "
        "\\'dtype\\': \\'bool\\'}'}},"
        " 'image': {'type': 'Image', 'content': {'shape': [null, null, 1], 'dtype': 'uint8'}},"
        " 'odd': {'type': 'my.Connector', 'content': {}},"
        " 'grid': {'type': 'Sequence', 'content': {'length': null, 'feature':"
        "   {'type': 'Sequence', 'content': {'length': null, 'feature':"
        "     {'type': 'Tensor', 'proto_cls': 'x', 'content': '{\\'dtype\\': \\'uint8\\'}'}}}}},"
        " 'things': {'type': 'Sequence', 'content': {'length': null, 'feature':"
        "   {'type': 'FeaturesDict', 'content': {"
        "     'bbox': {'type': 'BBoxFeature', 'content': {}},"
        "     'a/label': {'type': 'ClassLabel', 'content': {'num_classes': 2}}}}}}}}");
    write_test_text("mini/things-a.label.labels.txt", "\xef\xbb\xbf cat \r\n\r\nbig dog\r\n");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, EVAL "files: mini}"),
                    "odd is a my.Connector");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, EVAL "files: mini, params: {keep: thing}}"),
                    "matches none");

    const hr_batch *batch =
        read_first_batch(EVAL "files: mini, params: {split: 'test[:1]', keep: [things, 'i*', grid, "
                              "record]}, stages: [{random_flip: {p: 1}}]}");
    ASSERT_ARRAY(batch, "id", HR_INT32, "[1]", int32_t, 10);
    ASSERT_ARRAY(batch, "record_", HR_BOOL, "[1, 1]", bool, true);
    ASSERT_ARRAY(batch, "image", HR_UINT8, "[1, 4, 8, 1]", uint8_t, 128);
    ASSERT_ARRAY(batch, "grid", HR_UINT8, "[1, 2, 2]", uint8_t, 1, 0, 2, 3);
    ASSERT_ARRAY(batch, "things/bbox", HR_FLOAT32, "[1, 2, 4]", float, 0, 0.5f, 1, 1, 0, 0, 1, 1);
    ck_assert_str_eq(hr_field_tag(hr_batch_array(batch, "things/a/label")->field, "class_names"),
                     "cat\nbig dog");

    batch = read_first_batch(EVAL "files: mini, params: {split: 'test[:1]', keep: grid, windows: "
                                  "{steps: grid, history: 1}}}");
    ASSERT_ARRAY(batch, "grid/lengths", HR_INT64, "[2]", int64_t, 1, 2);
    ASSERT_CONTAINS(get_failure_message(
                        HR_ERR_CONFIG, EVAL
                        "files: mini, params: {keep: grid, windows: {steps: grid, history: 2}}}"),
                    "set `past`");
}
END_TEST

START_TEST(test_invalid_directory_errors)
{
    write_dataset("mini", 0);
    unlink("mini/test/00000.00001");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, EVAL "files: mini}"), "mini/test/00000.00001");
    write_shard("mini/test/00000.00001", 0, 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, EVAL "files: mini}"), "holds 1 records");
    write_json("mini", "dataset_info.json", "{'fileFormat': 'parquet'}");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, EVAL "files: mini}"),
                    "is stored as parquet");
    write_json("mini", "dataset_info.json", "{\n'name': ");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, EVAL "files: mini}"),
                    "dataset_info.json: line 2");
}
END_TEST

/* The pipeline `served` is `tfds` on a server that cannot list, and that counts its requests. */
static hr_recipe host_recipe;
static int request_count;

static hr_status glob_without_listing(hr_recipe *recipe, const char *pattern, hr_texts *paths,
                                      hr_error *err)
{
    request_count++;
    return strpbrk(pattern, "*?[") ? hr_fail(err, HR_ERR_IO, "the server cannot list")
                                   : host_recipe.glob(recipe, pattern, paths, err);
}

static hr_status read_file_and_count(hr_recipe *recipe, const char *uri, hr_bytes *content,
                                     hr_error *err)
{
    request_count++;
    return host_recipe.read_file(recipe, uri, content, err);
}

typedef struct {
    const char *name;
} served;

static hr_status build_served_pipeline(void *self, hr_recipe *recipe, hr_error *err)
{
    host_recipe = *recipe;
    recipe->glob = glob_without_listing;
    recipe->read_file = read_file_and_count;
    const hr_arg args[] = {HR_ARG("name", ((served *)self)->name), HR_ARGS_END};
    return recipe->include(recipe, "tfds", args, err);
}

static const hr_param served_params[] = {HR_PARAM(served, name, nullptr, "As in tfds.")};
static const hr_pipeline served_pipeline = {
    sizeof(hr_pipeline),  "served", "As tfds.", sizeof(served), HR_PARAMS(served_params),
    build_served_pipeline};
HR_PLUGIN(.name = "served", .version = "1", .pipelines = HR_LIST(hr_pipeline, &served_pipeline));

#define SERVED "{pipeline: served, mode: eval, batch_size: 2, "

START_TEST(test_version_directory_opens_without_listing)
{
    const char *lengths = "1";
    for (int shard = 0; shard < 100; shard++) {
        write_shard(format_string("mini/1.0.0/mini-test.tfrecord-%05d-of-00100", shard), shard, 1);
        lengths = shard ? format_string("%s, 1", lengths) : lengths;
    }
    write_json("mini/1.0.0", "dataset_info.json",
               format_string("{'name': 'mini', 'splits': [{'name': 'test', 'shardLengths': [%s]}]}",
                             lengths));
    write_json(
        "mini/1.0.0", "features.json",
        "{'type': 'FeaturesDict', 'content': {'id': {'type': 'ClassLabel', 'content': {}}}}");
    use_plugin(&headrace_plugin);
    ASSERT_ARRAY(read_first_batch(SERVED "files: mini/1.0.0}"), "id", HR_INT64, "[2]", int64_t, 0,
                 1);
    ck_assert_int_le(request_count, 6);
    ASSERT_ARRAY(read_first_batch(SERVED "files: ., params: {name: 'mini:1.0.0'}}"), "id", HR_INT64,
                 "[2]", int64_t, 0, 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, SERVED "files: mini}"),
                    "mini: is not a version directory");
}
END_TEST

TCase *make_tfds_tests(void)
{
    return CASE("tfds", test_splits_are_sliced_and_joined, test_versions_and_configs_are_found,
                test_oldest_features_format, test_invalid_directory_errors,
                test_version_directory_opens_without_listing);
}
