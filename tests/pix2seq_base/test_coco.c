#include "grey_png.h"
#include "support.h"

#include <sys/stat.h>
#include <unistd.h>

#define OBJECT "image/object/"
#define IMAGE BYTES("image/encoded", png, sizeof png)
#define BOX(ymin, xmin, ymax, xmax)                                                                \
    FLOATS(OBJECT "bbox/ymin", ymin), FLOATS(OBJECT "bbox/xmin", xmin),                            \
        FLOATS(OBJECT "bbox/ymax", ymax), FLOATS(OBJECT "bbox/xmax", xmax)
#define WRITE_RECORD(...)                                                                          \
    do {                                                                                           \
        unlink("data");                                                                            \
        hr_writer *writer = start_records("data", HR_PLAIN);                                       \
        ADD_EXAMPLE(writer, IMAGE, __VA_ARGS__);                                                   \
        finish_records(writer);                                                                    \
    } while (0)

/* The canvas has the size of the image, and training applies no geometric change. */
#define CONFIG(pipeline, mode)                                                                     \
    "{pipeline: " pipeline ", mode: " mode ", files: data, batch_size: 1, params: {image_size: "   \
    "[4, 8], jitter_scale: [1, 1], flip: false, %s}}"

START_TEST(test_box_is_tokenized)
{
    WRITE_RECORD(BOX(0.4f, 1.6f, 2, 8), INTS(OBJECT "class/label", 18),
                 TEXT("image/source_id", "a.jpg"));
    const hr_batch *batch = read_first_batch(CONFIG("coco", "eval"), "max_instances_per_image: 2");
    ASSERT_ARRAY(batch, "response", HR_INT64, "[1, 10]", int64_t, 1100, 1200, 1500, 1999, 118, 0, 0,
                 0, 0, 0);
    ASSERT_ARRAY(batch, "image/id", HR_INT64, "[1]", int64_t, -1);
    ck_assert_float_eq_tol(*(float *)get_batch_array(batch, "area", HR_FLOAT32, "[1, 2]"),
                           1.6f * 6.4f, 1e-5f);

    batch = read_first_batch(
        CONFIG("coco", "train"),
        "max_instances_per_image: 2, class_label_corruption: none, label_shift: 1, "
        "noise_bbox_weight: 0.5, max_seq_len: 11");
    ASSERT_ARRAY(batch, "label", HR_INT64, "[1, 2]", int64_t, 19, -70);
    ASSERT_ARRAY(batch, "input", HR_INT64, "[1, 11]", int64_t, 10, 1100, 1200, 1500, 1999, 119);
    ASSERT_ARRAY(batch, "weights", HR_FLOAT32, "[1, 11]", float, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0.5f,
                 0.1f);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, CONFIG("coco", "train"), "max_seq_len: 499"),
                    "take 500 tokens");
}
END_TEST

START_TEST(test_training_drops_and_orders_objects)
{
    WRITE_RECORD(
        FLOATS(OBJECT "bbox/ymin", 2, 0, 1, 0, 1, 1), FLOATS(OBJECT "bbox/xmin", 0, 0, 0, 0, 0, 0),
        FLOATS(OBJECT "bbox/ymax", 4, 1, 4, 4, 1, 4), FLOATS(OBJECT "bbox/xmax", 8, 8, 8, 8, 8, 8),
        INTS(OBJECT "class/label", 1, 2, 3, 4, 5, 6), INTS(OBJECT "is_crowd", 0, 0, 0, 1, 0, 0),
        FLOATS(OBJECT "score", 2, 3, 1, 9, 9, 4));
    static const struct {
        const char *order;
        int64_t labels[5];
    } cases[] = {{"none", {1, 2, 3, 6}},
                 {"area", {3, 6, 1, 2}},
                 {"dist2ori", {2, 3, 6, 1}},
                 {"scores", {6, 2, 1, 3}}};
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        const hr_batch *batch = read_first_batch(
            CONFIG("coco", "train"),
            format_string("max_instances_per_image: 5, noise_boxes: false, object_order: %s",
                          cases[i].order));
        ck_assert_mem_eq(get_batch_array(batch, "label", HR_INT64, "[1, 5]"), cases[i].labels,
                         sizeof cases[i].labels);
    }
    ASSERT_ARRAY(read_first_batch(CONFIG("coco", "eval"), "max_instances_per_image: 5"), "label",
                 HR_INT64, "[1, 5]", int64_t, 1, 2, 3, 4, 5);
}
END_TEST

