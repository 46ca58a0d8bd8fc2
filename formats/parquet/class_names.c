#include "class_names.h"

#include <jansson.h>

constexpr size_t MAX_JSON_SIZE = 4 << 20;

static const json_t *find_class_names(json_t *root)
{
    const json_t *found = nullptr;
    size_t found_count = 0;
    const char *key;
    json_t *feature;
    json_object_foreach (json_object_get(json_object_get(root, "info"), "features"), key, feature) {
        const char *type = json_string_value(json_object_get(feature, "_type"));
        if (!type || strcmp(type, "ClassLabel") != 0)
            continue;
        found = json_object_get(feature, "names");
        found_count++;
        if (strcmp(key, "label") == 0)
            return found;
    }
    return found_count == 1 ? found : nullptr;
}

hr_status parse_class_names(hr_bytes json, hr_worker *worker, hr_bytes *names, uint64_t *count,
                            hr_error *err)
{
    if (json.size == 0 || json.size > MAX_JSON_SIZE)
        return HR_OK;
    /* A string and its terminating zero are shorter than its JSON. */
    char *start = ALLOCATE_ARRAY(worker, char, json.size), *next = start;
    HR_NEED(start, err);
    json_t *root = json_loadb((const char *)json.data, json.size, 0, nullptr);
    const json_t *list = find_class_names(root);
    size_t index = 0;
    for (const char *name; (name = json_string_value(json_array_get(list, index))); index++)
        next = stpcpy(next, name) + 1;
    if (index == json_array_size(list)) {
        *names = (hr_bytes){(const uint8_t *)start, (size_t)(next - start)};
        *count = index;
    }
    json_decref(root);
    return HR_OK;
}
