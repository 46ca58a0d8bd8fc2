/* Several samples from one record: each line of a text is a sample. */
#include "text.h"

typedef struct {
    const char *field;
    hr_slot slot;
} split_lines;

static const hr_param split_lines_params[] = {
    HR_PARAM(split_lines, field, "text", "Text to split."),
};

static hr_status split_lines_bind(void *state, hr_binder *binder, hr_error *err)
{
    split_lines *self = state;
    HR_PASS(binder->input(binder, self->field, HR_BYTES, 0, &self->slot, err));
    return binder->output(binder, binder->field(binder, self->slot), &self->slot, err);
}

/* Removes the first line from `text`, and returns it without its newline. */
static hr_bytes take_line(hr_bytes *text)
{
    const uint8_t *newline = memchr(text->data, '\n', text->size);
    const hr_bytes line = {text->data, newline ? (size_t)(newline - text->data) : text->size};
    const size_t taken_size = line.size + (newline != nullptr);
    *text = (hr_bytes){text->data + taken_size, text->size - taken_size};
    return line;
}

static hr_status count_lines(const void *state, hr_sample *sample, int64_t *count, hr_error *)
{
    const split_lines *self = state;
    hr_bytes text = *(const hr_bytes *)sample->values[self->slot].data;
    for (*count = 0; text.size > 0; ++*count)
        take_line(&text);
    return HR_OK;
}

static hr_status split_lines_process(const void *state, hr_sample *sample, hr_error *err)
{
    const split_lines *self = state;
    hr_bytes text = *(const hr_bytes *)sample->values[self->slot].data;
    hr_bytes *line = hr_emit(sample, self->slot, HR_BYTES, HR_SCALAR);
    HR_NEED(line, err);
    for (int64_t index = 0; index <= sample->part; index++)
        *line = take_line(&text);
    return HR_OK;
}

HR_DEFINE_STAGE(split_lines, HR_STAGE_EXTRACT, "Makes a sample of each line of a text.",
                .count = count_lines);
