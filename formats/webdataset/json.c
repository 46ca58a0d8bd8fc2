#include "json.h"

#include <jansson.h>
#include <math.h>

constexpr size_t MAX_JSON_SIZE = 4 << 20;
constexpr size_t MAX_KEY_COUNT = 4096;
constexpr size_t MAX_PATH_SIZE = 512;

typedef struct flattener {
    json_t *values_by_path; /* arrays of scalars */
    char path[MAX_PATH_SIZE];
} flattener;

static hr_status find_values(flattener *self, size_t path_length, json_t **values, hr_error *err)
{
    *values = json_object_getn(self->values_by_path, self->path, path_length);
    if (*values)
        return HR_OK;
    if (json_object_size(self->values_by_path) == MAX_KEY_COUNT)
        return hr_fail(err, HR_ERR_DATA, "the JSON has more than %zu keys", MAX_KEY_COUNT);
    *values = json_array();
    HR_NEED(!json_object_setn_new_nocheck(self->values_by_path, self->path, path_length, *values),
            err);
    return HR_OK;
}

/* `values` is the array of the current path, or nullptr if it has not been looked up. */
static hr_status flatten_value(flattener *self, json_t *value, size_t path_length, json_t **values,
                               hr_error *err)
{
    if (json_is_object(value)) {
        const char *key;
        json_t *member;
        json_object_foreach (value, key, member) {
            size_t capacity = sizeof self->path - path_length;
            size_t length = (size_t)snprintf(self->path + path_length, capacity, "/%s", key);
            if (length >= capacity)
                return hr_fail(err, HR_ERR_DATA, "a path of JSON keys has more than %zu bytes",
                               MAX_PATH_SIZE - 1);
            HR_PASS(flatten_value(self, member, path_length + length, &(json_t *){nullptr}, err));
        }
        return HR_OK;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        HR_PASS(flatten_value(self, json_array_get(value, i), path_length, values, err));
    if (json_is_array(value))
        return HR_OK;
    if (!*values)
        HR_PASS(find_values(self, path_length, values, err));
    HR_NEED(json_array_append(*values, value) == 0, err);
    return HR_OK;
}

/* Returns HR_ANY for a single null. */
static hr_dtype find_common_dtype(const json_t *values)
{
    hr_dtype dtype = HR_INT64;
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        if (json_is_string(value))
            return HR_BYTES;
        if (json_is_real(value) || json_is_null(value))
            dtype = HR_FLOAT32;
    }
    return json_array_size(values) == 1 && json_is_null(json_array_get(values, 0)) ? HR_ANY : dtype;
}

static hr_status convert_to_bytes(const json_t *value, hr_worker *worker, hr_bytes *out,
                                  hr_error *err)
{
    char number[32] = "";
    hr_bytes text = {(const uint8_t *)number};
    if (json_is_string(value))
        text = (hr_bytes){(const uint8_t *)json_string_value(value), json_string_length(value)};
    else if (!json_is_null(value))
        text.size = json_dumpb(value, number, sizeof number, JSON_ENCODE_ANY);
    void *copy = worker->alloc(worker, text.size);
    HR_NEED(copy, err);
    *out = (hr_bytes){memcpy(copy, text.data, text.size), text.size};
    return HR_OK;
}

static hr_status make_entry(const char *path, const json_t *values, hr_worker *worker,
                            hr_entry *entry, hr_error *err)
{
    char *key = worker->alloc(worker, strlen(path) + 1);
    HR_NEED(key, err);
    *entry = (hr_entry){memcpy(key, path, strlen(path) + 1), find_common_dtype(values)};
    if (entry->dtype == HR_ANY)
        return HR_OK;
    entry->count = json_array_size(values);
    void *out = worker->alloc(worker, entry->count * hr_dtype_size(entry->dtype));
    HR_NEED(entry->values = out, err);
    for (size_t i = 0; i < entry->count; i++) {
        const json_t *value = json_array_get(values, i);
        if (entry->dtype == HR_BYTES)
            HR_PASS(convert_to_bytes(value, worker, (hr_bytes *)out + i, err));
        else if (entry->dtype == HR_INT64)
            ((int64_t *)out)[i] = json_is_true(value) ? 1 : json_integer_value(value);
        else
            ((float *)out)[i] = json_is_null(value)   ? NAN
                                : json_is_true(value) ? 1
                                                      : (float)json_number_value(value);
    }
    return HR_OK;
}

static hr_status make_entries(json_t *values_by_path, hr_worker *worker, hr_entry **entries,
                              size_t *count, hr_error *err)
{
    const char *path;
    json_t *values;
    *entries = worker->alloc(worker, json_object_size(values_by_path) * sizeof **entries);
    HR_NEED(*entries, err);
    json_object_foreach (values_by_path, path, values) {
        HR_PASS(make_entry(path, values, worker, &(*entries)[(*count)++], err));
    }
    return HR_OK;
}

hr_status list_json_entries(hr_bytes text, const char *prefix, hr_worker *worker,
                            hr_entry **entries, size_t *count, hr_error *err)
{
    *count = 0;
    if (text.size > MAX_JSON_SIZE || strlen(prefix) >= MAX_PATH_SIZE)
        return hr_fail(err, HR_ERR_DATA,
                       "the JSON has more than %zu bytes, or its name has more than %zu",
                       MAX_JSON_SIZE, MAX_PATH_SIZE - 1);
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = (hr_bytes){text.data + 3, text.size - 3};
    json_error_t cause;
    json_t *root = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, &cause);
    if (!root)
        return hr_fail(err, HR_ERR_DATA, "invalid JSON at byte %d: %s", cause.position, cause.text);
    flattener self = {json_object()};
    size_t length = (size_t)snprintf(self.path, sizeof self.path, "%s", prefix);
    hr_status status = flatten_value(&self, root, length, &(json_t *){nullptr}, err);
    /* The values outside all objects have no name, and `prefix` is the member's bytes. */
    json_object_del(self.values_by_path, prefix);
    if (status == HR_OK)
        status = make_entries(self.values_by_path, worker, entries, count, err);
    json_decref(self.values_by_path);
    json_decref(root);
    return status;
}
