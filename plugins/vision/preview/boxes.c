/* Boxes of any format and unit, as outlines with their classes. */
#include "../boxes.h"
#include "layers.h"

#include <headrace/numbers.h>

static hr_status add_boxes(sample_preview *self, const hr_field *field, hr_value boxes,
                           tile *target, hr_error *err)
{
    box_style style;
    HR_PASS(read_box_style(field, &style, err));
    int64_t first = 0;
    if (target->frame >= 0 && boxes.shape.rank == 3) {
        if (target->frame >= boxes.shape.dims[0])
            return HR_OK;
        first = target->frame * boxes.shape.dims[1];
        boxes = (hr_value){HR_FLOAT32, HR_DIMS(boxes.shape.dims[1], 4),
                           (const float *)boxes.data + 4 * first};
    }
    /* A padding row is unchanged, and has no area to draw. */
    hr_extent size = {1, target->image.height, target->image.width};
    HR_PASS(transform_boxes(&boxes, style, (box_style){BOX_XYXY, BOX_PIXEL, style.padding},
                            &(box_transform){size, size, {.xx = 1, .yy = 1}}, self->api.worker,
                            err));

    hr_value labels;
    const hr_field *classes = find_labels(self, field->name, &labels);
    const float *corners = boxes.data;
    for (int64_t i = 0; i < hr_shape_count(&boxes.shape) / 4; i++, corners += 4) {
        hr_outline box = {corners[0], corners[1], corners[2], corners[3]};
        bool labelled = classes && first + i < hr_shape_count(&labels.shape);
        double label =
            labelled ? hr_number_at(labels.dtype, labels.data, (size_t)(first + i)) : NAN;
        if (hr_number_fits(HR_INT64, label)) {
            box.color = (int64_t)label;
            box.faint = box.color < 0; /* of no class, such as a noise box */
            box.text = box.faint ? nullptr : get_class_name(self, classes, box.color);
        }
        self->api.outline(&self->api, &target->image, &box);
    }
    return HR_OK;
}

hr_status add_all_boxes(sample_preview *self, hr_error *err)
{
    for (size_t i = 0; i < self->count; i++) {
        const hr_field *field = self->arrays[i].field;
        const char *image = hr_field_tag(field, HR_TAG_BOXES);
        self->has_detail |= image != nullptr;
        for (tile *t = self->tiles; image && t; t = t->next)
            if (strcmp(t->name, image) == 0)
                HR_PASS(add_boxes(self, field, self->values[i], t, err));
    }
    return HR_OK;
}
