/* The weights of the resampling filters. */
#pragma once

#include "../kernels/kernels.h"

#include <headrace/vision.h>

/* A range of the outputs of a resized axis. */
typedef struct {
    hr_filter filter;
    int64_t inputs, outputs; /* along the whole axis */
    int64_t start, length;
    bool reversed;
    bool fixed_point;
    /* With two taps and a `step` above 0, the point p of the result lies at origin + p * step. */
    double step, origin;
} axis;

typedef struct {
    int64_t start, length;
} input_range;

/* True of TensorFlow's filters. The support of Pillow's grows with the reduction factor. */
static inline bool has_two_taps(hr_filter filter)
{
    return filter == HR_FILTER_BILINEAR || filter == HR_FILTER_LEGACY;
}

/* Sets `read` to the range of inputs that the taps read. Their indices are relative to its start.
 */
hr_status make_taps(const axis *part, taps *result, input_range *read, hr_worker *worker,
                    hr_error *err);
