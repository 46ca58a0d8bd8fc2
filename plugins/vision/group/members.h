/* The representation of a geometry group, for the files of this directory. */
#pragma once

#include "../geometry_group.h"
#include "../keypoints.h"

typedef enum : uint8_t { PAIRED_IMAGE, MASK, BOXES, TO_SOURCE, KEYPOINTS, ROLE_COUNT } role;

typedef struct {
    role role;
    hr_slot slot;
    const hr_field *field;
    bool has_frames;
    box_style style;
    hr_slot visible_fractions; /* of boxes; HR_NO_SLOT if they have none */
    keypoint_style keypoints;
    double mask_fill; /* NaN if the mask may not be padded */
} member;

/* The image is the first member, with the role PAIRED_IMAGE. */
typedef struct {
    hr_scene group;
    object_fields objects; /* set by bind_group_concatenation */
    size_t count;
    member members[];
} geometry_group;

static inline const char *get_image_name(const hr_scene *group)
{
    return ((const geometry_group *)group)->members[0].field->name;
}

hr_status require_member_fill(const member *mask, hr_error *err);
hr_status require_member_flip_pairs(const member *keypoints, hr_error *err);
