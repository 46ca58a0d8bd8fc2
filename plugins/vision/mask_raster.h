/* Checks and rasterises the masks of <headrace/mask_encoding.h>, with pycocotools' pixels. */
#pragma once

#include <headrace/vision.h>

/* Returns HR_ERR_DATA unless `mask` is valid for an image of `size`. */
hr_status validate_mask(hr_bytes mask, hr_extent size, hr_error *err);
/* Writes `region` of a valid mask to `pixels` as rows of 0 and 1. `pixels` has space for one more
 * row, which is overwritten. */
void rasterize_mask(hr_bytes mask, hr_extent size, hr_rect region, uint8_t *pixels);
