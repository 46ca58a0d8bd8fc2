/* Statistics of each key over many records. */
#pragma once

#include "content.h"
#include "distribution.h"

/* Empty until a value is added. */
typedef struct range {
    bool known;
    int64_t low, high;
} range;

/* What some serialized tensors have in common. */
typedef struct tensor_statistics {
    int64_t count;
    hr_dtype dtype; /* HR_ANY if they differ in type or rank */
    hr_shape shape; /* -1 where they differ in size */
} tensor_statistics;

typedef struct key_statistics {
    char *key;
    bool sequence;
    int64_t records; /* that have the key, with a kind or with steps */
    uint32_t types;  /* a bit for each hr_dtype that was seen */
    range values;    /* in a record or, of a sequence, in a step */
    range steps;
    range integers;
    float low, high; /* of the finite floats */
    int64_t not_finite;
    distribution numbers;
    /* One for each index, if the first record or step has a few numbers. They are reported only if
     * all have as many. */
    distribution *components;
    size_t component_count;
    int64_t strings, images;
    tensor_statistics tensors;
    range sizes, widths, heights, channels;
    json_t *formats; /* how often each was seen */
    json_t *labels;  /* how often each value was seen; nullptr if the key holds no labels */
} key_statistics;

typedef struct inferred_schema {
    content_detector detector;
    int64_t examples, others; /* records that are, and are not, Examples or SequenceExamples */
    range record_sizes;
    tensor_statistics payload_tensors; /* of the records that are not Examples */
    key_statistics *keys;              /* in the order of their first appearance */
    size_t key_count;
    json_t *key_indices[2]; /* from a key of the context, and of the feature lists, to its index in
                               `keys` */
} inferred_schema;

hr_status add_record_to_schema(inferred_schema *self, const hr_record *record, hr_error *err);
void free_schema(inferred_schema *self);

/* Adds the statistics to `report`, with the `top` most frequent values of each label. */
hr_status add_schema_to_report(const inferred_schema *self, int64_t top, json_t *report,
                               hr_error *err);

/* The one type that a key has in all records, or HR_ANY. */
hr_dtype get_key_dtype(const key_statistics *key);
