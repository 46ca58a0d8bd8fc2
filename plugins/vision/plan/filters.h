/* Ops on neighbourhoods of pixels, and those of filter_kernels.h. As in plan.h, each gives null if
 * `input` is null or memory runs out. None is exported to a device. */
#pragma once

#include "../kernels/filter_kernels.h"
#include "plan.h"

/* neighborhood.c */
const image_op *append_neighborhood_op(const image_op *input, hr_neighborhood operation,
                                       hr_worker *worker);

/* filters.c: of uint8 or float32 */
const image_op *append_gaussian_blur_op(const image_op *input, double sigma, int64_t radius,
                                        hr_worker *worker);
/* `threshold` is a level from 0 to 255, whatever the type. */
const image_op *append_solarize_op(const image_op *input, double threshold, hr_worker *worker);
/* Of 1 or 3 channels. */
const image_op *append_jitter_op(const image_op *input, const jitter_list *list, hr_worker *worker);
