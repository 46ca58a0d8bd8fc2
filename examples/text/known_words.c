/* A filter: it keeps the samples that have enough words of the vocabulary. */
#include "text.h"

typedef struct {
    int64_t min_count;
    hr_slot slot;
} known_words;

static const hr_param known_words_params[] = {
    HR_PARAM(known_words, min_count, "1", "Minimum number of known words.", .min = 0),
};

static hr_status known_words_bind(void *state, hr_binder *binder, hr_error *err)
{
    known_words *self = state;
    return binder->input(binder, "tokens", HR_INT32, 1, &self->slot, err);
}

static hr_status known_words_process(const void *state, hr_sample *sample, hr_error *)
{
    const known_words *self = state;
    const hr_value *tokens = &sample->values[self->slot];
    int64_t known_count = 0;
    for (int64_t i = 0; i < tokens->shape.dims[0]; i++)
        known_count += ((const int32_t *)tokens->data)[i] >= FIRST_WORD_TOKEN;
    sample->rejected = known_count < self->min_count;
    return HR_OK;
}

HR_DEFINE_STAGE(known_words, HR_STAGE_FILTER, "Keeps the samples with enough known words.",
                .is_deterministic = true);
