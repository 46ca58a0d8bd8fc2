/* Moves an assembled batch to its device: has the device compute the recorded values, uploads the
 * rest, and waits for both. These do nothing if batches stay on the host. */
#pragma once

#include "batch/assembly.h"

/* [the consumer's thread] Starts a batch. Unless `may_compute`, the CPU computes every value. */
[[nodiscard]] hr_status transfer_begin(transfer *t, bool may_compute, hr_error *err);
/* [one worker, once the batch is gathered] Queues the uploads and the kernels. */
[[nodiscard]] hr_status transfer_launch(assembly *a, hr_error *err);
/* [the consumer's thread] Takes the result of the workers' job, which ended with `status` in phase
 * `phase_index`, and waits for the device. Sets `must_rebuild` if the batch or the error could
 * differ from the CPU's. It may be called again after a success. */
[[nodiscard]] hr_status transfer_finish(assembly *a, hr_status status, size_t phase_index,
                                        bool *must_rebuild, hr_error *err);
/* Waits for the device to stop using the batch's buffers, which may then be released. */
void transfer_reset(transfer *t);
void transfer_free(transfer *t);
