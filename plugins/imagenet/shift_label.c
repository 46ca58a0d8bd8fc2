/* The stage `shift_label`: makes class numbers start at 0, for all stages that follow. */
#include "imagenet.h"

#include <stdckdint.h>

typedef struct {
    const char *field;
    int64_t label_offset;
    hr_slot slot;
} shift_label;

static const hr_param shift_label_params[] = {
    HR_PARAM(shift_label, field, "label", "One class number, as int64."),
    HR_PARAM(shift_label, label_offset, "1",
             "Stored label of the first class. A lower label is a bad record.", .min = INT32_MIN,
             .max = INT32_MAX),
};

static hr_status shift_label_bind(void *state, hr_binder *binder, hr_error *err)
{
    shift_label *self = state;
    HR_PASS(binder->input(binder, self->field, HR_INT64, 0, &self->slot, err));
    return binder->output(binder, binder->field(binder, self->slot), &self->slot, err);
}

static hr_status shift_label_process(const void *state, hr_sample *sample, hr_error *err)
{
    const shift_label *self = state;
    const int64_t stored = *(const int64_t *)sample->values[self->slot].data;
    int64_t *shifted = hr_emit(sample, self->slot, HR_INT64, HR_SCALAR);
    HR_NEED(shifted, err);
    if (ckd_sub(shifted, stored, self->label_offset) || *shifted < 0)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: %" PRId64 " is out of range: label_offset is %" PRId64
                       "; set it to the stored label of the first class",
                       self->field, stored, self->label_offset);
    return HR_OK;
}

HR_DEFINE_STAGE(shift_label, HR_STAGE_EXTRACT,
                "Subtracts an offset from a label, so that the first class is 0.");
