#include "tests.h"

#include <locale.h>
#include <stdlib.h>

#define PACK "pack detection"
#define PATHS "source: VID/Data/train, out: out, overwrite: true"
#define BOX "<bndbox><xmax>60</xmax><xmin>20</xmin><ymax>50</ymax><ymin>10</ymin></bndbox>"
#define SIZE "<size><width>80</width><height>100</height></size>"
#define OBJECT(name) "<object><trackid>4</trackid><name>" name "</name>" BOX "</object>"

static void write_xml(const char *path, const char *content)
{
    hr_error err;
    ASSERT_OK(hr_write_file(path, &(hr_bytes){(const uint8_t *)content, strlen(content)}, 1, &err),
              err);
}

static void write_annotated_frame(const char *video, int frame, const char *content)
{
    write_flat_frame(format_string("VID/Data/train/%s/%06d.JPEG", video, frame), frame, 10, 8);
    write_xml(format_string("VID/Annotations/train/%s/%06d.xml", video, frame),
              format_string("<annotation>\n%s</annotation>", content));
}

static json_t *run_pack(const char *extra_arguments)
{
    return run_command(PACK, "{}", format_string("{" PATHS ", %s}", extra_arguments), nullptr);
}

static const hr_batch *read_packed_batch(const char *settings)
{
    return read_first_batch("{mode: eval, files: 'out-*', %s}", settings);
}

#define PIPELINE "pipeline: detection, params: {image_size: 100, max_boxes: 2}"

START_TEST(test_boxes_are_fractions_of_annotated_size)
{
    write_annotated_frame("part/a", 0, OBJECT("n02691156") OBJECT("n02391049") SIZE);
    write_annotated_frame("part/a", 1, SIZE);
    json_t *result = run_pack("");
    ck_assert_int_eq(json_integer_value(json_object_get(result, "max_boxes")), 2);
    const hr_batch *batch = read_packed_batch(
        PIPELINE ", features: {anno/trackid: {type: int64, shape: [-1], sequence: true}}");
    ck_assert_str_eq(format_batch_array(batch, "boxes"),
                     "10 25 50 75 10 25 50 75 -1 -1 -1 -1 -1 -1 -1 -1");
    ck_assert_str_eq(format_batch_array(batch, "classes"), "0 29 -1 -1");
    ck_assert_str_eq(format_batch_array(batch, "anno/trackid"), "4 4 0 0");
}

START_TEST(test_class_list_and_adjacent_annotations)
{
    write_flat_frame("VID/Data/train/a/0.png", 0, 50, 80);
    write_xml(
        "VID/Data/train/a/0.xml",
        "\xef\xbb\xbf<?xml version='1.0'?><annotation><object><name>\r\n cat &amp; dog </name>"
        "<occluded>Unspecified</occluded><part><name>ear</name>" BOX "</part>" BOX
        "</object></annotation>");
    write_test_text("classes", "\xef\xbb\xbf"
                               "fox\r\n\r\ncat & dog\r\n");
    run_pack("classes: classes");
    const hr_batch *batch = read_packed_batch(PIPELINE);
    ASSERT_CONTAINS(format_batch_array(batch, "boxes"), "20 25 99 75 -1");
    ck_assert_str_eq(format_batch_array(batch, "classes"), "1 -1 -1 -1");

    write_test_text("classes", "fox\nfox");
    ASSERT_CONTAINS(get_command_error(PACK, "{" PATHS ", classes: classes}"), "'fox' twice");
}

