/* A position in the sequence of steps, the same on all ranks. */
#pragma once

#include "order/mixer.h"

typedef struct source_cursor {
    int64_t epoch;
    int64_t positions[MAX_BUCKETS]; /* within each bucket */
} source_cursor;

typedef struct cursor {
    const sources *all;
    int64_t epoch, position, step;
    source_cursor *sources;
    int64_t *scratch_counts; /* by source */
} cursor;

/* This rank's consecutive positions of one source in one step. */
typedef struct slice {
    size_t source, bucket;
    int64_t epoch, step;
    int64_t source_epoch, first, count; /* positions in the source's own epoch */
    /* If batches mix samples, positions from this one on continue in the source's next epochs. */
    int64_t wrap_position;
    int64_t batch_size;
    int64_t batch_epoch, batch_position; /* identify the batch, for its random values */
    bool ends_epoch;
} slice;

typedef struct epoch_position {
    int64_t epoch, position;
} epoch_position;

static inline epoch_position slice_get_position(const slice *s, int64_t index)
{
    const int64_t position = s->first + index;
    if (position < s->wrap_position)
        return (epoch_position){s->source_epoch, position};
    return (epoch_position){s->source_epoch + position / s->wrap_position,
                            position % s->wrap_position};
}

hr_status cursor_init(cursor *c, arena *a, const sources *all, hr_error *err);
void cursor_copy(cursor *to, const cursor *from);

/* A source without `buckets` has one bucket. */
size_t count_buckets(const source *s);
bucket get_bucket(const sources *all, size_t source_index, size_t bucket_index);

/* The samples of one step over all ranks, at the configured batch size. */
int64_t get_step_size(const sources *all);
/* Whether an epoch leaves out an incomplete last step. */
bool drops_last_step(const sources *all);
/* Whether the sources take turns by weight, as opposed to one after another. */
bool samples_sources_randomly(const sources *all);
/* Fails if some rank would get an empty batch from the last `sample_count` samples of a bucket. */
hr_status check_nonempty_batches(const sources *all, int64_t batch_size, int64_t sample_count,
                                 hr_error *err);
/* These require complete sample counts. */
int64_t count_source_steps(const sources *all, size_t source_index);
int64_t count_epoch_steps(const sources *all);
/* Moves to `step`, counted from the start of epoch 0. Requires complete sample counts. */
void cursor_seek(cursor *c, int64_t step);

/* Returns the slices in a step: one for each source if batches mix samples, and else one. */
size_t count_step_slices(const sources *all);
/* Moves past a step, and stores its slices unless `slices` is null. A source whose count is
 * incomplete must be known to have a sample beyond that step. */
void cursor_advance(cursor *c, slice *slices);

/* Starts the next epoch of each exhausted source. Returns whether the loader's epoch ended. */
bool cursor_settle(cursor *c);
