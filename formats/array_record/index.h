/* The index table "array1": a row for each chunk, and a last row for the end of the records. */
#pragma once

#include <headrace/container.h>

typedef struct chunk_row {
    uint64_t offset;
    int64_t first_record;
} chunk_row;

static inline size_t get_chunk_count(const hr_shard *shard)
{
    return HR_MAX(shard->table.size / sizeof(chunk_row), 1) - 1;
}

/* These implement hr_container.build_index and validate_index. */
hr_status build_chunk_index(hr_indexer *indexer, hr_error *err);
bool validate_chunk_index(const hr_shard *shard);

const chunk_row *find_chunk_row(const hr_shard *shard, int64_t record);

static inline hr_byte_range get_chunk_range(const chunk_row *row)
{
    return (hr_byte_range){row->offset, row[1].offset - row->offset};
}
