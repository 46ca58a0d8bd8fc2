/* Converts the "segmentation" of a COCO annotation to <headrace/mask_encoding.h>. */
#pragma once

#include <headrace/value.h>

#include <jansson.h>

/* Sets `mask`, in memory from `worker`. An invalid `segmentation` gives a mask of the kind
 * HR_MASK_ERROR, so that the annotation's box stays usable. `index` is for that message. */
hr_status encode_segmentation(const json_t *segmentation, size_t index, hr_worker *worker,
                              hr_bytes *mask, hr_error *err);
