/* The stage filter_boxes. */
#include "../boxes.h"
#include "../geometry_group.h"
#include "../tags.h"
#include "stages.h"

typedef struct {
    const char *field, *flag;
    double min_size, min_visibility, max_aspect_ratio;

    hr_slot boxes, image, flags, visible_fractions;
    bool planar;
    box_style style;
    object_fields objects;
    int32_t dropped_counter;
} filter_boxes;

static const hr_param filter_boxes_params[] = {
    HR_PARAM(filter_boxes, field, "boxes", "Boxes [objects, 4] that are attached to an image."),
    HR_PARAM(filter_boxes, min_size, "0.01",
             "A box stays only if both sides exceed this, in pixels. Rounding may leave an emptied "
             "box a side just above 0.",
             .min = 0, .max = 1 << 30),
    HR_PARAM(filter_boxes, min_visibility, "0",
             "The least fraction of a box's area that crops must have left. It needs "
             "attach_boxes' `visibility`.",
             .min = 0, .max = 1),
    HR_PARAM(filter_boxes, max_aspect_ratio, nullptr,
             "The largest ratio of a box's longer side to its shorter one.", .min = 1, .max = 1e9),
    HR_PARAM(filter_boxes, flag, nullptr,
             "bool field with an entry for each box: drop the boxes that have it set, too."),
};

static hr_status filter_boxes_bind(void *state, hr_binder *binder, hr_error *err)
{
    filter_boxes *self = state;
    HR_PASS(binder->input(binder, self->field, HR_FLOAT32, HR_ANY, &self->boxes, err));
    const hr_field *boxes = binder->field(binder, self->boxes);
    const char *image = hr_field_tag(boxes, HR_TAG_BOXES);
    if (!image)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' lies on no image: put attach_boxes first",
                       self->field);
    HR_PASS(bind_any_layout(binder, image, &self->image, &self->planar, err));
    HR_PASS(read_box_style(boxes, &self->style, err));
    HR_PASS(add_object_fields(binder, self->boxes, &self->objects, err));
    if (self->flag) {
        HR_PASS(binder->input(binder, self->flag, HR_BOOL, 1, &self->flags, err));
        HR_PASS(add_object_field(binder, self->flags, self->boxes, &self->objects, err));
    }
    if (self->min_visibility > 0) {
        const hr_field *fractions =
            binder->field(binder, find_visible_fractions(binder, self->field));
        if (!fractions)
            return hr_fail(err, HR_ERR_CONFIG,
                           "min_visibility needs the visible fractions of '%s': give attach_boxes "
                           "a field name as `visibility`",
                           self->field);
        HR_PASS(
            binder->input(binder, fractions->name, HR_FLOAT32, 1, &self->visible_fractions, err));
        HR_PASS(
            add_object_field(binder, self->visible_fractions, self->boxes, &self->objects, err));
    }
    return binder->counter(binder, "dropped_objects", &self->dropped_counter, err);
}

/* `box` is xywh in pixels. */
static bool is_kept(const filter_boxes *self, const hr_sample *sample, const float *box,
                    int64_t index)
{
    const double width = box[2], height = box[3];
    if (!(width > self->min_size && height > self->min_size) ||
        fmax(width / height, height / width) > self->max_aspect_ratio)
        return false;
    if (self->flag && ((const bool *)sample->values[self->flags].data)[index])
        return false;
    return self->min_visibility == 0 ||
           ((const float *)sample->values[self->visible_fractions].data)[index] >=
               self->min_visibility;
}

static hr_status filter_boxes_process(const void *state, hr_sample *sample, hr_error *err)
{
    const filter_boxes *self = state;
    hr_worker *worker = sample->worker;
    HR_PASS(check_object_counts(self->objects, sample->values, err));
    const hr_extent size = get_layout_extent(&sample->values[self->image].shape, self->planar);
    hr_value boxes = sample->values[self->boxes];
    HR_PASS(transform_boxes(&boxes, self->style, (box_style){BOX_XYWH, BOX_PIXEL},
                            &(box_transform){size, size, {.xx = 1, .yy = 1}}, worker, err));

    const int64_t count = boxes.shape.dims[0];
    int64_t *indices = worker->alloc(worker, (size_t)count * sizeof *indices), kept_count = 0;
    HR_NEED(indices, err);
    for (int64_t i = 0; i < count; i++)
        if (is_kept(self, sample, (const float *)boxes.data + 4 * i, i))
            indices[kept_count++] = i;
    sample->tally(sample, self->dropped_counter, count - kept_count);
    for (size_t i = 0; i < self->objects.count && kept_count < count; i++) {
        const object_field *each = &self->objects.items[i];
        HR_PASS(select_entries(&sample->values[each->slot], each->field,
                               (hr_ints){indices, (size_t)kept_count}, count, worker, err));
    }
    return HR_OK;
}

HR_DEFINE_STAGE(filter_boxes, HR_STAGE_EXTRACT,
                "Drops empty or small boxes, with their labels, masks and keypoints.");
