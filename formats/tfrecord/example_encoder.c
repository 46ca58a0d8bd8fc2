/* A message's length precedes it, so the record is built from its end to its start. Long values are
 * not copied, whereas protobuf-c would move them once for each enclosing message. */
#include "example_encoder.h"

#include "wire.h"

#include <stdlib.h>

enum { MAX_VARINT_SIZE = 10, MAX_PREFIX_SIZE = 1 + MAX_VARINT_SIZE, MIN_UNCOPIED_SIZE = 2048 };

#define fail_too_large(err) hr_fail(err, HR_ERR_USAGE, "a record cannot hold more than 2 GiB")

/* The end of a record: the bytes from `at` to `end`, and then the chunks. Both grow downwards. */
typedef struct tail {
    uint8_t *at, *end;
    hr_bytes *chunks;
    size_t chunks_size;
} tail;

static size_t get_tail_size(const tail *t)
{
    return (size_t)(t->end - t->at) + t->chunks_size;
}

static void finish_chunk(tail *t)
{
    *--t->chunks = (hr_bytes){t->at, (size_t)(t->end - t->at)};
    t->chunks_size = get_tail_size(t);
    t->end = t->at;
}

/* ---- These functions prepend to the tail. ---- */

static void prepend_bytes(tail *t, const void *data, size_t size)
{
    if (size < MIN_UNCOPIED_SIZE) {
        if (size > 0)
            memcpy(t->at -= size, data, size);
        return;
    }
    finish_chunk(t);
    *--t->chunks = (hr_bytes){data, size};
    t->chunks_size += size;
}

static void prepend_varint(tail *t, uint64_t value)
{
    int bits = 64 - __builtin_clzll(value | 1);
    uint8_t *at = t->at -= (bits + 6) / 7;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
}

/* Turns all that was prepended since the tail had the size `before` into one field. */
static void prepend_prefix(tail *t, size_t before, uint8_t tag)
{
    prepend_varint(t, get_tail_size(t) - before);
    *--t->at = tag;
}

static void prepend_string(tail *t, const void *data, size_t size)
{
    size_t before = get_tail_size(t);
    prepend_bytes(t, data, size);
    prepend_prefix(t, before, FIELD_1);
}

static void prepend_feature(tail *t, const hr_entry *entry, size_t first, size_t count)
{
    size_t before = get_tail_size(t);
    if (entry->dtype == HR_BYTES) {
        const hr_bytes *strings = entry->values;
        for (size_t i = first + count; i-- > first;)
            prepend_string(t, strings[i].data, strings[i].size);
        prepend_prefix(t, before, FIELD_1);
    } else if (entry->dtype == HR_FLOAT32) {
        if (count > 0)
            prepend_string(t, (const float *)entry->values + first, count * sizeof(float));
        prepend_prefix(t, before, FIELD_2);
    } else if (entry->dtype == HR_INT64) {
        for (size_t i = first + count; i-- > first;)
            prepend_varint(t, ((const uint64_t *)entry->values)[i]);
        if (count > 0)
            prepend_prefix(t, before, FIELD_1);
        prepend_prefix(t, before, FIELD_3);
    }
}

static size_t get_step_length(const hr_entry *entry, size_t step)
{
    return entry->step_lengths ? (size_t)entry->step_lengths[step] : entry->count / entry->steps;
}

static void prepend_steps(tail *t, const hr_entry *entry)
{
    for (size_t step = entry->steps, first = entry->count; step-- > 0;) {
        size_t before = get_tail_size(t), count = get_step_length(entry, step);
        prepend_feature(t, entry, first -= count, count);
        prepend_prefix(t, before, FIELD_1);
    }
}

