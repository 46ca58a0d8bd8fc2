#include "fields.h"

#include "compressed.h"
#include "json.h"
#include "npy.h"
#include "table.h"

#include <stdlib.h>

constexpr uint64_t MAX_INFLATED_SIZE = 256 << 20; /* of all members of a sample */

typedef enum member_type { MEMBER_BYTES, MEMBER_INTEGER, MEMBER_JSON, MEMBER_NPY } member_type;

typedef struct member {
    const char *field;
    hr_bytes content;
    int64_t integer;
    member_type type;
    bool is_compressed, is_flattened;
    hr_entry *json_entries;
    size_t json_entry_count;
} member;

typedef struct member_list {
    hr_worker *worker;
    member *items; /* the first is __key__ */
    size_t count;
    uint64_t inflated_size, max_inflated_size;
} member_list;

/* ---- Members ---- */

static void classify_member(member *m)
{
    static const struct {
        const char *extension;
        member_type type;
    } types[] = {{"cls", MEMBER_INTEGER},   {"cls2", MEMBER_INTEGER}, {"id", MEMBER_INTEGER},
                 {"index", MEMBER_INTEGER}, {"inx", MEMBER_INTEGER},  {"json", MEMBER_JSON},
                 {"jsn", MEMBER_JSON},      {"npy", MEMBER_NPY}};
    size_t end = strlen(m->field);
    m->is_compressed = end > 3 && strcmp(m->field + end - 3, ".gz") == 0;
    end -= m->is_compressed ? 3 : 0;
    const char *dot = memrchr(m->field, '.', end), *extension = dot ? dot + 1 : m->field;
    size_t length = (size_t)(m->field + end - extension);
    for (size_t i = 0; i < HR_COUNT(types); i++)
        if (strncmp(types[i].extension, extension, length) == 0 && !types[i].extension[length])
            m->type = types[i].type;
}

static hr_status list_members(const hr_shard *shard, int64_t record, hr_bytes payload,
                              hr_worker *worker, member_list *list, hr_error *err)
{
    const sample_descriptor *sample = get_descriptor(shard, record);
    size_t count = sample->member_count + 1;
    member *members = worker->alloc(worker, count * sizeof *members);
    HR_NEED(members, err);
    const char *name = get_sample_key(sample);
    members[0] = (member){"__key__", {(const uint8_t *)name, strlen(name)}};
    for (size_t i = 1; i < count; i++) {
        member_range range = sample->members[i - 1];
        name = strchr(name, 0) + 1;
        members[i] = (member){name, {payload.data + range.offset, range.size}};
        classify_member(&members[i]);
    }
    *list = (member_list){worker, members, count, 0,
                          HR_MIN(MAX_INFLATED_SIZE, (uint64_t)shard->max_record_size)};
    return HR_OK;
}

typedef struct memory_reader {
    hr_reader api;
    const uint8_t *data;
} memory_reader;

static hr_status read_memory(hr_reader *api, uint64_t offset, void *out, size_t size, hr_error *err)
{
    memcpy(out, ((memory_reader *)api)->data + offset, size);
    return HR_OK;
}

static hr_status inflate_member(member_list *list, member *m, hr_error *err)
{
    if (!m->is_compressed)
        return HR_OK;
    if (!has_gzip_magic(m->content))
        return hr_fail(err, HR_ERR_DATA, "is not compressed with gzip");
    /* The trailer's size covers only the last gzip member, so a first pass measures the output. */
    memory_reader reader = {{sizeof(hr_reader), m->content.size, read_memory}, m->content.data};
    stream *input = create_fast_inflater(&reader.api, HR_GZIP, list->worker);
    HR_NEED(input, err);
    HR_PASS(input->read(input, nullptr, list->max_inflated_size - list->inflated_size + 1, err));
    size_t size = input->position;
    if (size > list->max_inflated_size - list->inflated_size)
        return hr_fail(err, HR_ERR_DATA, "the sample inflates to more than %" PRIu64 " bytes",
                       list->max_inflated_size);
    uint8_t *data = list->worker->alloc(list->worker, size);
    HR_NEED(data, err);
    rewind_fast_inflater(input);
    HR_PASS(read_frame_body(input, data, size, err));
    list->inflated_size += size;
    m->content = (hr_bytes){data, size};
    m->is_compressed = false;
    return HR_OK;
}

static hr_status flatten_member(member_list *list, member *m, hr_error *err)
{
    if (m->is_flattened)
        return HR_OK;
    HR_PASS(inflate_member(list, m, err));
    HR_PASS(list_json_entries(m->content, m->field, list->worker, &m->json_entries,
                              &m->json_entry_count, err));
    m->is_flattened = true;
    return HR_OK;
}

static bool parse_integer(hr_bytes text, int64_t *value)
{
    char copy[32] = "", *end;
    if (text.size >= sizeof copy)
        return false;
    *value = strtoll(memcpy(copy, text.data, text.size), &end, 10);
    return end > copy && end + strspn(end, " \t\r\n") == copy + text.size && *value > INT64_MIN &&
           *value < INT64_MAX;
}

