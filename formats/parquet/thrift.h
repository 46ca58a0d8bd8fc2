/* Thrift's compact protocol, in which the footer and the page headers are written. */
#pragma once

#include "cursor.h"

/* Start each struct from all zeros. */
typedef struct thrift_field {
    uint16_t id;
    uint8_t type;
} thrift_field;

/* Returns false at the end of the struct. Otherwise the caller reads or skips the value. */
bool read_field_header(byte_cursor *cursor, thrift_field *field);
void skip_field(byte_cursor *cursor, thrift_field field);

/* These fail the cursor if the field has another type. */
bool read_bool_field(byte_cursor *cursor, thrift_field field);
/* Accepts values from 0 to `max_value`. */
uint64_t read_unsigned_field(byte_cursor *cursor, thrift_field field, uint64_t max_value);
hr_bytes read_binary_field(byte_cursor *cursor, thrift_field field);
void enter_struct_field(byte_cursor *cursor, thrift_field field);
/* Returns the length of a list of structs, which is at most the number of remaining bytes. */
size_t enter_list_field(byte_cursor *cursor, thrift_field field);
