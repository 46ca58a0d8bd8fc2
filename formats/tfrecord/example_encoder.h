/* Encodes entries as an Example or a SequenceExample, in protobuf's canonical encoding. */
#pragma once

#include <headrace/types.h>

/* Zero-initialize it, and free `buffer` when done. */
typedef struct example_encoder {
    void *buffer;
    size_t capacity;
} example_encoder;

/* The record is the concatenation of `chunks`, which point into the encoder's buffer and into the
 * values of `entries`. */
hr_status encode_example(example_encoder *encoder, const hr_entry *entries, size_t count,
                         const hr_bytes **chunks, size_t *chunk_count, hr_error *err);
