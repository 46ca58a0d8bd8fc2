#include "page_groups.h"

#include "pages.h"

typedef struct page_rows {
    const chunk_scan *scan;
    const page_header *header;
    hr_byte_range stored;
    size_t row_count;   /* that start in the page */
    bool continues_row; /* it starts within a row */
} page_rows;

static hr_status count_list_rows(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    page_rows *page = job;
    const chunk_scan *scan = page->scan;
    size_t count = page->header->value_count;
    uint8_t *levels = ALLOCATE_ARRAY(worker, uint8_t, count);
    HR_NEED(levels, err);
    hr_bytes stored;
    page_contents contents;
    HR_PASS(read_page_bytes(scan->reader, page->stored, worker, &stored, err));
    HR_PASS(unpack_page(scan->column, scan->metadata->codec, page->header, stored, worker,
                        &contents, err));
    HR_PASS(decode_levels(contents.repetition_levels, scan->column->max_repetition_level, count,
                          levels, err));
    page->row_count = count - count_levels_from(levels, count, 1);
    page->continues_row = levels[0] != 0;
    return HR_OK;
}

/* The sizes of the pages that are decoded together. */
typedef struct page_totals {
    uint64_t size, value_count;
} page_totals;

static hr_status add_page_size(page_totals *totals, const page_header *header, hr_error *err)
{
    totals->size += HR_MAX(header->uncompressed_size, header->stored_size);
    totals->value_count += header->value_count;
    if (totals->size > MAX_PAGE_SIZE || totals->value_count > MAX_PAGE_VALUE_COUNT)
        return hr_fail(err, HR_ERR_IO,
                       "a page has %" PRIu64 " bytes and %" PRIu64
                       " values, but the limit is %zu bytes and %zu values; write the file with "
                       "smaller row groups",
                       totals->size, totals->value_count, MAX_PAGE_SIZE, MAX_PAGE_VALUE_COUNT);
    return HR_OK;
}

static uint64_t estimate_values_size(const column_descriptor *column, const page_header *header,
                                     page_totals dictionary)
{
    if (column->dtype != HR_BYTES)
        return header->value_count * hr_dtype_size(column->dtype);
    if (header->encoding == ENCODING_RLE_DICTIONARY)
        return header->value_count * dictionary.size / HR_MAX(dictionary.value_count, 1);
    return header->uncompressed_size;
}

static hr_status fail_row_count(const chunk_scan *scan, hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "corrupt: its pages do not hold the %zu rows of the row group",
                   scan->row_count);
}

hr_status find_page_groups(chunk_scan *scan, hr_worker *worker, hr_error *err)
{
    const column_descriptor *column = scan->column;
    chunk_descriptor *chunk = scan->chunk;
    *chunk = (chunk_descriptor){ACCESS_PAGES, scan->metadata->codec};
    scan->cells_size = scan->row_count * sizeof(cell_header);
    page_totals dictionary = {}, totals = {};
    page_group *group = nullptr;
    uint64_t row = 0, value_count = 0, weighted_size = 0;
    for (hr_byte_range rest = scan->metadata->range; value_count < scan->metadata->value_count;) {
        page_header header;
        HR_PASS(read_page_header(scan->reader, rest, column, &header, err));
        hr_byte_range range = take_page(&rest, &header);
        if (header.type == PAGE_DICTIONARY) {
            chunk->dictionary = range;
            HR_PASS(add_page_size(&dictionary, &header, err));
        }
        if (!is_data_page(&header) || header.value_count == 0)
            continue;
        HR_PASS(add_page_size(&(page_totals){}, &header, err));
        bool is_list = column->max_repetition_level > 0;
        page_rows page = {scan,
                          &header,
                          {range.offset + header.header_size, header.stored_size},
                          is_list ? header.row_count : header.value_count};
        if (is_list && header.type == PAGE_DATA_V1)
            HR_PASS(worker->parallel(worker, 1, count_list_rows, &page, err));
        if (page.row_count > scan->row_count - row || (page.continues_row && !group))
            return fail_row_count(scan, err);
        if (!page.continues_row) {
            uint8_t *added;
            HR_PASS(extend_buffer(scan->page_groups, sizeof *group, &added, err));
            *(group = (page_group *)added) = (page_group){{range.offset}, (uint32_t)row};
            chunk->page_group_count++;
            totals = (page_totals){};
        }
        HR_PASS(add_page_size(&totals, &header, err));
        group->range.size = range.offset + range.size - group->range.offset;
        group->row_count += (uint32_t)page.row_count;
        row += page.row_count;
        value_count += header.value_count;
        scan->cells_size += estimate_values_size(column, &header, dictionary);
        bool has_indices = header.encoding == ENCODING_RLE_DICTIONARY;
        weighted_size += page.row_count *
                         (totals.size + totals.value_count + (has_indices ? dictionary.size : 0));
    }
    chunk->block_size = weighted_size / scan->row_count;
    return row == scan->row_count ? HR_OK : fail_row_count(scan, err);
}
