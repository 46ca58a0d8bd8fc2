#include "pipeline/duplicate.h"

typedef struct duplicate {
    int64_t copies;
} duplicate;

static const hr_param duplicate_params[] = {
    HR_PARAM(duplicate, copies, "2", "Rows made from each sample.", .min = 1, .max = 1024),
};

/* Computing all fields here spares each copy its own decoding. */
static hr_status duplicate_bind(void *self, hr_binder *binder, hr_error *err)
{
    for (hr_slot i = 0; i < binder->slot_count(binder) && ((duplicate *)self)->copies > 1; i++) {
        const hr_field *field = binder->field(binder, i);
        hr_slot unused;
        if (field)
            HR_PASS(binder->input(binder, field->name, HR_ANY, HR_ANY, &unused, err));
    }
    return HR_OK;
}

const hr_stage duplicate_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "duplicate",
    .help = "Makes several adjacent rows of each sample; later stages use different random values "
            "for each.",
    .kind = HR_STAGE_AUGMENT,
    .self_size = sizeof(duplicate),
    .params = HR_PARAMS(duplicate_params),
    .bind = duplicate_bind,
};

int64_t get_copy_count(const hr_stage *stage, const void *self)
{
    return stage->bind == duplicate_bind ? ((const duplicate *)self)->copies : 0;
}
