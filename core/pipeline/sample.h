/* Running one sample through the stages, on one worker. */
#pragma once

#include "pipeline/graph.h"

/* All that a sample's random values depend on, besides the seed and the stage. */
typedef struct rng_key {
    int64_t epoch, position, attempt, copy;
} rng_key;

typedef struct sample {
    hr_sample api;
    graph *graph;
    const bound_stage *stage; /* the current one */
    rng_key key;
    int64_t batch_epoch, batch_position;
    bool has_used_rng;
    const hr_value *const *rows;     /* for batch stages */
    _Atomic int64_t *counter_values; /* by counter; may be NULL */

    /* Only some samples are timed, and each of those stands for `weight` of them. */
    int64_t weight, clock;

    record_location location; /* of its record */
    int64_t record;           /* the record's number in the dataset */
    hr_bytes payload;         /* of the record */
    uint32_t checksum;        /* likewise */
    bool may_read_metadata;

    const hr_value *stage_inputs;     /* the values before the current stage, if it draws samples */
    struct sample_drawer *drawer;     /* in a loader's step: see batch/drawn_samples.h */
    const struct drawn_sample *drawn; /* likewise */
} sample;

hr_status sample_begin(sample *s, graph *g, worker *w, hr_error *err);
/* Verifies and parses a record's stored bytes. `record` is its number in the dataset. */
hr_status sample_load(sample *s, record_location location, hr_bytes bytes, int64_t record,
                      hr_error *err);
/* The same for a payload that is verified already. */
hr_status sample_parse(sample *s, record_location location, hr_bytes payload, int64_t record,
                       hr_error *err);
/* Runs stages first ... end - 1, or until one rejects the sample. */
hr_status sample_run(sample *s, size_t first, size_t end, hr_error *err);
/* Gets the sample ready for a call of one of the stage's functions. */
hr_status sample_enter(sample *s, const bound_stage *stage, hr_error *err);
/* Fails unless the current stage has declared that it draws samples. */
hr_status sample_check_draw(const sample *s, hr_error *err);
/* Gives the sample its own copy of `values`, in the worker's scratch memory. */
hr_status sample_copy_values(sample *s, const hr_value *values, hr_error *err);
/* Calls the graph's counting stage. */
hr_status sample_count_parts(sample *s, int64_t *count, hr_error *err);
/* Computes all that is deferred. */
hr_status sample_realize(sample *s, hr_error *err);
/* Adds the time since the last call to `timer`, which may be null. */
void sample_record_time(sample *s, _Atomic int64_t *timer);
