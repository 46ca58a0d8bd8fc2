/* From a CSV, JSON lines or Parquet file to rows of named values. */
#pragma once

#include <headrace/container.h>

constexpr uint64_t MAX_TABLE_SIZE = 256 << 20;
constexpr size_t MAX_LINES = 10'000'000;
constexpr size_t MAX_COLUMNS = 1024;
constexpr size_t MAX_ROW_SIZE = 4 << 20;

typedef enum value_kind : uint8_t {
    VALUE_MISSING, /* an empty cell, or a marker such as NA */
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_TEXT,
} value_kind;

typedef struct row_visitor row_visitor;
struct row_visitor {
    /* A column that holds a list gets a call for each element. */
    hr_status (*add_value)(row_visitor *visitor, const char *column, const char *text,
                           value_kind kind, hr_error *err);
    /* `error` is set for a malformed row. */
    hr_status (*end_row)(row_visitor *visitor, const char *error, hr_error *err);
    bool is_stopped; /* a visitor sets it to end the parsing */
};

typedef struct table_file {
    const char *path;
    hr_bytes content;    /* followed by a zero byte */
    hr_indexer *indexer; /* only parse_parquet uses it */
} table_file;

typedef hr_status row_parser(const table_file *file, row_visitor *visitor, hr_error *err);
row_parser parse_csv, parse_json_lines, parse_parquet;

/* Text with leading zeros, such as 007, is no number. */
value_kind classify_text(const char *text);
