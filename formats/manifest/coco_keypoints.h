/* The "keypoints" of COCO's annotations and categories. */
#pragma once

#include <headrace/coco.h>

#include <jansson.h>

/* Sets the keypoints of `object` from an annotation's list, which may be nullptr. */
hr_status parse_keypoints(const json_t *numbers, hr_coco_object *object, hr_coco_keypoints *layout,
                          hr_worker *worker, hr_error *err);
/* Adds a category's keypoint `names`, which may be nullptr, to `layout`. Names that differ in
 * "left" and "right" are a flip pair, unless another category has other pairs. */
hr_status parse_keypoint_names(const json_t *names, hr_coco_keypoints *layout, bool *has_names,
                               hr_worker *worker, hr_error *err);
