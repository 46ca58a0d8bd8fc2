#include "fixtures.h"

#include <stdlib.h>

START_TEST(an_epoch_is_a_fresh_permutation_shared_among_ranks)
{
    enum { RECORDS = 1003, STEP = 21, STEPS = RECORDS / STEP };
    write_numbered("data", HR_PLAIN, 0, RECORDS, 0);
    int64_t complete[2][RECORDS], share[RECORDS];
    hr_loader *loader = open_loader("{" ID "mode: train, files: data, batch_size: 21}");
    for (size_t epoch = 0; epoch < 2; epoch++)
        ck_assert_int_eq(take_ids(loader, INT64_MAX, complete[epoch]), (int64_t)STEPS * STEP);
    hr_loader_close(loader);
    ck_assert_mem_ne(complete[0], complete[1], STEP * sizeof(int64_t));

    for (int64_t rank = 0; rank < 3; rank++) {
        loader = open_loader(
            "{" ID "mode: train, files: data, batch_size: 7, world_size: 3, rank: %d}", (int)rank);
        ck_assert_int_eq(take_ids(loader, INT64_MAX, share), (int64_t)STEPS * 7);
        for (int64_t step = 0; step < STEPS; step++)
            ck_assert_mem_eq(share + 7 * step, complete[0] + STEP * step + 7 * rank,
                             7 * sizeof(int64_t));
        hr_loader_close(loader);
    }
    ck_assert_int_eq(count_distinct(complete[0], (int64_t)STEPS * STEP), (int64_t)STEPS * STEP);
}

START_TEST(classes_stored_in_order_all_appear_in_the_first_batch)
{
    write_numbered("data", HR_PLAIN, 0, 20000, 0);
    hr_loader *loader = open_loader("{" ID "mode: train, files: data, batch_size: 256}");
    int64_t ids[256];
    take_ids(loader, 1, ids);
    for (size_t i = 0; i < 256; i++)
        ids[i] /= 1000;
    ck_assert_int_eq(count_distinct(ids, 256), 20);
    hr_loader_close(loader);
}

/* Chi-squared over the 120 orders of five records: 119 degrees of freedom, so 185 is p = 1e-4. */
START_TEST(every_order_of_a_tiny_dataset_is_as_likely)
{
    enum { EPOCHS = 2400 };
    write_numbered("data", HR_PLAIN, 0, 5, 0);
    hr_loader *loader =
        open_loader("{" ID "mode: train, files: data, batch_size: 5, threads: 1, prefetch: 64}");
    static int seen[5 * 5 * 5 * 5];
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        int64_t ids[5];
        take_ids(loader, 1, ids);
        seen[((ids[0] * 5 + ids[1]) * 5 + ids[2]) * 5 + ids[3]]++;
    }
    hr_loader_close(loader);
    double chi2 = -EPOCHS;
    for (size_t i = 0; i < HR_COUNT(seen); i++)
        chi2 += seen[i] * seen[i] / (EPOCHS / 120.0);
    ck_assert_double_lt(chi2, 185);
}

/* 75 MB in runs of 1 MiB make two windows, and the last run is short. */
START_TEST(blocks_take_each_record_once_from_a_window_at_a_time)
{
    enum { RECORDS = 750, RUN = 10 };
    hr_writer *writer = start_records("data", HR_PLAIN);
    static uint8_t filler[100000];
    for (int64_t id = 0; id < RECORDS - 3; id++)
        ADD_EXAMPLE(writer, INTS("id", id), BYTES("filler", filler, sizeof filler));
    finish_records(writer);

    const char *base = ID "mode: train, files: data, shuffle: blocks, batch_size: 9";
    hr_loader *loader = open_loader("{%s}", base);
    int64_t ids[RECORDS], runs[300], first[9];
    for (int epoch = 0; epoch < 2; epoch++) {
        ck_assert_int_eq(take_ids(loader, INT64_MAX, ids), RECORDS - 3);
        if (epoch == 0)
            memcpy(first, ids, sizeof first);
        for (size_t i = 0; i < HR_COUNT(runs); i++)
            runs[i] = ids[i] / RUN;
        ck_assert_int_ge(count_distinct(runs, 20), 10);
        ck_assert_int_eq(count_distinct(runs, HR_COUNT(runs)), 38);
        ck_assert_int_eq(count_distinct(ids, RECORDS - 3), RECORDS - 3);
    }
    hr_loader_close(loader);

    /* With this many ranks, each reads single records. */
    loader = open_loader("{%s, world_size: 20}", base);
    take_ids(loader, 1, ids);
    ck_assert_mem_eq(ids, first, sizeof first);
    hr_loader_close(loader);
}

