/* Decoding whole pages. */
#pragma once

#include "encodings.h"
#include "table.h"

typedef struct page_contents {
    hr_bytes repetition_levels, definition_levels, values; /* decompressed, but still encoded */
} page_contents;

/* Verifies the checksum of a page's `stored` bytes, and decompresses and splits them. */
hr_status unpack_page(const column_descriptor *column, uint32_t codec, const page_header *header,
                      hr_bytes stored, hr_worker *worker, page_contents *contents, hr_error *err);

/* Reads `range` into memory from `worker`. */
hr_status read_page_bytes(hr_reader *reader, hr_byte_range range, hr_worker *worker,
                          hr_bytes *bytes, hr_error *err);

/* Consecutive rows of one column chunk. */
typedef struct chunk_request {
    hr_reader *reader;
    const chunk_descriptor *chunk;
    const page_group *page_groups;
    size_t first_row, row_count;
    cell_writer writer;
} chunk_request;

/* Writes a cell for each row; those of a corrupt page are error cells. It keeps none of the memory
 * that it takes from `worker`. */
hr_status decode_chunk_rows(chunk_request *request, hr_worker *worker, hr_error *err);

/* Returns the page group that has `row`. */
const page_group *find_page_group(const page_group *groups, size_t count, size_t row);
