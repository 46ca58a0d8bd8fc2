/* Pix2Seq's sequence augmentation: appends synthetic boxes to the real ones. */
#include "objects.h"

typedef struct {
    float coordinates[4];
} box;

typedef struct {
    object_fields objects;
    int64_t count, label;
} noise_boxes;

static const hr_param noise_boxes_params[] = {
    HR_PARAM_INCLUDE(noise_boxes, objects, objects_params, nullptr),
    HR_PARAM(noise_boxes, count, "100", "Number of objects in the result, real and synthetic.",
             .min = 1, .max = 1 << 20),
    HR_PARAM(noise_boxes, label, "-70",
             "Label of the synthetic objects. Their other fields are zeros."),
};

static hr_status noise_boxes_bind(void *state, hr_binder *binder, hr_error *err)
{
    noise_boxes *self = state;
    hr_slot boxes;
    HR_PASS(bind_boxes(binder, self->objects.boxes, true, &boxes, err));
    return bind_objects(&self->objects, binder, err);
}

static float sample_truncated_normal(hr_rng *rng, double sigma)
{
    double value;
    do
        value = hr_normal(rng);
    while (fabs(value) > 2);
    return (float)(value * sigma);
}

static box make_box_at_random_center(hr_rng *rng, float height, float width)
{
    float y = (float)hr_uniform(rng, 0, 1), x = (float)hr_uniform(rng, 0, 1);
    return (box){{y - height / 2, x - width / 2, y + height / 2, x + width / 2}};
}

static box make_random_box(hr_rng *rng)
{
    float height = fabsf(sample_truncated_normal(rng, 0.5)),
          width = fabsf(sample_truncated_normal(rng, 0.5));
    return make_box_at_random_center(rng, height, width);
}

static box make_jittered_copy(hr_rng *rng, box real)
{
    const float sides[] = {real.coordinates[YMAX] - real.coordinates[YMIN],
                           real.coordinates[XMAX] - real.coordinates[XMIN]};
    for (int i = 0; i < 4; i++)
        real.coordinates[i] += sample_truncated_normal(rng, 0.05) * sides[i % 2];
    return real;
}

/* One step of a Fisher-Yates shuffle of `items`, after `sampled_count` steps. */
static int64_t sample_without_replacement(hr_rng *rng, int64_t *items, int64_t count,
                                          int64_t sampled_count)
{
    int64_t chosen = sampled_count + (int64_t)hr_uniform(rng, 0, (double)(count - sampled_count)),
            item = items[chosen];
    items[chosen] = items[sampled_count];
    items[sampled_count] = item;
    return item;
}

static hr_status make_noise_boxes(hr_sample *sample, const box *real, int64_t real_count,
                                  box *noise, int64_t noise_count, hr_error *err)
{
    hr_rng rng = sample->rng(sample);
    int64_t pool_size = real_count ? (noise_count / real_count + 1) * real_count : 0;
    int64_t *pool = NEW_ARRAY(sample, int64_t, pool_size),
            *permutation = NEW_ARRAY(sample, int64_t, noise_count);
    HR_NEED(pool && permutation, err);
    for (int64_t i = 0; i < pool_size; i++)
        pool[i] = i % real_count;
    for (int64_t i = 0; i < noise_count; i++)
        permutation[i] = i;
    hr_shuffle(&rng, permutation, noise_count);

    /* The original makes `negative_count` shifted and as many random candidates, and keeps half.
     * Only the kept ones are made here. */
    int64_t jittered_count = real_count ? hr_integer(&rng, 0, noise_count) : 0,
            negative_count = noise_count - jittered_count, shifted_count = 0;
    for (int64_t i = 0; i < negative_count; i++) {
        if (real_count &&
            hr_integer(&rng, 1, 2 * negative_count - i) <= negative_count - shifted_count) {
            const float *coordinates =
                real[sample_without_replacement(&rng, pool, pool_size, shifted_count++)]
                    .coordinates;
            noise[permutation[i]] = make_box_at_random_center(
                &rng, coordinates[YMAX] - coordinates[YMIN], coordinates[XMAX] - coordinates[XMIN]);
        } else {
            noise[permutation[i]] = make_random_box(&rng);
        }
    }
    for (int64_t i = 0; i < jittered_count; i++)
        noise[permutation[negative_count + i]] =
            make_jittered_copy(&rng, real[sample_without_replacement(&rng, pool, pool_size, i)]);
    for (int64_t i = 0; i < 4 * noise_count; i++)
        noise[i / 4].coordinates[i % 4] = fminf(fmaxf(noise[i / 4].coordinates[i % 4], 0), 1);
    return HR_OK;
}

static hr_status noise_boxes_process(const void *state, hr_sample *sample, hr_error *err)
{
    const noise_boxes *self = state;
    int64_t real;
    HR_PASS(count_objects(&self->objects, sample, &real, err));
    if (real >= self->count)
        return HR_OK;
    int64_t *indices = NEW_ARRAY(sample, int64_t, self->count);
    HR_NEED(indices, err);
    for (int64_t i = 0; i < self->count; i++)
        indices[i] = i < real ? i : -1;
    HR_PASS(gather_objects(&self->objects, sample, indices, self->count, err));

    /* gather_objects made new arrays, so they can be modified. */
    box *boxes = (box *)sample->values[self->objects.slots[BOXES_COLUMN]].data;
    int64_t *labels = (int64_t *)sample->values[self->objects.slots[LABELS_COLUMN]].data;
    for (int64_t i = real; i < self->count; i++)
        labels[i] = self->label;
    return make_noise_boxes(sample, boxes, real, boxes + real, self->count - real, err);
}

HR_DEFINE_STAGE(noise_boxes, HR_STAGE_AUGMENT,
                "Appends synthetic objects: shifted copies, random boxes and jittered copies.");
