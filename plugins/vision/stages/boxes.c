/* Stages for boxes: attach_boxes and convert_boxes. */
#include "../boxes.h"

#include "../object_fields.h"
#include "../tags.h"
#include "stages.h"

#include <headrace/annotations.h>

/* ---- attach_boxes ---- */

typedef struct {
    hr_texts from, also;
    const char *to, *image, *labels, *visibility;
    hr_choice format, unit;
    hr_slot coordinate_fields[4], boxes, visible_fractions;
    box_style style;
    bool is_unit_assumed;
} attach_boxes;

static const hr_param attach_boxes_params[] = {
    HR_PARAM(attach_boxes, from, "boxes",
             "One float32 field [..., 4], or four of one shape in the order of `format`.",
             .min_count = 1, .max_count = 4),
    HR_PARAM(attach_boxes, to, nullptr,
             "Field to make instead of `from`. By default the one field's name, or \"boxes\"."),
    HR_PARAM(attach_boxes, image, "image", "Image or clip that the boxes lie on."),
    HR_PARAM(attach_boxes, format, "yxyx", "Order of the four numbers.", .choices = HR_BOX_FORMATS),
    HR_PARAM(attach_boxes, unit, nullptr,
             "Fractions of the image's sides, or pixels. Without it they are fractions, and a "
             "coordinate above 2 is a bad record.",
             .choices = HR_BOX_UNITS),
    HR_PARAM(attach_boxes, labels, nullptr, "Field of the boxes' classes."),
    HR_PARAM(attach_boxes, also, nullptr,
             "Other fields with an entry for each box, which filter_boxes drops with it."),
    HR_PARAM(attach_boxes, visibility, nullptr,
             "Field to make of the fraction of each box's area that later crops leave: float32."),
};

static hr_status bind_coordinate_fields(attach_boxes *self, hr_binder *binder, hr_field *boxes,
                                        hr_error *err)
{
    size_t count = self->from.count;
    if (count != 1 && count != 4)
        return hr_fail(err, HR_ERR_CONFIG, "from names %zu fields, but boxes come in one or four",
                       count);
    HR_PASS(binder->input(binder, self->from.items[0], HR_FLOAT32, HR_ANY,
                          &self->coordinate_fields[0], err));
    *boxes = *binder->field(binder, self->coordinate_fields[0]);
    for (size_t i = 1; i < count; i++)
        HR_PASS(binder->input(binder, self->from.items[i], HR_FLOAT32, boxes->shape.rank,
                              &self->coordinate_fields[i], err));
    if (count == 4) {
        boxes->name = "boxes";
        boxes->shape.dims[boxes->shape.rank++] = 4;
    }
    if (self->to)
        boxes->name = self->to;
    return HR_OK;
}

static hr_status bind_per_object_fields(attach_boxes *self, hr_binder *binder,
                                        const hr_field *boxes, hr_error *err)
{
    for (size_t i = 0; i < self->also.count; i++) {
        hr_slot slot;
        HR_PASS(binder->lazy_input(binder, self->also.items[i], HR_ANY, HR_ANY, &slot, err));
        HR_PASS(link_to_boxes(binder, slot, boxes->name, err));
    }
    if (!self->visibility)
        return HR_OK;
    HR_PASS(hr_declare(binder, self->visibility, HR_FLOAT32, HR_SHAPE(boxes->shape.dims[0]),
                       &self->visible_fractions, err));
    HR_PASS(
        binder->tag(binder, self->visible_fractions, HR_TAG_VISIBLE_FRACTION, boxes->name, err));
    return link_to_boxes(binder, self->visible_fractions, boxes->name, err);
}

static hr_status attach_boxes_bind(void *state, hr_binder *binder, hr_error *err)
{
    attach_boxes *self = state;
    hr_slot image, labels;
    hr_field boxes;
    HR_PASS(bind_image(binder, self->image, &image, err));
    HR_PASS(bind_coordinate_fields(self, binder, &boxes, err));
    HR_PASS(read_box_style(&boxes, &self->style, err));
    self->is_unit_assumed = self->unit < 0 && !hr_field_tag(&boxes, HR_TAG_BOX_UNIT);
    self->style.format = self->format;
    if (self->unit >= 0)
        self->style.unit = self->unit;
    HR_PASS(binder->output(binder, &boxes, &self->boxes, err));
    for (size_t i = 0; i < self->from.count; i++)
        if (self->coordinate_fields[i] != self->boxes)
            binder->drop(binder, self->coordinate_fields[i]);

    if (self->labels) {
        HR_PASS(binder->lazy_input(binder, self->labels, HR_ANY, HR_ANY, &labels, err));
        HR_PASS(binder->tag(binder, labels, HR_TAG_LABELS, boxes.name, err));
    }
    HR_PASS(binder->tag(binder, self->boxes, HR_TAG_BOXES, self->image, err));
    HR_PASS(bind_per_object_fields(self, binder, &boxes, err));
    return write_box_style(binder, self->boxes, self->style, err);
}

