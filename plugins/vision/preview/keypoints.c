/* Keypoints, as dots with a colour for each index. */
#include "../keypoints.h"

#include "../tags.h"
#include "layers.h"

#include <headrace/annotations.h>

static hr_status add_keypoints(sample_preview *self, const hr_field *field, const hr_value *value,
                               tile *target, hr_error *err)
{
    const hr_shape *shape = &value->shape;
    if (value->dtype != HR_FLOAT32 || shape->rank < 2 || shape->dims[shape->rank - 1] != 3)
        return HR_OK;
    hr_choice unit;
    HR_PASS(read_choice_tag(field, HR_TAG_KEYPOINT_UNIT, HR_BOX_UNITS, &unit, err));
    const float *point = value->data;
    int64_t count = hr_shape_count(shape) / 3;
    if (target->frame >= 0 && shape->rank >= 3) {
        count = target->frame < shape->dims[0] ? count / shape->dims[0] : 0;
        point += 3 * count * target->frame;
    }
    for (int64_t i = 0; i < count; i++, point += 3) {
        const double x = point[0] * (unit == BOX_FRACTION ? (double)target->image.width : 1);
        const double y = point[1] * (unit == BOX_FRACTION ? (double)target->image.height : 1);
        if (point[2] > 0)
            add_dot(self, target, x, y, i % shape->dims[shape->rank - 2]);
    }
    return HR_OK;
}

hr_status add_all_keypoints(sample_preview *self, hr_error *err)
{
    for (size_t i = 0; i < self->count; i++) {
        const hr_field *field = self->arrays[i].field;
        const char *image = hr_field_tag(field, HR_TAG_KEYPOINTS);
        self->has_detail |= image != nullptr;
        for (tile *t = self->tiles; image && t; t = t->next)
            if (strcmp(t->name, image) == 0)
                HR_PASS(add_keypoints(self, field, &self->values[i], t, err));
    }
    return HR_OK;
}
