/* The disk space of a local cache, which several processes share.
 *
 * The files are spread over a few partitions, each a subdirectory with a lock and a byte counter.
 * Only files that have not been used since this loader opened are evicted: an epoch reads all data
 * equally often, so replacing data in use would gain nothing. */
#pragma once

#include <headrace/types.h>

#include <pthread.h>
#include <sys/stat.h>

constexpr unsigned PARTITION_COUNT = 16;

typedef struct cache_space {
    const char *directory;
    int64_t max_bytes;
    struct timespec open_time;
    pthread_mutex_t eviction_lock;
    unsigned next_partition; /* earlier ones have nothing to evict */
} cache_space;

/* A locked partition. */
typedef struct partition {
    unsigned index;
    int descriptor, usage_descriptor;
} partition;

hr_status space_open(cache_space *space, const char *directory, int64_t max_bytes, hr_error *err);
/* Opens a file for reading, and marks it as in use. Returns -1 on failure. */
int space_open_file(const cache_space *space, unsigned partition_index, const char *name);

/* Call space_unlock after a failure too. */
[[nodiscard]] bool space_lock(const cache_space *space, unsigned index, partition *locked);
void space_unlock(const partition *locked);
/* Returns the bytes that a file of `size` bytes counts as. */
int64_t space_round_size(int64_t size);
/* Counts `size` more bytes before they are written, unless that would exceed `max_bytes`. */
[[nodiscard]] bool space_reserve(const cache_space *space, const partition *locked, int64_t size);
/* Evicts files until `size` bytes are free, and returns whether they are. Hold no partition. */
bool space_evict(cache_space *space, int64_t size);
