#include "record.h"

#include <ctype.h>
#include <limits.h>

constexpr int SHOWN_BYTES = 32;

typedef struct record_reporter {
    hr_call *call;
    content_detector detector;
    const char *output_directory;
    int64_t number;
} record_reporter;

static hr_status save_value(const record_reporter *self, const hr_entry *entry, size_t i,
                            const content *found, json_t *summary, hr_error *err)
{
    char extension[16], path[PATH_MAX + 1];
    snprintf(extension, sizeof extension, "%s", found->codec ? found->codec->name : "bin");
    for (char *c = extension; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (snprintf(path, sizeof path, "%s/%05" PRId64 "-%s+%s%zu.%s", self->output_directory,
                 self->number, hr_file_name_of(entry->key).text, entry->sequence ? "step" : "", i,
                 extension) >= PATH_MAX)
        return hr_fail(err, HR_ERR_IO, "%s: the path is too long", self->output_directory);
    HR_PASS(self->call->client->write_file(path, (const hr_bytes *)entry->values + i, 1, err));
    HR_NEED(json_object_set_new(summary, "file", name_to_json(path)) == 0, err);
    return HR_OK;
}

static json_t *summarize_bytes(hr_bytes bytes, const content *found)
{
    if (found->is_image)
        return json_pack("{ss sI si si si}", "format", found->format, "bytes",
                         (json_int_t)bytes.size, "height", found->header.height, "width",
                         found->header.width, "channels", found->header.channels);
    if (found->is_tensor)
        return json_pack("{ss sI ss so}", "format", found->format, "bytes", (json_int_t)bytes.size,
                         "dtype", hr_dtype_name(found->tensor.dtype), "shape",
                         shape_to_json(&found->tensor.shape));
    char hex[2 * SHOWN_BYTES + 1] = "";
    for (size_t i = 0; i < HR_MIN(bytes.size, SHOWN_BYTES); i++)
        sprintf(hex + 2 * i, "%02x", bytes.data[i]);
    return json_pack("{ss sI ss}", "format", found->format, "bytes", (json_int_t)bytes.size,
                     "starts_with", hex);
}

static hr_status append_value(const record_reporter *self, const hr_entry *entry, size_t i,
                              json_t *list, hr_error *err)
{
    json_auto_t *value = nullptr;
    if (entry->dtype == HR_INT64) {
        value = json_integer(((const int64_t *)entry->values)[i]);
    } else if (entry->dtype == HR_FLOAT32) {
        value = float_to_json(((const float *)entry->values)[i]);
    } else {
        hr_bytes bytes = ((const hr_bytes *)entry->values)[i];
        content found = detect_content(&self->detector, bytes);
        value = found.is_text ? json_stringn(bytes.size ? (const char *)bytes.data : "", bytes.size)
                              : summarize_bytes(bytes, &found);
        if (self->output_directory && !found.is_text)
            HR_PASS(save_value(self, entry, i, &found, value, err));
    }
    HR_NEED(json_array_append(list, value) == 0, err);
    return HR_OK;
}

/* Sets a list of the entry's values or, for a sequence, a list of such lists. */
static hr_status set_entry(const record_reporter *self, const hr_entry *entry, json_t *object,
                           hr_error *err)
{
    json_auto_t *name = name_to_json(entry->key), *list = json_array();
    HR_NEED(json_object_set(object, json_string_value(name), list) == 0, err);
    size_t next = 0;
    for (size_t step = 0; entry->sequence && step < entry->steps; step++) {
        json_t *values = json_array();
        HR_NEED(json_array_append_new(list, values) == 0, err);
        for (int64_t i = 0; i < entry->step_lengths[step]; i++)
            HR_PASS(append_value(self, entry, next++, values, err));
    }
    while (next < entry->count)
        HR_PASS(append_value(self, entry, next++, list, err));
    return HR_OK;
}

hr_status report_record(const hr_record *record, int64_t number, const char *output_directory,
                        hr_call *call, json_t *report, hr_error *err)
{
    record_reporter self = {call, make_content_detector(call), output_directory, number};
    json_auto_t *features = json_object(), *lists = json_object();
    for (size_t i = 0; i < record->entry_count; i++) {
        const hr_entry *entry = &record->entries[i];
        HR_PASS(set_entry(&self, entry, entry->sequence ? lists : features, err));
    }
    json_t *all =
        json_pack("{so sI sO* sO*}", "file", name_to_json(record->file), "number_in_file",
                  (json_int_t)record->number, "features", record->is_example ? features : nullptr,
                  "feature_lists", json_object_size(lists) ? lists : nullptr);
    HR_NEED(json_object_update_new(report, all) == 0, err);
    hr_entry payload = {"payload", HR_BYTES, .values = &record->payload, .count = 1};
    return record->is_example ? HR_OK : set_entry(&self, &payload, report, err);
}
