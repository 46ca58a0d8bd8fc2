/* Stages for the objects as records store them: check_objects and pad_objects. */
#include "boxes.h"
#include "detection.h"

#include <headrace/vision.h>

#define OBJECTS_PARAMS(owner)                                                                      \
    HR_PARAM(owner, boxes, "boxes", "Boxes that are attached to an image or a clip."),             \
        HR_PARAM(owner, labels, "labels", "A label for each box, from 1. A lower one is ignored.")

static float clamp_coordinate(float value, float limit)
{
    return HR_MAX(0, HR_MIN(value, limit));
}

/* Returns a finite box in pixels, clamped to the image less `margin` at the bottom and right. */
static box get_clamped_box(const object_list *list, int64_t index, float margin)
{
    box b = scale_box(list->boxes[index], list->unit_y, list->unit_x);
    float bottom = list->height - margin, right = list->width - margin;
    return (box){clamp_coordinate(b.y0, bottom), clamp_coordinate(b.x0, right),
                 clamp_coordinate(b.y1, bottom), clamp_coordinate(b.x1, right)};
}

static hr_status check_finite(const object_binding *binding, const object_list *list, int64_t index,
                              hr_error *err)
{
    box b = list->boxes[index];
    if (box_is_finite(b))
        return HR_OK;
    hr_error_set(err, "(%g, %g, %g, %g) is not finite", b.y0, b.x0, b.y1, b.x1);
    return add_object_context(binding->boxes_field, list, index, err);
}

static hr_status fail_too_many_boxes(const object_binding *binding, int64_t frame, int64_t count,
                                     int64_t max_boxes, hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA,
                   "%s: frame %" PRId64 ": has %" PRId64 " boxes, but max_boxes is %" PRId64,
                   binding->boxes_field->name, frame, count, max_boxes);
}

/* ---- check_objects: checks all frames, so that validity does not depend on the clip ---- */

typedef struct {
    const char *boxes, *labels, *length;
    int64_t num_classes, max_boxes;

    object_binding objects;
    hr_slot declared_length, box_counts, label_counts;
} check_objects;

static const hr_param check_objects_params[] = {
    OBJECTS_PARAMS(check_objects),
    HR_PARAM(check_objects, length, nullptr, "int64 field that must equal the number of frames."),
    NUM_CLASSES_PARAM(check_objects),
    MAX_BOXES_PARAM(check_objects),
};

/* Binds and drops the row lengths of a feature list of variable shape. `slot` is HR_NO_SLOT if
 * there are none. */
static hr_status bind_row_lengths(hr_binder *binder, const char *field, hr_slot *slot,
                                  hr_error *err)
{
    char name[256];
    snprintf(name, sizeof name, "%s/row_lengths", field);
    *slot = binder->find(binder, name);
    if (*slot == HR_NO_SLOT)
        return HR_OK;
    HR_PASS(binder->input(binder, name, HR_INT64, 1, slot, err));
    binder->drop(binder, *slot);
    return HR_OK;
}

static hr_status check_objects_bind(void *state, hr_binder *binder, hr_error *err)
{
    check_objects *self = state;
    HR_PASS(bind_objects(binder, self->boxes, self->labels, &self->objects, err));
    if (self->length) {
        HR_PASS(binder->input(binder, self->length, HR_INT64, 0, &self->declared_length, err));
        binder->drop(binder, self->declared_length);
    }
    HR_PASS(bind_row_lengths(binder, self->boxes, &self->box_counts, err));
    return bind_row_lengths(binder, self->labels, &self->label_counts, err);
}

static hr_status check_length(const hr_value *list, const char *name, int64_t frames, hr_error *err)
{
    if (list->shape.dims[0] == frames)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " entries for %" PRId64 " frames", name,
                   list->shape.dims[0], frames);
}

static hr_status check_lengths(const check_objects *self, const hr_value *values, hr_error *err)
{
    const int64_t frames = hr_image_extent(&values[self->objects.image].shape).frames;
    const int64_t declared =
        self->length ? *(const int64_t *)values[self->declared_length].data : frames;
    if (declared != frames)
        return hr_fail(err, HR_ERR_DATA, "%s: is %" PRId64 ", but there are %" PRId64 " frames",
                       self->length, declared, frames);
    if (self->objects.boxes_field->shape.rank == 2)
        return HR_OK;
    HR_PASS(check_length(&values[self->objects.boxes], self->boxes, frames, err));
    HR_PASS(check_length(&values[self->objects.labels], self->labels, frames, err));
    if (self->box_counts == HR_NO_SLOT || self->label_counts == HR_NO_SLOT)
        return HR_OK;
    HR_PASS(check_length(&values[self->box_counts], self->boxes, frames, err));
    HR_PASS(check_length(&values[self->label_counts], self->labels, frames, err));
    const int64_t *boxes = values[self->box_counts].data, *labels = values[self->label_counts].data;
    for (int64_t frame = 0; frame < frames; frame++)
        if (boxes[frame] != labels[frame])
            return hr_fail(err, HR_ERR_DATA,
                           "%s: frame %" PRId64 ": has %" PRId64 " labels for %" PRId64 " boxes",
                           self->labels, frame, labels[frame], boxes[frame]);
    return HR_OK;
}

