/* Plans and builds the next steps ahead of the consumer. Only the thread that takes batches calls
 * it. */
#pragma once

#include "batch/step.h"

typedef struct executor {
    sources *all;
    int64_t prefetch;
    device *device;             /* null if batches stay on the host */
    int64_t wait_start_ns;      /* of the consumer's wait for the oldest step, or 0 */
    buffer_pool **buffer_pools; /* by source */
    planner *planners;          /* by source */
    pool *workers;

    /* Two rings, whose oldest entries are the step to be delivered next. */
    step_plan *plans; /* an entry has a plan for each of the step's slices */
    step *steps;
    int64_t plan_capacity;
    size_t slice_count;
    slice *slices;                       /* of the step that is being planned */
    int64_t delivered, started, planned; /* counts of steps */
    cursor ahead;                        /* after the last planned step */
    int64_t pause; /* the step before which planning stops, until that step is awaited */
} executor;

/* Start from all zeros. Close it after a failure too. */
hr_status executor_open(executor *e, sources *all, sampler *samplers, device *target,
                        hr_error *err);
void executor_close(executor *e);

/* Waits for the step at `from`, which stays the oldest until it is retired. */
hr_status executor_await(executor *e, const cursor *from, step **ready, hr_error *err);
/* Moves on from a step whose batch was taken. */
void executor_retire(executor *e);
/* Drops all work in progress, so that the next wait may be for any step. */
void executor_flush(executor *e);
/* After a flush: adapts the reads to samplers whose runs have changed. */
void executor_select_policies(executor *e);
