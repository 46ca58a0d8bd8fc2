#include "schema.h"

#include <stdlib.h>

constexpr int MAX_NESTING_DEPTH = 64;

enum : uint8_t { REPETITION_REQUIRED, REPETITION_OPTIONAL, REPETITION_REPEATED };

typedef struct schema_element {
    hr_bytes name;
    column_descriptor column;
    bool has_type;
    uint8_t repetition;
    uint64_t child_count;
} schema_element;

typedef struct schema_parser {
    byte_cursor cursor;
    size_t remaining_count;
    hr_worker *worker;
    file_schema *schema;
    char key[MAX_KEY_SIZE];
} schema_parser;

/* ---- Elements. The case labels are the field ids and enum values of parquet.thrift. ---- */

static uint8_t map_converted_type(uint64_t converted_type)
{
    switch (converted_type) {
    case 1:
    case 2: return LOGICAL_MAP;
    case 3: return LOGICAL_LIST;
    case 5: return LOGICAL_DECIMAL;
    case 13: return LOGICAL_UNSIGNED; /* UINT_32; the other widths need no conversion */
    default: return LOGICAL_NONE;
    }
}

static void read_logical_type(byte_cursor *cursor, column_descriptor *column)
{
    enum { MAP = 2, LIST = 3, DECIMAL = 5, INTEGER = 10, FLOAT16 = 15 };
    static const uint8_t types[] = {[MAP] = LOGICAL_MAP,
                                    [LIST] = LOGICAL_LIST,
                                    [DECIMAL] = LOGICAL_DECIMAL,
                                    [FLOAT16] = LOGICAL_FLOAT16};
    for (thrift_field type = {}; read_field_header(cursor, &type);) {
        column->logical_type = type.id < HR_COUNT(types) ? types[type.id] : LOGICAL_NONE;
        enter_struct_field(cursor, type);
        for (thrift_field field = {}; read_field_header(cursor, &field);)
            if (type.id == DECIMAL && field.id == 1)
                column->decimal_scale =
                    (uint8_t)read_unsigned_field(cursor, field, MAX_DECIMAL_SCALE);
            else if (type.id == INTEGER && field.id == 2)
                column->logical_type =
                    read_bool_field(cursor, field) ? LOGICAL_NONE : LOGICAL_UNSIGNED;
            else
                skip_field(cursor, field);
    }
}

static schema_element read_element(schema_parser *parser)
{
    byte_cursor *cursor = &parser->cursor;
    schema_element element = {.name = {cursor->next}};
    column_descriptor *column = &element.column;
    if (parser->remaining_count-- == 0)
        fail_cursor(cursor);
    for (thrift_field field = {}; read_field_header(cursor, &field);)
        switch (field.id) {
        case 1:
            column->physical_type = (uint8_t)read_unsigned_field(cursor, field, UINT8_MAX);
            element.has_type = true;
            break;
        case 2: column->fixed_size = (uint32_t)read_unsigned_field(cursor, field, INT32_MAX); break;
        case 3:
            element.repetition = (uint8_t)read_unsigned_field(cursor, field, REPETITION_REPEATED);
            break;
        case 4: element.name = read_binary_field(cursor, field); break;
        case 5: element.child_count = read_unsigned_field(cursor, field, INT32_MAX); break;
        case 6:
            column->logical_type =
                map_converted_type(read_unsigned_field(cursor, field, INT32_MAX));
            break;
        case 7:
            column->decimal_scale = (uint8_t)read_unsigned_field(cursor, field, MAX_DECIMAL_SCALE);
            break;
        case 10:
            enter_struct_field(cursor, field);
            read_logical_type(cursor, column);
            break;
        default: skip_field(cursor, field);
        }
    return element;
}

hr_dtype get_decoded_dtype(const column_descriptor *column)
{
    bool is_fixed = column->physical_type == TYPE_FIXED_LEN_BYTE_ARRAY;
    bool is_decimal = column->logical_type == LOGICAL_DECIMAL;
    if (is_fixed && column->fixed_size == 0)
        return HR_ANY;
    if (column->logical_type == LOGICAL_FLOAT16)
        return is_fixed && column->fixed_size == 2 ? HR_FLOAT32 : HR_ANY;
    switch (column->physical_type) {
    case TYPE_BOOLEAN:
    case TYPE_INT96: return is_decimal ? HR_ANY : HR_INT64;
    case TYPE_INT32:
    case TYPE_INT64: return is_decimal ? HR_FLOAT64 : HR_INT64;
    case TYPE_FLOAT: return is_decimal ? HR_ANY : HR_FLOAT32;
    case TYPE_DOUBLE: return is_decimal ? HR_ANY : HR_FLOAT64;
    case TYPE_BYTE_ARRAY:
    case TYPE_FIXED_LEN_BYTE_ARRAY: return is_decimal ? HR_FLOAT64 : HR_BYTES;
    default: return HR_ANY;
    }
}

/* ---- The tree ---- */

/* What a node passes on to its children. */
typedef struct node_path {
    column_descriptor levels;
    size_t key_length;
    int depth;
    bool omits_child_names; /* the children only wrap a list's or a map's elements */
    bool is_list;
} node_path;

