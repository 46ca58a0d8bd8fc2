#include "fixtures.h"
#include "scheduler/read_policy.h"

#include <fcntl.h>
#include <unistd.h>

static read_workload make_workload(hr_choice shuffle, int64_t record_size, int64_t file_count)
{
    return (read_workload){.shuffle = shuffle,
                           .run_length = HR_MAX(1, (1 << 20) / record_size),
                           .window_length = 64 * HR_MAX(1, (1 << 20) / record_size),
                           .record_size = record_size,
                           .file_count = file_count,
                           .max_open_files = 256,
                           .batch_size = 256,
                           .world_size = 1,
                           .prefetch = 2,
                           .connections = 512};
}

static read_policy select_policy(read_workload workload)
{
    return select_read_policy(&workload);
}

START_TEST(test_workers_read_cached_photographs_themselves)
{
    for (hr_choice shuffle = SHUFFLE_FULL; shuffle <= SHUFFLE_NONE; shuffle += 2) {
        read_policy policy = select_policy(make_workload(shuffle, 110'000, 1024));
        ck_assert(policy.grouping == GROUP_NOTHING && policy.horizon == 2);
    }
}

START_TEST(test_small_shuffled_reads_are_sorted_only_among_many_files)
{
    ck_assert(!select_policy(make_workload(SHUFFLE_FULL, 150, 100)).sorts_by_file);
    ck_assert(select_policy(make_workload(SHUFFLE_FULL, 150, 200)).sorts_by_file);
    ck_assert(!select_policy(make_workload(SHUFFLE_FULL, 1500, 200)).sorts_by_file);
    read_policy policy = select_policy(make_workload(SHUFFLE_FULL, 1500, 2000));
    ck_assert(policy.sorts_by_file && policy.group_record_count >= 6000);
    ck_assert_int_gt(policy.horizon * 256, policy.group_record_count);
}

START_TEST(test_large_blocks_are_decoded_whole_by_few_threads)
{
    read_workload workload = make_workload(SHUFFLE_NONE, 100'000, 8);
    workload.is_compressed = workload.is_slow = true;
    ck_assert(select_policy(workload).is_latency_bound);
    workload.block_size = 11'000'000;
    ck_assert(!select_policy(workload).is_latency_bound);
    ck_assert_int_eq(select_policy(workload).group_record_count, 110);
}

START_TEST(test_latency_is_hidden_by_lookahead_and_threads)
{
    read_workload workload = make_workload(SHUFFLE_FULL, 110'000, 1024);
    workload.batch_size = 16;
    workload.is_remote = true;
    read_policy policy = select_policy(workload);
    ck_assert(policy.grouping == GROUP_STEPS && policy.is_latency_bound);
    ck_assert_int_eq((policy.horizon - workload.prefetch) * 16, workload.connections);

    workload = make_workload(SHUFFLE_FULL, 4 << 20, 10);
    workload.is_slow = true;
    policy = select_policy(workload);
    ck_assert(policy.grouping == GROUP_NOTHING && policy.advises_kernel);
}

START_TEST(test_many_ranks_share_runs_only_if_those_are_compressed)
{
    read_workload workload = make_workload(SHUFFLE_BLOCKS, 150, 10);
    ck_assert_int_eq(select_policy(workload).grouping, GROUP_SHUFFLE_WINDOW);
    workload.world_size = 64;
    ck_assert_int_eq(select_policy(workload).grouping, GROUP_NOTHING);
    workload.is_compressed = true;
    ck_assert_int_eq(select_policy(workload).grouping, GROUP_SHUFFLE_WINDOW);
}

START_TEST(test_the_page_cache_holds_windows_of_local_photographs)
{
    read_workload workload = make_workload(SHUFFLE_BLOCKS, 110'000, 10);
    ck_assert_int_eq(select_policy(workload).grouping, GROUP_NOTHING);
    workload.is_slow = true;
    read_policy policy = select_policy(workload);
    ck_assert(policy.grouping == GROUP_STEPS && policy.prefetches_runs);
    workload.is_remote = true;
    policy = select_policy(workload);
    ck_assert(policy.grouping == GROUP_SHUFFLE_WINDOW && !policy.prefetches_runs);
}

/* Reads from the disk usually block, which selects the policy that prefetches runs. */
START_TEST(test_uncached_block_shuffle_gives_the_same_batches)
{
    const char *config = "{mode: train, features: {id: int64, name: bytes}, files: data,"
                         " shuffle: blocks, batch_size: 8, cache: %s}";
    write_numbered("data", HR_PLAIN, 0, 400, 20'000);
    uint64_t expected = digest_run(160, config, "true");
    int descriptor = open("data", O_RDONLY | O_CLOEXEC);
    ck_assert(fsync(descriptor) == 0 && posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED) == 0);
    close(descriptor);
    ck_assert_uint_eq(digest_run(160, config, "false"), expected);
}

/* The planner relies on these for every workload. */
START_TEST(test_policies_are_bounded)
{
    static const int64_t sizes[] = {16, 150, 8000, 110'000, 5 << 20, 1 << 30};
    static const int64_t counts[] = {1, 256, 100'000};
    for (unsigned i = 0; i < 6 * 3 * 3 * 3 * 8; i++) {
        read_workload workload =
            make_workload((hr_choice)(i / 8 % 3), sizes[i / 24 % 6], counts[i / 144 % 3]);
        workload.is_compressed = i & 1;
        workload.is_remote = i & 2;
        workload.keeps_records = i & 4;
        workload.batch_size = counts[i / 432];
        read_policy fast = select_policy(workload);
        workload.is_slow = true;
        read_policy slow = select_policy(workload);
        ck_assert(slow.is_latency_bound);
        if (fast.grouping >= GROUP_SHUFFLE_WINDOW || slow.grouping >= GROUP_SHUFFLE_WINDOW)
            ck_assert(fast.grouping == slow.grouping &&
                      fast.max_span_length == slow.max_span_length);
        for (const read_policy *p = &fast; p; p = p == &fast ? &slow : nullptr) {
            ck_assert(p->horizon >= 2 && p->horizon <= 2 + MAX_LOOKAHEAD_STEPS);
            ck_assert(p->max_span_length >= 1 && p->max_read_spans >= 1);
            ck_assert_int_le(p->group_record_count * workload.record_size, 64 << 20);
        }
    }
}

TCase *read_policy_tests(void)
{
    return CASE("read_policy", test_workers_read_cached_photographs_themselves,
                test_small_shuffled_reads_are_sorted_only_among_many_files,
                test_large_blocks_are_decoded_whole_by_few_threads,
                test_latency_is_hidden_by_lookahead_and_threads,
                test_many_ranks_share_runs_only_if_those_are_compressed,
                test_the_page_cache_holds_windows_of_local_photographs,
                test_uncached_block_shuffle_gives_the_same_batches, test_policies_are_bounded);
}
