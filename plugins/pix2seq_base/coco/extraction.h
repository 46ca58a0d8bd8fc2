/* What the pipelines share for reading annotated images, and for delivering their objects. */
#pragma once

#include "label_map.h"

#include <headrace/pipeline.h>

#define OBJECT "image/object/"

/* How to interpret the records. */
typedef struct {
    int64_t label_shift;
    const char *box_unit, *label_map, *dct;
} record_options;

/* The fields with an entry for each object. */
typedef struct {
    hr_texts all, flags;
} object_columns;

static inline hr_texts get_extra_columns(object_columns columns)
{
    return (hr_texts){columns.all.items + 2, columns.all.count - 2};
}

/* What a pipeline delivers for each object beside its box. */
typedef struct {
    bool masks, keypoints;
    int64_t mask_stride, keypoint_count;
    const hr_node *flip_pairs;
    const char *output_unit;
} instance_options;

extern const hr_param record_params[4], instance_params[5];
/* The fields that add_object_extraction makes, but for masks and keypoints. */
extern const object_columns OBJECT_COLUMNS;

void add_record_features(hr_recipe *recipe);
/* Produces a decoded image, and validated objects with boxes in fractions. */
hr_status add_extraction(const record_options *options, hr_recipe *recipe, const label_map *map,
                         object_columns columns, const instance_options *instances,
                         const char *default_unit, int64_t max_label, hr_error *err);
/* Adds both of those, for records of the TensorFlow Object Detection API. */
hr_status add_object_extraction(const record_options *options, const instance_options *instances,
                                hr_recipe *recipe, hr_error *err);
/* Converts the boxes to `box_format`, and pads `columns`, the masks and the keypoints to
 * `row_count` objects, which may be HR_UNSET. */
hr_status add_object_outputs(const instance_options *instances, hr_ints image_size,
                             hr_texts columns, const char *box_format, int64_t row_count,
                             hr_recipe *recipe, hr_error *err);
