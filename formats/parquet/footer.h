/* The metadata at the end of a file. */
#pragma once

#include "schema.h"

#include <headrace/container.h>

typedef struct file_footer {
    file_schema schema;
    hr_bytes hugging_face_json; /* empty if there is none */
    uint64_t digest;
    size_t row_group_count;
    byte_cursor row_groups;    /* at the next one to parse */
    uint64_t total_chunk_size; /* of those parsed so far */
} file_footer;

typedef struct chunk_metadata {
    hr_byte_range range; /* of its pages */
    uint64_t value_count, uncompressed_size;
    uint32_t codec;
} chunk_metadata;

/* The results are in memory from `worker`. */
hr_status read_footer(hr_reader *reader, hr_worker *worker, file_footer *footer, hr_error *err);
/* Parses the next row group, and fills one of `chunks` for each column. */
hr_status parse_row_group(file_footer *footer, uint64_t file_size, uint64_t *row_count,
                          chunk_metadata *chunks, hr_error *err);
