/* The indexes "csv1", "jsonl1" and "pqmanifest1".
 *
 * The table is a table_header, its columns, and then the class names. Part 0 of a record is a
 * sequence of values, each a uint16_t column and a zero-terminated string. A value of a file column
 * stands for the record's next part. */
#pragma once

#include "manifest.h"
#include "row_parsers.h"

constexpr size_t MAX_COLUMN_NAME_SIZE = 248;

typedef struct table_column {
    char name[MAX_COLUMN_NAME_SIZE];
    value_kind kind;
    bool is_file;
} table_column;

typedef struct table_header {
    uint64_t column_count;
    table_column columns[];
} table_header;

hr_status build_table_index(hr_indexer *indexer, row_parser *parse, hr_error *err);
