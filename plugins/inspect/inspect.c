/* headrace inspect: what some files hold, with no schema. */
#include "record.h"
#include "suggest.h"

#include <headrace/plugin.h>

#include <stdlib.h>

constexpr int FLOAT_DIGITS = 9;

typedef struct inspect {
    hr_texts files;
    int64_t sample, top, record;
    bool config;
    const char *out;
} inspect;

static const hr_param inspect_params[] = {
    HR_PARAM(inspect, files, nullptr, "Files, globs, directories or URLs.",
             .flags = HR_REQUIRED | HR_POSITIONAL),
    HR_PARAM(inspect, sample, "20000",
             "Maximum number of records to read, evenly spread; 0 reads every one.", .min = 0,
             .max = INFINITY),
    HR_PARAM(inspect, top, "20", "Maximum number of values to list in a label's histogram.",
             .min = 0, .max = INFINITY),
    HR_PARAM(inspect, config, "false", "Prints only the config that reads the files."),
    HR_PARAM(inspect, record, nullptr, "Prints this record as JSON instead, counting from 0.",
             .min = 0, .max = INFINITY),
    HR_PARAM(inspect, out, nullptr,
             "With --record: directory to save its images and binary values in.", .flags = HR_PATH),
};

/* Returns one record from range `index` of `range_count` equal ranges. Its offset in the range is
 * pseudo-random, since a fixed stride could alias with labels that cycle. */
static int64_t select_record(int64_t index, int64_t range_count, int64_t total)
{
    int64_t length = total / range_count, longer = total % range_count;
    int64_t start = index * length + HR_MIN(index, longer);
    uint64_t scattered = (uint64_t)index * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return start + (int64_t)(scattered * (uint64_t)(length + (index < longer)) >> 32);
}

static hr_status read_sample(const inspect *self, hr_call *call, hr_records *records,
                             inferred_schema *schema, json_t *report, hr_error *err)
{
    static const char *const compressions[] = {
        [HR_PLAIN] = "none", [HR_GZIP] = "gzip", [HR_ZLIB] = "zlib"};
    const char *compression = nullptr;
    int64_t total = call->client->records_count(records), bad_count = 0;
    int64_t sample_count = self->sample ? HR_MIN(self->sample, total) : total;
    for (int64_t index = 0; index < sample_count; index++) {
        HR_PASS(call->progress(call, "inspecting", index, sample_count, err));
        const hr_record *record;
        hr_status status = call->client->records_get(
            records, select_record(index, sample_count, total), &record, err);
        if (status == HR_ERR_DATA) {
            if (++bad_count == sample_count)
                return status; /* no record is readable */
            if (bad_count == 1)
                call->note(call, "%s; `headrace verify` lists all bad records", err->message);
            continue;
        }
        HR_PASS(status);
        HR_PASS(add_record_to_schema(schema, record, err));
        const char *record_compression = (size_t)record->compression < HR_COUNT(compressions)
                                             ? compressions[record->compression]
                                             : "internal";
        compression =
            compression && compression != record_compression ? "mixed" : record_compression;
    }
    if (sample_count < total)
        call->note(call, "read %" PRId64 " of %" PRId64 " records; --sample 0 reads all",
                   sample_count, total);
    json_t *counts =
        json_pack("{sI sI so* ss*}", "records", (json_int_t)total, "read", (json_int_t)sample_count,
                  "bad", bad_count ? json_integer(bad_count) : nullptr, "compression", compression);
    HR_NEED(json_object_update_new(report, counts) == 0, err);
    return HR_OK;
}

static hr_status report_schema(const inspect *self, hr_call *call, const inferred_schema *schema,
                               json_t *report, hr_error *err)
{
    json_auto_t *config = suggest_config(schema, self->files, call);
    if (self->config) {
        json_object_clear(report);
        HR_NEED(json_object_update(report, config) == 0, err);
        return HR_OK;
    }
    HR_PASS(add_schema_to_report(schema, self->top, report, err));
    HR_NEED(json_object_set(report, "config", config) == 0, err);
    return HR_OK;
}

