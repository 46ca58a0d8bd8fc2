/* Turning the positions of a step into records, and scheduling their reads as the policy says.
 * Only the thread that takes batches calls the functions that are not marked otherwise. */
#pragma once

#include "order/cursor.h"
#include "order/sampler.h"
#include "scheduler/scheduler.h"

typedef struct planned_sample {
    int64_t sample, record;
    read_group *group; /* nullptr if the worker reads the record itself */
    uint32_t span;
    hr_bytes bytes; /* of the record, after plan_load_records */
} planned_sample;

/* This rank's share of one step, from one source. */
typedef struct step_plan {
    slice slice;
    read_grouping grouping;
    planned_sample *samples;
    LIST(read_group *) groups; /* that it retains */
    arena memory;
} step_plan;

/* Plans the steps of one source. */
typedef struct planner {
    source *source;
    sampler *sampler;
    int64_t record_size;
    read_policy fast_policy, slow_policy; /* by the measured latency of local storage */
    io_scheduler scheduler;
    read_group *group; /* the newest one */
    bool is_group_submitted;
    int64_t window_epoch, window; /* the last shuffle window that was read or prefetched */
    int64_t planned_count;        /* of steps that are not released */
} planner;

void planner_init(planner *p, source *s, sampler *positions);
/* Call it before the first plan, and again when the sampler's runs change. */
void planner_select_policies(planner *p, int64_t batch_size, int64_t prefetch);
/* All plans must have been released. */
void planner_close(planner *p);

const read_policy *planner_get_policy(const planner *p);
/* Returns whether planning another step would read further ahead than the policy allows. */
bool planner_is_full(const planner *p);

/* Starts an empty plan, which must be released. */
void planner_begin_step(planner *p, step_plan *plan, const slice *rank_slice);
/* Finds the records of a plan that was begun. */
hr_status planner_plan_step(planner *p, step_plan *plan, hr_error *err);
/* Must be called before workers get the plan's records. */
hr_status planner_start_step(planner *p, const step_plan *plan, hr_error *err);
void planner_release_step(planner *p, step_plan *plan);
/* Stops reading ahead for a plan. */
void planner_cancel_step(const step_plan *plan);
/* Forgets the planned steps, which must have been released, so that any step may come next. */
void planner_reset(planner *p);

/* [any worker] Sets the `bytes` of some samples. They last until this worker's next such call. */
hr_status plan_load_records(const planner *p, const step_plan *plan, int64_t first, int64_t count,
                            worker *w, hr_error *err);
/* [any worker] Returns any record, for sample number `index` of the plan. Unless the source keeps
 * its records, it is read into `memory`. */
hr_status plan_read_record(const planner *p, const step_plan *plan, int64_t index, int64_t record,
                           record_memory *memory, worker *w, hr_bytes *bytes, hr_error *err);
/* [any worker] Returns the record of a refill for sample number `index` of the plan. It lasts
 * until this worker's next such call. */
hr_status plan_load_refill(const planner *p, const step_plan *plan, int64_t index,
                           const order_refill *refill, worker *w, planned_sample *loaded,
                           hr_error *err);
