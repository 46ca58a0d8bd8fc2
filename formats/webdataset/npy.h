/* NumPy's array files. */
#pragma once

#include <headrace/pipeline.h>
#include <headrace/value.h>

/* Sets the values of `entry` to the elements in row-major order. They are int64 or float32, or one
 * byte string if `feature` is raw. `feature` may be nullptr. */
hr_status read_npy_entry(hr_bytes file, const hr_feature *feature, hr_worker *worker,
                         hr_entry *entry, hr_error *err);
