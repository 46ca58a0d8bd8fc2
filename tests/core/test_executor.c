#include "fixtures.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALL_KINDS                                                                                  \
    "features: {id: int64, name: bytes, noise: {type: int64, shape: -1}}, "                        \
    "stages: [{grid: {to: grid}}, {drop: {every: 5}}, {fail_some: {every: 40}}, duplicate, draw, " \
    "{mirror: {to: partner}}, {draw: {to: later}}], on_error: skip, "

START_TEST(threads_storage_and_caching_change_no_byte)
{
    write_numbered("plain", HR_PLAIN, 0, 300, 0);
    write_numbered("gzip", HR_GZIP, 0, 300, 0);
    const char *modes[] = {"mode: train, shuffle: full", "mode: train, shuffle: blocks",
                           "mode: eval"};
    const char *variants[] = {"files: plain, threads: 2", "files: plain, threads: 7, prefetch: 5",
                              "files: gzip, threads: 3", "files: plain, cache: true"};
    for (size_t m = 0; m < HR_COUNT(modes); m++) {
        const char *base = format_string(ALL_KINDS "batch_size: 16, %s", modes[m]);
        uint64_t expected = digest_run(45, "{%s, files: plain, threads: 1}", base);
        for (size_t v = 0; v < HR_COUNT(variants); v++)
            ck_assert_uint_eq(digest_run(45, "{%s, %s}", base, variants[v]), expected);
        ck_assert_uint_ne(digest_run(45, "{%s, files: plain, seed: 1}", base), expected);
    }
}

START_TEST(varying_shapes_are_padded_and_their_lengths_reported)
{
    write_numbered("data", HR_PLAIN, 3, 3, 0);
    hr_loader *loader =
        open_loader("{mode: eval, files: data, batch_size: 4, pad: true, stages: grid,"
                    "features: {id: int64, name: bytes, noise: {type: int64, shape: -1}}}");
    hr_batch *batch = read_next_batch(loader);
    hr_loader_close(loader);
    const int64_t noise[] = {3, 3, 3, 3, 4, 0, 0, 0, 5, 5, 0, 0, 0, 0, 0, 0};
    const int32_t grid[] = {3, 3, -7, -7, -7, -7, 4,  -7, 4,  -7, -7, -7,
                            5, 5, 5,  5,  5,  5,  -7, -7, -7, -7, -7, -7};
    const int64_t lengths[] = {4, 1, 2, 0}, sizes[] = {1, 2, 2, 1, 3, 2, 0, 0},
                  records[] = {0, 1, 2, -1};
    ck_assert_mem_eq(get_batch_array(batch, "noise", HR_INT64, "[4, 4]"), noise, sizeof noise);
    ck_assert_mem_eq(get_batch_array(batch, "noise/lengths", HR_INT64, "[4]"), lengths,
                     sizeof lengths);
    ck_assert_mem_eq(get_batch_array(batch, "out", HR_INT32, "[4, 3, 2]"), grid, sizeof grid);
    ck_assert_mem_eq(get_batch_array(batch, "out/lengths", HR_INT64, "[4, 2]"), sizes,
                     sizeof sizes);
    ck_assert_mem_eq(get_batch_array(batch, "record", HR_INT64, "[4]"), records, sizeof records);
    ck_assert_mem_eq(get_batch_array(batch, "valid", HR_BOOL, "[4]"), "\1\1\1\0", 4);
    const hr_bytes *names = get_batch_array(batch, "name", HR_BYTES, "[4]");
    ck_assert(names[2].size == 2 && memcmp(names[2].data, "n5", 2) == 0 && names[3].size == 0);
    hr_batch_release(batch);
}

START_TEST(a_batch_of_one_row_has_that_rows_shape)
{
    write_numbered("data", HR_PLAIN, 4, 2, 0);
    hr_loader *loader = open_loader("{" ID "mode: eval, files: data, batch_size: 1, stages: grid}");
    hr_batch *first = read_next_batch(loader), *second = read_next_batch(loader);
    ck_assert_int_eq(((int32_t *)get_batch_array(first, "out", HR_INT32, "[1, 2, 1]"))[1], 4);
    ck_assert_int_eq(((int32_t *)get_batch_array(second, "out", HR_INT32, "[1, 3, 2]"))[5], 5);
    hr_batch_release(first);
    hr_batch_release(second);
    hr_loader_close(loader);
}

