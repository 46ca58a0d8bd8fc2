#include "tests.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

static void write_bytes(const char *path, hr_bytes content)
{
    hr_error err;
    ASSERT_OK(hr_write_file(path, &content, 1, &err), err);
}

static void write_images(const char *const *paths)
{
    hr_bytes image = make_jpeg(0, 8, 8);
    for (; *paths; paths++)
        write_bytes(*paths, image);
}
#define WRITE_IMAGES(...) write_images((const char *const[]){__VA_ARGS__, nullptr})

static json_t *run_pack(const char *arguments)
{
    return run_command("pack imagenet", "{}", arguments, nullptr);
}

static const char *get_pack_error(const char *arguments)
{
    hr_error err = {""};
    run_command("pack imagenet", "{}", arguments, &err);
    return format_string("%s", err.message);
}

static int64_t get_integer(json_t *result, const char *key)
{
    return json_integer_value(json_object_get(result, key));
}

static const char *read_text(const char *path)
{
    size_t size;
    return (const char *)read_test_file(path, &size);
}

static size_t count_files(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, nullptr, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Returns "label synset/filename," for each record, in stored or sorted order. */
static const char *list_records(const char *files, bool sorted)
{
    hr_loader *loader = open_loader("{pipeline: imagenet, mode: eval, files: '%s', batch_size: 64, "
                                    "params: {augment: false}}",
                                    files);
    hr_batch *batch = read_next_batch(loader);
    const int64_t *labels = hr_batch_array(batch, "label")->data;
    const hr_bytes *synsets = hr_batch_array(batch, "synset")->data;
    const hr_bytes *names = hr_batch_array(batch, "filename")->data;
    const char *lines[64], *all = "";
    for (int64_t i = 0; i < batch->rows; i++)
        lines[i] = format_string("%d %.*s/%.*s,", (int)labels[i], (int)synsets[i].size,
                                 synsets[i].data, (int)names[i].size, names[i].data);
    if (sorted)
        qsort(lines, (size_t)batch->rows, sizeof *lines, compare_strings);
    for (int64_t i = 0; i < batch->rows; i++)
        all = format_string("%s%s", all, lines[i]);
    hr_batch_release(batch);
    hr_loader_close(loader);
    return all;
}

START_TEST(test_packs_nested_hidden_and_linked_files)
{
    WRITE_IMAGES("in/Zebra [1]/a b*.JPG", "in/cat/deep/er/1.jpeg", "in/cat/no ending",
                 "in/ñu %s/\xff.jpg", "in/cat/._1.jpg", "in/cat/.thumbs/1.jpg", "in/.git/1.jpg",
                 "in/__MACOSX/cat/1.jpg", "elsewhere/1.jpg");
    write_bytes("in/cat/png.JPEG", make_png(0, 5, 6));
    write_bytes("in/empty/Thumbs.db", (hr_bytes){0});
    write_test_text("in/README", "Some animals.");
    ck_assert_int_eq(symlink("../elsewhere", "in/linked"), 0);

    json_t *result = run_pack("{source: in/, out: out/train}");
    ck_assert_int_eq(get_integer(result, "other_files"), 2);
    ck_assert_str_eq(list_records(json_string_value(json_object_get(result, "files")), true),
                     "0 Zebra [1]/a b*.JPG,1 cat/deep/er/1.jpeg,1 cat/no ending,1 cat/png.JPEG,"
                     "3 linked/1.jpg,4 ñu %s/\xff.jpg,");
    ck_assert_str_eq(read_text("out/train.classes.txt"), "Zebra [1]\ncat\nempty\nlinked\nñu %s\n");
    ASSERT_CONTAINS(get_logged_messages(), "'empty' has no images");
}

START_TEST(test_order_is_shuffled_and_fixed)
{
    for (int i = 0; i < 40; i++)
        WRITE_IMAGES(format_string("in/%c/%02d.jpg", 'a' + i / 10, i));
    run_pack("{source: in, out: one/}");
    run_pack("{source: in, out: many/in, shards: 8}");
    ck_assert_uint_eq(count_files("many/in-0000?-of-00008"), 8);
    ck_assert_str_eq(list_records("one/in-00000-of-00001", false), list_records("many", false));
    const char *start = list_records("many/in-0000[0-2]-*", false);
    for (int label = 0; label < 4; label++)
        ASSERT_CONTAINS(start, format_string("%d %c/", label, 'a' + label));
}

START_TEST(test_partial_split_keeps_training_labels)
{
    WRITE_IMAGES("set/train/a/1.jpg", "set/train/b/1.jpg", "set/train/c/1.jpg", "set/val/c/2.jpg",
                 "holdout/b/3.jpg", "other/x/4.jpg");
    run_pack("{source: set/val, out: first/val}");
    ck_assert_str_eq(list_records("first", true), "2 c/2.jpg,");

    run_pack("{source: set/train, out: out/train}");
    run_pack("{source: holdout, out: out/holdout}");
    ck_assert_str_eq(list_records("out/holdout-*", true), "1 b/3.jpg,");
    ck_assert_str_eq(read_text("out/holdout.classes.txt"), "a\nb\nc\n");
    run_pack("{source: other, out: out/other}");
    ck_assert_str_eq(list_records("out/other-*", true), "0 x/4.jpg,");

    WRITE_IMAGES("set/val/d/5.jpg");
    ASSERT_CONTAINS(get_pack_error("{source: set/val, out: out/val}"),
                    "'d' is not among the 3 of set/train");
}

START_TEST(test_conflicting_class_lists_are_rejected)
{
    WRITE_IMAGES("part/b/1.jpg", "whole/a/1.jpg", "whole/b/1.jpg");
    run_pack("{source: part, out: out/part}");
    ASSERT_CONTAINS(get_pack_error("{source: whole, out: out/whole}"),
                    "out/part.classes.txt gives other labels");
    run_pack("{source: whole, out: out/whole, classes: whole}");
    ASSERT_CONTAINS(get_pack_error("{source: part, out: out/third}"), "choose with `classes`");
}

START_TEST(test_class_list_defines_labels)
{
    WRITE_IMAGES("in/a/1.jpg", "in/big dog/1.jpg");
    write_test_text("names", "\xef\xbb\xbf"
                             "big dog \r\n\r\nunused\r\n  \r\n\ta");
    run_pack("{source: in, out: out/, classes: names}");
    ck_assert_str_eq(list_records("out", true), "0 big dog/1.jpg,2 a/1.jpg,");

    write_test_text("names", "a\nbig dog\na\n");
    ASSERT_CONTAINS(get_pack_error("{source: in, out: bad/, classes: names}"), "'a' twice");
    write_test_file("names",
                    "\xff\xfe"
                    "a\0\n\0",
                    6);
    ASSERT_CONTAINS(get_pack_error("{source: in, out: bad/, classes: names}"), "UTF-16");
}

START_TEST(test_held_out_split_follows_training_directory)
{
    static const char *const layouts[][2] = {
        {"training", "validation"},       {"Train", "Dev"},
        {"seg_train", "seg_test"},        {"train2017", "holdout"},
        {"train/images", "valid/images"}, {"img_train", "img_val"},
    };
    for (size_t i = 0; i < HR_COUNT(layouts); i++) {
        WRITE_IMAGES(format_string("%zu/%s/a/1.jpg", i, layouts[i][0]),
                     format_string("%zu/%s/b/1.jpg", i, layouts[i][0]),
                     format_string("%zu/%s/b/2.jpg", i, layouts[i][1]));
        run_pack(format_string("{source: %zu/%s, out: out%zu/x}", i, layouts[i][1], i));
        ck_assert_str_eq(list_records(format_string("out%zu", i), true), "1 b/2.jpg,");
    }
    WRITE_IMAGES("0/subset/b/3.jpg");
    ASSERT_CONTAINS(get_pack_error("{source: 0/subset, out: subset/x}"),
                    "0/training gives other labels");
}

START_TEST(test_held_out_split_follows_sibling_output_directory)
{
    WRITE_IMAGES("first/a/1.jpg", "first/b/1.jpg", "second/b/2.jpg");
    run_pack("{source: first, out: out/train/part}");
    run_pack("{source: second, out: out/val/part}");
    ck_assert_str_eq(list_records("out/val", true), "1 b/2.jpg,");

    run_pack("{source: second, out: reversed/val/part}");
    ASSERT_CONTAINS(get_pack_error("{source: first, out: reversed/train/part}"),
                    "gives other labels");
}

START_TEST(test_unrelated_directories_do_not_affect_labels)
{
    WRITE_IMAGES("training_run/in/a/1.jpg", "training_run/in/b/1.jpg", "test_run/in/b/2.jpg");
    run_pack("{source: training_run/in, out: training_run/x}");
    run_pack("{source: test_run/in, out: test_run/x}");
    ck_assert_str_eq(list_records("test_run/x-*", true), "0 b/2.jpg,");
}

START_TEST(test_unknown_header_adds_no_class)
{
    WRITE_IMAGES("in/1.jpg");
    write_test_text("labels", "photo,animal\n1.jpg,cat\n");
    run_pack("{source: in, out: out/, labels: labels}");
    ck_assert_str_eq(list_records("out", true), "0 cat/1.jpg,");
}

START_TEST(test_class_list_comments_and_headers_do_not_shift_labels)
{
    WRITE_IMAGES("in/#1/1.jpg", "in/name/1.jpg");
    write_test_text("names", "# classes\nname\n#2\n#1\n");
    run_pack("{source: in, out: out/, classes: names}");
    ck_assert_str_eq(list_records("out", true), "0 name/1.jpg,1 #1/1.jpg,");
    write_test_text("names", "Class name\nname\n#1\n");
    ASSERT_CONTAINS(get_pack_error("{source: in, out: bad/, classes: names}"),
                    "names: the first line, 'Class name', looks like a header");
}

START_TEST(test_label_file_labels_flat_directory)
{
    static const char *const label_files[] = {
        "ImageId,PredictionString\nv10,a 1 1 6 6 a 2 2 9 9 \nv9,c 1 1 6 6\nabsent,b 1 1 2 2\n",
        "class;checked;file name\r\nc;yes;val/v9.JPEG\r\na;no;v10.JPEG\r\n",
        "v9.JPEG\tc\t0\t0\t5\t5\nv10.JPEG\ta\t0\t0\t5\t5\n",
        "# one class for each image\nc\na\n",
    };
    WRITE_IMAGES("train/a/1.jpg", "train/b/1.jpg", "train/c/1.jpg", "val/v9.JPEG", "val/v10.JPEG");
    write_test_text("val/v9.xml", "<annotation/>");
    for (size_t i = 0; i < HR_COUNT(label_files); i++) {
        write_test_text("labels", label_files[i]);
        run_pack("{source: val, out: out/, labels: labels, overwrite: true}");
        ck_assert_str_eq(list_records("out", true), "0 a/v10.JPEG,2 c/v9.JPEG,");
    }
    static const char *const invalid_cases[][2] = {
        {"a\nb\nc\n", "has 3 lines for 2 images"},
        {"2\n1\n", "is a number, not a class name"},
        {"v9,a\n", "val/v10.JPEG: has no label in labels"},
        {"v9,a\nv10,a\nv9,b\n", "line 3: 'v9' has the class 'a' on an earlier line"},
        {"v9,a\nv10,\n", "line 2: 'v10' has no class"},
        {"v9,a\nv10,d\n", "'d' is not among the 3"},
        {"x,a\ny,b\n", "names none of the images"},
    };
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++) {
        write_test_text("labels", invalid_cases[i][0]);
        ASSERT_CONTAINS(get_pack_error("{source: val, out: bad/, labels: labels}"),
                        invalid_cases[i][1]);
    }
}