static hr_status add_column(schema_parser *parser, const schema_element *element,
                            const node_path *path, hr_error *err)
{
    file_schema *schema = parser->schema;
    if (schema->column_count == MAX_COLUMN_COUNT)
        return hr_fail(err, HR_ERR_IO, "it has more columns than the limit of %zu",
                       MAX_COLUMN_COUNT);
    char *key = ALLOCATE_ARRAY(parser->worker, char, path->key_length + 1);
    HR_NEED(key, err);
    *(char *)mempcpy(key, parser->key, path->key_length) = 0;
    column_descriptor column = element->column;
    hr_dtype dtype = get_decoded_dtype(&column);
    if (dtype == HR_ANY)
        return hr_fail(err, HR_ERR_DATA, "corrupt: column %s has an invalid type", key);
    column.dtype = (uint8_t)dtype;
    column.key_hash = hash_bytes(key, strlen(key));
    column.max_definition_level = path->levels.max_definition_level;
    column.max_repetition_level = path->levels.max_repetition_level;
    column.outer_element_level = path->levels.outer_element_level;
    column.inner_element_level = path->levels.inner_element_level;
    schema->keys[schema->column_count] = key;
    schema->columns[schema->column_count++] = column;
    return HR_OK;
}

/* Hugging Face stores an image as a struct of `bytes` and `path`, in either order. */
static void mark_image_column(file_schema *schema, size_t first_column, size_t key_length)
{
    for (size_t i = 0; i < 2; i++) {
        column_descriptor *column = &schema->columns[first_column + i];
        const char *key = schema->keys[first_column + i];
        const char *sibling_key = schema->keys[first_column + 1 - i];
        if (column->dtype == HR_BYTES && strcmp(key + key_length, "/bytes") == 0 &&
            strcmp(sibling_key + key_length, "/path") == 0)
            column->image_key_hash = hash_bytes(key, key_length);
    }
}

static hr_status extend_path(schema_parser *parser, const schema_element *element, node_path *path,
                             hr_error *err)
{
    hr_bytes name = element->name;
    column_descriptor *levels = &path->levels;
    if (++path->depth > MAX_NESTING_DEPTH || path->key_length + name.size + 2 > MAX_KEY_SIZE)
        return hr_fail(err, HR_ERR_IO,
                       "its schema exceeds the limit of %d levels, or of %zu bytes in a key",
                       MAX_NESTING_DEPTH, MAX_KEY_SIZE - 1);
    if (!path->omits_child_names) {
        if (path->depth > 1)
            parser->key[path->key_length++] = '/';
        memcpy(parser->key + path->key_length, name.data, name.size);
        path->key_length += name.size;
    }
    levels->max_definition_level += element->repetition != REPETITION_REQUIRED;
    if (element->repetition == REPETITION_REPEATED) {
        levels->inner_element_level = levels->max_definition_level;
        if (levels->max_repetition_level++ == 0)
            levels->outer_element_level = levels->max_definition_level;
    }
    /* In the legacy two-level layout, a list's repeated group is itself the element. */
    bool is_tuple = name.size > 6 && memcmp(name.data + name.size - 6, "_tuple", 6) == 0;
    bool wraps_element = path->is_list && !equals_text(name, "array") && !is_tuple;
    uint8_t type = element->column.logical_type;
    path->omits_child_names =
        element->child_count == 1 && (wraps_element || type == LOGICAL_LIST || type == LOGICAL_MAP);
    path->is_list = type == LOGICAL_LIST;
    return HR_OK;
}

static hr_status parse_children(schema_parser *parser, uint64_t child_count, node_path parent,
                                hr_error *err)
{
    for (uint64_t i = 0; i < child_count; i++) {
        schema_element element = read_element(parser);
        if (parser->cursor.has_failed || memchr(element.name.data, 0, element.name.size))
            return hr_fail(err, HR_ERR_DATA, "corrupt: its schema is invalid");
        node_path path = parent;
        size_t first_column = parser->schema->column_count;
        HR_PASS(extend_path(parser, &element, &path, err));
        HR_PASS(element.has_type && element.child_count == 0
                    ? add_column(parser, &element, &path, err)
                    : parse_children(parser, element.child_count, path, err));
        if (element.child_count == 2 && parser->schema->column_count == first_column + 2)
            mark_image_column(parser->schema, first_column, path.key_length);
    }
    return HR_OK;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static hr_status check_unique_keys(const file_schema *schema, hr_worker *worker, hr_error *err)
{
    const char **keys = ALLOCATE_ARRAY(worker, const char *, schema->column_count);
    HR_NEED(keys, err);
    memcpy((void *)keys, (const void *)schema->keys, schema->column_count * sizeof *keys);
    qsort((void *)keys, schema->column_count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < schema->column_count; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            return hr_fail(err, HR_ERR_IO, "two columns have the key %s; rename one", keys[i]);
    return HR_OK;
}

hr_status parse_schema(byte_cursor cursor, size_t element_count, hr_worker *worker,
                       file_schema *schema, hr_error *err)
{
    size_t capacity = HR_MIN(element_count, MAX_COLUMN_COUNT);
    *schema = (file_schema){ALLOCATE_ARRAY(worker, column_descriptor, capacity),
                            ALLOCATE_ARRAY(worker, const char *, capacity)};
    HR_NEED(schema->columns && schema->keys, err);
    schema_parser parser = {cursor, element_count, worker, schema};
    HR_PASS(parse_children(&parser, read_element(&parser).child_count, (node_path){}, err));
    if (parser.remaining_count != 0)
        return hr_fail(err, HR_ERR_DATA, "corrupt: its schema is invalid");
    return check_unique_keys(schema, worker, err);
}
