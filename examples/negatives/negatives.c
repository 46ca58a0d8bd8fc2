/* A stage for triplet losses: it adds an image of another class, drawn from the whole dataset. */
#include <headrace/plugin.h>

enum { MAX_DRAW_COUNT = 100 };

typedef struct {
    const char *field, *label, *to, *valid;
    hr_slot image_slot, label_slot, negative_slot, valid_slot;
} draw_negative;

static const hr_param draw_negative_params[] = {
    HR_PARAM(draw_negative, field, "image", "Field to take from the other sample."),
    HR_PARAM(draw_negative, label, "label", "int64 field with the class."),
    HR_PARAM(draw_negative, to, "negative", "Field to make."),
    HR_PARAM(draw_negative, valid, "has_negative",
             "bool field to make: false if no draw had another class."),
};

static hr_status draw_negative_bind(void *state, hr_binder *binder, hr_error *err)
{
    draw_negative *self = state;
    HR_PASS(binder->use_other_samples(binder, err));
    HR_PASS(binder->input(binder, self->label, HR_INT64, 0, &self->label_slot, err));
    /* As a lazy input, the image of a discarded draw is never decoded. */
    HR_PASS(binder->lazy_input(binder, self->field, HR_ANY, HR_ANY, &self->image_slot, err));
    HR_PASS(hr_declare(binder, self->valid, HR_BOOL, (hr_shape){0}, &self->valid_slot, err));
    hr_field negative = *binder->field(binder, self->image_slot);
    negative.name = self->to;
    return binder->output(binder, &negative, &self->negative_slot, err);
}

static hr_status draw_negative_process(const void *state, hr_sample *sample, hr_error *err)
{
    const draw_negative *self = state;
    const int64_t label = *(const int64_t *)sample->values[self->label_slot].data;
    bool *is_valid = hr_emit(sample, self->valid_slot, HR_BOOL, (hr_shape){0});
    HR_NEED(is_valid, err);
    *is_valid = false;
    hr_rng rng = sample->rng(sample);
    for (int i = 0; i < MAX_DRAW_COUNT && !*is_valid; i++) {
        const hr_value *other;
        HR_PASS(sample->draw_sample(sample, &rng, &other, err));
        sample->values[self->negative_slot] = other[self->image_slot];
        *is_valid = *(const int64_t *)other[self->label_slot].data != label;
    }
    return HR_OK;
}

HR_DEFINE_STAGE(draw_negative, HR_STAGE_AUGMENT, "Adds an image of another class.");

HR_PLUGIN(.name = "negatives", .version = "1.0", .stages = HR_LIST(hr_stage, &draw_negative_stage));