START_TEST(test_invalid_object_errors)
{
    WRITE_RECORD(BOX(0, 0, 0.5f, 1), INTS(OBJECT "class/label", 1));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("coco", "eval"), ""),
                    "look like fractions, not pixels; set `box_unit`");
    ASSERT_ARRAY(read_first_batch(CONFIG("coco", "eval"), "box_unit: fraction"), "bbox", HR_FLOAT32,
                 "[1, 100, 4]", float, 0, 0, 0.5f, 1);
    ASSERT_ARRAY(read_first_batch(CONFIG("coco", "eval"), "box_unit: pixel"), "bbox", HR_FLOAT32,
                 "[1, 100, 4]", float, 0, 0, 0.125f, 0.125f);
    WRITE_RECORD(BOX(0, 0, 0.5f, 1.01f), INTS(OBJECT "class/label", 1));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("coco", "eval"), ""),
                    "look like fractions");
    WRITE_RECORD(BOX(0, 0, 4, 8), INTS(OBJECT "class/label", 0));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("object_detection", "eval"), ""),
                    "look like pixels, not fractions");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("coco", "eval"), ""),
                    "0 is outside 1 to 899");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("coco", "eval"), "label_shift: 900"),
                    "900 is outside");
    WRITE_RECORD(BOX(0, 0, 4, NAN), INTS(OBJECT "class/label", 1));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("coco", "eval"), ""),
                    "the coordinate nan");
    WRITE_RECORD(BOX(0, 0, 4, 8), INTS(OBJECT "class/label", 1, 2));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG("coco", "eval"), ""),
                    "label: has 2 entries for 1 boxes");
    WRITE_RECORD(TEXT("image/source_id", "7"));
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, CONFIG("coco", "train"), ""), "filter");
}
END_TEST

START_TEST(test_label_map_gives_names_and_labels)
{
    WRITE_RECORD(BOX(0, 0.25f, 0.5f, 1), INTS(OBJECT "class/label", 1),
                 TEXT(OBJECT "class/text", "/m/\xc3\xa9"), INTS(OBJECT "difficult", 1),
                 TEXT("image/source_id", "a.jpg"));
    write_test_text(
        "label_map.pbtxt",
        "\xef\xbb\xbf# pets\r\nitem { id: 1, name: 'it\\'s' keypoints { id: 9 label: '}' } }\r\n"
        "item: <\r\n display_name: \"b\" 'ig' # a comment\r\n name: \"/m/\\303\\xa9\"; id: 3 "
        "ancestor_ids: [1, 2] >");
    const hr_batch *batch = read_first_batch(CONFIG("object_detection", "eval"), "");
    ASSERT_ARRAY(batch, "bbox", HR_FLOAT32, "[1, 1, 4]", float, 2, 0, 8, 2);
    ASSERT_ARRAY(batch, "label", HR_INT64, "[1, 1]", int64_t, 1);
    ASSERT_ARRAY(batch, "area", HR_FLOAT32, "[1, 1]", float, 12);
    ASSERT_ARRAY(batch, "is_difficult", HR_BOOL, "[1, 1]", bool, true);
    ASSERT_ARRAY(batch, "num_boxes", HR_INT64, "[1]", int64_t, 1);
    ck_assert_mem_eq(((hr_bytes *)get_batch_array(batch, "image/id", HR_BYTES, "[1]"))->data,
                     "a.jpg", 5);
    ck_assert_str_eq(hr_field_tag(hr_batch_array(batch, "label")->field, "class_names"),
                     "\nit's\n\nbig");
    ASSERT_ARRAY(read_first_batch(CONFIG("object_detection", "eval"), "label_map: label_map.pbtxt"),
                 "label", HR_INT64, "[1, 1]", int64_t, 3);

    write_test_text("other", "item { id: 1 name: 'cat' }");
    ASSERT_CONTAINS(
        get_failure_message(HR_ERR_DATA, CONFIG("object_detection", "eval"), "label_map: other"),
        "has no class \"/m/");
    static const char *const invalid_cases[][2] = {
        {"", "line 1: expected item"},
        {"cat\ndog", "expected item"},
        {"item {\n id: 1 name: 'cat }", "line 2: a name lacks its closing quote"},
        {"item { id: 1 name: 'cat\\", "closing quote"},
        {"item { id: 1 name: cat }", "straight quotes"},
        {"item { name: 'cat' }", "needs an id"},
        {"item { id: '1' name: 'cat' }", "an id is a non-negative integer"},
        {"item { id: 1 name: 'cat'\nitem { id: 2 name: 'dog' }", "closing }"},
        {"item { id: 1 name: 'cat' keypoints {", "closing }"},
    };
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++) {
        write_test_text("other", invalid_cases[i][0]);
        ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, CONFIG("object_detection", "eval"),
                                            "label_map: other"),
                        invalid_cases[i][1]);
    }
}
END_TEST

START_TEST(test_roboflow_label_map_is_found)
{
    hr_writer *writer = start_records("my.pets.tfrecord", HR_PLAIN);
    ADD_EXAMPLE(writer, IMAGE, BOX(0, 0, 1, 1), TEXT(OBJECT "class/text", "dog"));
    finish_records(writer);
    write_test_text("my.pets_label_map.pbtxt", "item { name: 'dog', id: 4 }");
    write_test_text("other_label_map.pbtxt", "item { name: 'dog', id: 5 }");
    ASSERT_ARRAY(
        read_first_batch("{pipeline: object_detection, mode: eval, files: my.pets.tfrecord}"),
        "label", HR_INT64, "[1, 1]", int64_t, 4);
}
END_TEST

