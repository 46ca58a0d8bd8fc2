/* A batch stage: it gives each row the tokens of another row, for a contrastive loss. */
#include "text.h"

typedef struct {
    const char *field;
    hr_slot input_slot, output_slot;
} draw_negative;

static const hr_param draw_negative_params[] = {
    HR_PARAM(draw_negative, field, "tokens", "Field to take from another row."),
};

static hr_status draw_negative_bind(void *state, hr_binder *binder, hr_error *err)
{
    draw_negative *self = state;
    HR_PASS(binder->input(binder, self->field, HR_ANY, HR_ANY, &self->input_slot, err));
    hr_field negative = *binder->field(binder, self->input_slot);
    negative.name = "negative";
    return binder->output(binder, &negative, &self->output_slot, err);
}

static hr_status draw_negative_process(const void *state, hr_sample *sample, hr_error *)
{
    const draw_negative *self = state;
    hr_rng rng = sample->batch_rng(sample); /* all rows draw the same shift */
    const int64_t shift = sample->rows > 1 ? hr_integer(&rng, 1, sample->rows - 1) : 0;
    const hr_value *other = sample->row_values(sample, (sample->row + shift) % sample->rows);
    sample->values[self->output_slot] = other[self->input_slot];
    return HR_OK;
}

HR_DEFINE_STAGE(draw_negative, HR_STAGE_BATCH, "Adds `negative`, a field of another row.");
