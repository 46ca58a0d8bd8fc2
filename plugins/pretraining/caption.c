/* The stage `choose_caption`. */
#include "pretraining.h"

typedef struct {
    const char *field, *default_caption;
    bool random;
    double dropout;
    hr_slot captions;
} choose_caption;

static const hr_param choose_caption_params[] = {
    HR_PARAM(choose_caption, field, "caption", "List of byte strings, which becomes one string."),
    HR_PARAM_NAMED("default", choose_caption, default_caption, nullptr,
                   "Result for an empty list. Without it, such a record is bad."),
    HR_PARAM(choose_caption, random, "true", "Choose at random. Otherwise take the first."),
    HR_PARAM(choose_caption, dropout, "0", "Probability that the result is empty.", UNIT_INTERVAL),
};

static hr_status choose_caption_bind(void *state, hr_binder *binder, hr_error *err)
{
    choose_caption *self = state;
    HR_PASS(binder->input(binder, self->field, HR_BYTES, 1, &self->captions, err));
    return hr_declare(binder, self->field, HR_BYTES, (hr_shape){}, &self->captions, err);
}

static bool is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Removes what a text editor adds: a byte order mark, and white space at either end. */
static hr_bytes trim_text(hr_bytes text)
{
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = (hr_bytes){text.data + 3, text.size - 3};
    while (text.size > 0 && is_space(text.data[0]))
        text = (hr_bytes){text.data + 1, text.size - 1};
    while (text.size > 0 && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

static hr_status choose_caption_process(const void *state, hr_sample *sample, hr_error *err)
{
    const choose_caption *self = state;
    const hr_bytes *captions = sample->values[self->captions].data;
    const int64_t count = sample->values[self->captions].shape.dims[0];
    if (count == 0 && !self->default_caption)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: the record has none (a default caption would allow that)", self->field);
    int64_t index = 0;
    bool is_dropped = false;
    if ((self->random && count > 1) || self->dropout > 0) {
        hr_rng rng = sample->rng(sample);
        is_dropped = hr_chance(&rng, self->dropout);
        index = self->random && count > 1 ? hr_integer(&rng, 0, count - 1) : 0;
    }
    hr_bytes *chosen = hr_emit(sample, self->captions, HR_BYTES, (hr_shape){});
    HR_NEED(chosen, err);
    const char *constant = is_dropped ? "" : count == 0 ? self->default_caption : nullptr;
    *chosen = constant ? (hr_bytes){(const uint8_t *)constant, strlen(constant)}
                       : trim_text(captions[index]);
    return HR_OK;
}

HR_DEFINE_STAGE(choose_caption, HR_STAGE_AUGMENT,
                "Chooses one of a record's captions, without surrounding white space.");