START_TEST(copies_are_adjacent_and_draw_for_themselves)
{
    write_numbered("data", HR_PLAIN, 0, 8, 0);
    hr_loader *loader =
        open_loader("{" ID "mode: train, files: data, batch_size: 4, stages: [{draw: "
                    "{to: before}}, {duplicate: {copies: 3}}, draw]}");
    hr_batch *batch = read_next_batch(loader);
    const int64_t *id = get_batch_array(batch, "id", HR_INT64, "[12]");
    const int64_t *before = get_batch_array(batch, "before", HR_INT64, "[12, 2]");
    const int64_t *after = get_batch_array(batch, "out", HR_INT64, "[12, 2]");
    for (size_t row = 1; row < 12; row++) {
        ck_assert_int_eq(id[row] == id[row - 1], row % 3 != 0);
        ck_assert_int_eq(before[2 * row] == before[2 * row - 2], row % 3 != 0);
        ck_assert_int_ne(after[2 * row], after[2 * row - 2]);
        ck_assert_int_eq(after[2 * row + 1], after[1]);
    }
    ck_assert_int_eq(get_statistic(loader, "seen"), 4 + 12);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(a_batch_stage_sees_the_rows_that_were_kept)
{
    write_numbered("data", HR_PLAIN, 0, 6, 0);
    hr_loader *loader = open_loader("{pipeline: preset, mode: eval, files: data, batch_size: 6}");
    hr_batch *batch = read_next_batch(loader);
    const int64_t ids[] = {1, 2, 4, 5}, partners[] = {5, 4, 4, 4, 2, 4, 1, 4};
    ck_assert_mem_eq(get_batch_array(batch, "id", HR_INT64, "[4]"), ids, sizeof ids);
    ck_assert_mem_eq(get_batch_array(batch, "partner", HR_INT64, "[4, 2]"), partners,
                     sizeof partners);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(training_refills_from_whatever_passes)
{
    write_numbered("data", HR_PLAIN, 0, 400, 0);
    const char *shuffles[] = {"full", "blocks", "none"};
    for (size_t i = 0; i < HR_COUNT(shuffles); i++) {
        const char *base =
            format_string(ID "mode: train, files: data, batch_size: 8, shuffle: %s", shuffles[i]);
        hr_loader *loader = open_loader("{%s, stages: {keep: {every: 1000}}}", base);
        int64_t ids[16];
        ck_assert_int_eq(take_ids(loader, 2, ids), 16);
        ck_assert(count_distinct(ids, 16) == 1 && ids[0] == 1);
        ck_assert_int_gt(get_statistic(loader, "filtered"), 400);
        hr_loader_close(loader);
        ASSERT_CONTAINS(
            get_failure_message(HR_ERR_CONFIG, "{%s, stages: {drop: {every: 1}}}", base),
            "reject every record");
    }
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG,
                                        "{" ID
                                        "mode: eval, files: data, stages: {drop: {every: 1}}}"),
                    "reject every record");
}

START_TEST(the_first_bad_record_stops_the_run_or_is_counted)
{
    write_numbered("data", HR_PLAIN, 0, 100, 0);
    const char *base =
        ID "mode: eval, files: data, batch_size: 50, threads: 7, stages: {fail_some: {every: 10}}";
    ck_assert_str_eq(get_failure_message(HR_ERR_DATA, "{%s}", base),
                     "data: record 9: stage fail_some: id: is unlucky");

    hr_loader *loader = open_loader("{%s, on_error: skip, max_skipped: 10}", base);
    int64_t ids[100];
    for (int epoch = 1; epoch <= 2; epoch++) {
        ck_assert_int_eq(take_ids(loader, 9, ids), 90);
        ck_assert_int_eq(get_statistic(loader, "skipped"), 10 * (int64_t)epoch);
    }
    hr_loader_close(loader);
    ASSERT_CONTAINS(get_logged_messages(), "skipped data: record 99: stage fail_some");
    const char *message =
        get_failure_message(HR_ERR_DATA, "{%s, on_error: skip, max_skipped: 9}", base);
    ASSERT_CONTAINS(message, "max_skipped");
    ASSERT_CONTAINS(message, "record 99");
}

START_TEST(a_bad_record_counts_once_however_often_refills_meet_it)
{
    write_numbered("data", HR_PLAIN, 0, 100, 0);
    const char *base =
        ID "mode: train, files: data, batch_size: 50, on_error: skip, max_skipped: 1";
    hr_loader *loader =
        open_loader("{%s, stages: [{fail_some: {every: 100}}, {keep: {every: 50}}]}", base);
    digest_batches(loader, 2);
    ck_assert_int_eq(get_statistic(loader, "skipped"), 1);
    hr_loader_close(loader);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, "{%s, stages: {fail_some: {every: 1}}}", base),
                    "max_skipped");
}

START_TEST(the_default_cap_on_skips_does_not_depend_on_how_far_counting_is)
{
    write_numbered("data", HR_GZIP, 0, 12000, 0);
    hr_loader *loader =
        open_loader("{" ID "mode: eval, files: data, batch_size: 105, on_error: skip, "
                    "stages: {fail_some: {every: 1}}}");
    digest_batches(loader, 1);
    ck_assert_int_eq(get_statistic(loader, "skipped"), 105);
    hr_loader_close(loader);
}

