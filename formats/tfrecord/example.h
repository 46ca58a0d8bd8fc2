/* Decoding Examples and SequenceExamples in any valid encoding. Results are in the worker's memory,
 * or point into the payload. */
#pragma once

#include "wire.h"

typedef struct example {
    entry_list context, lists;
    bool has_unknown_fields;
} example;

/* Splits a payload into its keys and their encoded values. */
hr_status split_example(hr_worker *worker, hr_bytes payload, example *out, hr_error *err);
/* Decodes a value of `context`. */
hr_status decode_feature(hr_worker *worker, hr_bytes encoded, value_list *values, hr_error *err);
/* Decodes a value of `lists`. */
hr_status decode_feature_list(hr_worker *worker, hr_bytes encoded, value_list **steps,
                              size_t *step_count, hr_error *err);
