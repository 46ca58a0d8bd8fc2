#include "entries.h"

#include "example.h"

#include <stdlib.h>

static hr_status decode_sequence(hr_worker *worker, hr_bytes encoded, hr_entry *entry,
                                 hr_error *err)
{
    value_list *steps;
    HR_PASS(decode_feature_list(worker, encoded, &steps, &entry->steps, err));
    int64_t *lengths = worker->alloc(worker, entry->steps * sizeof *lengths);
    HR_NEED(entry->step_lengths = lengths, err);
    entry->dtype = HR_ANY;
    for (size_t i = 0; i < entry->steps; i++) {
        if (entry->dtype == HR_ANY)
            entry->dtype = steps[i].dtype;
        if (steps[i].dtype != HR_ANY && steps[i].dtype != entry->dtype)
            return hr_fail(err, HR_ERR_DATA, "step %zu: holds %s, but an earlier step holds %s", i,
                           hr_dtype_name(steps[i].dtype), hr_dtype_name(entry->dtype));
        lengths[i] = (int64_t)steps[i].count;
        entry->count += steps[i].count;
    }
    size_t element_size = entry->count ? hr_dtype_size(entry->dtype) : 0;
    uint8_t *out = worker->alloc(worker, entry->count * element_size);
    HR_NEED(entry->values = out, err);
    for (size_t i = 0; i < entry->steps; i++)
        out = mempcpy(out, steps[i].values, steps[i].count * element_size);
    return HR_OK;
}

hr_status decode_entry(hr_worker *worker, hr_bytes encoded, hr_entry *entry, hr_error *err)
{
    if (entry->sequence)
        return decode_sequence(worker, encoded, entry, err);
    value_list list;
    HR_PASS(decode_feature(worker, encoded, &list, err));
    *entry = (hr_entry){entry->key, list.dtype, false, list.values, list.count};
    return HR_OK;
}

typedef struct sort_key {
    const char *key;
    size_t index;
} sort_key;

static int compare_sort_keys(const void *a, const void *b)
{
    const sort_key *left = a, *right = b;
    int order = strcmp(left->key, right->key);
    return order ? order : left->index < right->index ? -1 : 1;
}

/* A message that nests Examples, such as TF-Ranking's ExampleListWithContext, parses as an Example
 * whose entries have no value and whose keys are themselves encoded entries. */
static bool is_nested_example(wire_entry entry)
{
    hr_bytes key, value;
    return entry.value.size == 0 && read_field(&entry.key, FIELD_1, &key) &&
           read_field(&entry.key, FIELD_2, &value) && entry.key.size == 0;
}

/* Appends the entries in the order of their keys. Of several with one key, the last wins. */
static hr_status append_entries(hr_worker *worker, entry_list source, bool is_sequence,
                                hr_entry *entries, size_t *count, hr_error *err)
{
    sort_key *order = worker->alloc(worker, source.count * sizeof *order);
    HR_NEED(order, err);
    for (size_t i = 0; i < source.count; i++) {
        hr_bytes key = source.items[i].key;
        if (memchr(key.data, 0, key.size) || is_nested_example(source.items[i]))
            return HR_ERR_DATA;
        char *copy = worker->alloc(worker, key.size + 1);
        HR_NEED(copy, err);
        *(char *)mempcpy(copy, key.data, key.size) = 0;
        order[i] = (sort_key){copy, i};
    }
    qsort(order, source.count, sizeof *order, compare_sort_keys);
    for (size_t i = 0; i < source.count; i++) {
        if (i + 1 < source.count && strcmp(order[i].key, order[i + 1].key) == 0)
            continue;
        hr_entry *entry = &entries[(*count)++];
        *entry = (hr_entry){order[i].key, .sequence = is_sequence};
        HR_PASS(decode_entry(worker, source.items[order[i].index].value, entry, err));
    }
    return HR_OK;
}

/* Returns HR_ERR_DATA if the payload is not an Example. */
static hr_status decode_all_entries(hr_record *record, hr_worker *worker, hr_error *err)
{
    example parts;
    HR_PASS(split_example(worker, record->payload, &parts, err));
    size_t max_count = parts.context.count + parts.lists.count;
    /* Almost any message parses as an Example with unknown fields and no features. */
    if (max_count == 0 && parts.has_unknown_fields)
        return HR_ERR_DATA;
    hr_entry *entries = worker->alloc(worker, max_count * sizeof *entries);
    HR_NEED(record->entries = entries, err);
    HR_PASS(append_entries(worker, parts.context, false, entries, &record->entry_count, err));
    return append_entries(worker, parts.lists, true, entries, &record->entry_count, err);
}

hr_status list_example_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                               hr_error *err)
{
    record->entry_count = 0;
    hr_status status = decode_all_entries(record, worker, err);
    record->is_example = status == HR_OK;
    if (!record->is_example)
        record->entry_count = 0;
    return status == HR_ERR_DATA ? HR_OK : status;
}
