#include "tests.h"

#include <math.h>

#define CONFIG                                                                                     \
    "{pipeline: video_alignment, files: data, mode: %s, batch_size: %d, params: {image_size: 2, "  \
    "%s}}"

static hr_entry make_sequential_labels(size_t count)
{
    static int64_t labels[256];
    for (size_t i = 0; i < count; i++)
        labels[i] = 100 + (int64_t)i;
    return (hr_entry){"frame_labels", HR_INT64, true, labels, count, count};
}

static void write_videos(const char *path, int count, size_t length)
{
    hr_writer *writer = start_records(path, HR_PLAIN);
    for (int i = 0; i < count; i++)
        ADD_EXAMPLE(writer, TEXT("name", path), INTS("len", (int64_t)length), INTS("label", i),
                    make_counting_frames("video", length), make_sequential_labels(length));
    finish_records(writer);
}

static const int64_t *get_integers(const hr_batch *batch, const char *name)
{
    return hr_batch_array(batch, name)->data;
}

/* Asserts that the pixels and labels belong to the frames in frame_numbers. */
static void assert_consistent(const hr_batch *batch)
{
    const hr_array *numbers = hr_batch_array(batch, "frame_numbers");
    const float *pixels = hr_batch_array(batch, "frames")->data;
    for (int64_t i = 0; i < hr_shape_count(&numbers->shape); i++) {
        int64_t number = get_integers(batch, "frame_numbers")[i];
        if (lrintf((pixels[12 * i] + 1) * 127.5f) != number ||
            get_integers(batch, "frame_labels")[i] != 100 + number)
            ck_abort_msg("entry %" PRId64 " is not frame %" PRId64, i, number);
    }
}

START_TEST(test_defaults_give_twenty_steps_with_their_context)
{
    write_videos("data", 2, 60);
    const hr_batch *batch =
        read_first_batch("{pipeline: video_alignment, files: data, mode: train}");
    get_batch_array(batch, "frames", HR_FLOAT32, "[2, 40, 224, 224, 3]");
    get_batch_array(batch, "frame_labels", HR_INT64, "[2, 40]");
    get_batch_array(batch, "chosen_steps", HR_INT64, "[2, 20]");
    get_batch_array(batch, "seq_labels", HR_INT64, "[2]");
    get_batch_array(batch, "name", HR_BYTES, "[2]");
    ck_assert_str_eq(format_batch_array(batch, "seq_lens"), "60 60");
}

START_TEST(test_context_is_clamped_to_video)
{
    /* Some of the 2,048 rows sample the partners and steps 0, 3, 0, 5, 6, 7. */
    write_videos("data", 2048, 12);
    const hr_batch *batch =
        read_first_batch(CONFIG, "eval", 2048,
                         "num_frames: 3, frame_stride: 3, training_algo: tcn, stride: 2, "
                         "sampling_strategy: stride");
    assert_consistent(batch);
    int found = 0;
    for (int row = 0; row < 2048; row++) {
        if (memcmp(get_integers(batch, "chosen_steps") + 6 * row, (int64_t[]){0, 3, 0, 5, 6, 7},
                   48))
            continue;
        found++;
        ck_assert_mem_eq(get_integers(batch, "frame_numbers") + 12 * row,
                         ((int64_t[]){0, 0, 0, 3, 0, 0, 2, 5, 3, 6, 4, 7}), 96);
    }
    ck_assert_int_gt(found, 0);
}

START_TEST(test_short_video_repeats_its_last_frame)
{
    write_videos("data", 1, 3);
    const hr_batch *batch =
        read_first_batch(CONFIG, "eval", 1, "num_frames: 5, frame_stride: 2, random_offset: 9");
    ck_assert_str_eq(format_batch_array(batch, "chosen_steps"), "0 1 2 2 2");
    ck_assert_str_eq(format_batch_array(batch, "frame_numbers"), "0 0 0 1 0 2 1 2 2 2");
    assert_consistent(batch);

    batch = read_first_batch(CONFIG, "eval", 1,
                             "num_frames: 3, num_steps: 1, sampling_strategy: stride");
    ck_assert_str_eq(format_batch_array(batch, "chosen_steps"), "0 2 2");
}

