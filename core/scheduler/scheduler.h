/* The I/O scheduler, which reads groups of records before their workers need them.
 *
 * A group is a list of spans. Submitting it divides the spans into reads. Each read is made by the
 * first thread that gets to it: an I/O thread, or a worker that needs one of its records. Only the
 * thread that takes batches calls the functions that are not marked otherwise. */
#pragma once

#include "dataset/dataset.h"
#include "scheduler/read_policy.h"

typedef struct read_group read_group;

typedef struct io_scheduler {
    const dataset *dataset;
    storage *storage;
    read_group *free_list;
    pthread_mutex_t lock;
    pthread_cond_t read_finished;
} io_scheduler;

void scheduler_init(io_scheduler *scheduler, const dataset *d, storage *s);
/* All groups must have been released. */
void scheduler_close(io_scheduler *scheduler);

/* The new group is empty, and has one reference. */
hr_status scheduler_create_group(io_scheduler *scheduler, read_group **out, hr_error *err);
void group_retain(read_group *group);
/* Accepts nullptr. The last release cancels the reads that have not started. */
void group_release(read_group *group);

/* Adds a span, and returns its index. */
hr_status group_add_span(read_group *group, int64_t first, int64_t count, uint32_t *span,
                         hr_error *err);
/* Adds one record, extending the last span if the policy allows, and returns the span's index. */
hr_status group_add_record(read_group *group, int64_t record, const read_policy *policy,
                           uint32_t *span, hr_error *err);
/* Has an I/O thread prefetch records into the page cache, before the group's spans are read. */
hr_status group_add_prefetch(read_group *group, record_span records, hr_error *err);
int64_t group_get_record_count(const read_group *group);

/* Ends the adding of spans. From then on, workers may get the records. */
hr_status group_submit(read_group *group, const read_policy *policy, hr_error *err);
/* Has I/O threads read a submitted group, unless they do already. The lowest priority goes first.
 */
hr_status group_start_reading(read_group *group, const read_policy *policy, int64_t priority,
                              hr_error *err);
/* Stops the I/O threads from reading it. */
void group_cancel(read_group *group);

/* [any worker] Returns the stored bytes of a record in a span, which last as long as the group. */
hr_status group_get_record(read_group *group, uint32_t span, int64_t record, worker *w,
                           hr_bytes *bytes, hr_error *err);
