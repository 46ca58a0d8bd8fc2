#include "run_checks.h"

#include "mutated_files.h"
#include "mutated_input.h"
#include "synthetic_input.h"

#include <malloc.h>
#include <time.h>

constexpr int BATCH_COUNT = 6;
constexpr int RESUME_INDEX = 3;
constexpr int MUTATION_COUNT = 2000;
constexpr int BATCH_SIZE = SYNTHETIC_RECORD_COUNT / BATCH_COUNT;

typedef struct run_result {
    uint64_t digests[BATCH_COUNT];
    int64_t rows;
    char *state; /* before batch `RESUME_INDEX` */
} run_result;

static uint64_t digest_bytes(uint64_t digest, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    for (uint64_t word; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        digest = (digest ^ digest >> 32 ^ word) * 0x9e3779b97f4a7c15 + 1;
    }
    while (size-- > 0)
        digest = (digest ^ *bytes++) * 0x9e3779b97f4a7c15 + 1;
    return digest;
}

static uint64_t digest_batch(const hr_batch *batch)
{
    uint64_t digest = 0;
    for (const hr_array *a = batch->arrays; a < batch->arrays + batch->array_count; a++) {
        size_t count = (size_t)hr_shape_count(&a->shape);
        const hr_bytes *strings = a->data;
        digest = digest_bytes(digest, a->shape.dims, (size_t)a->shape.rank * sizeof(int64_t));
        if (a->field->dtype != HR_BYTES)
            digest = digest_bytes(digest, a->data, count * hr_dtype_size(a->field->dtype));
        else
            for (size_t i = 0; i < count; i++)
                digest = digest_bytes(digest, strings[i].data, strings[i].size);
    }
    return digest;
}

static hr_status consume_batches(hr_loader *loader, const char *state, run_result *r, hr_error *err)
{
    if (state)
        HR_PASS(hr_loader_restore(loader, state, err));
    for (int i = state ? RESUME_INDEX : 0; i < BATCH_COUNT; i++) {
        hr_batch *batch;
        if (i == RESUME_INDEX)
            HR_PASS(hr_loader_save(loader, &r->state, err));
        HR_PASS(hr_loader_next(loader, &batch, err));
        r->digests[i] = digest_batch(batch);
        r->rows += batch->rows;
        hr_batch_release(batch);
    }
    return HR_OK;
}

static hr_status run_loader(hr_config *config, int threads, const char *state, run_result *r,
                            hr_error *err)
{
    /* Each kind of run fills new memory with a different byte, which exposes uninitialised
     * elements. */
    mallopt(M_PERTURB, threads + (state ? 64 : 0));
    hr_loader *loader;
    HR_PASS(config_set_json(config, "threads", json_integer(threads), err));
    HR_PASS(hr_config_set(config, nullptr, "{device: cpu, execution: cpu}", err));
    HR_PASS(hr_loader_open(config, &loader, err));
    hr_status status = consume_batches(loader, state, r, err);
    hr_loader_close(loader);
    return status;
}

static hr_status compare_repeated_run(hr_config *config, int threads, bool resumed,
                                      const run_result *first, hr_error *err)
{
    run_result repeated = {};
    hr_status status =
        run_loader(config, threads, resumed ? first->state : nullptr, &repeated, err);
    hr_free(repeated.state);
    if (status != HR_OK) {
        hr_error_prefix(err, "worked once, but then failed");
        return HR_ERR_PLUGIN;
    }
    for (int i = resumed ? RESUME_INDEX : 0; i < BATCH_COUNT; i++)
        if (repeated.digests[i] != first->digests[i])
            return hr_fail(err, HR_ERR_PLUGIN,
                           "batch %d has other bytes %s; use only sample->rng, keep no state "
                           "between samples, and set every element",
                           i,
                           resumed        ? "after resuming"
                           : threads == 1 ? "in a second run"
                                          : "on 7 threads than on 1");
    return HR_OK;
}

