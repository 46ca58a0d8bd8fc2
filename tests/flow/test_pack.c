#include "tests.h"

#include <glob.h>
#include <unistd.h>

/* The first flow value of each pair is its number. */
static void write_pairs(const char *stem_format, int first, int last)
{
    for (int pair = first; pair <= last; pair++) {
        char stem[64];
        snprintf(stem, sizeof stem, stem_format, pair);
        write_pair(stem, pair, 2, 3);
    }
}

static json_t *run_pack(const char *arguments)
{
    return run_command("pack flow", "{}", format_string("{overwrite: true, %s}", arguments),
                       nullptr);
}

/* Returns the error of a failing pack command, after checking that it left no file. */
static const char *get_pack_error(const char *arguments)
{
    hr_error err;
    ck_assert(
        !run_command("pack flow", "{}", format_string("{out: none/fc, %s}", arguments), &err));
    glob_t found;
    ck_assert_int_eq(glob("none/*fc*", GLOB_PERIOD, nullptr, &found), GLOB_NOMATCH);
    globfree(&found);
    return format_string("%s", err.message);
}

/* Returns the numbers of the pairs in a file, each followed by a space. */
static const char *list_pair_numbers(const char *path)
{
    hr_loader *loader = open_loader("{pipeline: flow, mode: eval, files: '%s', batch_size: 20, "
                                    "params: {crop_height: 2, crop_width: 3}}",
                                    path);
    hr_batch *batch = read_next_batch(loader);
    const float *flow = get_batch_array(batch, "flow", HR_FLOAT32, nullptr);
    const char *numbers = "";
    for (int64_t row = 0; row < batch->rows; row++)
        numbers = format_string("%s%g ", numbers, flow[row * 12]);
    hr_batch_release(batch);
    hr_loader_close(loader);
    return numbers;
}

START_TEST(test_split_file_is_read_however_it_was_saved)
{
    static const char *const files[] = {"1\n2\n1\n", "\uFEFF1\r\n2\r\n1\r\n\r\n", "1\r2\r1",
                                        "# split\n 1.0e+00\t\n\n2.0\n1 \n"};
    write_pairs("pairs/%05d", 1, 3);
    for (size_t i = 0; i < HR_COUNT(files); i++) {
        write_test_text("split.txt", files[i]);
        json_t *result = run_pack("source: pairs, out: data/fc, split: split.txt");
        ck_assert_int_eq(json_integer_value(json_object_get(result, "train_records")), 2);
        ck_assert_str_eq(list_pair_numbers("data/fc_train.tfrecords"), "1 3 ");
        ck_assert_str_eq(list_pair_numbers(json_string_value(json_object_get(result, "val"))),
                         "2 ");
    }
}
END_TEST

START_TEST(test_missing_pair_does_not_shift_splits)
{
    write_pairs("chairs/data/%d", 8, 11);
    write_test_text("chairs/FlyingChairs_train_val.txt", "1\n1\n1\n1\n1\n1\n1\n1\n2\n1\n1\n2\n");
    run_pack("source: chairs/data/, out: records/");
    ck_assert_str_eq(list_pair_numbers("records/fc_train.tfrecords"), "8 10 11 ");
    ck_assert_str_eq(list_pair_numbers("records/fc_val.tfrecords"), "9 ");
    ASSERT_CONTAINS(get_logged_messages(),
                    "has lines for 12 pairs, of which the directory contains 4");
}
END_TEST

START_TEST(test_bad_split_file_is_rejected)
{
    write_pairs("pairs/%05d", 1, 2);
    write_test_text("split.txt", "1\n\n0\n");
    ASSERT_CONTAINS(get_pack_error("source: pairs, split: split.txt"),
                    "split.txt:3: must be 1 (train) or 2");
    write_test_text("split.txt", "1\n");
    ASSERT_CONTAINS(get_pack_error("source: pairs, split: split.txt"),
                    "none for pairs/00002_flow.flo");
    write_test_file("split.txt",
                    "\xff\xfe"
                    "1\0\n\0",
                    6);
    ASSERT_CONTAINS(get_pack_error("source: pairs, split: split.txt"), "is not UTF-8 text");
    write_pairs("named/scene%d", 1, 2);
    write_test_text("split.txt", "1\n2\n1\n");
    ASSERT_CONTAINS(get_pack_error("source: named, split: split.txt"), "has 3 lines for 2 pairs");
}
END_TEST

