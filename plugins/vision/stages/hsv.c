/* The stage random_hsv. */
#include "../plan/plan.h"
#include "../tags.h"
#include "stages.h"

typedef struct {
    const char *field;
    double hue, saturation, value, p;
    hr_slot image;
} random_hsv;

static const hr_param random_hsv_params[] = {
    FIELD_PARAM(random_hsv),
    HR_PARAM(random_hsv, hue, "0.015", "Largest shift of the hue, as a fraction of 360 degrees.",
             .min = 0, .max = 1),
    HR_PARAM(random_hsv, saturation, "0.7", "The factor on the saturation is within this of 1.",
             .min = 0, .max = 1),
    HR_PARAM(random_hsv, value, "0.4", "The factor on the value is within this of 1.", .min = 0,
             .max = 1),
    PROBABILITY_PARAM(random_hsv, "1", "Probability of making the changes."),
};

static hr_status random_hsv_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_hsv *self = state;
    HR_PASS(bind_image(binder, self->field, &self->image, err));
    const hr_field *image = binder->field(binder, self->image);
    if (image->dtype != HR_UINT8 || get_channel_count(image) != 3 ||
        hr_field_has_tag(image, HR_TAG_IMAGE, "bgr") || hr_field_tag(image, HR_TAG_GAIN) ||
        hr_field_tag(image, HR_TAG_BIAS))
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is %s %s, but must be uint8 RGB, before any `normalize`", self->field,
                       hr_dtype_name(image->dtype), hr_shape_format(&image->shape).text);
    return binder->output(binder, image, &self->image, err);
}

static void change_row(const void *change, const void *in, void *out, int64_t x, int64_t y,
                       int64_t pixel_count)
{
    select_kernels()->change_hsv(out, in, (size_t)pixel_count, *(const hsv_change *)change);
}

static hr_status random_hsv_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_hsv *self = state;
    hr_rng rng = sample->rng(sample);
    if (!hr_chance(&rng, self->p))
        return HR_OK;
    hr_worker *worker = sample->worker;
    hsv_change *change = worker->alloc(worker, sizeof *change);
    HR_NEED(change, err);
    change->hue = (float)hr_uniform(&rng, -self->hue, self->hue);
    change->saturation = (float)hr_uniform(&rng, 1 - self->saturation, 1 + self->saturation);
    change->value = (float)hr_uniform(&rng, 1 - self->value, 1 + self->value);
    hr_value *image = &sample->values[self->image];
    const image_op *plan;
    HR_TRY(get_plan(image, &plan, worker, err), err, "%s", self->field);
    return set_plan(image, append_map_op(plan, change_row, change, worker), err);
}

HR_DEFINE_STAGE(random_hsv, HR_STAGE_AUGMENT,
                "Shifts the hue and scales the saturation and the value at random, as YOLO does.");
