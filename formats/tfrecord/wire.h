/* In-place reading of Examples in the canonical encoding, which protobuf's libraries write.
 *
 * protobuf-c reads every valid encoding, but it builds a tree and copies each byte string, which
 * takes most of the time of a small record and of a huge one. Each function here returns false for
 * input that is not canonical, or if memory runs out, and protobuf-c then decides. */
#pragma once

#include <headrace/value.h>

typedef struct wire_entry {
    hr_bytes key, value;
} wire_entry;

typedef struct entry_list {
    wire_entry *items;
    size_t count;
} entry_list;

/* The values of one Feature. `values` is never null, and may point into the record. */
typedef struct value_list {
    hr_dtype dtype; /* HR_ANY if the Feature has no kind */
    const void *values;
    size_t count;
} value_list;

static const max_align_t no_values;

/* The tags of length-delimited fields. */
enum : uint8_t { FIELD_1 = 0x0a, FIELD_2 = 0x12, FIELD_3 = 0x1a };

static inline bool read_varint(hr_bytes *input, size_t max_size, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < HR_MIN(input->size, max_size); i++) {
        sum |= (uint64_t)(input->data[i] & 0x7f) << 7 * i;
        if (input->data[i] < 0x80) {
            *input = (hr_bytes){input->data + i + 1, input->size - i - 1};
            *value = sum;
            return true;
        }
    }
    return false;
}

/* Consumes the first field of `input`, if it has this tag and is complete. */
static inline bool read_field(hr_bytes *input, uint8_t tag, hr_bytes *body)
{
    if (input->size < 2 || input->data[0] != tag)
        return false;
    uint64_t size = input->data[1];
    hr_bytes rest = {input->data + 2, input->size - 2};
    if (size >= 0x80) {
        rest = (hr_bytes){input->data + 1, input->size - 1};
        if (!read_varint(&rest, 5, &size) || size > INT32_MAX)
            return false;
    }
    if (size > rest.size)
        return false;
    *body = (hr_bytes){rest.data, size};
    *input = (hr_bytes){rest.data + size, rest.size - size};
    return true;
}

/* Returns how often field 1 repeats, or -1 if `input` has anything else. */
static inline int64_t count_repeated_field(hr_bytes input)
{
    int64_t count = 0;
    for (hr_bytes item; read_field(&input, FIELD_1, &item);)
        count++;
    return input.size == 0 ? count : -1;
}

/* Consumes the first entry of a map. */
static inline bool read_map_entry(hr_bytes *map, wire_entry *out)
{
    /* In a short entry, each of the three lengths is one byte. */
    const uint8_t *bytes = map->data;
    size_t size = map->size >= 4 ? bytes[1] : 0x80, key_size = size < 0x80 ? bytes[3] : 0;
    if (size < 0x80 && size + 2 <= map->size && key_size + 4 <= size && bytes[0] == FIELD_1 &&
        bytes[2] == FIELD_1 && bytes[4 + key_size] == FIELD_2 &&
        bytes[5 + key_size] == size - key_size - 4) {
        *out = (wire_entry){{bytes + 4, key_size}, {bytes + 6 + key_size, size - key_size - 4}};
        *map = (hr_bytes){bytes + size + 2, map->size - size - 2};
        return true;
    }
    hr_bytes entry;
    return read_field(map, FIELD_1, &entry) && read_field(&entry, FIELD_1, &out->key) &&
           read_field(&entry, FIELD_2, &out->value) && entry.size == 0;
}

/* Consumes the map at the start of `input`, if it has this tag. */
static inline bool read_map(hr_worker *worker, hr_bytes *input, uint8_t tag, entry_list *out)
{
    constexpr size_t initial_capacity = 32;
    hr_bytes map = {};
    wire_entry *items = nullptr;
    size_t count = 0, capacity = 0;
    for (read_field(input, tag, &map); map.size > 0; count++) {
        if (count == capacity) {
            capacity = HR_MAX(initial_capacity, 2 * capacity);
            wire_entry *grown = worker->alloc(worker, capacity * sizeof *grown);
            if (!grown)
                return false;
            items = count ? memcpy(grown, items, count * sizeof *items) : grown;
        }
        if (!read_map_entry(&map, &items[count]))
            return false;
    }
    *out = (entry_list){items, count};
    return true;
}

static inline bool read_strings(hr_worker *worker, hr_bytes list, value_list *out)
{
    int64_t count = count_repeated_field(list);
    hr_bytes *strings =
        count < 0 ? nullptr : worker->alloc(worker, (size_t)count * sizeof *strings);
    for (int64_t i = 0; strings && i < count; i++)
        read_field(&list, FIELD_1, &strings[i]);
    *out = (value_list){HR_BYTES, strings, (size_t)count};
    return strings;
}

static inline bool read_floats(hr_worker *worker, hr_bytes packed, value_list *out)
{
    void *aligned = packed.size % sizeof(float) ? nullptr : worker->alloc(worker, packed.size);
    *out = (value_list){HR_FLOAT32, aligned, packed.size / sizeof(float)};
    return aligned && memcpy(aligned, packed.data, packed.size);
}

static inline bool read_integers(hr_worker *worker, hr_bytes packed, value_list *out)
{
    uint64_t *values = worker->alloc(worker, packed.size * sizeof *values);
    size_t count = 0;
    while (values && packed.size > 0 && read_varint(&packed, 10, &values[count]))
        count++;
    *out = (value_list){HR_INT64, values, count};
    return values && packed.size == 0;
}

typedef union wire_scalar {
    uint64_t integer;
    float float32;
    hr_bytes string;
} wire_scalar;

/* Reads a Feature of one short value, whose first four bytes follow from its kind and size. */
static inline bool read_scalar(hr_bytes input, uint8_t kind, wire_scalar *out)
{
    if (input.size < 4 || input.size >= 0x80)
        return false;
    hr_bytes body = {input.data + 4, input.size - 4};
    uint32_t prefix;
    memcpy(&prefix, input.data, 4);
    if (prefix != (kind | 2 << 8 | FIELD_1 << 16) + (uint32_t)body.size * (1 << 8 | 1 << 24))
        return false;
    if (kind == FIELD_3)
        return read_varint(&body, 10, &out->integer) && body.size == 0;
    if (kind == FIELD_1)
        out->string = body;
    else if (body.size == sizeof out->float32)
        memcpy(&out->float32, body.data, sizeof out->float32);
    return kind == FIELD_1 || body.size == sizeof out->float32;
}

static inline bool read_feature(hr_worker *worker, hr_bytes input, value_list *out)
{
    *out = (value_list){HR_ANY, &no_values, 0};
    if (input.size == 0)
        return true;
    uint8_t kind = input.data[0];
    hr_bytes list, packed;
    if (!read_field(&input, kind, &list) || input.size > 0)
        return false;
    if (kind == FIELD_1)
        return read_strings(worker, list, out);
    if (kind != FIELD_2 && kind != FIELD_3)
        return false;
    out->dtype = kind == FIELD_2 ? HR_FLOAT32 : HR_INT64;
    if (list.size == 0)
        return true;
    if (!read_field(&list, FIELD_1, &packed) || list.size > 0 || packed.size == 0)
        return false;
    return kind == FIELD_2 ? read_floats(worker, packed, out) : read_integers(worker, packed, out);
}
