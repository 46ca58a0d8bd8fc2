/* The stage map_classes. */
#include "segmentation.h"

#include <headrace/vision.h>

typedef struct {
    const char *field;
    hr_ints classes;
    int64_t other;

    const hr_vision *vision;
    hr_slot mask;
    uint8_t table[CLASS_COUNT];
} map_classes;

static const hr_param map_classes_params[] = {
    HR_PARAM(map_classes, field, "mask", "Mask of uint8, with one channel."),
    HR_PARAM(map_classes, classes, nullptr, "The new class of each stored value, from 0 on.",
             .min = 0, .max = CLASS_COUNT - 1, .max_count = CLASS_COUNT, .flags = HR_REQUIRED),
    HR_PARAM(map_classes, other, "255", "The new class of the values beyond that list.", .min = 0,
             .max = CLASS_COUNT - 1),
};

static hr_status map_classes_bind(void *state, hr_binder *binder, hr_error *err)
{
    map_classes *self = state;
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    HR_PASS(binder->lazy_input(binder, self->field, HR_UINT8, HR_ANY, &self->mask, err));
    const hr_field *mask = binder->field(binder, self->mask);
    const int32_t rank = mask->shape.rank;
    if (rank < 3 || rank > 4 || mask->shape.dims[rank - 1] != 1)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has shape %s, but a mask is [height, width, 1]",
                       self->field, hr_shape_format(&mask->shape).text);
    for (size_t i = 0; i < CLASS_COUNT; i++)
        self->table[i] = (uint8_t)(i < self->classes.count ? self->classes.items[i] : self->other);
    return binder->output(binder, mask, &self->mask, err);
}

static void map_row(const void *table, const void *in, void *out, int64_t, int64_t, int64_t pixels)
{
    for (int64_t i = 0; i < pixels; i++)
        ((uint8_t *)out)[i] = ((const uint8_t *)table)[((const uint8_t *)in)[i]];
}

static hr_status map_classes_process(const void *state, hr_sample *sample, hr_error *err)
{
    const map_classes *self = state;
    return self->vision->map(&sample->values[self->mask], map_row, self->table, sample->worker,
                             err);
}

HR_DEFINE_STAGE(map_classes, HR_STAGE_EXTRACT, "Renumbers the classes of a mask by a table.");
