/* The record metadata that one stage finds while a loader runs, kept on disk for later epochs.
 *
 * The loaders of one machine that read the same files share one cache file, and the last of them to
 * close deletes it. The file is disposable: any failure only causes cache misses. */
#pragma once

#include "base/arena.h"

#include <headrace/container.h>

#include <pthread.h>

typedef struct metadata_cache {
    const char *directory, *path;
    int64_t max_bytes, slot_count;
    pthread_mutex_t lock;   /* for opening and appending */
    _Atomic int descriptor; /* -1 until the first store */
    _Atomic bool is_full;   /* or cannot be written */
    int64_t max_file_size;
} metadata_cache;

/* `identity` is a hash of all that the metadata depends on. No file is created yet. */
hr_status metadata_cache_init(metadata_cache *cache, arena *a, const char *index_directory,
                              uint64_t identity, int64_t max_bytes, hr_error *err);
void metadata_cache_close(metadata_cache *cache);

/* [any thread] Returns the range of the file that holds `record`'s data, or an empty one. */
hr_byte_range metadata_cache_locate(const metadata_cache *cache, int64_t record);
/* [any thread] Returns whether metadata_cache_store would try to store `record`'s data. */
bool metadata_cache_accepts(const metadata_cache *cache, int64_t record);
/* [any thread] Readers must verify `data`, since the cache has no checksum of its own. */
void metadata_cache_store(metadata_cache *cache, int64_t record, hr_bytes data);
