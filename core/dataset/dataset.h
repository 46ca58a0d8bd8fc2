/* Segments of files laid end to end, so that each record has one number. */
#pragma once

#include "dataset/read.h"

typedef struct segment {
    shard *shard;
    int64_t skip, take;
    int64_t first; /* the number of its first record */
} segment;

typedef struct dataset {
    const read_options *options;
    const hr_container *container;
    shard *shards;
    size_t shard_count;
    segment *segments; /* followed by one whose `first` is the end */
    size_t segment_count;
    bool is_remote;           /* some files are URLs */
    bool has_declared_counts; /* so a file needs no index before it is read */

    /* Indexing goes on in the background, and dataset_wait_for_records updates these. */
    _Atomic size_t counted_segment_count;
    int64_t record_count; /* that can be read so far */
    bool is_complete;
    void *count_check; /* of hr_shard_sets */

    job indexing_job; /* in the storage's I/O pool */
    bool is_indexing; /* until the job is seen to have ended */
} dataset;

/* Finds the files and their container, and indexes directories and manifests. Close the dataset
 * after a failure too. */
hr_status dataset_open(dataset *d, arena *a, const read_options *options,
                       const hr_segment *segments, size_t count, hr_error *err);
void dataset_close(dataset *d);

/* Sets hr_shard.feature_state. Call it before any record is read. */
void dataset_set_feature_state(dataset *d, const void *state);

/* Starts indexing all files. Without this, each is indexed when it is first read. */
hr_status dataset_start_indexing(dataset *d, hr_error *err);
/* Returns once `record_count` records can be read, or the count is complete. If `reporter` is null,
 * it only updates the count. */
hr_status dataset_wait_for_records(dataset *d, int64_t record_count, progress_reporter *reporter,
                                   hr_error *err);
/* Indexes all files, and completes the count. */
hr_status dataset_index(dataset *d, progress_reporter *reporter, hr_error *err);
/* Publishes the indexes, which must be complete. */
hr_status dataset_publish(const dataset *d, arena *a, hr_error *err);
/* Keeps only the first records of a complete dataset. */
void dataset_truncate(dataset *d, int64_t record_count);

/* Fails if an indexed file has an unreadable remainder. */
hr_status dataset_check_intact(const dataset *d, hr_error *err);
/* Fails if a file has changed since the dataset was opened. */
hr_status dataset_check_unchanged(const dataset *d, hr_error *err);

/* For a complete dataset these depend on content alone. Before that they are estimates. */
int64_t dataset_get_record_size(const dataset *d);
bool dataset_is_compressed(const dataset *d);
/* Returns the mean of hr_container.get_block_size over the records, or 0. */
int64_t dataset_get_block_size(const dataset *d);
/* Returns whether reading one record decodes much more than that record. */
bool dataset_prefers_blocks(const dataset *d);
uint64_t dataset_compute_fingerprint(const dataset *d);

/* Consecutive records of a dataset. */
typedef struct record_span {
    int64_t first, count;
    hr_bytes *records; /* their stored bytes, once they are read */
} record_span;

/* [any worker] These take records that dataset_wait_for_records has made readable. */
const segment *dataset_find_segment(const dataset *d, int64_t record);
record_location dataset_locate_record(const dataset *d, int64_t record);
hr_status dataset_read_spans(const dataset *d, record_span *spans, size_t count,
                             record_memory *memory, worker *w, hr_error *err);