START_TEST(test_whole_videos_have_no_context)
{
    write_videos("data", 2, 11);
    const hr_batch *batch =
        read_first_batch("{pipeline: video_alignment, files: data, mode: eval, params: "
                         "{image_size: 2, whole_video: true, sample_all_stride: 5, "
                         "training_algo: tcn}}");
    get_batch_array(batch, "frames", HR_FLOAT32, "[1, 3, 2, 2, 3]");
    get_batch_array(batch, "seq_lens", HR_INT64, "[1]");
    ck_assert_str_eq(format_batch_array(batch, "chosen_steps"), "0 5 10");
    ck_assert_str_eq(format_batch_array(batch, "seq_lens"), "3");
    assert_consistent(batch);
}

START_TEST(test_labels_are_optional_and_may_be_real)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, TEXT("name", "a"), INTS("len", 2), make_counting_frames("video", 2),
                make_sequential_labels(0));
    finish_records(writer);
    const hr_batch *batch = read_first_batch(CONFIG, "train", 1, "");
    get_batch_array(batch, "frame_labels", HR_FLOAT32, "[1, 0]");
    ck_assert_str_eq(format_batch_array(batch, "seq_labels"), "-1");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG, "eval", 1, "frame_labels: true"),
                    "frame_labels: has 0 entries for 2 frames");

    remove("data");
    writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, TEXT("name", "a"), INTS("len", 2), make_counting_frames("video", 2),
                make_feature_list(FLOATS("frame_labels", 0.5f, 1.5f), 2, nullptr));
    finish_records(writer);
    batch = read_first_batch(CONFIG, "eval", 1, "whole_video: true");
    ck_assert_str_eq(format_batch_array(batch, "frame_labels"), "0.5 1.5");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG, "eval", 1, "linear_model_type: svm"),
                    "holds float32, not int64");
}

static int64_t count_batches(const char *mode, const char *files, const char *params)
{
    int64_t count;
    hr_error err;
    hr_loader *loader = open_loader(
        "{pipeline: video_alignment, mode: %s, files: '%s', params: {%s}}", mode, files, params);
    ASSERT_OK(hr_loader_length(loader, &count, &err), err);
    hr_loader_close(loader);
    return count;
}

START_TEST(test_epoch_counts_records_in_use)
{
    write_videos("data", 11, 1);
    ck_assert_int_eq(count_batches("train", "data", ""), 5);
    ck_assert_int_eq(count_batches("train", "data", "per_dataset_fraction: 0.5"), 2);
    ck_assert_int_eq(count_batches("eval", "data", "per_dataset_fraction: 0.5"), 6);
    ck_assert_int_eq(count_batches("train", "data", "per_dataset_fraction: 0.5, whole_video: true"),
                     11);
}

START_TEST(test_small_fraction_repeats_videos_to_fill_step)
{
    write_videos("data", 10, 30);
    const hr_batch *batch = read_first_batch(
        CONFIG, "train", 3, "per_dataset_fraction: 0, brightness: false, contrast: false");
    ck_assert_str_eq(format_batch_array(batch, "seq_labels"), "0 0 0");
    assert_consistent(batch);
    const int64_t *steps = get_integers(batch, "chosen_steps");
    ck_assert_mem_ne(steps, steps + 20, 20 * sizeof *steps);

    static const char *const rank_labels[] = {"0 0", "1 1"};
    for (int rank = 0; rank < 2; rank++) {
        batch =
            read_first_batch("{pipeline: video_alignment, files: data, mode: train, shuffle: none, "
                             "rank: %d, world_size: 2, params: {per_dataset_fraction: 0.2}}",
                             rank);
        ck_assert_str_eq(format_batch_array(batch, "seq_labels"), rank_labels[rank]);
    }
}

