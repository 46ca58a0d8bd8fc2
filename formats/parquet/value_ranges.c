#include "value_ranges.h"

#include "compression.h"
#include "encodings.h"

#include <zlib.h>

/* Snappy expands a block by at most a sixth, and shrinks it by a factor below 32. */
constexpr size_t MAX_STORED_BLOCK_SIZE = 80 << 10;
constexpr uint64_t MAX_COMPRESSION_RATIO = 32;

bool has_large_values(const column_descriptor *column, const chunk_metadata *chunk,
                      size_t row_count)
{
    /* A Snappy value costs a whole block, which is cheap if it is incompressible, as images are. */
    size_t min_size = chunk->codec == CODEC_UNCOMPRESSED ? 512
                      : column->image_key_hash           ? 1 << 10
                                                         : 16 << 10;
    uint64_t size = HR_MIN(chunk->uncompressed_size, MAX_COMPRESSION_RATIO * chunk->range.size);
    return column->physical_type == TYPE_BYTE_ARRAY && column->dtype == HR_BYTES &&
           column->max_repetition_level == 0 && chunk->codec <= CODEC_SNAPPY &&
           size / row_count >= min_size;
}

static hr_status fail_not_seekable(hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "its values cannot be read one by one");
}

/* ---- A page's decompressed bytes, in order ---- */

typedef struct page_stream {
    hr_reader *reader;
    bool is_snappy;
    hr_byte_range stored; /* with Snappy, from the current block on */
    uint64_t position, size;

    /* The current Snappy block. `window` holds the first `window_size` bytes of `stored`. */
    uint64_t block_start, block_end;
    size_t block_stored_size, window_size;
    bool is_decompressed;
    uint8_t window[SNAPPY_PREFIX_SIZE + MAX_STORED_BLOCK_SIZE]; /* the prefix, then a block */
    uint8_t block[SNAPPY_BLOCK_SIZE];
} page_stream;

/* Drops `size` bytes from the start of the stored range, and refills the window. */
static hr_status advance_window(page_stream *stream, size_t size, hr_error *err)
{
    uint8_t *window = stream->window + SNAPPY_PREFIX_SIZE;
    size_t kept_size = stream->window_size - size;
    memmove(window, window + size, kept_size);
    stream->stored = (hr_byte_range){stream->stored.offset + size, stream->stored.size - size};
    stream->window_size = HR_MIN(stream->stored.size, MAX_STORED_BLOCK_SIZE);
    return stream->reader->read(stream->reader, stream->stored.offset + kept_size,
                                window + kept_size, stream->window_size - kept_size, err);
}

static hr_bytes get_window(const page_stream *stream)
{
    return (hr_bytes){stream->window + SNAPPY_PREFIX_SIZE, stream->window_size};
}

static hr_status open_stream(page_stream *stream, hr_byte_range stored, uint64_t size,
                             bool is_snappy, hr_error *err)
{
    stream->is_snappy = is_snappy && size > 0;
    stream->stored = stored;
    stream->size = size;
    stream->position = stream->block_start = stream->block_end = stream->window_size = 0;
    if (!stream->is_snappy)
        return size <= stored.size ? HR_OK : fail_not_seekable(err);
    HR_PASS(advance_window(stream, 0, err));
    byte_cursor cursor = make_cursor(get_window(stream));
    if (read_varint(&cursor) != size)
        return fail_not_seekable(err);
    stream->block_stored_size = stream->window_size - get_remaining_size(&cursor);
    return HR_OK;
}

/* Makes the block that has `position` the current one. */
static hr_status seek_to_block(page_stream *stream, uint64_t position, hr_error *err)
{
    while (stream->block_end <= position) {
        HR_PASS(advance_window(stream, stream->block_stored_size, err));
        stream->block_start = stream->block_end;
        stream->block_end = HR_MIN(stream->block_start + SNAPPY_BLOCK_SIZE, stream->size);
        stream->is_decompressed = false;
        stream->block_stored_size =
            measure_snappy_block(get_window(stream), stream->block_end - stream->block_start);
        if (stream->block_stored_size == 0)
            return fail_not_seekable(err);
    }
    return HR_OK;
}

