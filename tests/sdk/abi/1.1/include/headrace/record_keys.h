/* Since ABI 1.1. Helps a pipeline to find its keys in a record that it has peeked at. Each `record`
 * may be NULL, as when a pipeline is only described; the first of the usual keys is then chosen. */
#ifndef HEADRACE_RECORD_KEYS_H
#define HEADRACE_RECORD_KEYS_H

#include <headrace/params.h>

/* Returns the first of `keys` that `record` has, or NULL. */
static inline const char *hr_find_first_key(const hr_record *record, hr_texts keys)
{
    for (size_t i = 0; i < keys.count; i++)
        if (!record || hr_record_entry(record, keys.items[i]))
            return keys.items[i];
    return NULL;
}

/* If `*key`, the value of the parameter `param`, is NULL, sets it to the first of the two or more
 * `usual_keys` that `record` has. */
static inline hr_status hr_resolve_key(const hr_record *record, const char *param,
                                       hr_texts usual_keys, const char **key, hr_error *err)
{
    if (!*key)
        *key = hr_find_first_key(record, usual_keys);
    if (*key)
        return HR_OK;
    hr_error_set(err,
                 "%s: record %" PRId64 ": has neither '%s' nor '%s'; set `%s` to one of its keys:",
                 record->file, record->number, usual_keys.items[0], usual_keys.items[1], param);
    for (size_t i = 0; i < record->entry_count; i++)
        hr_error_append(err, "%s %s", i ? "," : "", record->entries[i].key);
    return HR_ERR_CONFIG;
}

/* Returns the first key K for which `record` also has K/bytes, as a Hugging Face image column does.
 */
static inline const char *hr_find_image_column(const hr_record *record)
{
    for (size_t i = 0; record && i < record->entry_count; i++) {
        char key[256];
        snprintf(key, sizeof key, "%s/bytes", record->entries[i].key);
        if (hr_record_entry(record, key))
            return record->entries[i].key;
    }
    return NULL;
}

/* As hr_resolve_key, for the parameter `image_key`. */
static inline hr_status hr_resolve_image_key(const hr_record *record, const char **key,
                                             hr_error *err)
{
    static const char *const keys[] = {"image", "image/encoded", "jpg", "jpeg", "png", "webp"};
    const hr_texts usual_keys = {keys, 2}, extensions = {keys + 2, HR_COUNT(keys) - 2};
    /* The samples of a WebDataset may differ in their image's extension. */
    if (!*key && !hr_find_first_key(record, usual_keys))
        *key = hr_find_first_key(record, extensions) ? "jpg;jpeg;png;webp"
                                                     : hr_find_image_column(record);
    return hr_resolve_key(record, "image_key", usual_keys, key, err);
}

#endif
