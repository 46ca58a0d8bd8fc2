/* The numbers that field ids are compared with are those of parquet.thrift. */
#include "page_header.h"

#include <stdlib.h>

/* A header is small unless its statistics hold large values. */
constexpr size_t INITIAL_HEADER_SIZE = 256;
constexpr size_t MAX_HEADER_SIZE = 16 << 20;

/* Reads the struct of one page type. `members` receives its integer fields, by id. */
static void read_page_details(byte_cursor *cursor, uint32_t *const members[static 8],
                              page_header *header)
{
    for (thrift_field field = {}; read_field_header(cursor, &field);)
        if (field.id < 8 && members[field.id])
            *members[field.id] = (uint32_t)read_unsigned_field(cursor, field, INT32_MAX);
        else if (field.id == 7 && header->type == PAGE_DATA_V2)
            header->is_compressed = read_bool_field(cursor, field);
        else
            skip_field(cursor, field);
}

bool parse_page_header(byte_cursor *cursor, page_header *header)
{
    constexpr uint32_t first_details_id = 5;
    const uint8_t *start = cursor->next;
    *header = (page_header){.definition_encoding = ENCODING_RLE,
                            .repetition_encoding = ENCODING_RLE,
                            .is_compressed = true};
    uint32_t *const common[] = {nullptr, &header->type, &header->uncompressed_size,
                                &header->stored_size};
    uint32_t *const details[][8] = {
        [PAGE_DATA_V1] = {nullptr, &header->value_count, &header->encoding,
                          &header->definition_encoding, &header->repetition_encoding},
        [PAGE_DICTIONARY] = {nullptr, &header->value_count, &header->encoding},
        [PAGE_DATA_V2] = {nullptr, &header->value_count, nullptr, &header->row_count,
                          &header->encoding, &header->definition_size, &header->repetition_size},
    };
    bool has_details = false;
    for (thrift_field field = {}; read_field_header(cursor, &field);)
        if (field.id > 0 && field.id < HR_COUNT(common)) {
            *common[field.id] = (uint32_t)read_unsigned_field(cursor, field, INT32_MAX);
        } else if (field.id == 4) {
            header->checksum = (uint32_t)read_zigzag(cursor);
            header->has_checksum = true;
        } else if (header->type < HR_COUNT(details) &&
                   field.id == first_details_id + header->type) {
            enter_struct_field(cursor, field);
            read_page_details(cursor, details[header->type], header);
            has_details = true;
        } else {
            skip_field(cursor, field);
        }
    header->header_size = (uint32_t)(cursor->next - start);
    if (header->encoding == ENCODING_PLAIN_DICTIONARY)
        header->encoding = is_data_page(header) ? ENCODING_RLE_DICTIONARY : ENCODING_PLAIN;
    return !cursor->has_failed && has_details &&
           header->definition_size + header->repetition_size <=
               HR_MIN(header->stored_size, header->uncompressed_size);
}

static hr_status check_encodings(const column_descriptor *column, const page_header *header,
                                 hr_error *err)
{
    uint32_t encoding = header->encoding;
    if (column->max_definition_level > 0 && header->definition_encoding != ENCODING_RLE)
        encoding = header->definition_encoding;
    else if (column->max_repetition_level > 0 && header->repetition_encoding != ENCODING_RLE)
        encoding = header->repetition_encoding;
    else if (encoding <= ENCODING_BYTE_STREAM_SPLIT && encoding != ENCODING_BIT_PACKED &&
             encoding != 1)
        return HR_OK;
    if (encoding == ENCODING_BIT_PACKED)
        hr_error_set(err, "the deprecated encoding BIT_PACKED");
    else
        hr_error_set(err, "the encoding number %" PRIu32, encoding);
    hr_error_append(err, " is not supported; write the file again with pyarrow's defaults");
    return HR_ERR_IO;
}

hr_status read_page_header(hr_reader *reader, hr_byte_range range, const column_descriptor *column,
                           page_header *header, hr_error *err)
{
    bool is_valid = false;
    for (size_t capacity = INITIAL_HEADER_SIZE, size = 0;
         !is_valid && size < range.size && capacity <= MAX_HEADER_SIZE; capacity *= 16) {
        size = HR_MIN(capacity, range.size);
        uint8_t *data = malloc(size);
        HR_NEED(data, err);
        hr_status status = reader->read(reader, range.offset, data, size, err);
        is_valid = status == HR_OK && parse_page_header(&(byte_cursor){data, data + size}, header);
        free(data);
        HR_PASS(status);
    }
    if (!is_valid || header->stored_size > range.size - header->header_size)
        return hr_fail(err, HR_ERR_DATA, "corrupt: the page header at byte %" PRIu64 " is invalid",
                       range.offset);
    return check_encodings(column, header, err);
}
