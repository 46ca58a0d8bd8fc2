/* Maps each position of an epoch to a sample. The order is computed, never stored.
 *
 * Saved states are positions, so this arithmetic is part of their format. */
#pragma once

#include "config/settings.h"

/* A keyed permutation of 0 ... count - 1. */
int64_t permute(uint64_t key, int64_t count, int64_t index);

typedef struct run_geometry {
    int64_t run_length, max_window_runs;
} run_geometry;

/* Returns the runs that a version 1 state implies, for samples of `sample_size` bytes. */
run_geometry get_version_1_geometry(int64_t sample_size);
/* Returns the runs in each window but the last, out of `run_count`. */
int64_t get_window_runs(run_geometry geometry, int64_t run_count);

/* `shuffle: blocks` cuts the samples into runs and permutes those. It then takes a window of runs
 * at a time, and permutes the samples within it. */
typedef struct order {
    hr_choice shuffle;
    uint64_t key;
    int64_t samples;
    run_geometry geometry;
    int64_t window_runs;
} order;

order order_make(hr_choice shuffle, uint64_t key, int64_t samples, run_geometry geometry);

typedef struct order_position {
    int64_t sample;
    int64_t window, run; /* with blocks; the run is counted within its window */
} order_position;

order_position order_get_position(const order *o, int64_t epoch, int64_t position);

typedef struct sample_range {
    int64_t first, count;
} sample_range;

/* The replacement for a rejected sample, for `attempt` >= 1. A full shuffle samples uniformly
 * without replacement. The other orders must avoid scattered reads: after some uniform samples
 * they search entire runs. The sample is -1 once all were tried. */
typedef struct order_refill {
    order_position position;
    bool may_repeat;
    sample_range run; /* that is being searched, if any */
} order_refill;

/* With `stays_in_window`, as in version 1, the uniform samples of blocks are from the window. */
order_refill order_get_refill(const order *o, int64_t epoch, int64_t position, int64_t attempt,
                              bool stays_in_window);

int64_t order_count_runs(const order *o, int64_t window);
sample_range order_get_run(const order *o, int64_t epoch, int64_t window, int64_t run);
