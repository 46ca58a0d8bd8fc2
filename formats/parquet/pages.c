#include "pages.h"

#include "compression.h"

#include <zlib.h>

static hr_status fail_corrupt_page(hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "corrupt: a page disagrees with its header");
}

hr_status read_page_bytes(hr_reader *reader, hr_byte_range range, hr_worker *worker,
                          hr_bytes *bytes, hr_error *err)
{
    uint8_t *data = ALLOCATE_ARRAY(worker, uint8_t, range.size);
    HR_NEED(data, err);
    *bytes = (hr_bytes){data, range.size};
    return reader->read(reader, range.offset, data, range.size, err);
}

hr_status unpack_page(const column_descriptor *column, uint32_t codec, const page_header *header,
                      hr_bytes stored, hr_worker *worker, page_contents *contents, hr_error *err)
{
    if (header->has_checksum && crc32_z(0, stored.data, stored.size) != header->checksum)
        return hr_fail(err, HR_ERR_DATA, "corrupt: the checksum of a page is wrong");
    if (header->uncompressed_size > MAX_PAGE_SIZE)
        return fail_corrupt_page(err);
    byte_cursor cursor = make_cursor(stored);
    contents->repetition_levels = read_bytes(&cursor, header->repetition_size);
    contents->definition_levels = read_bytes(&cursor, header->definition_size);
    size_t size = header->uncompressed_size - header->repetition_size - header->definition_size;
    if (codec != CODEC_UNCOMPRESSED && header->is_compressed) {
        uint8_t *data = ALLOCATE_ARRAY(worker, uint8_t, size);
        HR_NEED(data, err);
        if (size > 0)
            HR_PASS(decompress_bytes(codec, read_bytes(&cursor, get_remaining_size(&cursor)), data,
                                     size, err));
        cursor = make_cursor((hr_bytes){data, size});
    }
    if (header->type == PAGE_DATA_V1 && column->max_repetition_level > 0)
        contents->repetition_levels = read_bytes(&cursor, read_integer(&cursor, 4));
    if (header->type == PAGE_DATA_V1 && column->max_definition_level > 0)
        contents->definition_levels = read_bytes(&cursor, read_integer(&cursor, 4));
    contents->values = read_bytes(&cursor, get_remaining_size(&cursor));
    return cursor.has_failed ? fail_corrupt_page(err) : HR_OK;
}

typedef struct chunk_decoder {
    chunk_request *request;
    const column_descriptor *column;
    hr_worker *worker;
    const void *dictionary; /* once a page has needed it */
    size_t dictionary_length;
} chunk_decoder;

static bool read_page(byte_cursor *cursor, page_header *header, hr_bytes *stored)
{
    bool is_valid = parse_page_header(cursor, header);
    *stored = read_bytes(cursor, header->stored_size);
    return is_valid && !cursor->has_failed && header->value_count <= MAX_PAGE_VALUE_COUNT;
}

static hr_status load_dictionary(chunk_decoder *decoder, hr_error *err)
{
    const chunk_descriptor *chunk = decoder->request->chunk;
    hr_worker *worker = decoder->worker;
    hr_bytes bytes;
    page_header header;
    page_contents contents;
    HR_PASS(read_page_bytes(decoder->request->reader, chunk->dictionary, worker, &bytes, err));
    byte_cursor cursor = make_cursor(bytes);
    if (!read_page(&cursor, &header, &bytes))
        return hr_fail(err, HR_ERR_DATA, "corrupt: its dictionary page is missing");
    HR_PASS(unpack_page(decoder->column, chunk->codec, &header, bytes, worker, &contents, err));
    void *values =
        ALLOCATE_ARRAY(worker, uint8_t, header.value_count *hr_dtype_size(decoder->column->dtype));
    HR_NEED(values, err);
    HR_PASS(decode_values(decoder->column, header.encoding, contents.values, header.value_count,
                          values, worker, err));
    decoder->dictionary = values;
    decoder->dictionary_length = header.value_count;
    return HR_OK;
}

/* Where the next page's levels and values go. */
typedef struct page_output {
    uint8_t *definition_levels, *repetition_levels, *values;
} page_output;

