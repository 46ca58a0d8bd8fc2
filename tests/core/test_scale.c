/* Many files, large files, and a cache that belongs to someone else. */
#include "fixtures.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOTED ID "files: data-*, stages: noted, "

static void make_index(const char *yaml)
{
    hr_error err;
    char *json;
    hr_config *config = make_config("%s", yaml);
    ASSERT_OK(hr_index(config, &json, &err), err);
    hr_config_free(config);
    hr_free(json);
}

/* Checks that an epoch gives each of the records once, and counts those that had their note. */
static int64_t count_annotated_in_epoch(const char *yaml, int64_t records)
{
    hr_loader *loader = open_loader("%s", yaml);
    int64_t *ids = calloc((size_t)records, sizeof *ids), count = 0, annotated = 0, wrong = 0;
    for (bool ended = false; !ended;) {
        hr_batch *batch = read_next_batch(loader);
        const int64_t *id = get_batch_array(batch, "id", HR_INT64, nullptr),
                      *number = get_batch_array(batch, "record", HR_INT64, nullptr),
                      *out = get_batch_array(batch, "out", HR_INT64, nullptr);
        ck_assert_int_le(count + batch->rows, records);
        for (int64_t row = 0; row < batch->rows; row++) {
            ids[count++] = id[row];
            annotated += out[2 * row] >= 0;
            wrong += id[row] != number[row] || (out[2 * row] >= 0 && out[2 * row] != id[row]);
        }
        ended = batch->ends_epoch;
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
    ck_assert(wrong == 0 && count == records && count_distinct(ids, count) == records);
    free(ids);
    return annotated;
}

START_TEST(two_thousand_shards_need_only_64_descriptors)
{
    enum { SHARDS = 2000, RECORDS = 2 * SHARDS };
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), 0);
    for (int64_t shard = 0; shard < SHARDS; shard++)
        write_numbered(format_string("data-%04" PRId64, shard), (int32_t)(shard % 3), 2 * shard, 2,
                       0);
    const char *eval = "{" NOTED "threads: 8, batch_size: 50, mode: eval}";
    ck_assert_int_eq(count_annotated_in_epoch(eval, RECORDS), 0);
    make_index(eval);
    const char *orders[] = {"mode: eval", "mode: train, shuffle: full",
                            "mode: train, shuffle: blocks"};
    /* A busy machine makes workers do without some notes. */
    for (size_t i = 0; i < HR_COUNT(orders); i++)
        ck_assert_int_gt(
            count_annotated_in_epoch(
                format_string("{" NOTED "threads: 8, batch_size: 50, %s}", orders[i]), RECORDS),
            0);
}

START_TEST(records_beyond_4_gib_are_read_right)
{
    /* The header of a record of 1 GiB. The four are holes, and fall to the other rank. */
    static const uint8_t header[] = {0, 0, 0, 0x40, 0, 0, 0, 0, 0xcb, 0x61, 0xcc, 0x52};
    const off_t frame = (1 << 30) + 16;
    size_t size;
    write_numbered("small", HR_PLAIN, 4, 4, 0);
    const uint8_t *small = read_test_file("small", &size);
    int file = open("data", O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    for (off_t i = 0; i < 4; i++)
        ck_assert_int_eq(pwrite(file, header, sizeof header, i * frame), sizeof header);
    ck_assert_int_eq(pwrite(file, small, size, 4 * frame), (ssize_t)size);
    close(file);

    /* With no index, and then with one. */
    for (int run = 0; run < 2; run++) {
        const hr_batch *batch = read_first_batch(
            "{" ID "mode: eval, files: data, batch_size: 4, rank: 1, world_size: 2}");
        ASSERT_ARRAY(batch, "id", HR_INT64, "[4]", int64_t, 4, 5, 6, 7);
        ASSERT_ARRAY(batch, "record", HR_INT64, "[4]", int64_t, 4, 5, 6, 7);
    }
}

/* Makes permissions bind root too, in this thread and those that it starts. */
static void drop_privileges(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    ck_assert_int_eq(syscall(SYS_capset, &header, none), 0);
}

static void set_cache_modes(mode_t of_directory, mode_t of_files)
{
    glob_t found;
    ck_assert_int_eq(glob(".cache/*", 0, nullptr, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        ck_assert_int_eq(chmod(found.gl_pathv[i], of_files), 0);
    globfree(&found);
    ck_assert_int_eq(chmod(".cache", of_directory), 0);
}

START_TEST(a_read_only_cache_serves_what_it_has_and_costs_only_time)
{
    const char *config = "{" NOTED "mode: train, shuffle: full, batch_size: 2}";
    drop_privileges();
    write_numbered("data-0", HR_PLAIN, 0, 2, 0);
    write_numbered("data-1", HR_GZIP, 2, 2, 0);
    make_index(config);
    write_numbered("data-1", HR_GZIP, 2, 20, 70000); /* its entries are stale */
    write_numbered("data-2", HR_PLAIN, 22, 2, 0);    /* and this has none */

    /* Then only the directory is closed, so that the lock can be had; and then nothing is readable.
     */
    static const mode_t modes[][2] = {{0555, 0444}, {0555, 0644}, {0555, 0}};
    for (size_t i = 0; i < HR_COUNT(modes); i++) {
        set_cache_modes(modes[i][0], modes[i][1]);
        ck_assert_int_lt(open(".cache/new", O_WRONLY | O_CREAT | O_CLOEXEC, 0666), 0);
        ck_assert_int_eq(count_annotated_in_epoch(config, 24), modes[i][1] ? 2 : 0);
    }
    set_cache_modes(0755, 0644);
}

TCase *scale_tests(void)
{
    TCase *tests = CASE("scale", two_thousand_shards_need_only_64_descriptors,
                        records_beyond_4_gib_are_read_right,
                        a_read_only_cache_serves_what_it_has_and_costs_only_time);
    tcase_set_timeout(tests, 60);
    return tests;
}
