/* A parallel pass over the records of a source, in large reads. Counting samples, computing keys,
 * building record metadata and verifying are all such passes. */
#pragma once

#include "pipeline/sample.h"
#include "source/source.h"

typedef struct record_pass record_pass;

/* [any worker, concurrent] Receives a parsed record, or in `load_status` and `err` the reason why
 * it is bad. The worker's scratch memory is reclaimed after each call. */
typedef hr_status (*record_visitor)(record_pass *pass, sample *record, hr_status load_status,
                                    hr_error *err);

/* It may be the first member of a struct with the visitor's state. */
struct record_pass {
    source *source;
    record_visitor visit;
    task task; /* each record adds one to its progress */
    /* Added to a record's number in the shard, it gives the field `record`. */
    int64_t record_offset;
    pool *pool; /* once it is needed */
};

/* The task's total is the records of all shards, which must be indexed. */
record_pass make_record_pass(source *s, const char *task_name, record_visitor visit);
void record_pass_close(record_pass *pass);

hr_status for_each_record(record_pass *pass, record_location first, int64_t count, hr_error *err);

/* Returns where the results of some work are cached. */
cache_location get_result_location(const source *s, bool is_cacheable);
/* Completes each of `entries`: loads it from the cache, or downloads it, or else calls `build`,
 * which finishes it. If the context publishes, it then uploads them. */
hr_status complete_entries(record_pass *pass, cache_entry *const *entries, size_t count,
                           hr_status (*build)(record_pass *pass, size_t index, hr_error *err),
                           hr_error *err);
