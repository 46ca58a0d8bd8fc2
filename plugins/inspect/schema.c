#include "schema.h"

#include <headrace/numbers.h>

#include <stdlib.h>

constexpr int MAX_LABELS = 100000;
constexpr int MAX_LABEL_SIZE = 100;
constexpr int MAX_COMPONENTS = 64;

static void extend_range(range *self, int64_t value)
{
    self->low = self->known ? HR_MIN(self->low, value) : value;
    self->high = self->known ? HR_MAX(self->high, value) : value;
    self->known = true;
}

static bool is_label_key(const char *key)
{
    static const char *const words[] = {"label", "class", "categor", "synset", "target"};
    for (size_t i = 0; i < HR_COUNT(words); i++)
        if (strcasestr(key, words[i]))
            return true;
    return false;
}

static hr_status find_key(inferred_schema *self, const hr_entry *entry, key_statistics **key,
                          hr_error *err)
{
    json_t **key_indices = &self->key_indices[entry->sequence];
    HR_NEED(*key_indices || (*key_indices = json_object()), err);
    json_t *index = json_object_get(*key_indices, entry->key);
    if (index) {
        *key = &self->keys[json_integer_value(index)];
        return HR_OK;
    }

    size_t count = self->key_count;
    if ((count & (count - 1)) == 0) { /* the capacity doubles at each power of two */
        key_statistics *more = reallocarray(self->keys, 2 * count + 1, sizeof *more);
        HR_NEED(more, err);
        self->keys = more;
    }
    *key = &self->keys[self->key_count++];
    **key = (key_statistics){.key = strdup(entry->key),
                             .sequence = entry->sequence,
                             .low = INFINITY,
                             .high = -INFINITY,
                             .formats = json_object(),
                             .labels = is_label_key(entry->key) ? json_object() : nullptr};
    HR_NEED((*key)->key && (*key)->formats, err);
    index = json_integer((json_int_t)count);
    HR_NEED(json_object_set_new_nocheck(*key_indices, entry->key, index) == 0, err);
    return HR_OK;
}

static hr_status increment_count(json_t *counts, const char *name, size_t size, hr_error *err)
{
    json_t *count = json_object_getn(counts, name, size);
    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        HR_NEED(json_object_setn_new(counts, name, size, json_integer(1)) == 0, err);
    return HR_OK;
}

/* `name` is nullptr for a value that cannot be a label, which ends the histogram of the key. */
static hr_status add_label(key_statistics *key, const char *name, size_t size, hr_error *err)
{
    if (name && size <= MAX_LABEL_SIZE && json_object_size(key->labels) <= MAX_LABELS)
        return increment_count(key->labels, name, size, err);
    json_decref(key->labels);
    key->labels = nullptr;
    return HR_OK;
}

static hr_status add_integer(key_statistics *key, int64_t value, hr_error *err)
{
    extend_range(&key->integers, value);
    if (!key->labels)
        return HR_OK;
    char name[24];
    return add_label(key, name, (size_t)snprintf(name, sizeof name, "%" PRId64, value), err);
}

static void add_float(key_statistics *key, float value)
{
    if (isfinite(value)) {
        key->low = HR_MIN(key->low, value);
        key->high = HR_MAX(key->high, value);
    } else {
        key->not_finite++;
    }
}

static void add_tensor(tensor_statistics *statistics, const hr_tensor_proto *tensor)
{
    if (statistics->count++ == 0)
        *statistics = (tensor_statistics){1, tensor->dtype, tensor->shape};
    if (statistics->dtype != tensor->dtype || statistics->shape.rank != tensor->shape.rank)
        statistics->dtype = HR_ANY;
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        if (statistics->shape.dims[axis] != tensor->shape.dims[axis])
            statistics->shape.dims[axis] = -1;
}