START_TEST(test_special_names_are_packed_and_other_files_ignored)
{
    write_pairs("my [pairs]*/café %d", 1, 2);
    write_test_text("my [pairs]*/._café 1_flow.flo", "");
    write_test_text("my [pairs]*/README", "");
    ck_assert(rename("my [pairs]*/café 2_img1.ppm", "my [pairs]*/café 2_img1.PPM") == 0);
    run_pack("source: 'my [pairs]*', out: all.tfrecords");
    ck_assert_str_eq(list_pair_numbers("all.tfrecords"), "1 2 ");
}
END_TEST

START_TEST(test_list_paths_are_relative_to_list)
{
    write_pairs("set/a/%d", 1, 1);
    write_pairs("set/b c/%d", 2, 2);
    write_test_text("set/list.txt", "b c/2_img1.ppm\tb c/2_img2.ppm\tb c/2_flow.flo\r\n\r\n"
                                    "a/1_img1.ppm  a/1_img2.ppm a/1_flow.flo");
    run_pack("source: set/list.txt, out: listed");
    ck_assert_str_eq(list_pair_numbers("listed_train.tfrecords"), "2 1 ");
    write_test_text("set/list.txt", "\na/1_img1.ppm a/1_img2.ppm\n");
    ASSERT_CONTAINS(get_pack_error("source: set/list.txt"), "set/list.txt:2: needs 3 paths");
}
END_TEST

START_TEST(test_bad_pair_is_rejected_with_its_name)
{
    write_test_text("pairs/README", "");
    ASSERT_CONTAINS(get_pack_error("source: pairs"), "pairs: contains no files such as");
    write_pairs("pairs/%d", 1, 2);
    write_test_text("pairs/2_flow.flo", "<html>Not found</html>");
    ASSERT_CONTAINS(get_pack_error("source: pairs"), "pairs/2_flow.flo: is not a .flo file");
    write_pair("other", 2, 3, 2);
    ck_assert(rename("other_flow.flo", "pairs/2_flow.flo") == 0);
    ASSERT_CONTAINS(get_pack_error("source: pairs"),
                    "pairs/2_img1.ppm: is 3 wide and 2 high, but its flow 2");
    write_pair("pairs/2", 2, 3, 2);
    ASSERT_CONTAINS(get_pack_error("source: pairs, format: original"),
                    "only format=compact holds several");
    write_test_text("pairs/2_img2.png", "GIF89a");
    ASSERT_CONTAINS(get_pack_error("source: pairs"), "keep only one of them");
    ck_assert(unlink("pairs/2_img2.ppm") == 0);
    ASSERT_CONTAINS(get_pack_error("source: pairs"), "pairs/2_img2.png: is neither PPM nor PNG");
    ck_assert(unlink("pairs/2_img2.png") == 0);
    ASSERT_CONTAINS(get_pack_error("source: pairs"), "pairs/2_img2.ppm (or .png) is missing");
}
END_TEST

START_TEST(test_earlier_result_is_kept)
{
    write_pairs("pairs/%d", 1, 1);
    write_test_text("fc_train.tfrecords", "mine");
    hr_error err;
    ck_assert(!run_command("pack flow", "{}", "{source: pairs, out: fc}", &err));
    ASSERT_CONTAINS(err.message, "exists already");
    ck_assert_str_eq((char *)read_test_file("fc_train.tfrecords", &(size_t){0}), "mine");
}
END_TEST

TCase *pack_tests(void)
{
    return CASE("pack", test_split_file_is_read_however_it_was_saved,
                test_missing_pair_does_not_shift_splits, test_bad_split_file_is_rejected,
                test_special_names_are_packed_and_other_files_ignored,
                test_list_paths_are_relative_to_list, test_bad_pair_is_rejected_with_its_name,
                test_earlier_result_is_kept);
}
