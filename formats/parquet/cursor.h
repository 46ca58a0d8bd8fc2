/* Bounds-checked reading of bytes in memory. */
#pragma once

#include <headrace/value.h>

/* After a failure every read returns zeros, so a caller checks `has_failed` once, at the end. */
typedef struct byte_cursor {
    const uint8_t *next, *end;
    bool has_failed;
} byte_cursor;

static inline byte_cursor make_cursor(hr_bytes bytes)
{
    return (byte_cursor){bytes.data, bytes.data + bytes.size};
}

static inline size_t get_remaining_size(const byte_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->next);
}

static inline void fail_cursor(byte_cursor *cursor)
{
    cursor->next = cursor->end;
    cursor->has_failed = true;
}

/* Returns no bytes if fewer than `size` remain. */
static inline hr_bytes read_bytes(byte_cursor *cursor, uint64_t size)
{
    if (size > get_remaining_size(cursor)) {
        fail_cursor(cursor);
        size = 0;
    }
    cursor->next += size;
    return (hr_bytes){cursor->next - size, size};
}

/* Reads a little-endian integer of at most 8 bytes. */
static inline uint64_t read_integer(byte_cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (read_bytes(cursor, size).size == size)
        memcpy(&value, cursor->next - size, size);
    return value;
}

static inline uint64_t read_varint(byte_cursor *cursor)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = read_integer(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    fail_cursor(cursor);
    return 0;
}

static inline int64_t read_zigzag(byte_cursor *cursor)
{
    uint64_t value = read_varint(cursor);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

static inline bool equals_text(hr_bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

/* Returns uninitialised memory from `worker`, or nullptr. The caller has limited `count`. */
#define ALLOCATE_ARRAY(worker, type, count)                                                        \
    ((type *)(worker)->alloc(worker, HR_MAX((size_t)(count), 1) * sizeof(type)))
