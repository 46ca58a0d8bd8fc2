/* The stage letterbox. */
#include "fill.h"
#include "stages.h"

typedef struct {
    const char *field;
    hr_ints size;
    bool upscale, center;
    hr_filter filter;
    hr_reals fill;
    const hr_scene *group;
} letterbox;

static const hr_param letterbox_params[] = {
    FIELD_PARAM(letterbox),
    SIZE_PARAM(letterbox, "Side, or [height, width], of the result. Default: the aspect bucket's.",
               0),
    HR_PARAM(letterbox, upscale, "true", "Enlarge an image that is smaller than `size`."),
    HR_PARAM(letterbox, center, "true",
             "Pad opposite sides equally, not the bottom and the right."),
    FILTER_PARAM(letterbox),
    FILL_PARAM(letterbox, "the grey of level 114"),
};

static hr_status letterbox_bind(void *state, hr_binder *binder, hr_error *err)
{
    letterbox *self = state;
    HR_PASS(require_size(self->size, binder, err));
    HR_PASS(bind_geometry_group(binder, self->field, get_size_extent(self->size, -1), &self->group,
                                err));
    HR_PASS(require_resizable(self->group, self->filter, err));
    return bind_fill(binder, self->group, YOLO_FILL_LEVEL, &self->fill, err);
}

static hr_status letterbox_process(const void *state, hr_sample *sample, hr_error *err)
{
    const letterbox *self = state;
    hr_extent input;
    HR_PASS(get_group_extent(self->group, sample, &input, err));
    const hr_extent size = get_target_extent(self->size, sample);
    double scale =
        fmin((double)size.height / (double)input.height, (double)size.width / (double)input.width);
    if (!self->upscale)
        scale = fmin(scale, 1);
    const int64_t height = HR_MAX(llrint((double)input.height * scale), 1);
    const int64_t width = HR_MAX(llrint((double)input.width * scale), 1);
    HR_PASS(resize_group(self->group, sample, height, width, self->filter, err));
    const hr_rect region = {self->center ? (width - size.width) / 2 : 0,
                            self->center ? (height - size.height) / 2 : 0, size.width, size.height};
    return pad_group(self->group, sample, region, self->fill, err);
}

HR_DEFINE_STAGE(letterbox, HR_STAGE_AUGMENT,
                "Resizes an image to fit a size, keeping its aspect ratio, and pads it to that.");