static hr_status compare_runs(check_context *context, hr_config *config, hr_error *err)
{
    run_result first = {};
    hr_status status = run_loader(config, 1, nullptr, &first, err);
    if (status == HR_OK)
        status = compare_repeated_run(config, 1, false, &first, err);
    if (status == HR_OK)
        status = compare_repeated_run(config, 7, false, &first, err);
    if (status == HR_OK)
        status = compare_repeated_run(config, 1, true, &first, err);
    hr_free(first.state);
    context->digest = digest_bytes(context->digest, first.digests, sizeof first.digests);
    context->rows += first.rows;
    return status;
}

/* A plugin may reject synthetic input with any status but HR_ERR_PLUGIN. */
static hr_status allow_rejection(check_context *context, hr_status status, const hr_error *err)
{
    if (status == HR_OK || status == HR_ERR_PLUGIN)
        return status;
    context->rejection = *err;
    return HR_OK;
}

static hr_status run_synthetic(check_context *context, hr_config *config, const char *mode,
                               bool is_malformed, hr_error *err)
{
    json_t *settings = json_pack("{ss ss ss si}", "mode", mode, "files", context->records,
                                 "on_error", is_malformed ? "skip" : "stop", "max_skipped", 1000);
    HR_PASS(config_set_json(config, nullptr, settings, err));
    HR_PASS(hr_config_set(config, "index", "''", err)); /* so that no index is cached */
    if (!is_malformed)
        return compare_runs(context, config, err);
    run_result result = {};
    hr_status status = run_loader(config, 1, nullptr, &result, err);
    hr_free(result.state);
    context->rows += status == HR_OK ? SYNTHETIC_RECORD_COUNT : 0;
    return status;
}

static const char *const modes[] = {"train", "eval"};

static hr_status try_stage(check_context *context, const hr_stage *stage, bool is_malformed,
                           hr_error *err)
{
    json_t *entry = catalog_find(json_object_get(context->catalog, "stages"), stage->name);
    HR_PASS(write_synthetic_records(context->records, nullptr, false, err));
    HR_PASS(config_set_json(context->config, "batch_size", json_integer(BATCH_SIZE), err));
    if (is_malformed) {
        /* With all its inputs absent, the stage may fail or succeed. */
        HR_PASS(config_set_json(context->config, "stages",
                                json_pack("[{so}]", stage->name, make_synthetic_params(entry)),
                                err));
        HR_PASS(allow_rejection(context,
                                run_synthetic(context, context->config, "train", true, err), err));
    }
    HR_PASS(add_synthetic_inputs(context, stage, entry, is_malformed, context->config, err));
    json_t *stages =
        json_pack("[s {so}]", "synthetic_input", stage->name, make_synthetic_params(entry));
    HR_PASS(config_set_json(context->config, "stages", stages, err));
    for (size_t i = 0; i < HR_COUNT(modes); i++)
        HR_PASS(allow_rejection(
            context, run_synthetic(context, context->config, modes[i], is_malformed, err), err));
    return HR_OK;
}

hr_status check_stage(check_context *context, const char *name, bool is_malformed, hr_error *err)
{
    for (const hr_stage *const *stage = context->plugin->stages; stage && *stage; stage++)
        if (strcmp((*stage)->name, name) == 0)
            return allow_rejection(context, try_stage(context, *stage, is_malformed, err), err);
    return hr_fail(err, HR_ERR_CONFIG, "the plugin has no such stage");
}

/* Batches of about a megabyte, so that a pipeline of long clips is checked in seconds too. */
static hr_status set_batch_size(hr_config *config, json_t *outputs, hr_error *err)
{
    double elements = 1;
    size_t i, axis;
    json_t *output, *size;
    json_array_foreach (outputs, i, output) {
        double count = 1;
        json_array_foreach (json_object_get(output, "shape"), axis, size)
            count *= fabs(json_number_value(size));
        elements += count;
    }
    double rows = fmax(1, fmin(BATCH_SIZE, 1e6 / elements));
    return config_set_json(config, "batch_size", json_integer((json_int_t)rows), err);
}