static hr_status read_stream(page_stream *stream, void *out, size_t size, hr_error *err)
{
    if (size > stream->size - stream->position)
        return fail_not_seekable(err);
    uint64_t position = stream->position;
    stream->position += size;
    if (!stream->is_snappy)
        return stream->reader->read(stream->reader, stream->stored.offset + position, out, size,
                                    err);
    while (position < stream->position) {
        HR_PASS(seek_to_block(stream, position, err));
        if (!stream->is_decompressed)
            HR_PASS(decompress_snappy_blocks(
                stream->window + SNAPPY_PREFIX_SIZE, stream->block_stored_size, stream->block,
                (uint32_t)(stream->block_end - stream->block_start), err));
        stream->is_decompressed = true;
        size_t count = HR_MIN(stream->position, stream->block_end) - position;
        out = mempcpy(out, stream->block + (position - stream->block_start), count);
        position += count;
    }
    return HR_OK;
}

/* Skips the next PLAIN byte string, and returns its range. */
static hr_status locate_next_value(page_stream *stream, value_range *range, hr_error *err)
{
    uint32_t size = 0;
    HR_PASS(read_stream(stream, &size, sizeof size, err));
    uint64_t start = stream->position;
    if (size > stream->size - start)
        return fail_not_seekable(err);
    stream->position += size;
    *range = (value_range){stream->stored.offset, size, .size = size};
    if (!stream->is_snappy)
        range->offset += start;
    if (!stream->is_snappy || size == 0)
        return HR_OK;
    HR_PASS(seek_to_block(stream, start, err));
    range->offset = stream->stored.offset;
    range->start = (uint32_t)(start - stream->block_start);
    HR_PASS(seek_to_block(stream, start + size - 1, err));
    range->stored_size =
        (uint32_t)(stream->stored.offset + stream->block_stored_size - range->offset);
    range->decoded_size = (uint32_t)(stream->block_end - start) + range->start;
    return HR_OK;
}

/* ---- Pages ---- */

typedef struct chunk_scanner {
    hr_reader *reader;
    const column_descriptor *column;
    const chunk_metadata *chunk;
    size_t row_count;    /* that remain */
    value_range *ranges; /* of those rows */
    hr_worker *worker;
    page_stream *stream;
    value_range *dictionary;
    size_t dictionary_length;
} chunk_scanner;

static hr_status verify_checksum(page_stream *stream, hr_byte_range range, uint32_t expected,
                                 hr_error *err)
{
    uLong checksum = 0;
    for (uint64_t done = 0; done < range.size; done += sizeof stream->block) {
        size_t size = HR_MIN(range.size - done, sizeof stream->block);
        HR_PASS(
            stream->reader->read(stream->reader, range.offset + done, stream->block, size, err));
        checksum = crc32_z(checksum, stream->block, size);
    }
    return checksum == expected ? HR_OK : fail_not_seekable(err);
}

/* Reads `size` bytes of levels or dictionary indices, which take few bytes for each row. */
static hr_status read_encoded_runs(chunk_scanner *scanner, size_t size, size_t row_count,
                                   hr_bytes *bytes, hr_error *err)
{
    if (size > 16 * (row_count + 8))
        return fail_not_seekable(err);
    uint8_t *data = ALLOCATE_ARRAY(scanner->worker, uint8_t, size);
    HR_NEED(data, err);
    *bytes = (hr_bytes){data, size};
    return read_stream(scanner->stream, data, size, err);
}

/* Decodes a page's definition levels, and leaves the stream at its values. */
static hr_status open_page(chunk_scanner *scanner, const page_header *header, hr_byte_range stored,
                           uint8_t *levels, hr_error *err)
{
    page_stream *stream = scanner->stream;
    uint8_t max_level = is_data_page(header) ? scanner->column->max_definition_level : 0;
    uint32_t levels_size = header->definition_size;
    uint32_t skipped_size = header->repetition_size + levels_size;
    hr_bytes encoded;
    if (header->has_checksum)
        HR_PASS(verify_checksum(stream, stored, header->checksum, err));
    HR_PASS(open_stream(stream,
                        (hr_byte_range){stored.offset + header->repetition_size, levels_size},
                        levels_size, false, err));
    HR_PASS(read_encoded_runs(scanner, levels_size, header->value_count, &encoded, err));
    HR_PASS(open_stream(stream,
                        (hr_byte_range){stored.offset + skipped_size, stored.size - skipped_size},
                        header->uncompressed_size - skipped_size,
                        scanner->chunk->codec == CODEC_SNAPPY && header->is_compressed, err));
    if (header->type == PAGE_DATA_V1 && max_level > 0) {
        HR_PASS(read_stream(stream, &levels_size, sizeof levels_size, err));
        HR_PASS(read_encoded_runs(scanner, levels_size, header->value_count, &encoded, err));
    }
    return decode_levels(encoded, max_level, header->value_count, levels, err);
}

