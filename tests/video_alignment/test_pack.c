#include "tests.h"

#include <math.h>
#include <unistd.h>

#define PACK "pack video_alignment"
#define PATHS "source: in, out: out, overwrite: true"

static void write_video(const char *directory, int first_level, int length)
{
    for (int i = 0; i < length; i++)
        write_flat_frame(format_string("%s/%d.png", directory, i), first_level + i, 6, 8);
}

static json_t *run_pack(const char *more)
{
    return run_command(PACK, "{}", format_string("{" PATHS ", %s}", more), nullptr);
}

static const char *get_pack_error(const char *more)
{
    return get_command_error(PACK, format_string("{" PATHS ", %s}", more));
}

/* Returns all packed videos as one batch, with frames resized to one pixel. */
static const hr_batch *load_packed_videos(const char *params)
{
    return read_first_batch("{pipeline: video_alignment, mode: eval, files: 'out-*', "
                            "batch_size: 8, params: {whole_video: true, image_size: 1, %s}}",
                            params);
}

static long get_level(const hr_batch *batch, const char *name, int64_t frame)
{
    return lrintf((((const float *)hr_batch_array(batch, name)->data)[3 * frame] + 1) * 127.5f);
}

static const char *join_names(const hr_batch *batch)
{
    const hr_bytes *each = hr_batch_array(batch, "name")->data;
    const char *all = "";
    for (int64_t i = 0; i < batch->rows; i++)
        all = format_string("%s%.*s;", all, (int)each[i].size, each[i].data);
    return all;
}

START_TEST(test_frames_and_videos_are_in_natural_order)
{
    write_video("in/v10", 0, 1);
    write_video("in/v9", 50, 12);
    write_video("in/v9/5", 0, 2);
    write_video("in/.hidden", 0, 1);
    write_test_text("in/v9/notes.txt", "no frame");
    json_t *result = run_pack("shards: 2");
    ck_assert_str_eq(json_string_value(json_object_get(result, "files")), "out@2");
    ck_assert_int_eq(json_integer_value(json_object_get(result, "other_files")), 1);
    const hr_batch *batch = load_packed_videos("");
    ck_assert_str_eq(join_names(batch), "v9;v9/5;v10;");
    ck_assert_str_eq(format_batch_array(batch, "seq_lens"), "12 2 1");
    ck_assert_str_eq(format_batch_array(batch, "seq_labels"), "-1 -1 -1");
    for (int i = 0; i < 12; i++)
        ck_assert_int_eq(get_level(batch, "frames", i), 50 + i);
}

START_TEST(test_source_of_frames_is_one_video)
{
    write_video("in", 0, 2);
    run_pack("");
    const hr_batch *batch = load_packed_videos("");
    ck_assert_str_eq(join_names(batch), "in;");
}

START_TEST(test_frame_label_extends_to_next_label)
{
    write_video("in/a", 0, 4);
    write_video("in/b, \"c\"", 0, 4);
    write_test_text("labels",
                    "\xef\xbb\xbfVideo,Frame,Label\r\n a , 2 , 8\r\na,0,7.0,,\r\n\r\n,,\r\na,3\r\n"
                    "\"b, \"\"c\"\"\",0,1\r\n\"b, \"\"c\"\"\",,4\r\nother,1");
    run_pack("labels: labels");
    ASSERT_CONTAINS(get_logged_messages(), "not in the source, such as 'other'");
    const hr_batch *batch = load_packed_videos("");
    get_batch_array(batch, "frame_labels", HR_INT64, "[2, 4]");
    ck_assert_str_eq(format_batch_array(batch, "frame_labels"), "7 7 8 8 1 1 1 1");
    ck_assert_str_eq(format_batch_array(batch, "seq_labels"), "3 4");
}

START_TEST(test_label_table_dialects_give_the_same_labels)
{
    static const char *const tables[] = {
        "a;;3\na;0;7\na;1;8\nb, c;4\nb, c;0;1",
        "video\tframe\tlabel\na\t\t3\na\t0\t7\na\t1\t8\nb, c\t\t4\nb, c\t0\t1",
        "Label,Video,Frame\r3,a\r7,a,0\r8,a,1\r4,\"b, c\",\r1,\"b, c\",0\r",
        ("sep=;\nPouring;;\n;notes;Video name;start_frame;class\n0;\"x;\ny\";a;;3\n1;;a;0;7\n"
         "# comment\n2;;a;1;8\n3;;b, c;;4\n4;;b, c;0;1\n"),
    };
    write_video("in/a", 0, 2);
    write_video("in/b, c", 0, 2);
    for (size_t i = 0; i < HR_COUNT(tables); i++) {
        write_test_text("labels", tables[i]);
        run_pack("labels: labels");
        const hr_batch *batch = load_packed_videos("");
        ck_assert_str_eq(format_batch_array(batch, "frame_labels"), "7 8 1 1");
        ck_assert_str_eq(format_batch_array(batch, "seq_labels"), "3 4");
    }
}

