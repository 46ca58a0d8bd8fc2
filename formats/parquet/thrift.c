#include "thrift.h"

enum : uint8_t {
    THRIFT_STOP,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
};

constexpr int MAX_STRUCT_DEPTH = 32;

bool read_field_header(byte_cursor *cursor, thrift_field *field)
{
    uint8_t byte = (uint8_t)read_integer(cursor, 1);
    field->type = byte & 15;
    if (field->type == THRIFT_STOP)
        return false;
    field->id = (uint16_t)(byte >> 4 ? field->id + (byte >> 4) : read_zigzag(cursor));
    return true;
}

static size_t read_list_header(byte_cursor *cursor, uint8_t *element_type)
{
    uint64_t byte = read_integer(cursor, 1);
    uint64_t length = byte >> 4 == 15 ? read_varint(cursor) : byte >> 4;
    *element_type = byte & 15;
    if (length > get_remaining_size(cursor))
        fail_cursor(cursor);
    return cursor->has_failed ? 0 : length;
}

/* A bool takes a byte as an element, and none as a field. */
static uint8_t get_element_type(uint8_t type)
{
    return type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_BYTE : type;
}

static void skip_value(byte_cursor *cursor, uint8_t type, int depth)
{
    uint8_t element_type;
    uint64_t length;
    switch (depth < MAX_STRUCT_DEPTH ? type : THRIFT_STOP) {
    case THRIFT_TRUE:
    case THRIFT_FALSE: break;
    case THRIFT_BYTE: read_bytes(cursor, 1); break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64: read_varint(cursor); break;
    case THRIFT_DOUBLE: read_bytes(cursor, sizeof(double)); break;
    case THRIFT_BINARY: read_bytes(cursor, read_varint(cursor)); break;
    case THRIFT_LIST:
    case THRIFT_SET:
        for (length = read_list_header(cursor, &element_type); length-- && !cursor->has_failed;)
            skip_value(cursor, get_element_type(element_type), depth + 1);
        break;
    case THRIFT_MAP:
        length = read_varint(cursor);
        element_type = length ? (uint8_t)read_integer(cursor, 1) : 0;
        while (length-- && !cursor->has_failed) {
            skip_value(cursor, get_element_type(element_type >> 4), depth + 1);
            skip_value(cursor, get_element_type(element_type & 15), depth + 1);
        }
        break;
    case THRIFT_STRUCT:
        for (thrift_field field = {}; read_field_header(cursor, &field);)
            skip_value(cursor, field.type, depth + 1);
        break;
    default: fail_cursor(cursor);
    }
}

void skip_field(byte_cursor *cursor, thrift_field field)
{
    skip_value(cursor, field.type, 0);
}

static void check_condition(byte_cursor *cursor, bool condition)
{
    if (!condition)
        fail_cursor(cursor);
}

bool read_bool_field(byte_cursor *cursor, thrift_field field)
{
    check_condition(cursor, field.type == THRIFT_TRUE || field.type == THRIFT_FALSE);
    return field.type == THRIFT_TRUE;
}

uint64_t read_unsigned_field(byte_cursor *cursor, thrift_field field, uint64_t max_value)
{
    uint64_t value = (uint64_t)read_zigzag(cursor);
    check_condition(cursor,
                    field.type >= THRIFT_I16 && field.type <= THRIFT_I64 && value <= max_value);
    return cursor->has_failed ? 0 : value;
}

hr_bytes read_binary_field(byte_cursor *cursor, thrift_field field)
{
    check_condition(cursor, field.type == THRIFT_BINARY);
    return read_bytes(cursor, read_varint(cursor));
}

void enter_struct_field(byte_cursor *cursor, thrift_field field)
{
    check_condition(cursor, field.type == THRIFT_STRUCT);
}

size_t enter_list_field(byte_cursor *cursor, thrift_field field)
{
    uint8_t element_type;
    size_t length = read_list_header(cursor, &element_type);
    check_condition(cursor,
                    field.type == THRIFT_LIST && (length == 0 || element_type == THRIFT_STRUCT));
    return cursor->has_failed ? 0 : length;
}