START_TEST(counting_sees_the_record_numbers_that_the_run_will)
{
    write_numbered("data-0", HR_PLAIN, 0, 2, 0);
    write_numbered("data-1", HR_PLAIN, 0, 4, 0);
    hr_loader *loader = open_loader("{mode: eval, files: data-*, stages: [{drop: {from: record, "
                                    "every: 4}}, {parts: {from: record}}]}");
    hr_batch *batch = read_next_batch(loader);
    const int64_t records[] = {1, 2, 2, 5, 5};
    ck_assert_mem_eq(get_batch_array(batch, "record", HR_INT64, "[5]"), records, sizeof records);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(a_stage_is_held_to_its_declaration)
{
    write_numbered("data", HR_PLAIN, 0, 4, 0);
    ASSERT_CONTAINS(
        get_failure_message(HR_ERR_PLUGIN,
                            "{" ID "mode: eval, files: data, stages: cheat, on_error: skip}"),
        "stage cheat (plugin stubs): declared \"out\" as int64 [2], but gave int64 [3]");
}

START_TEST(a_record_may_hold_several_samples)
{
    write_numbered("data-a", HR_PLAIN, 0, 10, 0);
    write_numbered("data-b", HR_GZIP, 10, 20, 0);
    const char *settings[] = {"mode: eval", "mode: train", "mode: train, shuffle: full",
                              "mode: eval"};
    for (size_t i = 0; i < HR_COUNT(settings); i++) {
        hr_loader *loader =
            open_loader("{" ID "files: data-*, batch_size: 30, stages: parts, %s}", settings[i]);
        hr_batch *batch = read_next_batch(loader);
        int64_t *ids = get_batch_array(batch, "id", HR_INT64, "[30]");
        const int64_t *parts = get_batch_array(batch, "out", HR_INT64, "[30, 2]");
        ck_assert(batch->ends_epoch);
        for (size_t row = 0; row < 30; row++) {
            ck_assert_int_lt(parts[2 * row], ids[row] % 3);
            ids[row] = 3 * ids[row] + parts[2 * row];
        }
        ck_assert_int_eq(count_distinct(ids, 30), 30);
        hr_batch_release(batch);
        hr_loader_close(loader);
    }
}

START_TEST(held_batches_outlive_the_loader_and_each_other)
{
    write_numbered("data", HR_PLAIN, 0, 200, 0);
    hr_loader *loader = open_loader("{" ID "mode: eval, files: data, batch_size: 2}");
    hr_buffer *buffers[100];
    const int64_t *ids[100];
    for (size_t i = 0; i < 100; i++) {
        hr_batch *batch = read_next_batch(loader);
        ids[i] = batch->arrays[0].data;
        buffers[i] = hr_batch_take(batch, 0);
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
    for (int64_t i = 0; i < 100; i++) {
        ck_assert(ids[i][0] == 2 * i && ids[i][1] == 2 * i + 1 && (uintptr_t)ids[i] % 64 == 0);
        hr_buffer_release(buffers[i]);
    }
}

START_TEST(a_forked_child_is_refused_and_does_no_harm)
{
    write_numbered("data", HR_PLAIN, 0, 8, 0);
    hr_loader *loader = open_loader("{" ID "mode: eval, files: data, batch_size: 2}");
    hr_batch *held = read_next_batch(loader), *batch;
    pid_t child = fork();
    if (child == 0) {
        hr_error err;
        bool is_rejected =
            hr_loader_next(loader, &batch, &err) == HR_ERR_USAGE && strstr(err.message, "fork");
        hr_batch_release(held);
        hr_loader_close(loader);
        execlp(is_rejected ? "true" : "false", "child", nullptr);
        abort();
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    int64_t ids[6];
    ck_assert(take_ids(loader, 9, ids) == 6 && ids[0] == 2);
    hr_batch_release(held);
    hr_loader_close(loader);
}

TCase *executor_tests(void)
{
    return CASE("executor", threads_storage_and_caching_change_no_byte,
                varying_shapes_are_padded_and_their_lengths_reported,
                a_batch_of_one_row_has_that_rows_shape, copies_are_adjacent_and_draw_for_themselves,
                a_batch_stage_sees_the_rows_that_were_kept, training_refills_from_whatever_passes,
                the_first_bad_record_stops_the_run_or_is_counted,
                a_bad_record_counts_once_however_often_refills_meet_it,
                the_default_cap_on_skips_does_not_depend_on_how_far_counting_is,
                counting_sees_the_record_numbers_that_the_run_will,
                a_stage_is_held_to_its_declaration, a_record_may_hold_several_samples,
                held_batches_outlive_the_loader_and_each_other,
                a_forked_child_is_refused_and_does_no_harm);
}
