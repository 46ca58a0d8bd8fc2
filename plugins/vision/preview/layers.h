/* The functions that add each kind of field to a sample's preview. */
#pragma once

#include "sample_preview.h"

void add_images(sample_preview *self, int64_t frames);
void add_masks(sample_preview *self);
hr_status add_all_boxes(sample_preview *self, hr_error *err);
hr_status add_all_keypoints(sample_preview *self, hr_error *err);
void add_captions(sample_preview *self);

/* Returns the name of class `label` in the field `labels`, or else its number as text. */
const char *get_class_name(sample_preview *self, const hr_field *labels, int64_t label);
/* Finds the field of class numbers that labels the field `name`; nullptr if there is none. */
const hr_field *find_labels(const sample_preview *self, const char *name, hr_value *labels);
