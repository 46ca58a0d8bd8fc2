#include "entries.h"

#include "table.h"

#include <stdlib.h>

/* ---- The keys of a pipeline's features ---- */

constexpr size_t NO_FEATURE = SIZE_MAX;

typedef struct key_bucket {
    uint64_t key_hash; /* 0 if the bucket is empty */
    size_t feature;    /* NO_FEATURE for an alternative, which the host resolves */
} key_bucket;

/* A hash table with linear probing, in which a key may repeat. */
typedef struct key_table {
    bool selects_all_columns;
    size_t mask;
    key_bucket buckets[];
} key_table;

static void insert_key(key_table *keys, const char *key, size_t length, size_t feature)
{
    uint64_t hash = hash_bytes(key, length);
    size_t index = hash & keys->mask;
    while (keys->buckets[index].key_hash)
        index = (index + 1) & keys->mask;
    keys->buckets[index] = (key_bucket){hash, feature};
}

/* Returns the next bucket with `hash`, from number `*probe` on, or nullptr. */
static inline const key_bucket *find_next_bucket(const key_table *keys, uint64_t hash,
                                                 uint64_t *probe)
{
    for (const key_bucket *bucket; (bucket = &keys->buckets[(*probe)++ & keys->mask])->key_hash;)
        if (bucket->key_hash == hash)
            return bucket;
    return nullptr;
}

static bool contains_key(const key_table *keys, uint64_t hash)
{
    return find_next_bucket(keys, hash, &(uint64_t){hash});
}

hr_status bind_features(const hr_feature_set *set, hr_worker *worker, const void **state,
                        hr_error *err)
{
    size_t key_count = 0, bucket_count = 16;
    for (size_t i = 0; i < set->feature_count; i++)
        for (const char *c = set->features[i].key; *c; c++)
            key_count += *c == ';';
    key_count += 2 * set->feature_count;
    while (bucket_count < 4 * key_count)
        bucket_count *= 2;
    size_t size = sizeof(key_table) + bucket_count * sizeof(key_bucket);
    key_table *keys = worker->alloc(worker, size);
    HR_NEED(*state = keys, err);
    memset(keys, 0, size);
    keys->selects_all_columns = set->rejects_other_keys || set->feature_count == 0;
    keys->mask = bucket_count - 1;
    for (size_t i = 0; i < set->feature_count; i++) {
        const char *key = set->features[i].key;
        insert_key(keys, key, strlen(key), i);
        for (const char *end = strchr(key, ';'); end && *end; key = end + 1) {
            end = strchrnul(key, ';');
            insert_key(keys, key, (size_t)(end - key), NO_FEATURE);
        }
    }
    return HR_OK;
}

static bool is_declared(const key_table *keys, const column_descriptor *column)
{
    return contains_key(keys, column->key_hash) || contains_key(keys, column->image_key_hash);
}

bool is_column_selected(const hr_shard *shard, const column_descriptor *column)
{
    const key_table *keys = shard->feature_state;
    return !keys || keys->selects_all_columns || is_declared(keys, column);
}

/* ---- Entries ---- */

hr_status verify_record(const hr_shard *shard, int64_t record, hr_bytes *bytes, uint32_t *checksum,
                        hr_error *err)
{
    if (bytes->size == 0 || ((const cell_header *)bytes->data)->kind != CELL_ERROR)
        return HR_OK;
    byte_cursor cursor = make_cursor(*bytes);
    hr_bytes message = read_cell(&cursor).values;
    return hr_fail(err, HR_ERR_DATA, "%.*s", (int)message.size, (const char *)message.data);
}

/* Sets all of `entry` but its key. */
static inline hr_status convert_cell(const cell_view *cell, hr_worker *worker, hr_entry *entry,
                                     hr_error *err)
{
    size_t count = cell->header.value_count;
    *entry = (hr_entry){.dtype = cell->header.dtype,
                        .sequence = cell->header.kind == CELL_STEPS,
                        .values = cell->values.data,
                        .count = count,
                        .steps = cell->step_count,
                        .step_lengths = cell->step_lengths};
    if (cell->header.kind == CELL_NULL) {
        *entry = (hr_entry){.dtype = HR_ANY};
    } else if (entry->dtype == HR_BYTES) {
        hr_bytes *strings = ALLOCATE_ARRAY(worker, hr_bytes, count);
        HR_NEED(entry->values = strings, err);
        const uint8_t *next = cell->values.data;
        for (size_t i = 0; i < count; next += strings[i++].size)
            strings[i] = (hr_bytes){next, cell->string_sizes[i]};
    } else if (entry->dtype == HR_FLOAT64) {
        float *floats = ALLOCATE_ARRAY(worker, float, count);
        HR_NEED(entry->values = floats, err);
        for (size_t i = 0; i < count; i++)
            floats[i] = (float)((const double *)cell->values.data)[i];
        entry->dtype = HR_FLOAT32;
    }
    return HR_OK;
}

static int compare_entries(const void *left, const void *right)
{
    const hr_entry *a = left, *b = right;
    return a->sequence != b->sequence ? a->sequence - b->sequence : strcmp(a->key, b->key);
}