static void write_annotations(const char *images, const char *objects)
{
    write_test_text(
        "annotations/instances_val.json",
        format_string("{\"info\": {\"a\": [1]}, \"annotations\": [%s],\r\n\"images\": [%s], "
                      "\"categories\": [{\"id\": 2, \"name\": \"a \\\"b\\\"\"}]}\n",
                      objects, images));
}

START_TEST(test_pack_joins_images_and_annotations)
{
    const char *images = "{\"id\": 9, \"file_name\": \"a.png\", \"width\": 8}, {\"id\": 3, "
                         "\"file_name\": \"a.png\"}";
    const char *arguments = "{source: annotations/instances_val.json, out: out/}";
    ck_assert(mkdir("annotations", 0777) == 0 && mkdir("val", 0777) == 0);
    write_test_file("val/a.png", png, sizeof png);
    write_test_file("val/cut.png", png, sizeof png - 20);
    static const char *const invalid_cases[][3] = {
        {nullptr, "{\"image_id\": 4, \"category_id\": 2, \"bbox\": [0, 0, 1, 1]}",
         "annotations[0]: no image has the id 4"},
        {nullptr, "{\"image_id\": 9, \"category_id\": 1, \"bbox\": [0, 0, 1, 1]}",
         "no category has the id 1"},
        {nullptr, "{\"image_id\": 9, \"caption\": \"\"}", "\"bbox\" must be"},
        {"{\"id\": 1 \"file_name\"", "", "line 2"},
        {nullptr, "{\"image_id\": 9, \"bbox\": [0, 0, 1, 1], \"area\": \"n/a\"}",
         "\"area\" is not a number"},
        {"{\"id\": 1.5}", "", "images[0]: \"id\" is not an integer"},
        {"{\"id\": 1, \"file_name\": \"a.png\"}, {\"id\": 1, \"file_name\": \"b\"}", "",
         "two images have the id 1"},
        {"{\"id\": 1, \"file_name\": \"b.png\"}", "", "give the directory as `images`"},
        {"{\"id\": 1, \"file_name\": \"cut.png\"}", "", "val/cut.png"},
        {"{\"id\": 1, \"file_name\": \"a.png\", \"width\": 4, \"height\": 8}", "",
         "drawn on 4 by 8"},
    };
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++) {
        hr_error err = {""};
        write_annotations(invalid_cases[i][0] ? invalid_cases[i][0] : images, invalid_cases[i][1]);
        run_command("pack coco", "{}", arguments, &err);
        ASSERT_CONTAINS(err.message, invalid_cases[i][2]);
    }

    write_annotations(format_string("%s, {\"id\": 12, \"file_name\": \"gone.png\"}", images), "");
    json_t *skip_report =
        run_command("pack coco", "{}",
                    "{source: annotations/instances_val.json, out: some, on_error: skip}", nullptr);
    ck_assert_int_eq(json_integer_value(json_object_get(skip_report, "records")), 2);
    ck_assert_int_eq(json_integer_value(json_object_get(skip_report, "skipped_images")), 1);

    write_annotations(images, "{\"image_id\": 9, \"category_id\": 2, \"bbox\": [2, 1, 4.0, 2], "
                              "\"iscrowd\": 1, \"segmentation\": [[1, 2]]}");
    json_t *report = run_command("pack coco", "{}", arguments, nullptr);
    ck_assert_str_eq(json_string_value(json_object_get(report, "files")), "out/val@1");
    const hr_batch *batch = read_first_batch("{pipeline: coco, mode: eval, files: out, params: "
                                             "{image_size: 8, max_instances_per_image: 1}}");
    ASSERT_ARRAY(batch, "image/id", HR_INT64, "[2]", int64_t, 3, 9);
    ASSERT_ARRAY(batch, "bbox", HR_FLOAT32, "[2, 1, 4]", float, 0, 0, 0, 0, 0.125f, 0.25f, 0.375f,
                 0.75f);
    ASSERT_ARRAY(batch, "is_crowd", HR_BOOL, "[2, 1]", bool, false, true);
    ck_assert_str_eq(hr_field_tag(hr_batch_array(batch, "label")->field, "class_names"),
                     "\n\na \"b\"");
}
END_TEST

static TCase *make_coco_tests(void)
{
    return CASE("coco", test_box_is_tokenized, test_training_drops_and_orders_objects,
                test_invalid_object_errors, test_label_map_gives_names_and_labels,
                test_roboflow_label_map_is_found, test_pack_joins_images_and_annotations);
}

int main(void)
{
    return RUN_CASES("pix2seq_base", make_coco_tests());
}