START_TEST(evaluation_gives_each_record_once_on_any_number_of_ranks)
{
    write_numbered("data-0", HR_PLAIN, 0, 8, 0);
    write_numbered("data-1", HR_PLAIN, 8, 0, 0);
    write_numbered("data-2", HR_ZLIB, 8, 13, 0);
    for (int64_t ranks = 1; ranks <= 21; ranks += 1 + ranks / 4) {
        int64_t ids[64], count = 0, length;
        for (int rank = 0; rank < ranks; rank++) {
            hr_error err;
            hr_loader *loader = open_loader(
                "{" ID
                "mode: eval, files: data-*, batch_size: 2, threads: 1, world_size: %d, rank: %d}",
                (int)ranks, rank);
            count += take_ids(loader, INT64_MAX, ids + count);
            ASSERT_OK(hr_loader_length(loader, &length, &err), err);
            ck_assert_int_eq(length, (20 + 2 * ranks) / (2 * ranks));
            ck_assert_int_eq(get_statistic(loader, "batches"), length);
            hr_loader_close(loader);
        }
        for (int64_t i = 0; ranks == 1 && i < count; i++)
            ck_assert_int_eq(ids[i], i);
        ck_assert(count == 21 && count_distinct(ids, count) == 21);
    }
}

START_TEST(evaluation_draws_belong_to_the_record)
{
    write_numbered("data", HR_PLAIN, 0, 6, 0);
    hr_loader *one = open_loader("{" ID "mode: eval, files: data, batch_size: 6, stages: draw}");
    hr_loader *other = open_loader(
        "{" ID "mode: eval, files: data, batch_size: 3, world_size: 2, rank: 1, stages: draw}");
    hr_batch_release(read_next_batch(other));
    hr_batch *complete = read_next_batch(one), *share = read_next_batch(other);
    ck_assert_int_eq(share->epoch, 1);
    ck_assert_int_eq(((int64_t *)get_batch_array(complete, "out", HR_INT64, nullptr))[6],
                     ((int64_t *)get_batch_array(share, "out", HR_INT64, nullptr))[0]);
    hr_batch_release(complete);
    hr_batch_release(share);
    hr_loader_close(one);
    hr_loader_close(other);
}

START_TEST(too_few_samples_for_a_step_is_an_error)
{
    write_numbered("data", HR_PLAIN, 0, 7, 0);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG,
                                        "{mode: train, files: data, batch_size: 4, world_size: 2}"),
                    "7 samples are too few for one training step of 8");
    write_test_text("empty", "");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{mode: eval, files: empty}"),
                    "empty: there are no samples");
}

START_TEST(a_pipeline_chooses_segments_and_a_fraction)
{
    write_numbered("a", HR_PLAIN, 0, 10, 0);
    write_numbered("b", HR_GZIP, 10, 10, 0);
    const char *base = "pipeline: preset, mode: eval, files: [b, a]";
    const int64_t sliced[] = {12, 13, 14, 2, 3, 4}, first[] = {0, 1, 2, 3, 4, 5, 6};
    int64_t ids[20];
    for (int declared_count = -1; declared_count <= 10; declared_count += 11) {
        hr_loader *loader =
            open_loader("{%s, params: {every: 0, slice: [2, 3, %d]}}", base, declared_count);
        ck_assert_int_eq(take_ids(loader, 9, ids), 6);
        ck_assert_mem_eq(ids, sliced, sizeof sliced);
        hr_loader_close(loader);
    }
    hr_loader *loader = open_loader("{%s, params: {every: 0, fraction: 0.35}}", base);
    ck_assert_int_eq(take_ids(loader, 9, ids), 7);
    ck_assert_mem_eq(ids, first, sizeof first);
    hr_loader_close(loader);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, "{%s, params: {slice: [0, 5, 12]}}", base),
                    "holds 10 records, but the dataset's metadata says 12");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, "{%s, params: {slice: [8, 5, -1]}}", base),
                    "skip=8, take=5 exceeds record_count=10");
}

TCase *order_tests(void)
{
    return CASE("order", an_epoch_is_a_fresh_permutation_shared_among_ranks,
                classes_stored_in_order_all_appear_in_the_first_batch,
                every_order_of_a_tiny_dataset_is_as_likely,
                blocks_take_each_record_once_from_a_window_at_a_time,
                evaluation_gives_each_record_once_on_any_number_of_ranks,
                evaluation_draws_belong_to_the_record, too_few_samples_for_a_step_is_an_error,
                a_pipeline_chooses_segments_and_a_fraction);
}
