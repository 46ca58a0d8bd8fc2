/* A record in a batch, parsed by a feature map, must have the values that it has with no schema.
 * `inspect` must give valid JSON for it, and print a config that reads it. */
#include "frames.h"

#include "cli/yaml.h"

static hr_config *mapped, *guessed;

static void compare(const hr_batch *batch, const hr_entry *entry)
{
    if (entry->sequence || entry->dtype == HR_ANY || strlen(entry->key) != 1 ||
        !strchr("abcn", *entry->key))
        return;
    const hr_array *array = hr_batch_array(batch, entry->key);
    REQUIRE(array->field->dtype == entry->dtype);
    REQUIRE(hr_shape_count(&array->shape) == (int64_t)entry->count);
    size_t size = entry->count * hr_dtype_size(entry->dtype);
    if (entry->dtype != HR_BYTES)
        REQUIRE(same_bytes((hr_bytes){array->data, size}, (hr_bytes){entry->values, size}));
    for (size_t i = 0; entry->dtype == HR_BYTES && i < entry->count; i++)
        REQUIRE(same_bytes(((hr_bytes *)array->data)[i], ((const hr_bytes *)entry->values)[i]));
}

/* Runs an epoch, and compares each batch with its one record unless `records` is NULL. */
static hr_status run(const hr_config *config, hr_records *records, hr_error *err)
{
    hr_loader *loader;
    hr_batch *batch;
    hr_status status = HR_OK;
    HR_PASS(hr_loader_open(config, &loader, err));
    for (bool ended = false; !ended && (status = hr_loader_next(loader, &batch, err)) == HR_OK;) {
        const hr_record *record = NULL;
        if (records)
            REQUIRE_OK(hr_records_get(records, batch->step, &record, err), *err);
        for (size_t i = 0; record && i < record->entry_count; i++)
            compare(batch, &record->entries[i]);
        ended = batch->ends_epoch;
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
    return status;
}

static json_t *inspect(const char *yaml)
{
    hr_error err;
    char *json;
    hr_config *arguments = hr_config_new();
    REQUIRE_OK(hr_config_set(arguments, NULL, yaml, &err), err);
    REQUIRE_OK(hr_command_run(guessed, "inspect", arguments, &json, &err), err);
    hr_config_free(arguments);
    return parse_and_free_json(json);
}

static void follow_suggestion(void)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    json_t *result = inspect("{files: data, config: true}");
    yaml_print(out, result, 0);
    json_decref(result);
    fclose(out);
    for (const char *c = text; *c; c++)
        REQUIRE(*c == '\n' || ((uint8_t)*c >= ' ' && *c != 0x7f));
    hr_error err;
    hr_config *suggested = config_of(text);
    REQUIRE_OK(run(suggested, NULL, &err), err);
    hr_config_free(suggested);
    free(text);
}

void try_input(hr_bytes input)
{
    /* After a canonical record and after itself, in case the parser expects more of the same. */
    uint8_t *file = guarded_worker.alloc(NULL, sizeof SAMPLE_RECORD + 3 * (input.size + OVERHEAD));
    uint8_t *second = write_flat_frame(file, LITERAL(SAMPLE_RECORD));
    uint8_t *end = write_flat_frame(write_flat_frame(second, input), input);
    write_test_file("data", (hr_bytes){file, (size_t)(end - file)});

    hr_error err;
    hr_records *records;
    const hr_record *record;
    REQUIRE_OK(hr_records_open(mapped, &records, &err), err);
    accepted(run(mapped, records, &err), &err);
    REQUIRE_OK(hr_records_get(records, 1, &record, &err), err);
    bool is_example = record->is_example;
    hr_records_close(records);

    accepted(run(guessed, NULL, &err), &err);
    json_decref(inspect("{files: data, record: 1}"));
    if (!is_example)
        write_test_file("data", (hr_bytes){second, (size_t)(end - second)});
    follow_suggestion();
}

void prepare(void)
{
    mapped = config_of("{files: data, mode: eval, batch_size: 1, features: {"
                       "a: {type: int64, shape: -1}, b: {type: float32, shape: 2, default: 0}, "
                       "c: {type: bytes, shape: -1}, n: {type: int64, default: 0}, "
                       "raw: {type: uint16, shape: -1, raw: true}, "
                       "steps: {type: int64, shape: -1, sequence: true}, "
                       "words: {type: bytes, sequence: true, optional: true}}}");
    guessed = config_of("{files: data, mode: eval, pipeline: tfrecord}");
    add_seed(LITERAL(SAMPLE_RECORD));
}