START_TEST(test_bad_image_stops_packing_or_is_skipped)
{
    static const char *const paths[] = {"in/a/cut.jpg", "in/a/empty.png", "in/a/x.webp",
                                        "in/x.jpg"};
    hr_bytes jpeg = make_jpeg(0, 64, 64);
    const hr_bytes contents[] = {
        {jpeg.data, jpeg.size * 2 / 3}, {0}, {(const uint8_t *)"RIFF0000WEBP", 12}, jpeg};
    WRITE_IMAGES("in/a/good.jpg");
    for (size_t i = 0; i < HR_COUNT(paths); i++) {
        write_bytes(paths[i], contents[i]);
        ASSERT_CONTAINS(get_pack_error("{source: in, out: out/}"), paths[i]);
        ck_assert_uint_eq(count_files("out/{*,.??*}"), 0);
        json_t *result = run_pack("{source: in, out: rest/, on_error: skip, overwrite: true}");
        ck_assert_int_eq(get_integer(result, "skipped_images"), 1);
        ASSERT_CONTAINS(get_logged_messages(), paths[i]);
        ck_assert_str_eq(list_records("rest", true), "0 a/good.jpg,");
        remove(paths[i]);
    }
}

START_TEST(test_invalid_source_layout_is_rejected)
{
    WRITE_IMAGES("flat/1.jpg", "root/train/a/1.jpg", "root/val/a/1.jpg", "odd/a\nb/1.jpg",
                 "loop/a/1.jpg");
    write_bytes("texts/a/1.txt", (hr_bytes){0});
    ck_assert_int_eq(symlink("..", "loop/a/up"), 0);
    static const char *const cases[][2] = {
        {"flat", "no class directories"},
        {"root", "holds splits"},
        {"odd", "line break"},
        {"texts", "no JPEG or PNG"},
        {"absent", "No such"},
        {"flat/1.jpg", "not a directory"},
        {"loop", "loop/a/up: links"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        ASSERT_CONTAINS(get_pack_error(format_string("{source: %s, out: out/x}", cases[i][0])),
                        cases[i][1]);
    ck_assert_uint_eq(count_files("out/{*,.??*}"), 0);
}

/* The message about an empty class is logged after validation and before writing. */
static void remove_image(void *user, const char *message)
{
    remove("in/a/3.jpg");
}

START_TEST(test_earlier_result_survives_until_it_is_replaced)
{
    WRITE_IMAGES("in/b/1.jpg", "in/b/2.jpg");
    run_pack("{source: in, out: out/, shards: 2}");
    WRITE_IMAGES("in/a/3.jpg");
    ASSERT_CONTAINS(get_pack_error("{source: in, out: out/}"), "overwrite");

    write_bytes("in/c/.keep", (hr_bytes){0});
    hr_config *config = make_config("{}");
    hr_config *arguments = make_config("{source: in, out: out/, overwrite: true}");
    hr_config_set_hooks(config, &(hr_hooks){sizeof(hr_hooks), .note = remove_image});
    hr_error err;
    char *json;
    ck_assert_int_eq(hr_command_run(config, "pack imagenet", arguments, &json, &err), HR_ERR_IO);
    hr_config_free(config);
    hr_config_free(arguments);
    ck_assert_uint_eq(count_files("out/{*,.??*}"), 4); /* with the manifest */
    ck_assert_str_eq(list_records("out", true), "0 b/1.jpg,0 b/2.jpg,");

    WRITE_IMAGES("in/a/3.jpg");
    run_pack("{source: in, out: out/, overwrite: true}");
    ck_assert_str_eq(list_records("out", true), "0 a/3.jpg,1 b/1.jpg,1 b/2.jpg,");
}

START_TEST(test_demo_crops_runs_and_previews)
{
    write_bytes("photos/wide.jpg", make_jpeg(0, 20, 600));
    write_bytes("photos/tiny.png", make_png(1, 3, 2));
    write_test_text("photos/credits.txt", "Noise.");
    json_t *result =
        run_command("demo", "{}", "{folder: photos/, out: 'o [1]', count: 64}", nullptr);
    ck_assert_int_eq(get_integer(result, "records"), 64);
    ck_assert_int_gt(get_integer(result, "samples_per_s"), 0);
    ck_assert_mem_eq(read_text(json_string_value(json_object_get(result, "preview"))), "\x89PNG",
                     4);
    ck_assert_mem_eq(read_text("o [1]/crops/000-tiny/crop-00062.jpg"), "\xff\xd8", 2);
    ck_assert_mem_eq(read_text("o [1]/crops/001-wide/crop-00001.jpg"), "\xff\xd8", 2);

    ck_assert_int_eq(remove("photos/tiny.png"), 0);
    run_command("demo", "{}", "{folder: photos/, out: 'o [1]', count: 64}", nullptr);
    ck_assert_ptr_null(fopen("o [1]/crops/000-tiny", "r")); /* the second run has removed it */
}

TCase *pack_tests(void)
{
    return CASE("pack", test_packs_nested_hidden_and_linked_files, test_order_is_shuffled_and_fixed,
                test_partial_split_keeps_training_labels, test_conflicting_class_lists_are_rejected,
                test_class_list_defines_labels, test_held_out_split_follows_training_directory,
                test_held_out_split_follows_sibling_output_directory,
                test_unrelated_directories_do_not_affect_labels, test_unknown_header_adds_no_class,
                test_class_list_comments_and_headers_do_not_shift_labels,
                test_label_file_labels_flat_directory, test_bad_image_stops_packing_or_is_skipped,
                test_invalid_source_layout_is_rejected,
                test_earlier_result_survives_until_it_is_replaced,
                test_demo_crops_runs_and_previews);
}