START_TEST(test_labels_may_be_real)
{
    write_video("in/a", 0, 2);
    write_test_text("labels", "a,0,0.25\na,1,1e2\n");
    ASSERT_CONTAINS(get_pack_error("labels: labels"), "regression=true");
    run_pack("labels: labels, regression: true");
    const hr_batch *batch = load_packed_videos("");
    ck_assert_str_eq(format_batch_array(batch, "frame_labels"), "0.25 100");
    write_test_text("labels", "a;0;0,25\na;1;-1,5\n");
    run_pack("labels: labels, regression: true");
    ck_assert_str_eq(format_batch_array(load_packed_videos(""), "frame_labels"), "0.25 -1.5");
}

START_TEST(test_invalid_label_tables_are_reported)
{
    static const char *const invalid_cases[][2] = {
        {"a,1", "'b' has no label"},
        {"a,0,1\nb,1,1", "'b' has no label for frame 0"},
        {"a,0,1\n\nb,2,1", "line 3: 'b' has the frames 0 to 1, and no frame 2"},
        {"a,1\na,2", "line 2: conflicts with the label 1"},
        {"a,pour", "the label 'pour' is not a number"},
        {"a,nan", "the label 'nan' is not a number"},
        {"a 1", "line 1: has 1 cells"},
        {"a,0,1,1", "line 1: has 4 cells"},
        {"video,score,time\na,1,0", "line 1: must be `video,label`"},
        {"x,y,label\na,1,0", "line 1: the header has no column named `video`"},
        {"video,label,label\na,1,0", "two columns are named 'label'"},
        {"video,frame,label\na,1,", "line 2: the label '' is not a number"},
        {"a,1\n\"b,2", "line 2: a quote is not closed"},
        {"a.mp4,1", "names none of the videos, which are named by directory, such as 'a'"},
    };
    write_video("in/a", 0, 2);
    write_video("in/b", 0, 2);
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++) {
        write_test_text("labels", invalid_cases[i][0]);
        ASSERT_CONTAINS(get_pack_error("labels: labels"), invalid_cases[i][1]);
    }
}

START_TEST(test_flow_images_are_packed_with_frames)
{
    write_video("in/a", 10, 2);
    write_video("in/b", 20, 2);
    write_video("flow/a", 110, 2);
    ASSERT_CONTAINS(get_pack_error("flow: flow"), "has nothing where the source has the video b");
    write_video("flow/b", 120, 1);
    ASSERT_CONTAINS(get_pack_error("flow: flow"), "has 1 images for the 2 frames of b");
    write_flat_frame("flow/b/1.png", 0, 5, 5);
    ASSERT_CONTAINS(get_pack_error("flow: flow"), "flow/b/1.png: is 5 x 5, but its frame is 8 x 6");
    write_video("flow/b", 120, 2);
    run_pack("flow: flow");
    const hr_batch *batch = load_packed_videos("opticalflow: true");
    ck_assert_int_eq(get_level(batch, "frames", 3), 121);
    ck_assert_int_eq(get_level(batch, "video_frames", 3), 21);
}

START_TEST(test_corrupt_frame_skips_its_video)
{
    write_video("in/a", 0, 3);
    write_video("in/b", 0, 3);
    write_video("in/c", 9, 1);
    write_flat_frame("in/b/1.png", 0, 7, 8);
    ASSERT_CONTAINS(get_pack_error(""), "in/b/1.png: is 8 x 7, but 0.png is 8 x 6");
    ck_assert_int_eq(truncate("in/a/1.png", 45), 0);
    ASSERT_CONTAINS(get_pack_error(""), "in/a/1.png");
    ck_assert_int_ne(access("out-00000-of-00001", F_OK), 0);

    write_test_text("labels", "a,1\nb,2\nc,3");
    json_t *result = run_pack("on_error: skip, labels: labels");
    ck_assert_int_eq(json_integer_value(json_object_get(result, "skipped_videos")), 2);
    const hr_batch *batch = load_packed_videos("");
    ck_assert_str_eq(join_names(batch), "c;");
    ck_assert_str_eq(format_batch_array(batch, "seq_labels"), "3");
}

START_TEST(test_source_with_no_video_is_refused)
{
    write_flat_frame("in/.keep", 0, 1, 1);
    write_test_text("in/a.txt", "notes");
    ASSERT_CONTAINS(get_pack_error(""), "holds no JPEG or PNG frame, and no video file");
}

START_TEST(test_frame_too_large_to_load_is_not_packed)
{
    write_video("in/a", 0, 1);
    size_t size;
    uint8_t *frame = read_test_file("in/a/0.png", &size);
    frame[18] = frame[22] = 0x30; /* adds 12,288 to each side */
    write_test_file("in/a/0.png", frame, size);
    ASSERT_CONTAINS(get_pack_error(""),
                    "is 12296 wide and 12294 high, more than the 134217728 pixels");
}

TCase *pack_tests(void)
{
    return CASE("pack", test_frame_too_large_to_load_is_not_packed,
                test_frames_and_videos_are_in_natural_order, test_source_of_frames_is_one_video,
                test_frame_label_extends_to_next_label,
                test_label_table_dialects_give_the_same_labels, test_labels_may_be_real,
                test_invalid_label_tables_are_reported, test_flow_images_are_packed_with_frames,
                test_corrupt_frame_skips_its_video, test_source_with_no_video_is_refused);
}
