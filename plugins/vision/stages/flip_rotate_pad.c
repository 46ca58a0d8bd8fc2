/* The stages random_flip, orient_image, random_rotate and pad_image. */
#include "../geometry_group.h"
#include "../tags.h"
#include "fill.h"
#include "stages.h"

/* ---- random_flip ---- */

typedef struct {
    const char *field;
    double p;
    bool vertical;
    const hr_scene *group;
} random_flip;

static const hr_param random_flip_params[] = {
    FIELD_PARAM(random_flip),
    PROBABILITY_PARAM(random_flip, "0.5", "Probability of mirroring."),
    HR_PARAM(random_flip, vertical, "false", "Swap top and bottom, not left and right."),
};

static hr_status random_flip_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_flip *self = state;
    HR_PASS(bind_geometry_group(binder, self->field, (hr_extent){0}, &self->group, err));
    return self->p > 0 ? require_flip_pairs(self->group, err) : HR_OK;
}

static hr_status random_flip_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_flip *self = state;
    hr_rng rng = sample->rng(sample);
    return hr_chance(&rng, self->p) ? flip_group(self->group, sample, self->vertical, err) : HR_OK;
}

HR_DEFINE_STAGE(random_flip, HR_STAGE_AUGMENT, "Mirrors an image or a clip, at random.");

/* ---- orient_image ---- */

typedef struct {
    const char *field, *orientation;
    hr_slot orientation_slot;
    const hr_scene *group;
} orient_image;

static const hr_param orient_image_params[] = {
    FIELD_PARAM(orient_image),
    HR_PARAM(orient_image, orientation, nullptr,
             "int64 field with an EXIF orientation, 1 to 8. It is dropped.", .flags = HR_REQUIRED),
};

static hr_status orient_image_bind(void *state, hr_binder *binder, hr_error *err)
{
    orient_image *self = state;
    HR_PASS(binder->input(binder, self->orientation, HR_INT64, 0, &self->orientation_slot, err));
    binder->drop(binder, self->orientation_slot);
    return bind_geometry_group(binder, self->field, (hr_extent){0, -1, -1}, &self->group, err);
}

static hr_status orient_image_process(const void *state, hr_sample *sample, hr_error *err)
{
    const orient_image *self = state;
    int64_t orientation = *(const int64_t *)sample->values[self->orientation_slot].data;
    if (orientation < 1 || orientation > 8)
        return hr_fail(err, HR_ERR_DATA, "%s: is %" PRId64 ", but an EXIF orientation is 1 to 8",
                       self->orientation, orientation);
    return orient_group(self->group, sample, (int32_t)orientation, err);
}

HR_DEFINE_STAGE(
    orient_image, HR_STAGE_EXTRACT,
    "Applies an EXIF orientation from a field to an image and the fields attached to it.");

/* ---- random_rotate ---- */

typedef struct {
    const char *field;
    hr_reals degrees, fill;
    const hr_scene *group;
} random_rotate;

static const hr_param random_rotate_params[] = {
    FIELD_PARAM(random_rotate),
    RANGE_PARAM(random_rotate, degrees, "[0, 90]", "Range of the angle, anticlockwise.", -360, 360),
    FILL_PARAM(random_rotate, "mid-grey"),
};

static hr_status random_rotate_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_rotate *self = state;
    HR_PASS(require_range("degrees", self->degrees, err));
    HR_PASS(bind_geometry_group(binder, self->field, (hr_extent){0}, &self->group, err));
    return bind_fill(binder, self->group, 128, &self->fill, err);
}

static hr_status random_rotate_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_rotate *self = state;
    hr_rng rng = sample->rng(sample);
    double radians = sample_range(&rng, self->degrees) * M_PI / 180;
    return rotate_group(self->group, sample, radians, self->fill, err);
}

HR_DEFINE_STAGE(random_rotate, HR_STAGE_AUGMENT,
                "Rotates an image or a clip about its centre, at random.");

/* ---- pad_image ---- */

typedef struct {
    const char *field;
    hr_ints size;
    int64_t margin;
    hr_reals fill;
    const hr_scene *group;
} pad_image;

static const hr_param pad_image_params[] = {
    FIELD_PARAM(pad_image),
    SIZE_PARAM(pad_image,
               "Side, or [height, width], to reach below and to the right. A larger image is a "
               "bad record.",
               0),
    HR_PARAM(pad_image, margin, "0", "Pixels to add on every side.", .min = 0, .max = 1 << 16),
    HR_PARAM(pad_image, fill, "0", "Value of new pixels, as stored: one, or one for each channel.",
             .min_count = 1),
};

static hr_extent get_padded_size(const pad_image *self, hr_extent size)
{
    if (self->size.count)
        return get_size_extent(self->size, 0);
    return (hr_extent){0, size.height < 0 ? -1 : size.height + 2 * self->margin,
                       size.width < 0 ? -1 : size.width + 2 * self->margin};
}

static hr_status pad_image_bind(void *state, hr_binder *binder, hr_error *err)
{
    pad_image *self = state;
    hr_slot slot;
    HR_PASS(bind_image(binder, self->field, &slot, err));
    const hr_field *image = binder->field(binder, slot);
    HR_PASS(require_fill(image, self->fill, err));
    HR_PASS(bind_geometry_group(binder, self->field,
                                get_padded_size(self, hr_image_extent(&image->shape)), &self->group,
                                err));
    return require_mask_fill(self->group, err);
}

static hr_status pad_image_process(const void *state, hr_sample *sample, hr_error *err)
{
    const pad_image *self = state;
    hr_extent size;
    HR_PASS(get_group_extent(self->group, sample, &size, err));
    hr_extent result = get_padded_size(self, size);
    int64_t height = size.height + 2 * self->margin, width = size.width + 2 * self->margin;
    if (height > result.height || width > result.width)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: is %" PRId64 " wide and %" PRId64 " high, too large to pad to %" PRId64
                       " wide and %" PRId64 " high: resize or crop it first",
                       self->field, width, height, result.width, result.height);
    hr_rect region = {-self->margin, -self->margin, result.width, result.height};
    return pad_group(self->group, sample, region, self->fill, err);
}

HR_DEFINE_STAGE(pad_image, HR_STAGE_AUGMENT, "Pads an image or a clip with one colour.");