static hr_status gather_boxes(const attach_boxes *self, hr_sample *sample, hr_error *err)
{
    const hr_value first = sample->values[self->coordinate_fields[0]];
    if (self->from.count == 1) {
        sample->values[self->boxes] = first;
        return HR_OK;
    }
    const float *coordinate_fields[4];
    for (size_t i = 0; i < 4; i++) {
        const hr_value *coordinate_field = &sample->values[self->coordinate_fields[i]];
        if (memcmp(coordinate_field->shape.dims, first.shape.dims,
                   (size_t)first.shape.rank * sizeof(int64_t)) != 0)
            return hr_fail(err, HR_ERR_DATA, "%s: has shape %s, but '%s' has %s",
                           self->from.items[i], hr_shape_format(&coordinate_field->shape).text,
                           self->from.items[0], hr_shape_format(&first.shape).text);
        coordinate_fields[i] = coordinate_field->data;
    }
    hr_shape shape = first.shape;
    shape.dims[shape.rank++] = 4;
    float *boxes = hr_emit(sample, self->boxes, HR_FLOAT32, shape);
    HR_NEED(boxes, err);
    for (int64_t i = 0, count = hr_shape_count(&shape); i < count; i++)
        boxes[i] = coordinate_fields[i % 4][i / 4];
    return HR_OK;
}

/* A box may reach beyond its image, but not by more than the image's size. */
static hr_status require_fractions(const attach_boxes *self, const hr_value *boxes, hr_error *err)
{
    constexpr float MAX_FRACTION = 2;
    const float *coordinates = boxes->data;
    for (int64_t i = 0, count = hr_shape_count(&boxes->shape); i < count; i++) {
        float coordinate = coordinates[i];
        if (coordinate > MAX_FRACTION && isfinite(coordinate) && coordinate != self->style.padding)
            return hr_fail(err, HR_ERR_DATA,
                           "%s: the coordinate %g is too large for a fraction of the image's side: "
                           "if the boxes are in pixels, give attach_boxes `unit: pixel`",
                           self->from.items[(size_t)i % self->from.count], coordinate);
    }
    return HR_OK;
}

static hr_status attach_boxes_process(const void *state, hr_sample *sample, hr_error *err)
{
    const attach_boxes *self = state;
    HR_PASS(gather_boxes(self, sample, err));
    if (self->visibility) {
        const int64_t count = sample->values[self->boxes].shape.dims[0];
        float *fractions = hr_emit(sample, self->visible_fractions, HR_FLOAT32, HR_SHAPE(count));
        HR_NEED(fractions, err);
        for (int64_t i = 0; i < count; i++)
            fractions[i] = 1;
    }
    return self->is_unit_assumed ? require_fractions(self, &sample->values[self->boxes], err)
                                 : HR_OK;
}

HR_DEFINE_STAGE(attach_boxes, HR_STAGE_EXTRACT, "Makes boxes follow an image's geometry.");

/* ---- convert_boxes ---- */

typedef struct {
    const char *field;
    hr_choice format, unit;
    hr_slot boxes, image;
    bool planar;
    box_style from, to;
} convert_boxes;

static const hr_param convert_boxes_params[] = {
    HR_PARAM(convert_boxes, field, "boxes", "Boxes that are attached to an image."),
    HR_PARAM(convert_boxes, format, nullptr, "New order of the numbers.",
             .choices = HR_BOX_FORMATS),
    HR_PARAM(convert_boxes, unit, nullptr, "New unit.", .choices = HR_BOX_UNITS),
};

static hr_status convert_boxes_bind(void *state, hr_binder *binder, hr_error *err)
{
    convert_boxes *self = state;
    HR_PASS(binder->input(binder, self->field, HR_FLOAT32, HR_ANY, &self->boxes, err));
    const hr_field *boxes = binder->field(binder, self->boxes);
    const char *image = hr_field_tag(boxes, HR_TAG_BOXES);
    if (!image)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' lies on no image: put attach_boxes first",
                       self->field);
    HR_PASS(bind_any_layout(binder, image, &self->image, &self->planar, err));
    HR_PASS(read_box_style(boxes, &self->from, err));
    self->to = (box_style){self->format < 0 ? self->from.format : self->format,
                           self->unit < 0 ? self->from.unit : self->unit, self->from.padding};
    HR_PASS(binder->output(binder, boxes, &self->boxes, err));
    return write_box_style(binder, self->boxes, self->to, err);
}

static hr_status convert_boxes_process(const void *state, hr_sample *sample, hr_error *err)
{
    const convert_boxes *self = state;
    hr_extent size = get_layout_extent(&sample->values[self->image].shape, self->planar);
    box_transform identity = {size, size, {.xx = 1, .yy = 1}};
    return transform_boxes(&sample->values[self->boxes], self->from, self->to, &identity,
                           sample->worker, err);
}

HR_DEFINE_STAGE(convert_boxes, HR_STAGE_EXTRACT, "Changes the format or the unit of boxes.");
