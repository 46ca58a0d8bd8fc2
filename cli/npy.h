/* Batches as NumPy's .npy files, which load without pickle. */
#pragma once

#include <headrace.h>

/* Writes each array to directory/NUMBER-FIELD.npy. bfloat16 becomes float32. Bytes become strings
 * padded with zeros, whose true sizes go to directory/NUMBER-FIELD+sizes.npy. */
hr_status npy_write_batch(const char *directory, int64_t batch_index, hr_batch *batch,
                          hr_error *err);
