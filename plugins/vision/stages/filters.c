/* The stages gaussian_blur and random_solarize. */
#include "../plan/filters.h"
#include "../tags.h"
#include "stages.h"

/* ---- gaussian_blur ---- */

/* Without `kernel_size`, the kernel reaches this many standard deviations from its centre. */
constexpr int BLUR_REACH = 3;

typedef struct {
    const char *field;
    hr_reals sigma;
    int64_t kernel_size;
    double p;
    hr_slot image;
} gaussian_blur;

static const hr_param gaussian_blur_params[] = {
    FIELD_PARAM(gaussian_blur),
    HR_PARAM(gaussian_blur, sigma, "[0.1, 2]",
             "Standard deviation in pixels: a range to sample from, or one number.", .min = 1e-3,
             .max = 1000, .min_count = 1, .max_count = 2),
    HR_PARAM(gaussian_blur, kernel_size, nullptr,
             "Odd side of the kernel. By default it covers 3 standard deviations on each side.",
             .min = 1, .max = 2 * MAX_BLUR_RADIUS + 1),
    PROBABILITY_PARAM(gaussian_blur, "1", "Probability of blurring."),
};

static hr_status gaussian_blur_bind(void *state, hr_binder *binder, hr_error *err)
{
    gaussian_blur *self = state;
    if (self->sigma.count == 2)
        HR_PASS(require_range("sigma", self->sigma, err));
    const double max_sigma = self->sigma.items[self->sigma.count - 1];
    if (self->kernel_size == HR_UNSET && BLUR_REACH * max_sigma > MAX_BLUR_RADIUS)
        return hr_fail(err, HR_ERR_CONFIG,
                       "sigma is %g, which needs a kernel of more than the limit of %d pixels: "
                       "lower it, or set kernel_size",
                       max_sigma, 2 * MAX_BLUR_RADIUS + 1);
    if (self->kernel_size != HR_UNSET && self->kernel_size % 2 == 0)
        return hr_fail(err, HR_ERR_CONFIG, "kernel_size must be odd, not %" PRId64,
                       self->kernel_size);
    HR_PASS(bind_image(binder, self->field, &self->image, err));
    const hr_field *image = binder->field(binder, self->image);
    HR_PASS(require_computable(image, err));
    return binder->output(binder, image, &self->image, err);
}

static hr_status gaussian_blur_process(const void *state, hr_sample *sample, hr_error *err)
{
    const gaussian_blur *self = state;
    hr_rng rng = sample->rng(sample);
    if (!hr_chance(&rng, self->p))
        return HR_OK;
    const double sigma =
        hr_uniform(&rng, self->sigma.items[0], self->sigma.items[self->sigma.count - 1]);
    const int64_t radius =
        self->kernel_size == HR_UNSET ? (int64_t)ceil(BLUR_REACH * sigma) : self->kernel_size / 2;
    hr_value *image = &sample->values[self->image];
    const image_op *plan;
    HR_TRY(get_plan(image, &plan, sample->worker, err), err, "%s", self->field);
    return set_plan(image, append_gaussian_blur_op(plan, sigma, radius, sample->worker), err);
}

HR_DEFINE_STAGE(gaussian_blur, HR_STAGE_AUGMENT, "Blurs with a Gaussian of random width.");

/* ---- random_solarize ---- */

typedef struct {
    const char *field;
    double threshold, p;
    hr_slot image;
} random_solarize;

static const hr_param random_solarize_params[] = {
    FIELD_PARAM(random_solarize),
    HR_PARAM(random_solarize, threshold, "128",
             "Levels from this up are inverted. White is 255, in a float32 image too.", .min = 0,
             .max = 255),
    PROBABILITY_PARAM(random_solarize, "0.5", "Probability of solarizing."),
};

static hr_status random_solarize_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_solarize *self = state;
    if (self->threshold > 0 && self->threshold < 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "threshold is %g, but it is a level from 0 to 255: did you mean %g?",
                       self->threshold, self->threshold * 255);
    return bind_color_image(binder, self->field, false, &self->image, err);
}

static hr_status random_solarize_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_solarize *self = state;
    hr_rng rng = sample->rng(sample);
    if (!hr_chance(&rng, self->p))
        return HR_OK;
    hr_value *image = &sample->values[self->image];
    const image_op *plan;
    HR_TRY(get_plan(image, &plan, sample->worker, err), err, "%s", self->field);
    return set_plan(image, append_solarize_op(plan, self->threshold, sample->worker), err);
}

HR_DEFINE_STAGE(random_solarize, HR_STAGE_AUGMENT, "Inverts the bright levels, at random.");
