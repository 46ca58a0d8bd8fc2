/* The sampling settings of one source, parsed and checked before any data is read. */
#pragma once

#include "config/config.h"
#include "config/settings.h"

constexpr size_t MAX_BUCKETS = 64;

enum { PART_TRAIN, PART_HOLDOUT };
enum { BUCKET_BY_LENGTH, BUCKET_BY_ASPECT, BUCKET_BY_VALUE };

typedef struct slice_bound {
    double value; /* negative values count from the end */
    enum : uint8_t { BOUND_ABSENT, BOUND_RECORDS, BOUND_PERCENT, BOUND_SHARDS } unit;
} slice_bound;

typedef struct split_slice {
    slice_bound start, end;
} split_slice;

typedef struct split_options {
    const char *text; /* of the slices; null for a hold-out */
    LIST(split_slice) slices;
    double holdout;
    hr_choice part;
    int64_t seed;
    const char *stratify;
} split_options;

typedef struct bucket_options {
    hr_choice by;
    const char *field;
    hr_ints boundaries, batch_sizes;
    int64_t max_tokens;
    const hr_node *sizes;
    size_t size_count;
    int64_t heights[MAX_BUCKETS], widths[MAX_BUCKETS];
} bucket_options;

typedef struct sampling_options {
    split_options split;
    bucket_options buckets;
    /* Evaluation ignores `weights` and `balance`, so these three are null in it. */
    const hr_node *weight_array;
    const char *weight_field, *balance;
} sampling_options;

hr_status sampling_options_read(arena *a, const hr_config *config, const settings *all,
                                const source_settings *source, sampling_options *out,
                                hr_error *err);
