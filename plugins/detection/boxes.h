/* Boxes, and the fields that hold them. */
#ifndef DETECTION_BOXES_H
#define DETECTION_BOXES_H

#include <headrace/plugin.h>

typedef struct box {
    float y0, x0, y1, x1;
} box;

static inline bool box_is_finite(box b)
{
    return isfinite(b.y0) && isfinite(b.x0) && isfinite(b.y1) && isfinite(b.x1);
}

/* False if the box is degenerate or inverted. */
static inline bool box_has_area(box b)
{
    return b.y1 > b.y0 && b.x1 > b.x0;
}

static inline box scale_box(box b, float height, float width)
{
    return (box){b.y0 * height, b.x0 * width, b.y1 * height, b.x1 * width};
}

/* The boxes of an image, [boxes, 4], or of a clip, [frames, boxes, 4], with a label for each. */
typedef struct object_binding {
    const hr_field *boxes_field, *labels_field;
    hr_slot boxes, labels, image;
    bool in_pixels, planar;
} object_binding;

/* The boxes must be attached to an image, in the order y0, x0, y1, x1. */
hr_status bind_objects(hr_binder *binder, const char *boxes, const char *labels,
                       object_binding *binding, hr_error *err);

typedef struct object_list {
    int64_t frames, count; /* an image has one frame; `count` is per frame */
    const box *boxes;
    hr_value labels;
    float height, width;  /* of the image */
    float unit_y, unit_x; /* the pixels in one unit of the boxes */
} object_list;

hr_status get_objects(const object_binding *binding, const hr_sample *sample, object_list *list,
                      hr_error *err);

static inline double get_object_label(const object_list *list, int64_t index)
{
    return hr_number_at(list->labels.dtype, list->labels.data, (size_t)index);
}

/* Prefixes `err` with the field, the frame and the index of the box. Returns HR_ERR_DATA. */
hr_status add_object_context(const hr_field *field, const object_list *list, int64_t index,
                             hr_error *err);

/* Returns the height and the width within `shape`. */
static inline const int64_t *get_image_dims(const object_binding *binding, const hr_shape *shape)
{
    return shape->dims + shape->rank - (binding->planar ? 2 : 3);
}

/* Returns `element_shape`, after an axis of `frames` if the boxes have one. */
hr_shape prepend_frame_axis(const object_binding *binding, int64_t frames, hr_shape element_shape);

#endif
