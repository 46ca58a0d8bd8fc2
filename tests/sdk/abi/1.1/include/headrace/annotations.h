/* Tags of keypoints and of per-object fields, which add to those of <headrace/vision.h>. Since
 * ABI 1.1. */
#ifndef HEADRACE_ANNOTATIONS_H
#define HEADRACE_ANNOTATIONS_H

#include <headrace/vision.h>

/* On a field that follows an image's geometry: float32 [..., keypoints, 3], with x, y and a
 * visibility. A keypoint whose visibility is 0 is all zeros. The value is the image's name. */
#define HR_TAG_KEYPOINTS "keypoints"
/* On keypoints: one of HR_BOX_UNITS; absent is the first. */
#define HR_TAG_KEYPOINT_UNIT "keypoint_unit"
/* On keypoints: for each, the index of the one that it becomes in a mirror image, with commas
 * between. Without this tag, mirroring is a config error. */
#define HR_TAG_FLIP_INDICES "flip_indices"

/* On a field whose first axis has an entry for each box. The value is the name of the boxes. The
 * tag HR_TAG_LABELS with that name implies it. */
#define HR_TAG_PER_OBJECT "per_object"
/* On float32 [boxes]: the fraction of each box's area that crops have left. The value is the name
 * of the boxes. */
#define HR_TAG_VISIBLE_FRACTION "visible_fraction"

#endif