static hr_status add_string(key_statistics *key, const content_detector *detector, hr_bytes bytes,
                            hr_error *err)
{
    content found = detect_content(detector, bytes);
    key->strings++;
    extend_range(&key->sizes, (int64_t)bytes.size);
    if (found.is_tensor)
        add_tensor(&key->tensors, &found.tensor);
    if (found.is_image) {
        key->images++;
        extend_range(&key->widths, found.header.width);
        extend_range(&key->heights, found.header.height);
        extend_range(&key->channels, found.header.channels);
    }
    const char *text = bytes.size ? (const char *)bytes.data : "";
    if (key->labels)
        HR_PASS(add_label(key, found.is_text ? text : nullptr, bytes.size, err));
    return increment_count(key->formats, found.format, strlen(found.format), err);
}

static bool has_components(const key_statistics *key)
{
    return key->values.low == key->values.high && key->values.low > 1 &&
           key->values.low <= MAX_COMPONENTS;
}

static hr_status add_numbers(key_statistics *key, const hr_entry *entry, hr_error *err)
{
    if (has_components(key) && !key->components) {
        HR_NEED(key->components = calloc((size_t)key->values.low, sizeof(distribution)), err);
        key->component_count = (size_t)key->values.low;
    }
    for (size_t i = 0; i < entry->count; i++) {
        const double value = hr_number_at(entry->dtype, entry->values, i);
        HR_PASS(add_to_distribution(&key->numbers, value, err));
        if (has_components(key))
            HR_PASS(add_to_distribution(&key->components[i % key->component_count], value, err));
    }
    return HR_OK;
}

static hr_status add_entry(key_statistics *key, const content_detector *detector,
                           const hr_entry *entry, hr_error *err)
{
    if (entry->dtype == HR_ANY && !entry->sequence)
        return HR_OK; /* a feature with no kind parses as an absent one */
    key->records++;
    if (entry->dtype != HR_ANY)
        key->types |= 1u << entry->dtype;
    extend_range(entry->sequence ? &key->steps : &key->values,
                 (int64_t)(entry->sequence ? entry->steps : entry->count));
    for (size_t step = 0; entry->sequence && step < entry->steps; step++)
        extend_range(&key->values, entry->step_lengths[step]);
    if (entry->dtype == HR_FLOAT32 || entry->dtype == HR_INT64)
        HR_PASS(add_numbers(key, entry, err));

    for (size_t i = 0; i < entry->count; i++) {
        if (entry->dtype == HR_FLOAT32)
            add_float(key, ((const float *)entry->values)[i]);
        else if (entry->dtype == HR_INT64)
            HR_PASS(add_integer(key, ((const int64_t *)entry->values)[i], err));
        else
            HR_PASS(add_string(key, detector, ((const hr_bytes *)entry->values)[i], err));
    }
    return HR_OK;
}

hr_status add_record_to_schema(inferred_schema *self, const hr_record *record, hr_error *err)
{
    ++*(record->is_example ? &self->examples : &self->others);
    extend_range(&self->record_sizes, (int64_t)record->payload.size);
    if (!record->is_example) {
        content payload = detect_content(&self->detector, record->payload);
        if (payload.is_tensor)
            add_tensor(&self->payload_tensors, &payload.tensor);
    }
    for (size_t i = 0; i < record->entry_count; i++) {
        key_statistics *key;
        HR_PASS(find_key(self, &record->entries[i], &key, err));
        HR_PASS(add_entry(key, &self->detector, &record->entries[i], err));
    }
    return HR_OK;
}

void free_schema(inferred_schema *self)
{
    for (size_t i = 0; i < self->key_count; i++) {
        free(self->keys[i].key);
        json_decref(self->keys[i].formats);
        json_decref(self->keys[i].labels);
        free_distribution(&self->keys[i].numbers);
        for (size_t k = 0; k < self->keys[i].component_count; k++)
            free_distribution(&self->keys[i].components[k]);
        free(self->keys[i].components);
    }
    free(self->keys);
    json_decref(self->key_indices[0]);
    json_decref(self->key_indices[1]);
}

hr_dtype get_key_dtype(const key_statistics *key)
{
    return __builtin_popcount(key->types) == 1 ? __builtin_ctz(key->types) : HR_ANY;
}

/* nullptr for an empty range, which json_pack's "o*" leaves out. */
static json_t *range_to_json(range self)
{
    return self.known ? json_pack("[II]", (json_int_t)self.low, (json_int_t)self.high) : nullptr;
}

