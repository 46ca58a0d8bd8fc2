/* Geometric transforms of boxes in any format and unit. */
#pragma once

#include "projective.h"

/* In the order of HR_BOX_FORMATS and HR_BOX_UNITS. */
enum { BOX_YXYX, BOX_XYXY, BOX_XYWH, BOX_CXCYWH };
enum { BOX_FRACTION, BOX_PIXEL };

typedef struct {
    hr_choice format, unit;
    float padding;
} box_style;

typedef struct {
    hr_extent before, after; /* the image's sizes */
    affine forward;          /* in pixels */
    bool clip;
    const projective *perspective; /* if set, it replaces `forward` */
    float *visible_fractions; /* if set, each is multiplied by the fraction of its box that `clip`
                                 leaves */
} box_transform;

/* Reads the tags of `boxes`. Rejects a field that is not float32 [..., 4]. */
hr_status read_box_style(const hr_field *boxes, box_style *style, hr_error *err);
hr_status write_box_style(hr_binder *binder, hr_slot slot, box_style style, hr_error *err);

hr_status transform_boxes(hr_value *boxes, box_style from, box_style to,
                          const box_transform *transform, hr_worker *worker, hr_error *err);
