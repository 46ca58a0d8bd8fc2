/* One pipeline with its data: a numbered set of samples. */
#pragma once

#include "dataset/dataset.h"
#include "pipeline/graph.h"
#include "pipeline/recipe.h"
#include "source/selection.h"

typedef struct source {
    context *context;
    const source_settings *settings;
    recipe recipe;
    graph graph;
    dataset dataset;
    int64_t *first_samples; /* of each record and of the end, if a record may hold several */
    sampling_options sampling;
    selection selection;

    /* If batches mix samples: see order/mixer.h. */
    uint64_t mix_fraction; /* of the positions that earlier sources leave, times 2^64 */
    hr_slot *mix_slots;    /* its slot for each of the first source's; null in the first source */
} source;

/* The sources of a config: one, or the entries of its mix. */
typedef struct sources {
    context context;
    source *items;
    size_t count;
    int64_t batch_size;
} sources;

/* Returns the samples counted so far. */
int64_t source_get_sample_count(const source *s);
/* Returns how many of them are selected. */
int64_t source_get_epoch_length(const source *s);
uint64_t source_compute_fingerprint(const source *s, int64_t sample_count);

/* Returns the record that holds a sample. */
int64_t source_find_record(const source *s, int64_t sample);

/* How many bad records an epoch may skip, given the samples that are counted so far. */
int64_t get_skip_limit(const source *s);
/* Prefixes a bad record's message with the exceeded limit. */
hr_status fail_too_many_skips(const source *s, hr_error *err);

/* The features and the first `stage_count` stages, in the form of a config. */
json_t *source_describe_work(const source *s, size_t stage_count);
