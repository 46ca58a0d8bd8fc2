#include "dataset/parse.h"

#include "base/text.h"

typedef struct parse_request {
    hr_parse_request api;
    const feature_map *map;
    record_location location;
} parse_request;

/* The values of a feature, or of one step of a sequence. */
typedef struct value_list {
    hr_dtype dtype; /* HR_ANY if there is no type */
    const void *values;
    size_t count;
} value_list;

static const max_align_t no_values;

/* ---- From an entry to a value ---- */

/* Reinterprets the byte string that holds a raw array. */
static hr_status unwrap_raw(const feature *f, arena *a, value_list *list, hr_error *err)
{
    if (list->count > 1)
        return hr_fail(err, HR_ERR_DATA, "holds %zu byte strings; a raw array is one", list->count);
    hr_bytes raw = *(const hr_bytes *)list->values;
    size_t element_size = hr_dtype_size(f->def.dtype);
    size_t row_size = element_size * (size_t)f->row_value_count;
    if (f->is_ragged ? raw.size % row_size != 0 : raw.size != row_size)
        return hr_fail(err, HR_ERR_DATA, "holds %zu bytes, but %s %s takes %s%zu", raw.size,
                       hr_dtype_name(f->def.dtype), hr_shape_format(&f->def.shape).text,
                       f->is_ragged ? "a multiple of " : "", row_size);
    for (size_t i = 0; f->def.dtype == HR_BOOL && i < raw.size; i++)
        if (raw.data[i] > 1)
            return hr_fail(err, HR_ERR_DATA, "holds the byte %d, which is no bool", raw.data[i]);
    const void *aligned =
        (uintptr_t)raw.data % element_size ? arena_copy(a, raw.data, raw.size) : raw.data;
    HR_NEED(aligned, err);
    *list = (value_list){f->def.dtype, aligned, raw.size / element_size};
    return HR_OK;
}

/* Checks the type and the count of some values, and returns the size of a ragged first axis. */
static hr_status count_rows(const feature *f, arena *a, value_list *list, int64_t *row_count,
                            hr_error *err)
{
    hr_dtype stored_dtype = f->def.raw ? HR_BYTES : f->def.dtype;
    if (list->dtype != stored_dtype && list->dtype != HR_ANY)
        return hr_fail(err, HR_ERR_DATA, "holds %s, not %s", hr_dtype_name(list->dtype),
                       hr_dtype_name(stored_dtype));
    if (f->def.raw && list->count > 0)
        HR_PASS(unwrap_raw(f, a, list, err));
    int64_t count = (int64_t)list->count, row_length = f->row_value_count;
    *row_count = !f->is_ragged ? 1 : row_length == 1 ? count : count / row_length;
    if (*row_count * row_length == count)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "holds %" PRId64 " values, but shape %s needs %s%" PRId64,
                   count, hr_shape_format(&f->def.shape).text, f->is_ragged ? "a multiple of " : "",
                   row_length);
}

static hr_status set_context_feature(const feature *f, const hr_entry *entry, arena *a,
                                     hr_value *value, hr_error *err)
{
    value_list list = {entry->dtype, entry->count ? entry->values : &no_values, entry->count};
    value->dtype = f->def.dtype;
    value->shape = f->def.shape;
    value->data = f->default_values;
    if (list.dtype == HR_ANY && f->default_values)
        return HR_OK;
    if (list.dtype == HR_ANY && !f->is_ragged)
        return hr_fail(err, HR_ERR_DATA, "has no value; give it a default, or the shape [-1]");
    int64_t row_count;
    HR_PASS(count_rows(f, a, &list, &row_count, err));
    value->data = list.values;
    if (f->is_ragged)
        value->shape.dims[0] = row_count;
    return HR_OK;
}

static hr_status set_sequence_feature(const feature_map *map, const feature *f,
                                      const hr_entry *entry, arena *a, hr_value *values,
                                      hr_error *err)
{
    value_list *steps = ARENA_NEW(a, value_list, entry->steps);
    int64_t *lengths = ARENA_NEW(a, int64_t, entry->steps), max_length = 0;
    HR_NEED(steps && lengths, err);
    const uint8_t *next = entry->count ? entry->values : (const void *)&no_values;
    const size_t value_size = entry->count ? hr_dtype_size(entry->dtype) : 0;
    for (size_t i = 0; i < entry->steps; i++) {
        steps[i] = (value_list){entry->dtype, next, (size_t)entry->step_lengths[i]};
        next += steps[i].count * value_size;
        HR_TRY(count_rows(f, a, &steps[i], &lengths[i], err), err, "step %zu", i);
        max_length = HR_MAX(max_length, lengths[i]);
    }

    hr_value *value = &values[f->slot];
    *value = (hr_value){f->def.dtype, feature_get_field(f).shape};
    value->shape.dims[0] = (int64_t)entry->steps;
    if (f->is_ragged) {
        value->shape.dims[1] = max_length;
        if (hr_value_size(value) > (uint64_t)map->max_record_size)
            return hr_fail(err, HR_ERR_DATA,
                           "padded to %s, it is larger than max_record_size, which is %" PRId64,
                           hr_shape_format(&value->shape).text, map->max_record_size);
        values[f->lengths_slot] = (hr_value){HR_INT64, HR_DIMS((int64_t)entry->steps), lengths};
    }
    uint8_t *out = arena_alloc(a, hr_value_size(value));
    HR_NEED(value->data = out, err);
    size_t element_size = hr_dtype_size(f->def.dtype);
    size_t padded_count = (size_t)(max_length * f->row_value_count);
    for (size_t i = 0; i < entry->steps; i++) {
        out = mempcpy(out, steps[i].values, steps[i].count * element_size);
        for (size_t k = steps[i].count; k < padded_count; k++, out += element_size)
            memcpy(out, &(hr_bytes){f->def.dtype == HR_BYTES ? out : nullptr, 0}, element_size);
    }
    return HR_OK;
}