static hr_status decode_page(chunk_decoder *decoder, const page_header *header, hr_bytes stored,
                             page_output *out, hr_error *err)
{
    const column_descriptor *column = decoder->column;
    size_t count = header->value_count, element_size = hr_dtype_size(column->dtype);
    page_contents contents;
    HR_PASS(unpack_page(column, decoder->request->chunk->codec, header, stored, decoder->worker,
                        &contents, err));
    HR_PASS(decode_levels(contents.repetition_levels, column->max_repetition_level, count,
                          out->repetition_levels, err));
    HR_PASS(decode_levels(contents.definition_levels, column->max_definition_level, count,
                          out->definition_levels, err));
    size_t value_count =
        count_levels_from(out->definition_levels, count, column->max_definition_level);
    void *values = out->values;
    *out = (page_output){out->definition_levels + count, out->repetition_levels + count,
                         out->values + value_count * element_size};
    if (header->encoding != ENCODING_RLE_DICTIONARY)
        return decode_values(column, header->encoding, contents.values, value_count, values,
                             decoder->worker, err);
    if (!decoder->dictionary && value_count > 0)
        HR_PASS(load_dictionary(decoder, err));
    return gather_dictionary_values(contents.values, decoder->dictionary,
                                    decoder->dictionary_length, element_size, value_count, values,
                                    err);
}

/* It decodes all rows of the group, so that whether a row is bad does not depend on the request. */
static hr_status decode_page_group(chunk_decoder *decoder, const page_group *group,
                                   column_data *data, hr_error *err)
{
    hr_worker *worker = decoder->worker;
    hr_bytes bytes, stored;
    page_header header;
    HR_PASS(read_page_bytes(decoder->request->reader, group->range, worker, &bytes, err));
    size_t count = 0;
    for (byte_cursor cursor = make_cursor(bytes); get_remaining_size(&cursor) > 0;)
        if (!read_page(&cursor, &header, &stored) ||
            (count += header.value_count) > MAX_PAGE_VALUE_COUNT)
            return fail_corrupt_page(err);
    page_output out = {
        ALLOCATE_ARRAY(worker, uint8_t, count), ALLOCATE_ARRAY(worker, uint8_t, count),
        ALLOCATE_ARRAY(worker, uint8_t, count *hr_dtype_size(decoder->column->dtype))};
    HR_NEED(out.definition_levels && out.repetition_levels && out.values, err);
    *data = (column_data){out.definition_levels, out.repetition_levels, out.values, count};
    for (byte_cursor cursor = make_cursor(bytes); read_page(&cursor, &header, &stored);)
        HR_PASS(decode_page(decoder, &header, stored, &out, err));
    size_t row_count = count - count_levels_from(data->repetition_levels, count, 1);
    if (row_count != group->row_count || (count > 0 && data->repetition_levels[0] != 0))
        return fail_corrupt_page(err);
    return HR_OK;
}

const page_group *find_page_group(const page_group *groups, size_t count, size_t row)
{
    for (; count > 1; count -= count / 2)
        groups += groups[count / 2].first_row <= row ? count / 2 : 0;
    return groups;
}

static hr_status decode_requested_rows(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    chunk_request *request = job;
    chunk_decoder decoder = {request, request->writer.column, worker};
    size_t row = request->first_row, end = row + request->row_count;
    const page_group *group =
        find_page_group(request->page_groups, request->chunk->page_group_count, row);
    for (; row < end; group++) {
        size_t count = HR_MIN(end, (size_t)group->first_row + group->row_count) - row;
        column_data data;
        hr_status status = decode_page_group(&decoder, group, &data, err);
        if (status == HR_OK)
            status = write_cells(&request->writer, data, row - group->first_row, count, err);
        else if (status == HR_ERR_DATA)
            status = write_error_cells(&request->writer, err->message, count, err);
        HR_PASS(status);
        row += count;
    }
    return HR_OK;
}

hr_status decode_chunk_rows(chunk_request *request, hr_worker *worker, hr_error *err)
{
    /* A part's memory is released when it returns. */
    return worker->parallel(worker, 1, decode_requested_rows, request, err);
}
