/* The schema of a file, flattened into its leaf columns. */
#pragma once

#include "thrift.h"

constexpr size_t MAX_COLUMN_COUNT = 16384;
constexpr size_t MAX_KEY_SIZE = 1024; /* with the terminating zero */
constexpr uint32_t MAX_DECIMAL_SCALE = 76;

/* The numbers are those of the file format. */
enum : uint8_t {
    TYPE_BOOLEAN,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_INT96,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_BYTE_ARRAY,
    TYPE_FIXED_LEN_BYTE_ARRAY,
};

/* The annotations that affect values or keys. */
enum : uint8_t {
    LOGICAL_NONE,
    LOGICAL_UNSIGNED,
    LOGICAL_DECIMAL,
    LOGICAL_FLOAT16,
    LOGICAL_LIST,
    LOGICAL_MAP,
};

/* This is stored in the index table. */
typedef struct column_descriptor {
    uint64_t key_hash;
    uint64_t image_key_hash; /* for the `bytes` of an image struct: of the struct's key; else 0 */
    uint64_t key_offset;     /* in the table */
    uint32_t fixed_size;     /* of a FIXED_LEN_BYTE_ARRAY */
    uint8_t physical_type, logical_type, decimal_scale;
    uint8_t dtype; /* of decoded values: HR_INT64, HR_FLOAT32, HR_FLOAT64 or HR_BYTES */
    uint8_t max_definition_level, max_repetition_level;
    /* From these definition levels on, the outermost and the innermost list have an element. */
    uint8_t outer_element_level, inner_element_level;
    uint32_t padding;
} column_descriptor;

typedef struct file_schema {
    column_descriptor *columns;
    const char **keys;
    size_t column_count;
} file_schema;

/* Parses the footer's list of `element_count` schema elements, into memory from `worker`. */
hr_status parse_schema(byte_cursor cursor, size_t element_count, hr_worker *worker,
                       file_schema *schema, hr_error *err);

/* Returns the dtype of a column's decoded values, or HR_ANY if its types are inconsistent. */
hr_dtype get_decoded_dtype(const column_descriptor *column);

/* FNV-1a, but never 0. Saved states depend on it. */
static inline uint64_t hash_bytes(const void *data, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash | UINT64_C(1) << 63;
}