/* Builds a locale with a decimal comma, since the machine may have none installed. */
START_TEST(test_number_parsing_ignores_locale)
{
    write_test_text("map", "<code_set_name> COMMA\nCHARMAP\n<U002C> \\x2c\nEND CHARMAP\n");
    write_test_text("rules",
                    "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\ngrouping -1\n"
                    "END LC_NUMERIC\n");
    // NOLINTNEXTLINE(cert-env33-c)
    ck_assert_int_ne(system("localedef --quiet -c -f ./map -i ./rules ./comma"), -1);
    setenv("LOCPATH", ".", 1);
    ck_assert(setlocale(LC_NUMERIC, "comma") && *localeconv()->decimal_point == ',');
    write_annotated_frame(
        "a", 0, OBJECT("n02691156") "<size><width>80.0</width><height>62.5</height></size>");
    run_pack("");
    ASSERT_CONTAINS(format_batch_array(read_packed_batch(PIPELINE), "boxes"), "16 25 80 75 -1");
}

static void assert_frame_ranges(const char *arguments, const char *first_frames,
                                const char *lengths)
{
    run_pack(arguments);
    const hr_batch *batch =
        read_packed_batch("features: {first_frame: {type: int64}, length: {type: int64}}");
    ck_assert_str_eq(format_batch_array(batch, "first_frame"), first_frames);
    ck_assert_str_eq(format_batch_array(batch, "length"), lengths);
}

START_TEST(test_videos_are_split_into_records)
{
    for (int frame = 0; frame < 13; frame++)
        write_annotated_frame("a", frame, frame < 7 ? OBJECT("n02691156") : "");
    assert_frame_ranges("", "0", "13");
    assert_frame_ranges("window: 5", "0 5 10", "5 5 3");
    assert_frame_ranges("window: 5, keep_empty: false", "0 5", "5 5");
    assert_frame_ranges("window: 8, hop: 4, every: 2, min_frames: 2", "0 5 8", "4 4 3");

    const hr_batch *batch = read_packed_batch(
        "pipeline: detection, params: {image_size: 32, mean: 0, box_unit: fraction}");
    const float *pixels = get_batch_array(batch, "images", HR_FLOAT32, "[3, 2, 32, 32, 3]");
    for (size_t i = 0; i < 6; i++)
        ck_assert_float_eq(pixels[i * 32 * 32 * 3], ((float[]){0, 2, 5, 7, 8, 10})[i]);
    ASSERT_CONTAINS(get_command_error(PACK, "{" PATHS ", min_frames: 14}"), "exclude every record");
}

START_TEST(test_invalid_annotation_errors)
{
    static const char *const invalid_cases[][2] = {
        {OBJECT("cat"), "000001.xml: line 2: the class 'cat' is not among the 30"},
        {"<object>", "is not valid XML: Opening and ending tag mismatch"},
        {"<object><name>n02691156</name></object>", "an object has no <ymin>"},
        {"<object>" BOX "</object>", "an object has no <name>"},
        {"<object>" BOX BOX "</object>", "<bndbox> is given twice"},
        {"<object><bndbox><xmin>1,5</xmin></bndbox></object>", "<xmin> is '1,5', which is no"},
        {"<object><bndbox><xmin>inf</xmin></bndbox></object>", "<xmin> is 'inf', which is no"},
    };
    write_annotated_frame("a", 0, "");
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++) {
        write_annotated_frame("a", 1, invalid_cases[i][0]);
        ASSERT_CONTAINS(get_command_error(PACK, "{" PATHS "}"), invalid_cases[i][1]);
    }
    write_xml("VID/Annotations/train/a/000001.xml", "<annotations/>");
    ASSERT_CONTAINS(get_command_error(PACK, "{" PATHS "}"),
                    "root is <annotations>, not <annotation>");
    remove("VID/Annotations/train/a/000001.xml");
    ASSERT_CONTAINS(get_command_error(PACK, "{" PATHS "}"), "train/a/000001.xml: is missing");
    write_annotated_frame("b", 0, "");
    assert_frame_ranges("on_error: skip", "0", "1");
}

TCase *make_pack_tests(void)
{
    return CASE("pack", test_number_parsing_ignores_locale,
                test_boxes_are_fractions_of_annotated_size,
                test_class_list_and_adjacent_annotations, test_videos_are_split_into_records,
                test_invalid_annotation_errors);
}
