/* A command: it runs one epoch of a config, and counts the words that the vocabulary lacks. */
#include "text.h"

typedef struct {
    int64_t known, unknown;
} word_counts;

static hr_status add_batch(const hr_batch *batch, word_counts *counts, hr_error *err)
{
    const hr_array *array = hr_batch_array(batch, "tokens");
    if (!array || array->field->dtype != HR_INT32)
        return hr_fail(err, HR_ERR_CONFIG, "the config has no int32 field \"tokens\"");
    const int32_t *tokens = array->data;
    for (int64_t i = 0; i < hr_shape_count(&array->shape); i++) {
        counts->known += tokens[i] >= FIRST_WORD_TOKEN;
        counts->unknown += tokens[i] == UNKNOWN_TOKEN;
    }
    return HR_OK;
}

static hr_status count_words(hr_call *call, hr_loader *loader, word_counts *counts, hr_error *err)
{
    int64_t batch_count;
    HR_PASS(call->client->loader_length(loader, &batch_count, err));
    for (int64_t i = 0; i < batch_count; i++) {
        hr_batch *batch;
        HR_PASS(call->progress(call, "counting", i, batch_count, err));
        HR_PASS(call->client->loader_next(loader, &batch, err));
        hr_status status = add_batch(batch, counts, err);
        call->client->batch_release(batch);
        HR_PASS(status);
    }
    return HR_OK;
}

static hr_status run_coverage(void *, hr_call *call, hr_error *err)
{
    hr_loader *loader;
    word_counts counts = {};
    HR_PASS(call->client->loader_open(call->config, &loader, err));
    hr_status status = count_words(call, loader, &counts, err);
    call->client->loader_close(loader);
    HR_PASS(status);
    call->report(call, HR_ARG("known_words", counts.known));
    call->report(call, HR_ARG("unknown_words", counts.unknown));
    return HR_OK;
}

const hr_command coverage_command = {
    .struct_size = sizeof(hr_command),
    .name = "coverage",
    .help = "Counts the known and the unknown words of one epoch.",
    .takes_pipeline = true,
    .run = run_coverage,
};
