/* The fields that have an entry for each box: see HR_TAG_PER_OBJECT. */
#pragma once

#include <headrace/stage.h>

typedef struct {
    hr_slot slot;
    const hr_field *field;
    hr_slot boxes; /* whose count it must have; `slot` for the boxes themselves */
} object_field;

typedef struct {
    object_field *items;
    size_t count;
} object_fields;

/* Appends the field in `slot`, unless `fields` has it, and redeclares it with a variable number of
 * entries. */
hr_status add_object_field(hr_binder *binder, hr_slot slot, hr_slot boxes, object_fields *fields,
                           hr_error *err);
/* Does so for the boxes in `boxes` and for each field that is tagged with their name. */
hr_status add_object_fields(hr_binder *binder, hr_slot boxes, object_fields *fields, hr_error *err);
/* Returns a bad record if a field in `values` has another number of entries than its boxes. */
hr_status check_object_counts(object_fields fields, const hr_value *values, hr_error *err);
/* Returns the slot of the field with the tag HR_TAG_VISIBLE_FRACTION for `boxes`, or HR_NO_SLOT. */
hr_slot find_visible_fractions(const hr_binder *binder, const char *boxes);
/* Tags the field in `slot` as having an entry for each box of the field `boxes`. */
hr_status link_to_boxes(hr_binder *binder, hr_slot slot, const char *boxes, hr_error *err);
