/* The index table "parquet1". It ends with a trailer that locates its arrays, each of which is
 * aligned to 8 bytes. */
#pragma once

#include "cells.h"

#include <headrace/container.h>

constexpr int64_t MAX_ROW_COUNT = INT32_MAX;

/* The value of hr_shard.compression: every record is assembled by decode_records. */
constexpr int32_t COLUMNAR_COMPRESSION = 16;

/* How the values of a column chunk are reached, and what its `offset` in the table leads to. */
enum : uint32_t {
    ACCESS_PAGES,  /* an array of page_group */
    ACCESS_RANGES, /* a value_range for each row */
    ACCESS_CELLS,  /* the offsets of each row's cell and of the end, as uint32, and the cells */
};

typedef struct chunk_descriptor {
    uint32_t access, codec;
    uint64_t offset;
    /* With ACCESS_PAGES. */
    uint64_t page_group_count;
    uint64_t block_size;      /* the mean number of bytes that are decoded to reach a row */
    hr_byte_range dictionary; /* its page, or none */
} chunk_descriptor;

/* Consecutive data pages that hold whole rows. It is one page unless a row spans pages. */
typedef struct page_group {
    hr_byte_range range;
    uint32_t first_row, row_count; /* within the row group */
} page_group;

constexpr uint32_t NULL_VALUE_SIZE = UINT32_MAX;

/* A byte string that is read by itself. */
typedef struct value_range {
    uint64_t offset;       /* in the file */
    uint32_t stored_size;  /* at `offset` */
    uint32_t decoded_size; /* if those bytes are Snappy blocks; 0 if they are the value itself */
    uint32_t start, size;  /* of the value, within the decoded blocks */
} value_range;

typedef struct table_trailer {
    uint64_t column_count, row_group_count, class_count;
    uint64_t columns_offset;
    uint64_t chunks_offset;      /* by row group, then by column */
    uint64_t first_rows_offset;  /* int64: of each row group, and the end of the last */
    uint64_t class_names_offset; /* consecutive strings */
} table_trailer;

typedef struct table_view {
    const uint8_t *data;
    const table_trailer *trailer;
    const column_descriptor *columns;
    const chunk_descriptor *chunks;
    const int64_t *first_rows;
} table_view;

static inline table_view get_table_view(const hr_shard *shard)
{
    const uint8_t *data = shard->table.data;
    const table_trailer *trailer = (const table_trailer *)(data + shard->table.size) - 1;
    return (table_view){data, trailer, (const column_descriptor *)(data + trailer->columns_offset),
                        (const chunk_descriptor *)(data + trailer->chunks_offset),
                        (const int64_t *)(data + trailer->first_rows_offset)};
}

static inline const char *get_column_key(const table_view *table, size_t column)
{
    return (const char *)table->data + table->columns[column].key_offset;
}

/* Returns the size of the offsets that precede the cells of ACCESS_CELLS. */
static inline size_t get_cell_offsets_size(size_t row_count)
{
    return align_size((row_count + 1) * sizeof(uint32_t));
}

bool validate_table(const hr_shard *shard);
