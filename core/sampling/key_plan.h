/* Which stages must run to compute the keys of a sample, and which filters are subsets. */
#pragma once

#include "source/source.h"

constexpr size_t MAX_KEY_COLUMNS = 2;

typedef enum key_kind : uint8_t {
    KEY_CLASS,  /* an integer itself, or a hash of any other value */
    KEY_WEIGHT, /* the bits of a double */
    KEY_VALUE,  /* an integer */
    KEY_LENGTH,
    KEY_SIZE, /* height << 32 | width */
} key_kind;

/* One key of each sample. */
typedef struct key_column {
    const char *setting, *field_name;
    key_kind kind;

    /* Set by plan_keys: the key is read from `slot`, after the first `stage_count` stages. */
    hr_slot slot;
    size_t stage_count;
    hr_dtype dtype;
} key_column;

typedef struct key_plan {
    key_column columns[MAX_KEY_COLUMNS];
    size_t column_count;
    bool is_per_record; /* one row for each record, to which no filter applies */

    /* Set by plan_keys. */
    bool *is_needed;    /* by stage */
    size_t stage_count; /* up to the last needed stage */
    bool has_filters;
    bool depends_on_position; /* through a random value or the field `record` */
} key_plan;

/* Completes a plan. Call it again after a stage has turned out to be random. */
hr_status plan_keys(source *s, key_plan *plan, hr_error *err);

/* Returns whether a filter of `s` may be a subset. */
bool may_have_subset_filter(const source *s);
