/* Building one batch, as a job of several rounds: one for each phase, then the gathering. */
#pragma once

#include "batch/transfer.h"
#include "scheduler/planner.h"

/* The result of one position. */
typedef struct outcome {
    int64_t filtered;
    char *skipped; /* the error, if the planned record was bad; a bad refill is not counted */
} outcome;

/* The positions of a step that come from one source. */
typedef struct step_part {
    const planner *planner;
    const step_plan *plan;
    int64_t first, end;              /* among the step's positions */
    _Atomic int64_t *counter_values; /* by counter */
} step_part;

/* All zeros at first; it is reused for batch after batch. */
typedef struct step {
    job job;
    const slice *slice; /* the first part's */
    step_part *parts;
    size_t part_count;
    int64_t position_count;
    int64_t *batch_indices; /* by position; null if the positions are in the batch's order */
    int64_t bucket_height, bucket_width;
    assembly assembly;
    size_t phase;
    const hr_value **row_values; /* as the last phase left them */
    outcome *outcomes;           /* by position */
    arena *staging;
    int64_t staging_count;
} step;

/* About how many bytes a sample reads and writes. */
int64_t estimate_sample_size(const source *s, int64_t record_size);

/* Sets up the job, for the caller to submit. Clear the step after a failure too. Unless
 * `may_use_device`, the CPU computes every value. `planners` has one for each source, and `plans`
 * one for each slice. */
hr_status step_prepare(step *s, const sources *all, const planner *planners, const step_plan *plans,
                       buffer_pool *buffers, int64_t prefetch, bool may_use_device, hr_error *err);
/* Once its job has ended: releases the batch, unless that was taken, and the reports. */
void step_clear(step *s);
void step_free(step *s);
