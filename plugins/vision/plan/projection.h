/* The op of affine and perspective warps. */
#pragma once

#include "../projective.h"

typedef struct {
    projective to_source;
    hr_extent size;   /* of the result */
    hr_filter filter; /* HR_FILTER_NEAREST, or for uint8 and float32 HR_FILTER_BILINEAR */
    hr_reals fill;    /* must last as long as the plan */
} projection_options;

/* Samples as Pillow's Image.transform does: a pixel whose centre maps to a point outside `input`
 * is `fill`, and any other is interpolated with the outermost pixels repeated. */
const image_op *append_projection_op(const image_op *input, projection_options options,
                                     hr_worker *worker);