static hr_status report_dataset(const inspect *self, hr_call *call, hr_records *records,
                                json_t *report, hr_error *err)
{
    inferred_schema schema = {make_content_detector(call)};
    hr_status status = read_sample(self, call, records, &schema, report, err);
    if (status == HR_OK)
        status = report_schema(self, call, &schema, report, err);
    free_schema(&schema);
    return status;
}

static hr_status report_one_record(const inspect *self, hr_call *call, hr_records *records,
                                   json_t *report, hr_error *err)
{
    const hr_record *record;
    HR_PASS(call->client->records_get(records, self->record, &record, err));
    HR_PASS(report_record(record, self->record, self->out, call, report, err));
    char *text = json_dumps(report, JSON_REAL_PRECISION(FLOAT_DIGITS));
    HR_NEED(text, err);
    call->report(call, HR_ARG("text", text));
    free(text);
    return HR_OK;
}

static hr_status open_files(hr_call *call, hr_texts files, bool skips_errors, hr_records **records,
                            hr_error *err)
{
    const hr_client *client = call->client;
    hr_config *config = client->config_copy(call->config);
    HR_NEED(config, err);
    hr_status status = client->config_set_text(config, "files", files.items, files.count, err);
    if (status == HR_OK && skips_errors)
        status = client->config_set(config, "on_error", "skip", err);
    if (status == HR_OK)
        status = client->records_open(config, records, err);
    client->config_free(config);
    return status;
}

/* Fails if `file` is damaged before its first record, since the damage counts as one bad record. */
static hr_status require_readable(hr_call *call, const char *file, hr_error *err)
{
    hr_records *records;
    const hr_record *record;
    HR_PASS(open_files(call, (hr_texts){&file, 1}, true, &records, err));
    hr_status status = call->client->records_count(records) == 1
                           ? call->client->records_get(records, 0, &record, err)
                           : HR_OK;
    call->client->records_close(records);
    return status;
}

/* The records before the damage in a file can still be shown, if there are any. */
static hr_status open_records(const inspect *self, hr_call *call, hr_records **records,
                              hr_error *err)
{
    hr_status status = open_files(call, self->files, false, records, err);
    if (status != HR_ERR_DATA)
        return status;
    const hr_error damage = *err;
    for (size_t i = 0; i < self->files.count; i++)
        HR_PASS(require_readable(call, self->files.items[i], err));
    call->note(call, "%s", damage.message);
    return open_files(call, self->files, true, records, err);
}

static hr_status inspect_run(void *state, hr_call *call, hr_error *err)
{
    const inspect *self = state;
    bool shows_one_record = self->record != HR_UNSET;
    if (self->out && !shows_one_record)
        return hr_fail(err, HR_ERR_CONFIG, "--out saves the values of one record: give --record");
    if (self->config && shows_one_record)
        return hr_fail(err, HR_ERR_CONFIG, "give either --config or --record");

    json_auto_t *report = json_object();
    HR_NEED(report, err);
    hr_records *records;
    HR_PASS(open_records(self, call, &records, err));
    hr_status status =
        (shows_one_record ? report_one_record : report_dataset)(self, call, records, report, err);
    call->client->records_close(records);
    HR_PASS(status);

    char *json = json_dumps(report, 0);
    HR_NEED(json, err);
    call->report_json(call, json);
    free(json);
    return HR_OK;
}

static const hr_command inspect_command = {
    .struct_size = sizeof(hr_command),
    .name = "inspect",
    .help =
        "Shows what some files hold: keys, types, images, labels, and a config that reads them.",
    .self_size = sizeof(inspect),
    .params = HR_PARAMS(inspect_params),
    .run = inspect_run,
};

HR_PLUGIN(.name = "inspect", .version = HR_VERSION,
          .commands = HR_LIST(hr_command, &inspect_command));