/* Returns the entry with the feature's key, or else with the first present of its alternatives,
 * which semicolons separate. */
static const hr_entry *find_entry(const hr_feature *def, const hr_entry *entries, size_t count)
{
    for (const char *key = def->key, *end = key + strlen(key);;) {
        size_t length = (size_t)(end - key);
        for (const hr_entry *entry = entries; entry < entries + count; entry++)
            if (entry->sequence == def->sequence && strncmp(entry->key, key, length) == 0 &&
                !entry->key[length])
                return entry;
        if (*end)
            key = end + 1;
        else if (!memchr(key, ';', length))
            return nullptr;
        end = strchrnul(key, ';');
    }
}

static hr_status fail_missing_feature(const feature *f, hr_record record, hr_error *err)
{
    suggestion nearest = {.typed = f->def.key};
    for (const hr_entry *entry = record.entries; record.entry_count-- > 0; entry++) {
        if (strcmp(entry->key, f->def.key) == 0 && entry->sequence != f->def.sequence)
            return hr_fail(err, HR_ERR_DATA, "is %s feature list; set `sequence: %s`",
                           entry->sequence ? "a" : "no", entry->sequence ? "true" : "false");
        suggestion_add_candidate(&nearest, entry->key);
    }
    hr_error_set(err, "the record has no such feature");
    suggestion_append(&nearest, err);
    return HR_ERR_DATA;
}

static hr_status set_feature(hr_parse_request *api, size_t index, const hr_entry *entry,
                             hr_error *err)
{
    static const hr_entry absent_entry = {.dtype = HR_ANY};
    const parse_request *request = (const parse_request *)api;
    const feature *f = &request->map->features.items[index];
    arena *scratch = &get_worker(api->worker)->scratch;
    bool is_optional = f->is_ragged || f->default_values || (f->def.sequence && f->def.optional);
    hr_record record = {};
    /* A container's parser matches keys only as they are. */
    if (!entry && (!is_optional || strchr(f->def.key, ';'))) {
        HR_PASS(shard_list_entries(request->location, api->payload, get_worker(api->worker),
                                   &record, err));
        entry = find_entry(&f->def, record.entries, record.entry_count);
    }
    if (!entry && is_optional)
        entry = &absent_entry;
    HR_TRY(!entry ? fail_missing_feature(f, record, err)
           : f->def.sequence
               ? set_sequence_feature(request->map, f, entry, scratch, api->values, err)
               : set_context_feature(f, entry, scratch, &api->values[f->slot], err),
           err, "%s", f->def.key);
    return HR_OK;
}

/* ---- Parsing ---- */

/* For a container that has no parse_record. */
static hr_status parse_listed_entries(parse_request *request, hr_error *err)
{
    const hr_feature_set *set = request->api.set;
    hr_record record;
    HR_PASS(shard_list_entries(request->location, request->api.payload,
                               get_worker(request->api.worker), &record, err));
    for (size_t k = 0; set->rejects_other_keys && k < record.entry_count; k++) {
        bool is_declared = false;
        for (size_t i = 0; !is_declared && i < set->feature_count; i++)
            is_declared = find_entry(&set->features[i], &record.entries[k], 1);
        if (!is_declared)
            return hr_fail(err, HR_ERR_DATA, "%s: is not among the features",
                           record.entries[k].key);
    }
    for (size_t i = 0; i < set->feature_count; i++) {
        const hr_entry *entry = find_entry(&set->features[i], record.entries, record.entry_count);
        HR_PASS(set_feature(&request->api, i, entry, err));
    }
    return HR_OK;
}

hr_status parse_record(const record_parser *parser, record_location location, hr_bytes payload,
                       worker *w, hr_value *values, hr_error *err)
{
    const hr_container *container = location.shard->container;
    parse_request request = {.api = {sizeof(hr_parse_request), &w->api, &parser->set, parser->state,
                                     location.number, payload, values, set_feature},
                             .map = parser->map,
                             .location = location};
    hr_shard snapshot;
    hr_status status =
        container->parse_record
            ? container->parse_record(shard_get_view(location.shard, &snapshot), &request.api, err)
            : parse_listed_entries(&request, err);
    if (status == HR_ERR_DATA && parser->map->inference_advice)
        hr_error_append(err, " (%s)", parser->map->inference_advice);
    return status;
}

hr_status parser_open(record_parser *parser, const feature_map *map, const hr_container *container,
                      hr_error *err)
{
    *parser = (record_parser){map, .owner = make_worker(nullptr)};
    size_t count = map->features.count;
    hr_feature *features = ARENA_NEW(&parser->owner.scratch, hr_feature, count);
    hr_slot *slots = ARENA_NEW(&parser->owner.scratch, hr_slot, count);
    HR_NEED(features && slots, err);
    for (size_t i = 0; i < count; i++) {
        features[i] = map->features.items[i].def;
        slots[i] = map->features.items[i].slot;
    }
    parser->set =
        (hr_feature_set){sizeof(hr_feature_set), features, slots, count, map->inference_advice};
    return container->bind_features
               ? container->bind_features(&parser->set, &parser->owner.api, &parser->state, err)
               : HR_OK;
}

void parser_close(record_parser *parser)
{
    worker_free(&parser->owner);
}
