/* Reading the records of a listing, whose parts are other files. */
#pragma once

#include "dataset/span.h"

/* [any worker] Reads records of indexed shards with their files. */
hr_status listing_read_spans(const shard_span *spans, size_t count, record_memory *memory,
                             worker *w, hr_error *err);

/* With read_options.defers_large_files, a large file is not read with its record. Its part then
 * holds its path and its version, and the record ends with the sizes of all parts' files. */
typedef struct deferred_file {
    shard *shard;
    const char *path, *version;
    uint64_t size;
} deferred_file;

/* Returns whether `part` is a part of `record` that stands for a deferred file. */
[[nodiscard]] bool listing_find_deferred_file(shard *s, hr_bytes record, hr_bytes part,
                                              deferred_file *found);
/* [any worker] */
hr_status listing_read_deferred_file(const deferred_file *deferred, uint64_t offset, void *out,
                                     size_t size, worker *w, hr_error *err);
