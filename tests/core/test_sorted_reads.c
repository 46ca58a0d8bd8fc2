/* A shuffle of small records in many files, which reads them file by file. The same records in one
 * file are read singly, and must give the same batches. */
#include "fixtures.h"

#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SHARDS = 150 };

#define TRAIN "mode: train, features: {id: int64, name: bytes}, "

static void join_shards(void)
{
    FILE *one = fopen("one", "we");
    for (int i = 0; i < SHARDS; i++) {
        size_t size;
        const uint8_t *shard = read_test_file(format_string("many/%03d", i), &size);
        ck_assert_uint_eq(fwrite(shard, 1, size, one), size);
    }
    ck_assert_int_eq(fclose(one), 0);
}

/* Of 0 to 2 × `mean` records each. */
static void write_shards(int64_t mean)
{
    for (int64_t i = 0, id = 0, count; i < SHARDS; i++, id += count) {
        count = i * 7 % (2 * mean + 1);
        write_numbered(format_string("many/%03" PRId64, i), HR_PLAIN, id, count, (size_t)i);
    }
    join_shards();
}

static void limit_descriptors(rlim_t count)
{
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, count}), 0);
}

/* Descriptor limits under which most files cannot stay open. */
enum { FEW_DESCRIPTORS = 32, SOME_DESCRIPTORS = 96 };

static void assert_same_batches(int count, const char *settings)
{
    ck_assert_uint_eq(digest_run(count, "{" TRAIN "files: many/*, %s}", settings),
                      digest_run(count, "{" TRAIN "files: one, %s}", settings));
}

START_TEST(many_files_give_the_batches_of_one)
{
    write_shards(20);
    assert_same_batches(150, "batch_size: 64, threads: 3");
    assert_same_batches(90, "batch_size: 1, threads: 1");
    assert_same_batches(9, "batch_size: 1400, threads: 2");
    assert_same_batches(99, "batch_size: 13, world_size: 7, rank: 6");
    assert_same_batches(9, "batch_size: 100, world_size: 25, rank: 3"); /* epochs of one step */
    assert_same_batches(99, "batch_size: 50, stages: drop");
    assert_same_batches(99, "batch_size: 50, stages: parts");
}

/* The mean size badly predicts the size of a group, and of a worker's chunk. */
START_TEST(records_far_above_the_mean_size_are_read_too)
{
    for (int64_t i = 0; i < SHARDS; i++)
        write_numbered(format_string("many/%03" PRId64, i), HR_PLAIN, 100 * i, i % 2 ? 1 : 80,
                       i == 7 ? 300000 : i % 2 * 200000);
    join_shards();
    limit_descriptors(FEW_DESCRIPTORS);
    assert_same_batches(300, "batch_size: 64, threads: 2");
}

START_TEST(each_source_of_a_mix_has_its_own_groups)
{
    write_shards(20);
    write_numbered("other", HR_PLAIN, 9000, 100, 0);
    const char *mix = "{mode: train, batch_size: 32, mix: [{" ID "files: %s}, {" ID
                      "files: other}, {" ID "files: %s}]}";
    ck_assert_uint_eq(digest_run(400, mix, "many/*", "many/*"), digest_run(400, mix, "one", "one"));
}

START_TEST(seeking_and_resuming_drop_the_planned_groups)
{
    write_shards(20);
    hr_error err;
    hr_loader *loaders[] = {open_loader("{" TRAIN "files: many/*, batch_size: 16}"),
                            open_loader("{" TRAIN "files: one, batch_size: 16}")};
    const int64_t steps[] = {0, 3, 2, 170, 30, 31, 1000, 180, 0};
    for (size_t i = 0; i < HR_COUNT(steps); i++) {
        for (size_t k = 0; k < 2; k++)
            ASSERT_OK(hr_loader_seek(loaders[k], steps[i], i % 2 ? (int64_t)i : INT64_MAX, &err),
                      err);
        ck_assert_uint_eq(digest_batches(loaders[0], 25), digest_batches(loaders[1], 25));
    }

    /* From a position at which none of their steps starts. */
    const char *files[] = {"many/*", "one"};
    for (size_t k = 0; k < 2; k++) {
        char *state;
        hr_loader *other = open_loader("{" TRAIN "files: %s, batch_size: 7}", files[k]);
        digest_batches(other, 3);
        ASSERT_OK(hr_loader_save(other, &state, &err), err);
        ASSERT_OK(hr_loader_restore(loaders[k], state, &err), err);
        hr_free(state);
        hr_loader_close(other);
    }
    ck_assert_uint_eq(digest_batches(loaders[0], 250), digest_batches(loaders[1], 250));
    hr_loader_close(loaders[0]);
    hr_loader_close(loaders[1]);
}

START_TEST(the_batches_do_not_depend_on_descriptors_or_rings)
{
    write_shards(100);
    limit_descriptors(SOME_DESCRIPTORS);
    for (int round = 0; round < 3; round++) {
        if (round == 1)
            limit_descriptors(FEW_DESCRIPTORS);
        if (round == 2)
            forbid_uring();
        assert_same_batches(150, "batch_size: 64, threads: 1");
        assert_same_batches(150, "batch_size: 64, threads: 3");
        assert_same_batches(3, "batch_size: 9000, threads: 2"); /* too large to be sorted */
    }
}