START_TEST(test_svc_reads_frame_labels_as_classes)
{
    write_videos("data", 1, 2);
    const hr_batch *batch =
        read_first_batch(CONFIG, "eval", 1, "whole_video: true, linear_model_type: svc");
    ASSERT_ARRAY(batch, "frame_labels", HR_INT64, "[1, 2]", int64_t, 100, 101);
}

START_TEST(test_files_are_chosen_by_dataset_or_for_all_classes)
{
    write_videos("in [1]/golf_train-0", 2, 1);
    write_videos("in [1]/bowl_train-0", 4, 1);
    write_videos("in [1]/bowl_val-0", 8, 1);
    write_videos("in [1]/bowl_test-0", 16, 1);
    ck_assert_int_eq(count_batches("train", "in [1]", "datasets: golf"), 1);
    ck_assert_int_eq(count_batches("train", "in [1]", "per_class: true"), 3);
    ck_assert_int_eq(count_batches("eval", "in [1]", "per_class: true, whole_video: true"), 8);
    ck_assert_int_eq(count_batches("eval", "in [1]/", "datasets: bowl, split: test"), 8);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, CONFIG, "eval", 1, "datasets: golf"),
                    "data/golf_val*");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, CONFIG, "eval", 1, "split: val"),
                    "needs `datasets`");
}

static const char *get_record_error(int64_t length, hr_entry video, hr_entry other,
                                    const char *params)
{
    remove("data");
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, TEXT("name", "a"), INTS("len", length), video, other);
    finish_records(writer);
    const char *message = get_failure_message(HR_ERR_DATA, CONFIG, "eval", 1, params);
    ASSERT_CONTAINS(message, "data: record 0");
    return message;
}

START_TEST(test_bad_records_are_named)
{
    hr_entry three = make_counting_frames("video", 3), labels = make_sequential_labels(3);
    ASSERT_CONTAINS(get_record_error(4, three, labels, ""),
                    "len: is 4, but the video has 3 frames");
    ASSERT_CONTAINS(get_record_error(2, three, labels, ""),
                    "len: is 2, but the video has 3 frames");
    ASSERT_CONTAINS(get_record_error(0, make_counting_frames("video", 0), labels, ""),
                    "has no frames");
    ASSERT_CONTAINS(get_record_error(3, three, make_sequential_labels(2), ""),
                    "has 2 entries for 3 frames");
    ASSERT_CONTAINS(get_record_error(3, three, labels, "opticalflow: true"),
                    "rgb_video: the record has no");
    ASSERT_CONTAINS(
        get_record_error(3, three, make_counting_frames("rgb_video", 4), "opticalflow: true"),
        "has 4 entries for 3 frames");
    hr_bytes uneven[] = {make_flat_frame(0, 6, 8), make_flat_frame(0, 6, 8),
                         make_flat_frame(0, 8, 6)};
    three.values = uneven;
    ASSERT_CONTAINS(get_record_error(3, three, labels, ""), "frame 2: is 6 wide and 8 high");
}

START_TEST(test_threads_change_no_byte)
{
    write_videos("data", 6, 40);
    const char *config =
        "{pipeline: video_alignment, files: data, mode: train, threads: %d, params: "
        "{image_size: 9, random_crop: true, hue: true, training_algo: tcn}}";
    ck_assert_uint_eq(digest_run(5, config, 1), digest_run(5, config, 4));
}

TCase *pipeline_tests(void)
{
    return CASE("pipeline", test_defaults_give_twenty_steps_with_their_context,
                test_context_is_clamped_to_video, test_short_video_repeats_its_last_frame,
                test_whole_videos_have_no_context, test_labels_are_optional_and_may_be_real,
                test_epoch_counts_records_in_use, test_small_fraction_repeats_videos_to_fill_step,
                test_svc_reads_frame_labels_as_classes,
                test_files_are_chosen_by_dataset_or_for_all_classes, test_bad_records_are_named,
                test_threads_change_no_byte);
}
