/* The header before each page of a column chunk. */
#pragma once

#include "schema.h"

#include <headrace/container.h>

/* The numbers are those of the file format. */
enum : uint32_t { PAGE_DATA_V1, PAGE_INDEX, PAGE_DICTIONARY, PAGE_DATA_V2 };
enum : uint32_t {
    ENCODING_PLAIN = 0,
    ENCODING_PLAIN_DICTIONARY = 2,
    ENCODING_RLE = 3,
    ENCODING_BIT_PACKED = 4,
    ENCODING_DELTA_BINARY_PACKED = 5,
    ENCODING_DELTA_LENGTH_BYTE_ARRAY = 6,
    ENCODING_DELTA_BYTE_ARRAY = 7,
    ENCODING_RLE_DICTIONARY = 8,
    ENCODING_BYTE_STREAM_SPLIT = 9,
};

typedef struct page_header {
    uint32_t type, header_size, stored_size, uncompressed_size;
    uint32_t value_count; /* with nulls */
    uint32_t encoding;    /* PLAIN_DICTIONARY is replaced by what it means in this type of page */
    uint32_t definition_encoding, repetition_encoding;
    /* Version 2 only. Its levels precede the compressed bytes. */
    uint32_t row_count, definition_size, repetition_size;
    bool is_compressed;
    bool has_checksum;
    uint32_t checksum;
} page_header;

/* Returns false if the cursor is not at a complete, consistent header. */
bool parse_page_header(byte_cursor *cursor, page_header *header);
/* Reads the header at the start of `range`, within which the page must end. It names an encoding
 * that is not supported. */
hr_status read_page_header(hr_reader *reader, hr_byte_range range, const column_descriptor *column,
                           page_header *header, hr_error *err);

static inline bool is_data_page(const page_header *header)
{
    return header->type == PAGE_DATA_V1 || header->type == PAGE_DATA_V2;
}

/* Removes a page from the start of `range`, and returns the page's bytes with its header. */
static inline hr_byte_range take_page(hr_byte_range *range, const page_header *header)
{
    hr_byte_range page = {range->offset, (uint64_t)header->header_size + header->stored_size};
    *range = (hr_byte_range){range->offset + page.size, range->size - page.size};
    return page;
}