static json_t *types_to_json(const key_statistics *key)
{
    char names[64] = "";
    for (hr_dtype dtype = 0; dtype <= HR_BYTES; dtype++)
        if (key->types >> dtype & 1)
            sprintf(names + strlen(names), "%s%s", *names ? " or " : "", hr_dtype_name(dtype));
    return json_string(*names ? names : "none");
}

typedef struct label {
    const char *name;
    json_int_t count;
} label;

static int compare_by_count_descending(const void *first, const void *second)
{
    const label *a = first, *b = second;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strverscmp(a->name, b->name);
}

static json_t *histogram_to_json(json_t *counts, int64_t top)
{
    size_t distinct = json_object_size(counts), used = 0;
    label *labels = distinct ? calloc(distinct, sizeof *labels) : nullptr;
    if (!labels)
        return nullptr;
    const char *name;
    json_t *count;
    json_object_foreach (counts, name, count)
        labels[used++] = (label){name, json_integer_value(count)};
    qsort(labels, distinct, sizeof *labels, compare_by_count_descending);

    json_t *most_frequent = json_object();
    for (size_t i = 0; i < HR_MIN(distinct, (size_t)top); i++)
        json_object_set_new(most_frequent, labels[i].name, json_integer(labels[i].count));
    json_int_t min_count = labels[distinct - 1].count;
    free(labels);
    return json_pack("{sI sI so}", "distinct", (json_int_t)distinct, "fewest", min_count,
                     "commonest", most_frequent);
}

static json_t *key_to_json(const inferred_schema *self, const key_statistics *key, int64_t top)
{
    /* Rounded down, so that 1 means all. */
    double fraction = floor(1e4 * (double)key->records / (double)self->examples) / 1e4;
    json_t *numbers = key->low <= key->high
                          ? json_pack("[oo]", float_to_json(key->low), float_to_json(key->high))
                          : range_to_json(key->integers);
    /* clang-format off */
    return json_pack("{so sf so* so* so* so* so* sO* so* so* so* so*}",
                     "type", types_to_json(key),
                     "share", fraction,
                     "steps", range_to_json(key->steps),
                     "length", range_to_json(key->values),
                     "range", numbers,
                     "not_finite", key->not_finite ? json_integer(key->not_finite) : nullptr,
                     "bytes", range_to_json(key->sizes),
                     "formats", key->strings ? key->formats : nullptr,
                     "height", range_to_json(key->heights),
                     "width", range_to_json(key->widths),
                     "channels", range_to_json(key->channels),
                     "labels", histogram_to_json(key->labels, top));
    /* clang-format on */
}

static json_t *numbers_to_json(const key_statistics *key)
{
    json_t *json = distributions_to_json(&key->numbers, 1);
    if (has_components(key))
        json_object_set_new(json, "components",
                            distributions_to_json(key->components, key->component_count));
    return json;
}

hr_status add_schema_to_report(const inferred_schema *self, int64_t top, json_t *report,
                               hr_error *err)
{
    json_auto_t *features = json_object(), *lists = json_object();
    json_auto_t *numbers = json_object(), *list_numbers = json_object();
    for (size_t i = 0; i < self->key_count; i++) {
        const key_statistics *key = &self->keys[i];
        json_auto_t *name = name_to_json(key->key);
        HR_NEED(json_object_set_new(key->sequence ? lists : features, json_string_value(name),
                                    key_to_json(self, key, top)) == 0,
                err);
        if (key->numbers.count > 0)
            HR_NEED(json_object_set_new(key->sequence ? list_numbers : numbers,
                                        json_string_value(name), numbers_to_json(key)) == 0,
                    err);
    }
    json_t *statistics =
        json_pack("{so* so* sO sO* sO* sO*}", "not_examples",
                  self->others ? json_integer(self->others) : nullptr, "record_bytes",
                  range_to_json(self->record_sizes), "features", features, "feature_lists",
                  json_object_size(lists) ? lists : nullptr, "statistics",
                  json_object_size(numbers) ? numbers : nullptr, "feature_list_statistics",
                  json_object_size(list_numbers) ? list_numbers : nullptr);
    HR_NEED(json_object_update_new(report, statistics) == 0, err);
    return HR_OK;
}
