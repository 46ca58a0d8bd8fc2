/* The state that all files of one loader share: URL sessions, I/O threads and measured latency. */
#pragma once

#include "io/remote.h"

typedef struct storage {
    remote remote;
    int64_t cpu_thread_count, max_thread_count;
    pool *io_pool; /* for reading ahead and for indexing; it starts with no threads */
    int64_t reader_count, indexer_count; /* its threads for each of those */
    _Atomic int32_t latency_score;
} storage;

/* [the calling thread] Gives the I/O pool a thread for each CPU to read with, or
 * `max_thread_count` once some work is latency bound. */
hr_status storage_start_readers(storage *s, bool is_latency_bound, hr_error *err);
/* [the calling thread] Adds threads for indexing to the I/O pool, or removes them. */
hr_status storage_add_indexers(storage *s, int64_t thread_count, hr_error *err);
void storage_close(storage *s);

/* Returns whether a long operation should end. `w` is null on the thread that called the library.
 */
static inline bool storage_is_cancelled(const storage *s, const worker *w)
{
    return is_call_cancelled(s->remote.reporter, w, (hr_progress){});
}

/* Returns whether recent local reads had to wait for a device or a network. */
bool storage_is_slow(const storage *s);

typedef struct latency_sample {
    int64_t start_ns;
    int32_t score;
    long block_count;
} latency_sample;

/* [any thread] These enclose one blocking system call. They do nothing if `s` is null. */
latency_sample storage_begin_read(const storage *s);
void storage_end_read(storage *s, latency_sample start, size_t size);
