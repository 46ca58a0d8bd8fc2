/* The batch stage that mixes pairs of rows: mixup and CutMix. */
#include "../plan/plan.h"
#include "../tags.h"
#include "stages.h"

#include <headrace/preview.h>

typedef struct {
    const char *field, *target;
    double alpha, cutmix_alpha, cutmix_p, p;
    hr_slot image, targets;
    hr_slot labels; /* HR_NO_SLOT if the sample has no class numbers */
} mixup;

static const hr_param mixup_params[] = {
    FIELD_PARAM(mixup),
    HR_PARAM(mixup, target, "target", "float32 field to blend alike, such as one_hot makes."),
    HR_PARAM(mixup, alpha, "0.2",
             "A blend's weight is sampled from Beta(alpha, alpha). 0 never blends.", .min = 0,
             .max = 1e6),
    HR_PARAM(mixup, cutmix_alpha, "0", "The same for CutMix, which pastes a rectangle instead.",
             .min = 0, .max = 1e6),
    HR_PARAM(mixup, cutmix_p, "0.5", "Probability that a batch gets CutMix, if both are on.",
             .min = 0, .max = 1),
    PROBABILITY_PARAM(mixup, "1", "Probability of mixing a batch at all."),
};

static hr_status declare_fixed_shape_output(hr_binder *binder, hr_slot *slot, hr_error *err)
{
    const hr_field *field = binder->field(binder, *slot);
    if (hr_shape_count(&field->shape) < 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' has shape %s, but only rows of one fixed shape can be blended",
                       field->name, hr_shape_format(&field->shape).text);
    return binder->output(binder, field, slot, err);
}

/* Finds the field from which one_hot made the target, or else the field "label". */
static hr_status bind_labels(mixup *self, hr_binder *binder, hr_error *err)
{
    const char *name = hr_field_tag(binder->field(binder, self->targets), HR_TAG_TARGETS);
    self->labels = binder->find(binder, name ? name : "label");
    if (self->labels == self->targets)
        self->labels = HR_NO_SLOT;
    if (self->labels == HR_NO_SLOT)
        return HR_OK;
    return binder->output(binder, binder->field(binder, self->labels), &self->labels, err);
}

static hr_status mixup_bind(void *state, hr_binder *binder, hr_error *err)
{
    mixup *self = state;
    if (self->alpha == 0 && self->cutmix_alpha == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "alpha and cutmix_alpha are both 0, so nothing is mixed");
    HR_PASS(bind_image(binder, self->field, &self->image, err));
    HR_PASS(require_computable(binder->field(binder, self->image), err));
    HR_PASS(declare_fixed_shape_output(binder, &self->image, err));
    HR_PASS(binder->lazy_input(binder, self->target, HR_FLOAT32, HR_ANY, &self->targets, err));
    HR_PASS(declare_fixed_shape_output(binder, &self->targets, err));
    return bind_labels(self, binder, err);
}

/* Returns a rectangle with the aspect ratio of `image` and `area_fraction` of its area, centred on
 * a uniformly random pixel and clipped to the image. */
static hr_rect sample_cutmix_region(hr_rng *rng, const image_op *image, double area_fraction)
{
    hr_rect region = {.width = (int64_t)((double)image->width * sqrt(area_fraction)),
                      .height = (int64_t)((double)image->height * sqrt(area_fraction))};
    region.y = hr_integer(rng, 0, image->height - 1) - region.height / 2;
    region.x = hr_integer(rng, 0, image->width - 1) - region.width / 2;
    return intersect_regions(region, get_full_region(image));
}

/* Sets `weight` to the weight of `first` in the result. */
static const image_op *append_random_mix_op(const mixup *self, hr_rng *rng, const image_op *first,
                                            const image_op *second, float *weight,
                                            hr_worker *worker)
{
    if (self->cutmix_alpha == 0 || (self->alpha > 0 && !hr_chance(rng, self->cutmix_p))) {
        *weight = (float)hr_beta(rng, self->alpha, self->alpha);
        return append_blend_op(first, second, *weight, worker);
    }
    hr_rect region =
        sample_cutmix_region(rng, first, hr_beta(rng, self->cutmix_alpha, self->cutmix_alpha));
    *weight = (float)(1 - (double)(region.width * region.height) /
                              (double)(first->width * first->height));
    return append_paste_op(first, second, region, worker);
}

static hr_status mixup_process(const void *state, hr_sample *sample, hr_error *err)
{
    const mixup *self = state;
    hr_worker *worker = sample->worker;
    hr_rng rng = sample->batch_rng(sample);
    if (self->p < 1 && !hr_chance(&rng, self->p))
        return HR_OK;
    const hr_value *first_row = sample->row_values(sample, sample->row);
    const hr_value *second_row = sample->row_values(sample, sample->rows - 1 - sample->row);

    const image_op *first, *second;
    HR_PASS(get_plan(&first_row[self->image], &first, worker, err));
    HR_PASS(get_plan(&second_row[self->image], &second, worker, err));
    float weight;
    const image_op *mixture = append_random_mix_op(self, &rng, first, second, &weight, worker);
    HR_PASS(set_plan(&sample->values[self->image], mixture, err));

    hr_value a = first_row[self->targets], b = second_row[self->targets];
    HR_PASS(hr_value_realize(&a, worker, err));
    HR_PASS(hr_value_realize(&b, worker, err));
    float *blended = hr_emit(sample, self->targets, HR_FLOAT32, a.shape);
    HR_NEED(blended, err);
    select_kernels()->blend_float(blended, a.data, b.data, (size_t)hr_shape_count(&a.shape),
                                  weight);
    if (self->labels != HR_NO_SLOT && weight < 0.5f)
        sample->values[self->labels] = second_row[self->labels];
    return HR_OK;
}

HR_DEFINE_STAGE(mixup, HR_STAGE_BATCH,
                "Mixes each row with its opposite in the batch, by mixup or CutMix.",
                .accepts_deferred_rows = true);
