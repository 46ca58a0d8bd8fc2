/* The payload of a record: one cell for each selected column. */
#pragma once

#include "schema.h"

enum : uint8_t {
    CELL_VALUES,
    CELL_STEPS, /* a list of lists */
    CELL_NULL,
    CELL_ERROR, /* one byte string: the message. It is its record's only cell */
};

/* After the header come, for CELL_STEPS, the number of steps and their lengths, as int64; for byte
 * strings, their sizes, as uint32; then the values, and padding to a multiple of 8 bytes. */
typedef struct cell_header {
    uint32_t value_count;
    uint16_t column;
    uint8_t kind, dtype;
} cell_header;

typedef struct cell_view {
    cell_header header;
    size_t step_count;
    const int64_t *step_lengths;
    const uint32_t *string_sizes;
    hr_bytes values;
} cell_view;

/* Reads one cell, which is aligned to 8 bytes. */
static inline cell_view read_cell(byte_cursor *cursor)
{
    const uint8_t *start = cursor->next;
    cell_view cell = {};
    hr_bytes header = read_bytes(cursor, sizeof cell.header);
    if (cursor->has_failed)
        return cell;
    cell.header = *(const cell_header *)header.data;
    if (cell.header.kind == CELL_STEPS) {
        cell.step_count = (uint32_t)read_integer(cursor, sizeof(int64_t));
        cell.step_lengths =
            (const int64_t *)read_bytes(cursor, cell.step_count * sizeof(int64_t)).data;
    }
    uint64_t count = cell.header.value_count, size = 0;
    if (cell.header.dtype == HR_BYTES) {
        cell.string_sizes = (const uint32_t *)read_bytes(cursor, count * sizeof(uint32_t)).data;
        for (size_t i = 0; i < count && !cursor->has_failed; i++)
            size += cell.string_sizes[i];
    } else {
        size = count * (cell.header.dtype == HR_FLOAT32 ? sizeof(float) : sizeof(int64_t));
    }
    cell.values = read_bytes(cursor, size);
    read_bytes(cursor, -(size_t)(cursor->next - start) % 8);
    return cell;
}

static inline size_t align_size(size_t size)
{
    return (size + 7) / 8 * 8;
}

/* Returns the size of a cell that has one byte string of `size` bytes. */
static inline size_t get_string_cell_size(size_t size)
{
    return align_size(sizeof(cell_header) + sizeof(uint32_t) + size);
}

/* Writes such a cell except for the string, and returns where that belongs. */
uint8_t *begin_string_cell(uint8_t *cell, uint16_t column, uint8_t kind, size_t size);

typedef struct byte_buffer {
    uint8_t *data;
    size_t size, capacity;
} byte_buffer;

/* The buffers that a worker reuses. They outlive the scopes of its own memory. */
typedef struct worker_buffers {
    byte_buffer cells, page_groups;
} worker_buffers;

worker_buffers *get_worker_buffers(hr_worker *worker);
/* Appends `size` uninitialised bytes to `buffer`, and returns them in `data`. */
hr_status extend_buffer(byte_buffer *buffer, size_t size, uint8_t **data, hr_error *err);

/* The levels and non-null values of consecutive rows of one column. */
typedef struct column_data {
    const uint8_t *definition_levels, *repetition_levels;
    const uint8_t *values; /* of the column's dtype */
    size_t level_count;
} column_data;

/* Returns how many of `levels` are at least `min_level`. */
static inline size_t count_levels_from(const uint8_t *levels, size_t count, uint8_t min_level)
{
    size_t total = 0, i = 0;
    /* The compiler sums a block of a constant length in one vector of bytes. */
    for (; i + 16 <= count; i += 16) {
        uint8_t block_total = 0;
#pragma GCC unroll 1
        for (size_t k = 0; k < 16; k++)
            block_total += levels[i + k] >= min_level;
        total += block_total;
    }
    for (; i < count; i++)
        total += levels[i] >= min_level;
    return total;
}

/* Appends the cells of one column to a buffer. */
typedef struct cell_writer {
    const column_descriptor *column;
    uint16_t column_index;
    const char *key;
    int64_t max_record_size;
    byte_buffer *buffer;
    uint32_t *end_offsets; /* receives each cell's end in `buffer`, and advances */
} cell_writer;

/* Writes `row_count` rows of `data`, after skipping `skipped_count`. */
hr_status write_cells(cell_writer *writer, column_data data, size_t skipped_count, size_t row_count,
                      hr_error *err);
/* Writes `row_count` cells that make their records bad. */
hr_status write_error_cells(cell_writer *writer, const char *message, size_t row_count,
                            hr_error *err);
