/* Where records come from changes nothing: a plugin's storage, a ring, or single reads. */
#include "fixtures.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

START_TEST(a_plugins_storage_gives_the_local_bytes)
{
    for (int64_t i = 0; i < 12; i++)
        write_numbered(format_string("d/%02" PRId64, i), i == 5 ? HR_GZIP : HR_PLAIN, 20 * i,
                       i == 7 ? 0 : 20, 900);
    write_numbered("large", HR_PLAIN, 0, 9, 2500000);
    const char *configs[] = {
        "d/*, mode: eval", "d/*, mode: train, shuffle: blocks", "d/1*, mode: train, stages: drop",
        "d/*, mode: train, shuffle: full, stages: parts", "large, mode: train, batch_size: 2"};
    for (size_t i = 0; i < HR_COUNT(configs); i++)
        ck_assert_uint_eq(digest_run(9, "{" ID "threads: 2, files: stub://%s}", configs[i]),
                          digest_run(9, "{" ID "threads: 2, files: %s}", configs[i]));
    ck_assert_int_gt(max_ranges_per_read, 1);
    ck_assert_int_eq(open_session_count, 0);
}

START_TEST(a_state_moves_between_a_url_and_a_copy)
{
    hr_error err;
    char *state;
    write_numbered("d/data", HR_PLAIN, 0, 100, 0);
    hr_loader *far = open_loader("{" ID "mode: train, files: 'stub://d/data'}"),
              *near = open_loader("{" ID "mode: train, files: d/data}");
    digest_batches(far, 2);
    ASSERT_OK(hr_loader_save(far, &state, &err), err);
    ASSERT_OK(hr_loader_restore(near, state, &err), err);
    ck_assert_uint_eq(digest_batches(near, 3), digest_batches(far, 3));
    hr_free(state);
    hr_loader_close(far);
    hr_loader_close(near);
}

START_TEST(a_forked_child_opens_a_session_of_its_own)
{
    hr_error err;
    hr_records *records;
    const hr_record *record;
    write_numbered("d/data", HR_PLAIN, 0, 10, 0);
    hr_config *config = make_config("{files: 'stub://d/data'}");
    ASSERT_OK(hr_records_open(config, &records, &err), err);
    hr_config_free(config);
    pid_t child = fork();
    if (child == 0)
        _exit(hr_records_get(records, 7, &record, &err));
    int outcome;
    ck_assert(waitpid(child, &outcome, 0) == child && outcome == 0);
    ASSERT_OK(hr_records_get(records, 3, &record, &err), err);
    hr_records_close(records);
}

static int count_rings(void)
{
    glob_t found = {0};
    glob("/proc/self/fd/*", 0, nullptr, &found);
    int rings = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[64] = "";
        rings += readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
                 strstr(target, "io_uring");
    }
    globfree(&found);
    return rings;
}

START_TEST(small_records_are_the_same_where_rings_are_forbidden)
{
    write_numbered("data", HR_PLAIN, 0, 3000, 50);
    const char *config = "{" ID "mode: train, files: data, batch_size: 300, threads: 2}";
    uint64_t expected = digest_run(12, "%s", config);
    ck_assert_int_eq(count_rings(), 0);

    forbid_uring();
    hr_loader *loader = open_loader("%s", config);
    ck_assert_uint_eq(digest_batches(loader, 12), expected);
    ck_assert_int_eq(count_rings(), 0);
    hr_loader_close(loader);
}

/* A user's allowance of locked memory is small, and the rings of all ranks come out of it. */
START_TEST(reading_small_records_pins_no_memory)
{
    write_numbered("data", HR_PLAIN, 0, 3000, 50);
    hr_loader *loader = open_loader("{" ID "mode: train, files: data, batch_size: 300}");
    digest_batches(loader, 12);
    ck_assert(count_rings() > 0 || !is_uring_usable());
    char status[4096] = {0};
    FILE *file = fopen("/proc/self/status", "re");
    ck_assert_uint_gt(fread(status, 1, sizeof status - 1, file), 0);
    fclose(file);
    ASSERT_CONTAINS(status, "VmPin:\t       0 kB");
    hr_loader_close(loader);
}

TCase *storage_tests(void)
{
    return CASE("storage", a_plugins_storage_gives_the_local_bytes,
                a_state_moves_between_a_url_and_a_copy, a_forked_child_opens_a_session_of_its_own,
                small_records_are_the_same_where_rings_are_forbidden,
                reading_small_records_pins_no_memory);
}