/* The map of the feature lists, or of the context. */
static void prepend_entries(tail *t, const hr_entry *entries, size_t count, bool lists)
{
    while (count-- > 0) {
        const hr_entry *entry = &entries[count];
        size_t before = get_tail_size(t);
        if (entry->sequence != lists)
            continue;
        if (lists)
            prepend_steps(t, entry);
        else
            prepend_feature(t, entry, 0, entry->count);
        prepend_prefix(t, before, FIELD_2);
        prepend_string(t, entry->key, strlen(entry->key));
        prepend_prefix(t, before, FIELD_1);
    }
}

/* ---- The record ---- */

static bool fills_steps(const hr_entry *entry)
{
    size_t left = entry->count;
    for (size_t step = 0; step < entry->steps; step++)
        if (__builtin_sub_overflow(left, get_step_length(entry, step), &left))
            return false;
    return left == 0;
}

/* Upper bounds on what a tail needs. */
typedef struct size_bounds {
    size_t bytes, chunks;
} size_bounds;

static void add_value_bounds(size_bounds *bounds, size_t size)
{
    bounds->bytes += MAX_PREFIX_SIZE + (size < MIN_UNCOPIED_SIZE ? size : 0);
    bounds->chunks += size < MIN_UNCOPIED_SIZE ? 0 : 2;
}

static hr_status check_and_measure(const hr_entry *entry, size_bounds *bounds, hr_error *err)
{
    hr_dtype dtype = entry->dtype;
    size_t steps = entry->sequence ? entry->steps : 1, count = entry->count;
    if (dtype != HR_INT64 && dtype != HR_FLOAT32 && dtype != HR_BYTES && (dtype != HR_ANY || count))
        return hr_fail(err, HR_ERR_USAGE, "a record holds int64, float32 or bytes, not %s",
                       hr_dtype_name(dtype));
    if (count > INT32_MAX || steps > INT32_MAX)
        return fail_too_large(err);
    if (entry->sequence && !fills_steps(entry))
        return hr_fail(err, HR_ERR_USAGE, "%zu values do not fill its %zu steps", count, steps);
    add_value_bounds(bounds, strlen(entry->key));
    bounds->bytes +=
        (2 + 3 * steps) * MAX_PREFIX_SIZE + (dtype == HR_INT64 ? count * MAX_VARINT_SIZE : 0);
    for (size_t i = 0; dtype == HR_FLOAT32 && i < steps; i++)
        add_value_bounds(bounds,
                         (entry->sequence ? get_step_length(entry, i) : count) * sizeof(float));
    for (size_t i = 0; dtype == HR_BYTES && i < count; i++)
        add_value_bounds(bounds, ((const hr_bytes *)entry->values)[i].size);
    return HR_OK;
}

hr_status encode_example(example_encoder *encoder, const hr_entry *entries, size_t count,
                         const hr_bytes **chunks, size_t *chunk_count, hr_error *err)
{
    size_bounds bounds = {2 * (size_t)MAX_PREFIX_SIZE, 1};
    for (size_t i = 0; i < count; i++)
        HR_TRY(check_and_measure(&entries[i], &bounds, err), err, "%s", entries[i].key);
    size_t size = bounds.chunks * sizeof(hr_bytes) + bounds.bytes;
    if (size > encoder->capacity) {
        free(encoder->buffer);
        *encoder = (example_encoder){malloc(2 * size)};
        HR_NEED(encoder->buffer, err);
        encoder->capacity = 2 * size;
    }
    hr_bytes *list = encoder->buffer;
    uint8_t *bytes = (uint8_t *)(list + bounds.chunks);

    tail t = {bytes + bounds.bytes, bytes + bounds.bytes, list + bounds.chunks};
    prepend_entries(&t, entries, count, true);
    if (get_tail_size(&t) > 0)
        prepend_prefix(&t, 0, FIELD_2);
    size_t before = get_tail_size(&t);
    prepend_entries(&t, entries, count, false);
    prepend_prefix(&t, before, FIELD_1);
    finish_chunk(&t);
    *chunks = t.chunks;
    *chunk_count = (size_t)(list + bounds.chunks - t.chunks);
    return t.chunks_size > INT32_MAX ? fail_too_large(err) : HR_OK;
}
