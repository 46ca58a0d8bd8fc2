/* The stages `crop_flow` and `augment_flow`. They set up deferred values, which render.c computes.
 */
#include "flow.h"
#include "sampling.h"
#include "stages.h"

#include <headrace/vision.h>

const hr_param crop_params[] = {
    HR_PARAM_NAMED("crop_height", dimensions, height, "320", "Height of the outputs.", .min = 1,
                   .max = MAX_SIDE),
    HR_PARAM_NAMED("crop_width", dimensions, width, "448", "Width of the outputs.", .min = 1,
                   .max = MAX_SIDE),
};

hr_status check_crop(dimensions crop, dimensions source, hr_status status, hr_error *err)
{
    bool too_high = crop.height > source.height;
    if (!too_high && crop.width <= source.width)
        return HR_OK;
    const char *side = too_high ? "height" : "width";
    return hr_fail(err, status, "crop_%s (%" PRId64 ") is more than the source's %s (%" PRId64 ")",
                   side, too_high ? crop.height : crop.width, side,
                   too_high ? source.height : source.width);
}

/* ---- crop_flow ---- */

typedef struct {
    dimensions size;
    pair_slots pair;
} crop_flow;

static const hr_param crop_flow_params[] = {
    HR_PARAM_INCLUDE(crop_flow, size, crop_params, nullptr),
};

static hr_status check_field(const hr_field *field, bool is_image, dimensions crop, hr_error *err)
{
    const int64_t *dims = field->shape.dims;
    bool is_supported_type = field->dtype == HR_FLOAT32 ||
                             (is_image && (field->dtype == HR_UINT8 || field->dtype == HR_FLOAT64));
    if (!is_supported_type || (dims[2] >= 0 && dims[2] != (is_image ? 3 : 2)))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s %s, but must be %s", field->name,
                       hr_dtype_name(field->dtype), hr_shape_format(&field->shape).text,
                       is_image ? "uint8, float32 or float64 [height, width, 3]"
                                : "float32 [height, width, 2]");
    dimensions known = {dims[0] < 0 ? MAX_SIDE : dims[0], dims[1] < 0 ? MAX_SIDE : dims[1]};
    return check_crop(crop, known, HR_ERR_CONFIG, err);
}

static hr_status crop_flow_bind(void *state, hr_binder *binder, hr_error *err)
{
    crop_flow *self = state;
    HR_PASS(bind_pair_inputs(binder, HR_ANY, 3, &self->pair, err));
    for (int i = 0; i < 2; i++)
        HR_PASS(check_field(binder->field(binder, self->pair.image[i]), true, self->size, err));
    HR_PASS(check_field(binder->field(binder, self->pair.flow), false, self->size, err));
    const char *channels = hr_field_tag(binder->field(binder, self->pair.image[0]), HR_TAG_IMAGE);
    return bind_pair_outputs(binder, self->size, channels ? channels : "rgb", &self->pair, err);
}

static hr_status get_source(const crop_flow *self, hr_sample *sample, stored_pair *source,
                            dimensions *size, hr_error *err)
{
    HR_PASS(get_pair_arrays(sample, &self->pair, source, err));
    *size = (dimensions){source->flow.height, source->flow.width};
    return check_crop(self->size, *size, HR_ERR_DATA, err);
}

static hr_status crop_flow_process(const void *state, hr_sample *sample, hr_error *err)
{
    const crop_flow *self = state;
    stored_pair source;
    dimensions size;
    HR_PASS(get_source(self, sample, &source, &size, err));
    int64_t left = (size.width - self->size.width) / 2, top = (size.height - self->size.height) / 2;
    augmentation_params center_crop = {make_translation((double)left, (double)top)};
    return defer_pair(sample, &self->pair, &source, self->size,
                      (augmentation_params[]){center_crop, center_crop}, err);
}

HR_DEFINE_STAGE(crop_flow, HR_STAGE_AUGMENT,
                "Crops the centre of image_a, image_b and flow, without changing their values.");

/* ---- augment_flow ---- */

typedef struct {
    crop_flow crop;
    pair_distributions distributions;
    int32_t fallbacks[2];
} augment_flow;

static const hr_param augment_flow_params[] = {
    HR_PARAM_INCLUDE(augment_flow, crop, crop_flow_params, nullptr),
    HR_PARAM_INCLUDE(augment_flow, distributions, pair_distributions_params, nullptr),
};

static hr_status augment_flow_bind(void *state, hr_binder *binder, hr_error *err)
{
    augment_flow *self = state;
    HR_PASS(check_distributions(&self->distributions, err));
    HR_PASS(binder->counter(binder, "image_a_fallbacks", &self->fallbacks[0], err));
    HR_PASS(binder->counter(binder, "image_b_fallbacks", &self->fallbacks[1], err));
    return crop_flow_bind(&self->crop, binder, err);
}

static hr_status augment_flow_process(const void *state, hr_sample *sample, hr_error *err)
{
    const augment_flow *self = state;
    stored_pair source;
    dimensions size;
    HR_PASS(get_source(&self->crop, sample, &source, &size, err));
    hr_rng rng = sample->rng(sample);
    augmentation_params augmentations[2];
    bool used_fallback[2];
    sample_augmentations(&self->distributions, sample->step, size, self->crop.size, &rng,
                         augmentations, used_fallback);
    for (int i = 0; i < 2; i++)
        sample->tally(sample, self->fallbacks[i], used_fallback[i]);
    if (augmentations[0].has_eigen_color || augmentations[1].has_eigen_color)
        augmentations[0].eigen.statistics = augmentations[1].eigen.statistics =
            measure_color_statistics(source.image);
    return defer_pair(sample, &self->crop.pair, &source, self->crop.size, augmentations, err);
}

HR_DEFINE_STAGE(
    augment_flow, HR_STAGE_AUGMENT,
    "Warps image_a and image_b, adds colour changes and noise, and transforms flow to match.");
