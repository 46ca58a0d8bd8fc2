/* The first records of some segments, in order. A file with no cached index is indexed only as far
 * as necessary. */
#pragma once

#include "dataset/read.h"

typedef struct peeker {
    const read_options *options;
    const hr_container *container;
    const hr_segment *segments; /* those that remain, starting with the current one */
    size_t segment_count;
    int64_t next_index;   /* within the current segment */
    uint64_t prefix_size; /* of the next index */
    bool has_shard;
    shard shard;
    arena shard_memory;
    sequential_reader reader;
    worker worker;
} peeker;

void peek_start(peeker *p, const read_options *options, const hr_segment *segments, size_t count);
/* Returns the next intact record, which lasts until the next call. At the end, `location` has no
 * shard. Each call resets the scratch memory of the peeker's worker. */
hr_status peek_next(peeker *p, record_location *location, hr_bytes *payload, hr_error *err);
/* Accepts a peeker that is all zeros too. */
void peek_stop(peeker *p);

/* Sets `values`, in `a`, to the metadata that the container keeps for the first segment's file,
 * such as class names, or else to that of the segments' manifests. */
hr_status peek_metadata(const read_options *options, arena *a, const hr_segment *segments,
                        size_t count, const char *key, hr_texts *values, hr_error *err);
