/* A growable array of bytes on the heap. All zeros is an empty buffer. */
#pragma once

#include <headrace/error.h>

#include <stdlib.h>

typedef struct byte_buffer {
    uint8_t *data;
    size_t size, capacity;
} byte_buffer;

static inline hr_status buffer_append(byte_buffer *buffer, const void *data, size_t size,
                                      hr_error *err)
{
    if (size == 0)
        return HR_OK;
    if (!buffer->data || buffer->size + size > buffer->capacity) {
        size_t capacity = HR_MAX(buffer->size + size, 2 * buffer->capacity);
        uint8_t *grown = realloc(buffer->data, capacity);
        HR_NEED(grown, err);
        *buffer = (byte_buffer){grown, buffer->size, capacity};
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return HR_OK;
}

static inline void buffer_free(byte_buffer *buffer)
{
    free(buffer->data);
    *buffer = (byte_buffer){};
}