static hr_status check_objects_process(const void *state, hr_sample *sample, hr_error *err)
{
    const check_objects *self = state;
    object_list list;
    HR_PASS(check_lengths(self, sample->values, err));
    HR_PASS(get_objects(&self->objects, sample, &list, err));
    for (int64_t frame = 0, index = 0; frame < list.frames; frame++) {
        int64_t count = 0;
        for (; index < (frame + 1) * list.count; index++) {
            HR_PASS(check_finite(&self->objects, &list, index, err));
            double label = get_object_label(&list, index);
            if (!(label <= (double)self->num_classes)) {
                hr_error_set(err, "has the label %.0f, but num_classes is %" PRId64, label,
                             self->num_classes);
                return add_object_context(self->objects.labels_field, &list, index, err);
            }
            count += label > 0 && box_has_area(get_clamped_box(&list, index, 0));
        }
        if (count > self->max_boxes)
            return fail_too_many_boxes(&self->objects, frame, count, self->max_boxes, err);
    }
    return HR_OK;
}

HR_DEFINE_STAGE(check_objects, HR_STAGE_EXTRACT,
                "Rejects a record whose frames, boxes and labels are inconsistent.");

/* ---- pad_objects ---- */

typedef struct {
    const char *boxes, *labels;
    int64_t max_boxes;

    object_binding objects;
    hr_slot classes;
    int32_t dropped_counter;
} pad_objects;

static const hr_param pad_objects_params[] = {
    OBJECTS_PARAMS(pad_objects),
    MAX_BOXES_PARAM(pad_objects),
};

static hr_status pad_objects_bind(void *state, hr_binder *binder, hr_error *err)
{
    pad_objects *self = state;
    object_binding *binding = &self->objects;
    HR_PASS(bind_objects(binder, self->boxes, self->labels, binding, err));
    hr_field boxes = *binding->boxes_field;
    const int64_t frames = boxes.shape.dims[0];
    boxes.shape = prepend_frame_axis(binding, frames, HR_SHAPE(self->max_boxes, 4));
    boxes.padding = -1;
    HR_PASS(binder->output(binder, &boxes, &binding->boxes, err));
    HR_PASS(binder->tag(binder, binding->boxes, HR_TAG_BOX_UNIT, "pixel", err));

    hr_field classes = {"classes", HR_FLOAT32, .padding = -1,
                        .shape = prepend_frame_axis(binding, frames, HR_SHAPE(self->max_boxes, 1))};
    binder->drop(binder, binding->labels);
    HR_PASS(binder->output(binder, &classes, &self->classes, err));
    HR_PASS(binder->tag(binder, self->classes, HR_TAG_LABELS, self->boxes, err));
    return binder->counter(binder, "dropped_boxes", &self->dropped_counter, err);
}

static hr_status pad_frame(const pad_objects *self, hr_sample *sample, const object_list *list,
                           int64_t frame, box *boxes, float *classes, hr_error *err)
{
    int64_t kept_count = 0;
    for (int64_t index = frame * list->count; index < (frame + 1) * list->count; index++) {
        double label = get_object_label(list, index);
        if (!(label > 0))
            continue;
        HR_PASS(check_finite(&self->objects, list, index, err));
        box b = get_clamped_box(list, index, 1);
        if (!box_has_area(b)) {
            sample->tally(sample, self->dropped_counter, 1);
        } else if (kept_count++ < self->max_boxes) {
            boxes[kept_count - 1] = b;
            classes[kept_count - 1] = (float)(label - 1);
        }
    }
    if (kept_count > self->max_boxes)
        return fail_too_many_boxes(&self->objects, frame, kept_count, self->max_boxes, err);
    for (; kept_count < self->max_boxes; kept_count++) {
        boxes[kept_count] = (box){-1, -1, -1, -1};
        classes[kept_count] = -1;
    }
    return HR_OK;
}

static hr_status pad_objects_process(const void *state, hr_sample *sample, hr_error *err)
{
    const pad_objects *self = state;
    const object_binding *binding = &self->objects;
    const int64_t row_count = self->max_boxes;
    object_list list;
    HR_PASS(get_objects(binding, sample, &list, err));
    box *boxes = hr_emit(sample, binding->boxes, HR_FLOAT32,
                         prepend_frame_axis(binding, list.frames, HR_SHAPE(row_count, 4)));
    float *classes = hr_emit(sample, self->classes, HR_FLOAT32,
                             prepend_frame_axis(binding, list.frames, HR_SHAPE(row_count, 1)));
    HR_NEED(boxes && classes, err);
    for (int64_t frame = 0; frame < list.frames; frame++)
        HR_PASS(pad_frame(self, sample, &list, frame, boxes + frame * row_count,
                          classes + frame * row_count, err));
    return HR_OK;
}

HR_DEFINE_STAGE(
    pad_objects, HR_STAGE_EXTRACT,
    "Turns boxes into pixels and labels into `classes` from 0, drops empty boxes, and pads "
    "with -1.");
