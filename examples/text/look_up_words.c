/* A stage that reads a file when it binds: it turns words into the tokens of a vocabulary. */
#include "text.h"

#include <headrace/text.h>

typedef struct {
    hr_bytes text;
    int32_t token;
} word;

typedef struct {
    const char *field, *vocabulary;
    hr_slot text_slot, tokens_slot;
    word *words; /* sorted */
    size_t word_count;
} look_up_words;

static const hr_param look_up_words_params[] = {
    HR_PARAM(look_up_words, field, "text", "Words, separated by whitespace."),
    HR_PARAM(look_up_words, vocabulary, nullptr, "A file with one word on each line.",
             .flags = HR_REQUIRED | HR_PATH),
};

static int compare_words(const void *left, const void *right)
{
    const hr_bytes a = ((const word *)left)->text, b = ((const word *)right)->text;
    return a.size != b.size ? (a.size > b.size) - (a.size < b.size)
                            : memcmp(a.data, b.data, a.size);
}

static hr_status parse_vocabulary(look_up_words *self, hr_binder *binder, hr_bytes content,
                                  hr_error *err)
{
    HR_PASS(hr_require_text(self->vocabulary, &content, err));
    hr_lines lines = {.rest = binder->alloc(binder, content.size + 1)};
    self->words = binder->alloc(binder, (content.size / 2 + 1) * sizeof(word));
    HR_NEED(lines.rest && self->words, err);
    memcpy(lines.rest, content.data, content.size);
    for (const char *line; (line = hr_lines_next(&lines)); self->word_count++)
        self->words[self->word_count] =
            (word){hr_bytes_of(line), FIRST_WORD_TOKEN + (int32_t)self->word_count};
    qsort(self->words, self->word_count, sizeof(word), compare_words);
    for (size_t i = 1; i < self->word_count; i++)
        if (compare_words(&self->words[i - 1], &self->words[i]) == 0)
            return hr_fail(err, HR_ERR_CONFIG, "%s: has the word \"%s\" twice", self->vocabulary,
                           (const char *)self->words[i].text.data);
    return HR_OK;
}

static hr_status look_up_words_bind(void *state, hr_binder *binder, hr_error *err)
{
    look_up_words *self = state;
    hr_bytes content;
    HR_PASS(binder->read_file(binder, self->vocabulary, &content, err));
    HR_PASS(parse_vocabulary(self, binder, content, err));
    HR_PASS(binder->input(binder, self->field, HR_BYTES, 0, &self->text_slot, err));
    return hr_declare(binder, "tokens", HR_INT32, HR_SHAPE(-1), &self->tokens_slot, err);
}

static hr_status look_up_words_process(const void *state, hr_sample *sample, hr_error *err)
{
    const look_up_words *self = state;
    const hr_bytes text = *(const hr_bytes *)sample->values[self->text_slot].data;
    int32_t *tokens = sample->worker->alloc(sample->worker, (text.size / 2 + 1) * sizeof *tokens);
    HR_NEED(tokens, err);
    int64_t token_count = 0;
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && text.data[end] > ' ')
            end++;
        if (end == start)
            continue;
        const word key = {.text = {text.data + start, end - start}};
        const word *found = bsearch(&key, self->words, self->word_count, sizeof key, compare_words);
        tokens[token_count++] = found ? found->token : UNKNOWN_TOKEN;
    }
    sample->values[self->tokens_slot] =
        (hr_value){.dtype = HR_INT32, .shape = HR_SHAPE(token_count), .data = tokens};
    return HR_OK;
}

HR_DEFINE_STAGE(look_up_words, HR_STAGE_DECODE, "Adds `tokens`, the number of each word.");