/* `feature` is nullptr when listing. */
static hr_status decode_member(member_list *list, member *m, const hr_feature *feature,
                               hr_entry *entry, hr_error *err)
{
    HR_PASS(inflate_member(list, m, err));
    *entry = (hr_entry){m->field, HR_BYTES, .values = &m->content, .count = 1};
    if (feature && feature->dtype == HR_BYTES)
        return HR_OK;
    if (m->type == MEMBER_INTEGER && parse_integer(m->content, &m->integer))
        *entry = (hr_entry){m->field, HR_INT64, .values = &m->integer, .count = 1};
    if (m->type != MEMBER_NPY)
        return HR_OK;
    hr_status status = read_npy_entry(m->content, feature, list->worker, entry, err);
    return status == HR_ERR_DATA && !feature ? HR_OK : status;
}

/* ---- Listing ---- */

/* Flattens all valid JSON members, and counts the sample's entries. */
static hr_status flatten_members(member_list *list, size_t *entry_count, hr_error *err)
{
    *entry_count = list->count;
    for (member *m = list->items; m < list->items + list->count; m++) {
        hr_status status = m->type == MEMBER_JSON ? flatten_member(list, m, err) : HR_OK;
        if (status != HR_ERR_DATA)
            HR_PASS(status);
        *entry_count += m->json_entry_count;
    }
    return HR_OK;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const hr_entry *)a)->key, ((const hr_entry *)b)->key);
}

hr_status list_sample_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err)
{
    member_list list;
    size_t count;
    HR_PASS(list_members(shard, record->number, record->payload, worker, &list, err));
    HR_PASS(flatten_members(&list, &count, err));
    hr_entry *entries = worker->alloc(worker, count * sizeof *entries), *next = entries;
    HR_NEED(entries, err);
    for (member *m = list.items; m < list.items + list.count; m++) {
        HR_TRY(decode_member(&list, m, nullptr, next++, err), err, "%s", m->field);
        for (size_t i = 0; i < m->json_entry_count; i++)
            *next++ = m->json_entries[i];
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    record->entries = entries;
    record->entry_count = count;
    record->is_example = true;
    return HR_OK;
}

/* ---- Parsing ---- */

static bool is_key_equal(const char *key, const char *text, size_t length)
{
    return strncmp(key, text, length) == 0 && !key[length];
}

/* Leaves `entry` unchanged if the sample lacks the key, which is `length` bytes long. */
static hr_status find_entry(member_list *list, const hr_feature *feature, const char *key,
                            size_t length, hr_entry *entry, hr_error *err)
{
    const char *slash = memchr(key, '/', length);
    for (member *m = list->items; m < list->items + list->count; m++) {
        if (!is_key_equal(m->field, key, slash ? (size_t)(slash - key) : length))
            continue;
        if (!slash)
            return decode_member(list, m, feature, entry, err);
        if (m->type == MEMBER_JSON)
            HR_PASS(flatten_member(list, m, err));
        for (size_t i = 0; i < m->json_entry_count; i++)
            if (is_key_equal(m->json_entries[i].key, key, length))
                *entry = m->json_entries[i];
    }
    return HR_OK;
}

/* JSON writers omit the fraction of a whole number, so a float feature accepts integers. */
static hr_status convert_to_floats(hr_entry *entry, hr_worker *worker, hr_error *err)
{
    float *values = worker->alloc(worker, entry->count * sizeof *values);
    HR_NEED(values, err);
    for (size_t i = 0; i < entry->count; i++)
        values[i] = (float)((const int64_t *)entry->values)[i];
    entry->dtype = HR_FLOAT32;
    entry->values = values;
    return HR_OK;
}

static hr_status parse_feature(member_list *list, hr_parse_request *request, size_t index,
                               hr_error *err)
{
    const hr_feature *feature = &request->set->features[index];
    hr_entry entry = {.dtype = HR_ANY};
    for (const char *key = feature->key; *key && !entry.key && !feature->sequence;) {
        size_t length = strcspn(key, ";");
        HR_TRY(find_entry(list, feature, key, length, &entry, err), err, "%.*s", (int)length, key);
        key += length + (key[length] == ';');
    }
    if (entry.dtype == HR_INT64 && feature->dtype == HR_FLOAT32 && !feature->raw)
        HR_PASS(convert_to_floats(&entry, list->worker, err));
    return request->set_feature(request, index, entry.key || feature->fallback ? &entry : nullptr,
                                err);
}

static hr_status check_key_declared(const hr_feature_set *set, const char *key, hr_error *err)
{
    for (size_t i = 0; i < set->feature_count; i++)
        if (strcmp(set->features[i].key, key) == 0)
            return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "%s: is not among the features", key);
}

static hr_status check_keys_declared(member_list *list, const hr_feature_set *set, hr_error *err)
{
    HR_PASS(flatten_members(list, &(size_t){0}, err));
    for (const member *m = list->items; m < list->items + list->count; m++) {
        HR_PASS(check_key_declared(set, m->field, err));
        for (size_t i = 0; i < m->json_entry_count; i++)
            HR_PASS(check_key_declared(set, m->json_entries[i].key, err));
    }
    return HR_OK;
}

hr_status parse_sample(const hr_shard *shard, hr_parse_request *request, hr_error *err)
{
    member_list list;
    HR_PASS(list_members(shard, request->record, request->payload, request->worker, &list, err));
    if (request->set->rejects_other_keys)
        HR_PASS(check_keys_declared(&list, request->set, err));
    for (size_t i = 0; i < request->set->feature_count; i++)
        HR_PASS(parse_feature(&list, request, i, err));
    return HR_OK;
}
