/* Maps each position of a source's epochs to a sample: its order, applied to its selection. */
#pragma once

#include "order/order.h"
#include "source/source.h"

/* Nearby entries of a selection, with consecutive numbers among an epoch's draws. Without weights,
 * each entry is one draw. */
typedef struct selection_run {
    uint32_t first_entry, end_entry, first_draw, draw_count;
} selection_run;

typedef struct sampler {
    const selection *selection;
    order order;         /* of all samples, selected or not */
    int64_t sample_size; /* the mean, in bytes */
    run_geometry default_geometry;

    /* For `shuffle: blocks` over a selection: the layout of one epoch. */
    int64_t layout_epoch;
    selection_run *runs;
    int64_t run_count, window_runs;
    uint32_t *slot_runs, *slot_starts; /* the run and the first position of each slot */
    uint32_t *draw_ends;               /* by entry, with weights */

    /* The epoch that a version 1 state was saved in, or -1. It keeps that version's order: that of
     * all samples, of which `kept_positions` are selected, with refills from the window. */
    int64_t version_1_epoch;
    uint32_t *kept_positions;
} sampler;

/* Chooses the order of a source whose samples are selected. Close it after a failure too. */
hr_status sampler_open(sampler *p, const source *s, hr_error *err);
void sampler_close(sampler *p);

/* Replaces the default runs by those of a saved state. */
hr_status sampler_set_runs(sampler *p, run_geometry geometry, hr_error *err);
/* Sets `version_1_epoch`. The selection has neither weights nor several buckets. */
hr_status sampler_set_version_1_epoch(sampler *p, int64_t epoch, hr_error *err);
/* Returns how many selected samples precede a position of version 1 in that epoch. */
int64_t sampler_convert_version_1_position(const sampler *p, int64_t position);

/* As the functions of order.h. They may lay out an epoch, so only one thread calls them. */
order_position sampler_get_position(sampler *p, int64_t epoch, size_t bucket_index,
                                    int64_t position);
int64_t sampler_count_runs(sampler *p, int64_t epoch, int64_t window);
sample_range sampler_get_run(sampler *p, int64_t epoch, int64_t window, int64_t run);
/* Returns the mean number of positions in a full window. */
int64_t sampler_get_window_length(sampler *p);

/* [any worker] Draws from the bucket, by weight if there are weights. */
order_refill sampler_get_refill(const sampler *p, int64_t epoch, size_t bucket_index,
                                int64_t position, int64_t attempt);