static hr_status scan_page(chunk_scanner *scanner, const page_header *header, hr_byte_range stored,
                           hr_error *err)
{
    size_t count = header->value_count;
    bool has_indices = header->encoding == ENCODING_RLE_DICTIONARY;
    if (count > scanner->row_count || (!has_indices && header->encoding != ENCODING_PLAIN))
        return fail_not_seekable(err);
    uint8_t *levels = ALLOCATE_ARRAY(scanner->worker, uint8_t, count);
    value_range *values = ALLOCATE_ARRAY(scanner->worker, value_range, count);
    HR_NEED(levels && values, err);
    HR_PASS(open_page(scanner, header, stored, levels, err));
    uint8_t max_level = is_data_page(header) ? scanner->column->max_definition_level : 0;
    size_t value_count = count_levels_from(levels, count, max_level);
    page_stream *stream = scanner->stream;
    if (has_indices) {
        hr_bytes indices;
        HR_PASS(read_encoded_runs(scanner, stream->size - stream->position, count, &indices, err));
        HR_PASS(gather_dictionary_values(indices, scanner->dictionary, scanner->dictionary_length,
                                         sizeof *values, value_count, values, err));
    }
    for (size_t i = 0; !has_indices && i < value_count; i++)
        HR_PASS(locate_next_value(stream, &values[i], err));
    if (!is_data_page(header)) {
        if (scanner->dictionary)
            return fail_not_seekable(err);
        scanner->dictionary = values;
        scanner->dictionary_length = count;
        return HR_OK;
    }
    for (size_t i = 0; i < count; i++)
        *scanner->ranges++ = levels[i] == max_level
                                 ? *values++
                                 : (value_range){stored.offset, .size = NULL_VALUE_SIZE};
    scanner->row_count -= count;
    return HR_OK;
}

static hr_status scan_chunk(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    chunk_scanner *scanner = job;
    scanner->worker = worker;
    HR_NEED(scanner->stream = ALLOCATE_ARRAY(worker, page_stream, 1), err);
    scanner->stream->reader = scanner->reader;
    for (hr_byte_range rest = scanner->chunk->range; scanner->row_count > 0;) {
        page_header header;
        HR_PASS(read_page_header(scanner->reader, rest, scanner->column, &header, err));
        hr_byte_range page = take_page(&rest, &header);
        hr_byte_range stored = {page.offset + header.header_size, header.stored_size};
        if (header.type != PAGE_INDEX)
            HR_PASS(scan_page(scanner, &header, stored, err));
    }
    return HR_OK;
}

hr_status find_value_ranges(hr_reader *reader, const column_descriptor *column,
                            const chunk_metadata *chunk, size_t row_count, value_range *ranges,
                            hr_worker *worker, hr_error *err)
{
    /* A part's memory is released when it returns. */
    chunk_scanner scanner = {reader, column, chunk, row_count, ranges};
    return worker->parallel(worker, 1, scan_chunk, &scanner, err);
}

/* ---- Reading ---- */

size_t get_value_scratch_size(const value_range *range)
{
    return range->decoded_size ? SNAPPY_PREFIX_SIZE + range->stored_size + range->decoded_size : 0;
}

hr_status read_value(hr_reader *reader, const value_range *range, uint8_t *scratch, void *out,
                     hr_error *err)
{
    if (range->decoded_size == 0)
        return reader->read(reader, range->offset, out, range->size, err);
    uint8_t *blocks = scratch + SNAPPY_PREFIX_SIZE, *decoded = blocks + range->stored_size;
    HR_PASS(reader->read(reader, range->offset, blocks, range->stored_size, err));
    HR_PASS(
        decompress_snappy_blocks(blocks, range->stored_size, decoded, range->decoded_size, err));
    memcpy(out, decoded + range->start, range->size);
    return HR_OK;
}
