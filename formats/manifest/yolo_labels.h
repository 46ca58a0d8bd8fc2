/* Parses YOLO's label files, and its data.yaml. */
#pragma once

#include <headrace/classes.h>
#include <headrace/coco.h>
#include <headrace/pack/orientation.h>

typedef struct yolo_layout {
    hr_image_size size;
    size_t keypoint_count, keypoint_size; /* data.yaml's `kpt_shape`, or zeros */
} yolo_layout;

/* Each line is a class and then, as fractions of the image's size, a box's centre and size with an
 * optional score, or a box with its keypoints, or a polygon. Returns the objects in pixels. */
hr_status parse_yolo_labels(hr_bytes content, yolo_layout layout, hr_worker *worker,
                            hr_coco_object **objects, size_t *count, hr_error *err);
/* Reads `kpt_shape` and `flip_idx`. Without the former, the results are zeros. */
hr_status parse_yolo_keypoint_layout(hr_bytes content, hr_worker *worker,
                                     hr_coco_keypoints *keypoints, size_t *keypoint_size,
                                     hr_error *err);
/* Returns the top-level `key`: a list, or a mapping from 0, 1 and so on. */
hr_status parse_yolo_list(hr_bytes content, const char *key, hr_worker *worker, hr_texts *items,
                          hr_error *err);
