/* Makes each allocation of a run fail in turn. It replaces malloc, as the sanitizers do. */
#include "fixtures.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *data, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static atomic_long countdown; /* the allocation that takes it to zero fails */
static bool skips_opening;

static bool should_fail(void)
{
    if (countdown <= 0 || --countdown != 0)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return should_fail() ? nullptr : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return should_fail() ? nullptr : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return should_fail() ? nullptr : __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return should_fail() ? nullptr : __libc_memalign(alignment, size);
}

static hr_status sum_ids(const hr_config *config, hr_loader **loader, char **state, uint64_t *sum,
                         hr_error *err)
{
    long skipped_count = skips_opening ? atomic_exchange(&countdown, 0) : 0;
    HR_PASS(hr_loader_open(config, loader, err));
    countdown += skipped_count;
    /* Otherwise the planner repeats the same allocations for a thousand steps ahead. */
    HR_PASS(hr_loader_seek(*loader, 0, 4, err));
    for (int step = 0; step < 4; step++) {
        hr_batch *batch;
        HR_PASS(hr_loader_next(*loader, &batch, err));
        for (int64_t row = 0; row < batch->rows; row++)
            *sum = *sum * 31 + ((const uint64_t *)hr_batch_array(batch, "id")->data)[row];
        hr_batch_release(batch);
    }
    return hr_loader_save(*loader, state, err);
}

/* Whether the run got as far as the allocation that was to fail. */
static bool run_failing(const hr_config *config, long allocation, uint64_t *expected)
{
    hr_error err = {""};
    hr_loader *loader = nullptr;
    char *state = nullptr;
    uint64_t sum = 0;
    countdown = allocation;
    hr_status status = sum_ids(config, &loader, &state, &sum, &err);
    hr_loader_close(loader);
    hr_free(state);
    bool reached = atomic_exchange(&countdown, 0) <= 0;
    if (allocation == 0)
        *expected = sum;
    if (status == HR_OK ? sum != *expected
                        : allocation == 0 || !err.message[0] || status == HR_ERR_DATA)
        ck_abort_msg("allocation %ld: status %d: %s", allocation, status, err.message);
    return reached;
}

START_TEST(a_failed_allocation_gives_an_error_or_the_right_batches)
{
    write_numbered("d/data-0", HR_PLAIN, 0, 12, 0);
    write_numbered("d/data-1", HR_GZIP, 12, 12, 0);
    for (int64_t i = 0; i < 128; i++)
        write_numbered(format_string("many/%03" PRId64, i), HR_PLAIN, i, 1, 0);
    const char *settings[] = {
        "mode: train, files: many/*", "mode: train, files: d/data-*, index: ''",
        "mode: eval, files: d/data-*, pad: true",
        "mode: train, files: d/data-*, shuffle: full, cache: true",
        "mode: train, files: 'stub://d/data-*', shuffle: full, index: 'stub://p'"};
    /* Few descriptors mean few threads to start for each run. */
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}), 0);
    for (size_t i = 0; i < HR_COUNT(settings); i++) {
        hr_config *config =
            make_config("{%s, pipeline: preset, batch_size: 4, threads: 2, "
                        "on_error: skip, features: {name: bytes}, "
                        "stages: [%s, {fail_some: {every: 8}}, {grid: {to: grid}}, duplicate]}",
                        settings[i], i < 2 ? "parts" : "noted");
        hr_config_set_hooks(config, nullptr);
        skips_opening = i == 0; /* it would take long, and is the same for many files as for two */
        uint64_t expected = 0;
        long allocation = 0;
        while (run_failing(config, allocation, &expected))
            allocation++;
        ck_assert_int_gt(allocation, skips_opening ? 20 : 100);
        hr_config_free(config);
    }
}

int main(void)
{
    use_plugin(&test_plugin);
    TCase *tests = CASE("memory", a_failed_allocation_gives_an_error_or_the_right_batches);
    tcase_set_timeout(tests, 200);
    return RUN_CASES("memory", tests);
}
