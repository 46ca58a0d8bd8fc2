/* index and verify: one pass over all records, with or without a pipeline. */
#include "commands.h"
#include "results.h"

typedef struct scan_options {
    hr_texts files;
} scan_options;

static const hr_param scan_params[] = {
    HR_PARAM(scan_options, files, nullptr, "Record files: paths, globs, directories or name@N.",
             .flags = HR_POSITIONAL),
};

typedef hr_status (*scan_function)(const hr_config *config, char **json, hr_error *err);

static hr_status run_scan(const scan_options *self, hr_call *call, scan_function run,
                          json_t **result, hr_error *err)
{
    hr_config *config = hr_config_copy(call->config);
    HR_NEED(config, err);
    char *json = nullptr;
    hr_status status = HR_OK;
    if (self->files.count > 0)
        status = hr_config_set_text(config, "files", self->files.items, self->files.count, err);
    if (status == HR_OK)
        status = run(config, &json, err);
    hr_config_free(config);
    HR_PASS(status);
    HR_NEED(*result = result_parse(json), err);
    return HR_OK;
}

static hr_status run_index(void *self, hr_call *call, hr_error *err)
{
    json_t *result;
    HR_PASS(run_scan(self, call, hr_index, &result, err));
    return result_show(result, nullptr, err);
}

const hr_command index_command = {
    .struct_size = sizeof(hr_command),
    .name = "index",
    .help =
        "Indexes the files ahead of time and, given a pipeline, stores what speeds its stages up.",
    .self_size = sizeof(scan_options),
    .params = HR_PARAMS(scan_params),
    .takes_pipeline = true,
    .run = run_index,
};

static void print_bad_records(FILE *out, json_t *result)
{
    json_t *bad = json_object_get(result, "bad"), *record;
    size_t i;
    json_array_foreach (bad, i, record)
        fprintf(out, "%s: record %.0f: %s\n", get_string(record, "file"),
                get_number(record, "record"), get_string(record, "error"));
    fprintf(out, "%.0f records in %.0f files: %zu bad\n", get_number(result, "records"),
            get_number(result, "files"), json_array_size(bad));
}

static hr_status run_verify(void *self, hr_call *call, hr_error *err)
{
    json_t *result;
    HR_PASS(run_scan(self, call, hr_verify, &result, err));
    bool bad = json_array_size(json_object_get(result, "bad")) > 0;
    HR_PASS(result_show(result, print_bad_records, err));
    return bad ? hr_fail(err, HR_ERR_DATA, "some records are bad") : HR_OK;
}

const hr_command verify_command = {
    .struct_size = sizeof(hr_command),
    .name = "verify",
    .help =
        "Checks every record, through the whole pipeline if one is given, and lists the bad ones.",
    .self_size = sizeof(scan_options),
    .params = HR_PARAMS(scan_params),
    .takes_pipeline = true,
    .run = run_verify,
};