/* How often the shards from `first` on are opened for some steps. */
static int64_t count_openings(int first, int steps)
{
    hr_error err;
    hr_loader *loader = open_loader("{" TRAIN "files: many/*, threads: 1, batch_size: %d}", steps);
    ASSERT_OK(hr_loader_seek(loader, 0, steps, &err), err);
    /* Closing is watched too, since equal events in a row are told once. */
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), count = 0;
    for (int i = first; i < SHARDS; i++)
        ck_assert_int_ge(
            inotify_add_watch(watch, format_string("many/%03d", i), IN_OPEN | IN_CLOSE), 0);
    digest_batches(loader, steps);
    hr_loader_close(loader);
    for (struct inotify_event event; read(watch, &event, sizeof event) > 0;)
        count += (event.mask & IN_OPEN) != 0;
    close(watch);
    return count;
}

/* Retries up to 5 times: CPU contention can trigger the policy for slow storage. */
static bool last_file_is_opened_at_most(int64_t times, int steps)
{
    for (int round = 0; round < 5; round++)
        if (count_openings(SHARDS - 1, steps) <= times)
            return true;
    return false;
}

START_TEST(a_file_with_no_descriptor_is_not_opened_for_each_record)
{
    write_shards(200);
    limit_descriptors(FEW_DESCRIPTORS);
    for (int round = 0; round < 2; round++) {
        int64_t count = count_openings(SHARDS - 1, 160); /* for some 200 of its records */
        ck_assert_int_gt(count, 0);
        ck_assert_int_lt(count, 50);
        forbid_uring();
    }
}

START_TEST(larger_records_are_sorted_if_files_exceed_the_descriptor_limit)
{
    for (int64_t i = 0; i < SHARDS; i++)
        write_numbered(format_string("many/%03" PRId64, i), HR_PLAIN, 100 * i, 100, 900);
    join_shards();
    limit_descriptors(FEW_DESCRIPTORS);
    assert_same_batches(300, "batch_size: 64, threads: 2");
    ck_assert(last_file_is_opened_at_most(100, 200)); /* for some 270 of its records */
}

START_TEST(nothing_is_read_beyond_the_steps_of_a_seek)
{
    write_shards(20);
    limit_descriptors(FEW_DESCRIPTORS);
    /* For 25 records, with a margin. */
    ck_assert_int_le(count_openings(0, 5), 50);
}

START_TEST(storage_may_turn_slow_and_quick_again)
{
    write_shards(200);
    hr_loader *loader = open_loader("{" TRAIN "files: one, batch_size: 64}");
    uint64_t expected[6];
    for (size_t i = 0; i < HR_COUNT(expected); i++)
        expected[i] = digest_batches(loader, 50);
    hr_loader_close(loader);

    forbid_uring();
    loader = open_loader("{" TRAIN "files: many/*, batch_size: 64, threads: 1}");
    for (size_t i = 0; i < HR_COUNT(expected); i++) {
        reads_are_slow = i % 3 == 0;
        ck_assert_uint_eq(digest_batches(loader, 50), expected[i]);
    }
    hr_loader_close(loader);
    ck_assert_int_gt(max_concurrent_reads, 2); /* one I/O thread and one worker would give 2 */
}

static const char *get_next_failure(hr_loader *loader, hr_status expected)
{
    hr_error err;
    hr_status status = HR_OK;
    hr_batch *batch;
    for (int step = 0; step < 500 && (status = hr_loader_next(loader, &batch, &err)) == HR_OK;
         step++)
        hr_batch_release(batch);
    ck_assert_int_eq(status, expected);
    hr_loader_close(loader);
    return format_string("%s", err.message);
}

START_TEST(a_bad_record_or_file_is_named)
{
    const char *config = "{" TRAIN "files: many/*, batch_size: 64, threads: 2}";
    write_shards(20);
    size_t size;
    uint8_t *shard = read_test_file("many/148", &size);
    shard[20] ^= 1;
    write_test_file("many/148", shard, size);
    join_shards();
    ASSERT_CONTAINS(get_next_failure(open_loader("%s", config), HR_ERR_DATA), "many/148: record 0");
    assert_same_batches(100, "batch_size: 64, on_error: skip");

    limit_descriptors(FEW_DESCRIPTORS);
    write_shards(20);
    hr_loader *loader = open_loader("%s", config);
    digest_batches(loader, 1);
    ck_assert_int_eq(truncate("many/149", 100), 0);
    ASSERT_CONTAINS(get_next_failure(loader, HR_ERR_IO), "many/149: the file");

    write_shards(20);
    loader = open_loader("%s", config);
    digest_batches(loader, 1);
    ck_assert_int_eq(unlink("many/149"), 0);
    ASSERT_CONTAINS(get_next_failure(loader, HR_ERR_IO), "many/149: No such file");
}

START_TEST(a_file_that_shrinks_while_a_ring_has_it_is_named)
{
    write_shards(20);
    limit_descriptors(SOME_DESCRIPTORS);
    hr_loader *loader = open_loader("{" TRAIN "files: many/*, batch_size: 64, threads: 1}");
    digest_batches(loader, 100);
    ck_assert_int_eq(truncate("many/149", 100), 0);
    ASSERT_CONTAINS(get_next_failure(loader, HR_ERR_IO), "many/149: the file");
}

TCase *sorted_read_tests(void)
{
    return CASE("sorted_reads", many_files_give_the_batches_of_one,
                records_far_above_the_mean_size_are_read_too,
                each_source_of_a_mix_has_its_own_groups,
                seeking_and_resuming_drop_the_planned_groups,
                the_batches_do_not_depend_on_descriptors_or_rings,
                a_file_with_no_descriptor_is_not_opened_for_each_record,
                larger_records_are_sorted_if_files_exceed_the_descriptor_limit,
                nothing_is_read_beyond_the_steps_of_a_seek, storage_may_turn_slow_and_quick_again,
                a_bad_record_or_file_is_named, a_file_that_shrinks_while_a_ring_has_it_is_named);
}