/* A pipeline may reject a mode or a synthetic parameter, but with its defaults its stages must
 * bind. */
static hr_status try_pipeline(check_context *context, const char *mode, bool uses_defaults,
                              bool is_malformed, hr_error *err)
{
    char *json;
    HR_PASS(hr_config_set(context->config, "mode", mode, err));
    hr_status status = hr_describe(context->config, &json, err);
    if (status != HR_OK)
        return uses_defaults && strstr(err->message, "stage ") ? HR_ERR_PLUGIN : status;
    json_auto_t *description = result_parse(json);
    json_t *source = json_array_get(json_object_get(description, "sources"), 0);
    HR_PASS(write_synthetic_records(context->records, json_object_get(source, "features"),
                                    is_malformed, err));
    hr_config *config = hr_config_copy(context->config);
    HR_NEED(config, err);
    status = set_batch_size(config, json_object_get(source, "outputs"), err);
    if (status == HR_OK)
        status = run_synthetic(context, config, mode, is_malformed, err);
    hr_config_free(config);
    return status;
}

hr_status check_pipeline(check_context *context, const char *name, bool is_malformed, hr_error *err)
{
    json_t *entry = catalog_find(json_object_get(context->catalog, "pipelines"), name);
    json_t *settings =
        json_pack("{ss so}", "pipeline", name, "params", make_synthetic_params(entry));
    bool uses_defaults = json_object_size(json_object_get(settings, "params")) == 0;
    HR_PASS(config_set_json(context->config, nullptr, settings, err));
    for (size_t i = 0; i < HR_COUNT(modes); i++)
        HR_PASS(allow_rejection(
            context, try_pipeline(context, modes[i], uses_defaults, is_malformed, err), err));
    return HR_OK;
}

hr_status check_config(check_context *context, const char *path, hr_error *err)
{
    HR_PASS(hr_config_load(context->config, path, err));
    return compare_runs(context, context->config, err);
}

/* Stops after a quarter of the timeout, so that a slow pipeline does not count as hung. */
static hr_status consume_mutated_batches(check_context *context, hr_loader *loader, hr_error *err)
{
    const time_t deadline = time(nullptr) + context->timeout / 4;
    for (int64_t step = 0; step < MUTATION_COUNT && get_mutation_count() < MUTATION_COUNT; step++) {
        hr_batch *batch = nullptr;
        hr_status status = hr_loader_next(loader, &batch, err);
        hr_batch_release(batch);
        if (status == HR_ERR_PLUGIN)
            return status;
        if (status != HR_OK) /* a failure does not advance the loader */
            HR_PASS(hr_loader_seek(loader, step + 1, INT64_MAX, err));
        if (step > 0 && time(nullptr) > deadline)
            break;
    }
    context->rows = get_mutation_count();
    return context->rows ? HR_OK : hr_fail(err, HR_ERR_CONFIG, "no record reached the stages");
}

static hr_status run_mutated_config(check_context *context, const char *path, hr_error *err)
{
    hr_config *config = context->config;
    HR_PASS(hr_config_load(config, path, err));
    HR_PASS(hr_config_set(config, nullptr,
                          "{threads: 1, device: cpu, execution: cpu, on_error: skip, "
                          "max_skipped: 1000000}",
                          err));
    HR_PASS(check_mutated_files(context, err));
    HR_PASS(add_mutation_stage(config, err));
    hr_loader *loader;
    HR_PASS(hr_loader_open(config, &loader, err));
    hr_status status = consume_mutated_batches(context, loader, err);
    hr_loader_close(loader);
    return status;
}

hr_status check_mutated_config(check_context *context, const char *path, hr_error *err)
{
    return allow_rejection(context, run_mutated_config(context, path, err), err);
}