hr_status list_entries(const hr_shard *shard, hr_record *record, hr_worker *worker, hr_error *err)
{
    table_view table = get_table_view(shard);
    hr_entry *entries = ALLOCATE_ARRAY(worker, hr_entry, 2 * table.trailer->column_count);
    HR_NEED(entries, err);
    size_t count = 0;
    for (byte_cursor cursor = make_cursor(record->payload); get_remaining_size(&cursor) > 0;) {
        cell_view cell = read_cell(&cursor);
        const column_descriptor *column = &table.columns[cell.header.column];
        const char *key = get_column_key(&table, cell.header.column), *slash = strrchr(key, '/');
        hr_entry *entry = &entries[count++];
        HR_PASS(convert_cell(&cell, worker, entry, err));
        entry->key = key;
        entry->sequence = column->max_repetition_level > 1;
        if (!column->image_key_hash || !slash)
            continue;
        char *image_key = ALLOCATE_ARRAY(worker, char, slash - key + 1);
        HR_NEED(image_key, err);
        *(char *)mempcpy(image_key, key, (size_t)(slash - key)) = 0;
        entries[count] = *entry;
        entries[count++].key = image_key;
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    record->entries = entries;
    record->entry_count = count;
    record->is_example = true;
    return HR_OK;
}

/* ---- Features ---- */

/* Makes each element of a flat list a step. */
static hr_status split_into_steps(hr_entry *entry, hr_worker *worker, hr_error *err)
{
    int64_t *lengths = ALLOCATE_ARRAY(worker, int64_t, entry->count);
    HR_NEED(entry->step_lengths = lengths, err);
    for (size_t i = 0; i < entry->count; i++)
        lengths[i] = 1;
    entry->steps = entry->count;
    return HR_OK;
}

static inline hr_status set_feature(hr_parse_request *request, size_t index, const cell_view *cell,
                                    hr_error *err)
{
    const hr_feature *feature = &request->set->features[index];
    hr_entry entry;
    HR_PASS(convert_cell(cell, request->worker, &entry, err));
    if (feature->shape.rank == 0 && entry.count == 1 && entry.dtype == feature->dtype &&
        !feature->raw && !feature->sequence) {
        hr_value *value = &request->values[request->set->slots[index]];
        value->dtype = entry.dtype;
        value->data = entry.values;
        return HR_OK;
    }
    /* With `raw`, the types that entries cannot have are read exactly. */
    hr_dtype raw_dtype = feature->dtype == HR_UINT64 ? HR_INT64 : feature->dtype;
    if (feature->raw && !feature->sequence && entry.dtype != HR_ANY &&
        raw_dtype == cell->header.dtype)
        entry = (hr_entry){.dtype = HR_BYTES, .values = &cell->values, .count = 1};
    if (feature->sequence && !entry.sequence)
        HR_PASS(split_into_steps(&entry, request->worker, err));
    entry.key = feature->key;
    entry.sequence = feature->sequence;
    return request->set_feature(request, index, &entry, err);
}

/* The payload has only the selected columns, so the host cannot suggest a key. */
static hr_status set_absent_features(const table_view *table, hr_parse_request *request,
                                     hr_error *err)
{
    const hr_feature_set *set = request->set;
    for (size_t i = 0; i < set->feature_count; i++) {
        if (request->values[set->slots[i]].data)
            continue;
        hr_status status = request->set_feature(request, i, nullptr, err);
        for (size_t k = 0; status == HR_ERR_DATA && k < table->trailer->column_count; k++)
            hr_error_append(err, "%s%s",
                            k ? ", " : "; the file's columns are: ", get_column_key(table, k));
        HR_PASS(status);
    }
    return HR_OK;
}

hr_status parse_record(const hr_shard *shard, hr_parse_request *request, hr_error *err)
{
    const key_table *keys = request->state;
    table_view table = get_table_view(shard);
    size_t set_count = 0;
    for (byte_cursor cursor = make_cursor(request->payload); get_remaining_size(&cursor) > 0;) {
        cell_view cell = read_cell(&cursor);
        const column_descriptor *column = &table.columns[cell.header.column];
        const uint64_t hashes[] = {column->key_hash, column->image_key_hash};
        size_t previous_count = set_count;
        for (size_t k = 0; k < HR_COUNT(hashes) && hashes[k]; k++) {
            uint64_t probe = hashes[k];
            for (const key_bucket *bucket; (bucket = find_next_bucket(keys, hashes[k], &probe));) {
                if (bucket->feature == NO_FEATURE)
                    continue;
                hr_status status = set_feature(request, bucket->feature, &cell, err);
                if (status == HR_ERR_DATA && column->image_key_hash &&
                    cell.header.kind == CELL_NULL)
                    hr_error_append(err, "; an image that has only a `path` is not loaded, so "
                                         "embed the files' bytes");
                HR_PASS(status);
                set_count++;
            }
        }
        if (set_count == previous_count && request->set->rejects_other_keys &&
            !is_declared(keys, column))
            return hr_fail(err, HR_ERR_DATA, "%s: is not among the features",
                           get_column_key(&table, cell.header.column));
    }
    return set_count == request->set->feature_count ? HR_OK
                                                    : set_absent_features(&table, request, err);
}
