/* Stages that resample an entire image: resize and scale_jitter. */
#include "../geometry_group.h"
#include "../tags.h"
#include "stages.h"

enum { FIT_STRETCH, FIT_SHORTER, FIT_WITHIN, FIT_COVER };

typedef struct {
    const char *field;
    hr_ints size;
    hr_choice fit;
    hr_filter filter;
    const hr_scene *group;
} resize;

static const hr_param resize_params[] = {
    FIELD_PARAM(resize),
    SIZE_PARAM(resize, "Side, or [height, width]. Default: the aspect bucket's.", 0),
    HR_PARAM(
        resize, fit, "stretch",
        "Stretch to `size`; or keep the aspect, with that shorter side, within it or covering it.",
        .choices = "stretch|shorter|within|cover"),
    FILTER_PARAM(resize),
};

/* Returns the largest size with the aspect ratio of `size` within `limit` times `scale`. It uses
 * single precision, as TensorFlow does, since that affects how a side rounds. */
static hr_extent fit_within(hr_extent size, hr_extent limit, float scale, float (*rounding)(float))
{
    float height = (float)size.height, width = (float)size.width;
    float factor = fminf(scale * (float)limit.height / height, scale * (float)limit.width / width);
    return (hr_extent){size.frames, (int64_t)fmaxf(rounding(height * factor), 1),
                       (int64_t)fmaxf(rounding(width * factor), 1)};
}

/* Returns the smallest size with the aspect ratio of `size` that covers `target`. */
static hr_extent fit_cover(hr_extent size, hr_extent target)
{
    int64_t height = (size.height * target.width + size.width / 2) / size.width;
    int64_t width = (size.width * target.height + size.height / 2) / size.height;
    return (hr_extent){size.frames, HR_MAX(height, target.height), HR_MAX(width, target.width)};
}

static hr_extent get_result_size(const resize *self, hr_extent size, hr_extent limit)
{
    if (self->fit == FIT_STRETCH)
        return limit;
    if (size.height < 1 || size.width < 1 || limit.height < 1)
        return (hr_extent){0, -1, -1};
    if (self->fit == FIT_COVER)
        return fit_cover(size, limit);
    return self->fit == FIT_SHORTER ? scale_to_shorter_side(size, limit.height)
                                    : fit_within(size, limit, 1, rintf);
}

static hr_status resize_bind(void *state, hr_binder *binder, hr_error *err)
{
    resize *self = state;
    HR_PASS(require_size(self->size, binder, err));
    if (self->fit == FIT_SHORTER && self->size.count != 1)
        return hr_fail(err, HR_ERR_CONFIG, "with fit: shorter, size is one number");
    hr_slot slot;
    HR_PASS(bind_image(binder, self->field, &slot, err));
    hr_extent result = get_result_size(self, hr_image_extent(&binder->field(binder, slot)->shape),
                                       get_size_extent(self->size, -1));
    result.frames = 0;
    HR_PASS(bind_geometry_group(binder, self->field, result, &self->group, err));
    return require_resizable(self->group, self->filter, err);
}

static hr_status resize_process(const void *state, hr_sample *sample, hr_error *err)
{
    const resize *self = state;
    hr_extent size;
    HR_PASS(get_group_extent(self->group, sample, &size, err));
    size = get_result_size(self, size, get_target_extent(self->size, sample));
    return resize_group(self->group, sample, size.height, size.width, self->filter, err);
}

HR_DEFINE_STAGE(resize, HR_STAGE_AUGMENT, "Resizes an image or a clip.");

typedef struct {
    const char *field;
    hr_ints size;
    hr_reals scale;
    hr_filter filter;
    const hr_scene *group;
} scale_jitter;

static const hr_param scale_jitter_params[] = {
    FIELD_PARAM(scale_jitter),
    SIZE_PARAM(scale_jitter, "Side, or [height, width], to fit within at scale 1.", HR_REQUIRED),
    RANGE_PARAM(scale_jitter, scale, "[0.3, 2]", "Range of the factor on `size`.", 0, 100),
    FILTER_PARAM(scale_jitter),
};

static hr_status scale_jitter_bind(void *state, hr_binder *binder, hr_error *err)
{
    scale_jitter *self = state;
    HR_PASS(require_range("scale", self->scale, err));
    HR_PASS(bind_geometry_group(binder, self->field, (hr_extent){0, -1, -1}, &self->group, err));
    return require_resizable(self->group, self->filter, err);
}

static hr_status scale_jitter_process(const void *state, hr_sample *sample, hr_error *err)
{
    const scale_jitter *self = state;
    hr_extent size;
    HR_PASS(get_group_extent(self->group, sample, &size, err));
    hr_rng rng = sample->rng(sample);
    size = fit_within(size, get_size_extent(self->size, 0), (float)sample_range(&rng, self->scale),
                      floorf);
    return resize_group(self->group, sample, size.height, size.width, self->filter, err);
}

HR_DEFINE_STAGE(scale_jitter, HR_STAGE_AUGMENT, "Resizes by a random factor, keeping the aspect.");
