/* One file of a dataset, with the index that its container builds. */
#pragma once

#include "dataset/listing.h"

/* An index's table is this header, any listing, the container's table, and any truncation error. */
typedef struct index_header {
    int64_t record_count;  /* of intact records */
    uint64_t decoded_size; /* of those records */
    uint64_t digest;
    int32_t compression;
    uint32_t error_size; /* with the terminating zero */
} index_header;

typedef struct shard {
    /* Once `is_indexed` is set, these are constant. An unreadable remainder of the file counts as
     * one last, bad record, whose message is `truncation_error`. */
    hr_shard api;
    atomic_bool is_indexed;
    int64_t record_count;
    uint64_t digest;
    const char *truncation_error;
    listing listing; /* if the container refers to files */
    bool was_built;  /* the index did not come from a cache */
    bool is_prefix;  /* indexing stopped before the end of the file */

    const hr_container *container;
    int64_t declared_record_count; /* by the dataset's metadata, or -1 */
    size_t position;               /* among the shards of its dataset */
    file file;
    const char *absolute_name, *root; /* for a listing; its paths are relative to `root` */
    const read_options *options;
    cache_entry index;

    /* Indexing may stop once it has passed both of these, which only a peek sets. */
    int64_t prefix_record_count;
    uint64_t prefix_size;
    size_t remote_scan_size; /* how much of a URL indexing fetches at once */
    pthread_mutex_t indexing_lock;
    _Atomic uint64_t scanned_size; /* of the file, for progress */

    /* A compressed file can be read up to `readable_count` while it is being indexed. */
    _Atomic int64_t readable_count;
    _Atomic uint64_t readable_size;
    pthread_mutex_t partial_lock; /* for the next two */
    hr_shard partial;
    arena partial_memory;
} shard;

hr_status shard_open(shard *s, arena *a, const read_options *options, const hr_container *container,
                     const char *name, hr_error *err);
void shard_close(shard *s);

/* [any thread] Returns the shard as its container sees it. That is `snapshot` during indexing. */
const hr_shard *shard_get_view(shard *s, hr_shard *snapshot);

typedef struct record_location {
    shard *shard;
    int64_t number; /* within the shard */
} record_location;

/* [any worker] Verifies a record's stored bytes, and narrows them to its payload. */
hr_status shard_verify_record(record_location location, hr_bytes *bytes, uint32_t *checksum,
                              hr_error *err);
/* [any worker] Lists the keys of a verified payload, in the worker's scratch memory. */
hr_status shard_list_entries(record_location location, hr_bytes payload, worker *w,
                             hr_record *record, hr_error *err);

/* Prefixes a message with the file's name and the record's number. */
static inline void add_record_context(record_location location, hr_error *err)
{
    hr_error_prefix(err, "%s: record %" PRId64, location.shard->file.name, location.number);
}
