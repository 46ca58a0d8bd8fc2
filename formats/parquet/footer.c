/* The numbers that field ids are compared with are those of parquet.thrift. */
#include "footer.h"

#include "compression.h"

constexpr size_t MAX_FOOTER_SIZE = 64 << 20;
constexpr size_t MAX_CHUNK_COUNT = 1 << 20;
constexpr size_t MAGIC_SIZE = 4;

static hr_status fail_corrupt_footer(hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "corrupt: its footer is invalid");
}

static hr_status fail_encrypted(hr_error *err)
{
    return hr_fail(err, HR_ERR_IO,
                   "Parquet encryption is not supported; write the file without encryption");
}

static hr_status read_footer_bytes(hr_reader *reader, hr_worker *worker, hr_bytes *bytes,
                                   hr_error *err)
{
    struct {
        uint32_t footer_size;
        char magic[MAGIC_SIZE];
    } tail = {};
    if (reader->file_size >= MAGIC_SIZE + sizeof tail)
        HR_PASS(reader->read(reader, reader->file_size - sizeof tail, &tail, sizeof tail, err));
    if (memcmp(tail.magic, "PARE", MAGIC_SIZE) == 0)
        return fail_encrypted(err);
    if (memcmp(tail.magic, "PAR1", MAGIC_SIZE) != 0)
        return hr_fail(err, HR_ERR_DATA,
                       "it does not end with a Parquet footer; it may be truncated, or still be "
                       "open for writing");
    uint64_t end = reader->file_size - sizeof tail;
    if (tail.footer_size > end - MAGIC_SIZE)
        return fail_corrupt_footer(err);
    if (tail.footer_size > MAX_FOOTER_SIZE)
        return hr_fail(err, HR_ERR_IO,
                       "its footer has %" PRIu32 " bytes, more than the limit of %zu; write fewer "
                       "row groups in each file",
                       tail.footer_size, MAX_FOOTER_SIZE);
    uint8_t *data = ALLOCATE_ARRAY(worker, uint8_t, tail.footer_size);
    HR_NEED(data, err);
    *bytes = (hr_bytes){data, tail.footer_size};
    return reader->read(reader, end - tail.footer_size, data, tail.footer_size, err);
}

static void read_key_values(byte_cursor *cursor, size_t count, file_footer *footer)
{
    while (count-- > 0) {
        hr_bytes key = {}, value = {};
        for (thrift_field field = {}; read_field_header(cursor, &field);)
            *(field.id == 1 ? &key : &value) = read_binary_field(cursor, field);
        if (equals_text(key, "huggingface"))
            footer->hugging_face_json = value;
    }
}

hr_status read_footer(hr_reader *reader, hr_worker *worker, file_footer *footer, hr_error *err)
{
    hr_bytes bytes;
    HR_PASS(read_footer_bytes(reader, worker, &bytes, err));
    *footer = (file_footer){.digest = hash_bytes(bytes.data, bytes.size)};
    byte_cursor cursor = make_cursor(bytes), elements = cursor;
    size_t element_count = 0;
    bool is_encrypted = false;
    for (thrift_field field = {}; read_field_header(&cursor, &field);) {
        if (field.id == 2) {
            elements = cursor;
            element_count = enter_list_field(&elements, field);
        } else if (field.id == 4) {
            footer->row_groups = cursor;
            footer->row_group_count = enter_list_field(&footer->row_groups, field);
        }
        is_encrypted |= field.id == 8;
        if (field.id == 5)
            read_key_values(&cursor, enter_list_field(&cursor, field), footer);
        else
            skip_field(&cursor, field);
    }
    if (cursor.has_failed || !footer->row_groups.next || footer->row_groups.has_failed)
        return fail_corrupt_footer(err);
    if (is_encrypted)
        return fail_encrypted(err);
    HR_PASS(parse_schema(elements, element_count, worker, &footer->schema, err));
    if (footer->row_group_count * HR_MAX(footer->schema.column_count, 1) > MAX_CHUNK_COUNT)
        return hr_fail(err, HR_ERR_IO,
                       "it has more column chunks than the limit of %zu; write fewer row groups "
                       "in each file",
                       MAX_CHUNK_COUNT);
    return HR_OK;
}

static void read_column_metadata(byte_cursor *cursor, chunk_metadata *chunk)
{
    uint64_t dictionary_offset = 0;
    for (thrift_field field = {}; read_field_header(cursor, &field);)
        switch (field.id) {
        case 4: chunk->codec = (uint32_t)read_unsigned_field(cursor, field, INT32_MAX); break;
        case 5: chunk->value_count = read_unsigned_field(cursor, field, INT64_MAX); break;
        case 6: chunk->uncompressed_size = read_unsigned_field(cursor, field, INT64_MAX); break;
        case 7: chunk->range.size = read_unsigned_field(cursor, field, INT64_MAX); break;
        case 9: chunk->range.offset = read_unsigned_field(cursor, field, INT64_MAX); break;
        case 11: dictionary_offset = read_unsigned_field(cursor, field, INT64_MAX); break;
        default: skip_field(cursor, field);
        }
    /* Some writers store 0 if there is no dictionary. */
    if (dictionary_offset > 0 && dictionary_offset < chunk->range.offset)
        chunk->range.offset = dictionary_offset;
}

static hr_status parse_chunk(byte_cursor *cursor, uint64_t file_size, chunk_metadata *chunk,
                             hr_error *err)
{
    *chunk = (chunk_metadata){};
    for (thrift_field field = {}; read_field_header(cursor, &field);)
        if (field.id == 3) {
            enter_struct_field(cursor, field);
            read_column_metadata(cursor, chunk);
        } else if (field.id != 1) {
            skip_field(cursor, field);
        } else if (read_binary_field(cursor, field).size > 0) {
            return hr_fail(err, HR_ERR_IO,
                           "column chunks in another file (file_path) are not supported; give "
                           "the data files themselves");
        }
    if (cursor->has_failed || chunk->range.offset + chunk->range.size > file_size)
        return fail_corrupt_footer(err);
    return check_codec(chunk->codec, err);
}

hr_status parse_row_group(file_footer *footer, uint64_t file_size, uint64_t *row_count,
                          chunk_metadata *chunks, hr_error *err)
{
    byte_cursor *cursor = &footer->row_groups;
    size_t chunk_count = 0;
    uint64_t total_size = 0;
    *row_count = UINT64_MAX;
    for (thrift_field field = {}; read_field_header(cursor, &field);)
        if (field.id == 1) {
            chunk_count = enter_list_field(cursor, field);
            if (chunk_count != footer->schema.column_count)
                return fail_corrupt_footer(err);
            for (size_t i = 0; i < chunk_count; total_size += chunks[i++].range.size)
                HR_TRY(parse_chunk(cursor, file_size, &chunks[i], err), err, "column %s",
                       footer->schema.keys[i]);
        } else if (field.id == 3) {
            *row_count = read_unsigned_field(cursor, field, INT64_MAX);
        } else {
            skip_field(cursor, field);
        }
    /* Chunks that overlap would make indexing take longer than the file's size warrants. */
    footer->total_chunk_size += total_size;
    if (cursor->has_failed || chunk_count != footer->schema.column_count ||
        *row_count == UINT64_MAX || (chunk_count == 0 && *row_count > 0) ||
        footer->total_chunk_size > file_size)
        return fail_corrupt_footer(err);
    return HR_OK;
}
