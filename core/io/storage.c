#include "io/storage.h"

#include "base/system.h"

#include <sys/resource.h>

/* A slow read raises the score more than a fast one lowers it: a few uncached files among many
 * cached ones already stall the workers. */
constexpr int64_t SLOW_READ_NS = 100'000;
constexpr int32_t SLOW_READ_PENALTY = 16;
constexpr int32_t SLOW_THRESHOLD = 40;
constexpr int32_t MAX_SCORE = 1024;

hr_status storage_start_readers(storage *s, bool is_latency_bound, hr_error *err)
{
    int64_t count =
        is_latency_bound ? s->max_thread_count : HR_MIN(s->cpu_thread_count, s->max_thread_count);
    if (count > s->reader_count)
        HR_PASS(pool_resize(s->io_pool, count + s->indexer_count, err));
    s->reader_count = HR_MAX(s->reader_count, count);
    return HR_OK;
}

hr_status storage_add_indexers(storage *s, int64_t thread_count, hr_error *err)
{
    s->indexer_count += thread_count;
    return pool_resize(s->io_pool, s->reader_count + s->indexer_count, err);
}

void storage_close(storage *s)
{
    pool_close(s->io_pool);
    remote_close(&s->remote);
}

bool storage_is_slow(const storage *s)
{
    return s->latency_score > SLOW_THRESHOLD;
}

static long get_thread_block_count(void)
{
    struct rusage usage = {};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* A read may take long only because its thread was preempted, which more threads would make worse.
 * So one long read only makes the score positive, and later ones count if they really block. */
latency_sample storage_begin_read(const storage *s)
{
    int32_t score = s ? atomic_load_explicit(&s->latency_score, memory_order_relaxed) : 0;
    return (latency_sample){get_time_ns(), score, score > 0 ? get_thread_block_count() : 0};
}

void storage_end_read(storage *s, latency_sample start, size_t size)
{
    if (!s)
        return;
    bool is_slow = get_time_ns() - start.start_ns > SLOW_READ_NS + (int64_t)size;
    if (start.score <= 0) {
        if (is_slow)
            s->latency_score = SLOW_READ_PENALTY;
    } else if (!is_slow || get_thread_block_count() == start.block_count) {
        s->latency_score--;
    } else if (start.score < MAX_SCORE) {
        s->latency_score += SLOW_READ_PENALTY;
    }
}
