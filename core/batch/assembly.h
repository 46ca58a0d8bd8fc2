/* Writes samples into the rows of a batch. */
#pragma once

#include "batch/batch.h"
#include "pipeline/sample.h"

typedef struct row {
    bool kept;
    int64_t record;
    rng_key key;
    /* The values that could not be written directly to the batch: by slot, or after the last phase
     * by the outputs' `staged_index`. */
    const hr_value *staged;
    /* By output, the values that the device computes, with `deferred` null for all others. Null if
     * there are none. */
    hr_value *recorded;
} row;

/* A batch's work on its device. Zero-initialise it and set `target`. It is reused for successive
 * batches. */
typedef struct transfer {
    device *target; /* null if batches stay on the host */
    hr_device_job *job;
    bool is_computing, is_retaining; /* whether values are recorded: outputs; rows between phases */
    atomic_bool has_recorded_values;
    enum : uint8_t { TRANSFER_RECORDING, TRANSFER_LAUNCHED, TRANSFER_COMPLETE } state;
} transfer;

typedef struct assembly {
    graph *graph;
    batch *batch;
    row *rows;
    int64_t capacity, row_count;
    bool pad;
    arena memory;
    size_t **string_offsets; /* by output and row, for outputs of bytes */
    transfer transfer;
} assembly;

/* Starts a new batch, and allocates its outputs of fixed size. */
[[nodiscard]] hr_status assembly_begin(assembly *a, buffer_pool *buffers, hr_error *err);
/* [any worker, one for each row] Stages a sample for the next phase, or after the last phase writes
 * its outputs of fixed size and stages the others. */
[[nodiscard]] hr_status assembly_put(assembly *a, int64_t row_index, size_t phase_index, sample *s,
                                     arena *staging, hr_error *err);
/* Removes the rejected samples from the first `count` rows. */
void assembly_compact(assembly *a, int64_t count);
/* Sizes the arrays once all rows are known, and sets `gather_size` to the bytes left to write. */
[[nodiscard]] hr_status assembly_measure(assembly *a, size_t *gather_size, hr_error *err);
/* [any worker, one for each row] Writes the rest of rows first ... end - 1. */
void assembly_gather(const assembly *a, int64_t first, int64_t end);

/* Returns the value of an output that the device computes for a row, or null. */
static inline const hr_value *assembly_get_recorded_value(const assembly *a, int64_t row_index,
                                                          size_t output_index)
{
    const hr_value *recorded = a->rows[row_index].recorded;
    return recorded && recorded[output_index].deferred ? &recorded[output_index] : nullptr;
}
