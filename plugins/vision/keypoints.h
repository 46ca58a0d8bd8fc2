/* Geometric transforms of keypoints: see HR_TAG_KEYPOINTS. */
#pragma once

#include "boxes.h"

constexpr int64_t MAX_KEYPOINT_COUNT = 4096;

typedef struct {
    hr_choice unit;
    int64_t count;
    const int64_t *flip_indices; /* nullptr if the field has none */
} keypoint_style;

/* Reads the tags of `keypoints`. Rejects a field that is not float32 [..., keypoints, 3]. */
hr_status read_keypoint_style(hr_binder *binder, const hr_field *keypoints, keypoint_style *style,
                              hr_error *err);

/* A transform that clips makes the keypoints outside the image invisible. With `swaps_pairs`, they
 * are reordered by the flip indices. */
hr_status transform_keypoints(hr_value *keypoints, const keypoint_style *style,
                              const box_transform *transform, bool swaps_pairs, hr_worker *worker,
                              hr_error *err);
