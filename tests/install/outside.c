/* An out-of-tree plugin: it uses only the installed headers. */
#include <headrace/plugin.h>

typedef struct square {
    const char *field;
    hr_slot slot;
} square;

static const hr_param square_params[] = {
    HR_PARAM(square, field, NULL, "Number to square.", .flags = HR_REQUIRED),
};

static hr_status square_bind(void *state, hr_binder *binder, hr_error *err)
{
    square *self = state;
    HR_PASS(binder->input(binder, self->field, HR_INT64, 0, &self->slot, err));
    return binder->output(binder, binder->field(binder, self->slot), &self->slot, err);
}

static hr_status square_process(const void *state, hr_sample *sample, hr_error *err)
{
    const square *self = state;
    const int64_t *number = sample->values[self->slot].data;
    int64_t *squared = hr_emit(sample, self->slot, HR_INT64, HR_SCALAR);
    HR_NEED(squared, err);
    *squared = *number * *number;
    return HR_OK;
}

static const hr_stage square_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "square",
    .help = "Squares a number.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(square),
    .params = HR_PARAMS(square_params),
    .bind = square_bind,
    .process = square_process,
};

HR_PLUGIN(.name = "outside", .version = "1", .stages = HR_LIST(hr_stage, &square_stage));
