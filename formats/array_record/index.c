/* The last block of a file holds a postscript with the offset of the footer, which lists the
 * chunks. Both are chunks themselves. */
#include "index.h"

#include "chunk.h"
#include "tfrecord/wire.h"

constexpr int32_t CHUNK_COMPRESSION = 17; /* any value but the SDK's selects decode_records */
constexpr uint64_t POSTSCRIPT_MAGIC = 0x71930e704fdae05e;
constexpr int64_t MAX_FOOTER_SIZE = 256 << 20;

/* Parses a protobuf message whose fields are all integers. `fields` is indexed by field number. */
static bool parse_integer_fields(hr_bytes message, uint64_t fields[static 4])
{
    memset(fields, 0, 4 * sizeof *fields);
    for (uint64_t tag, value; message.size > 0;) {
        if (!read_varint(&message, 5, &tag) || tag % 8 != 0 || !read_varint(&message, 10, &value))
            return false;
        fields[tag / 8 < 4 ? tag / 8 : 0] = value;
    }
    return true;
}

static hr_status locate_footer(hr_indexer *indexer, hr_byte_range *range, hr_error *err)
{
    uint64_t file_size = indexer->reader->file_size, fields[4];
    hr_byte_range last_block = {file_size - RIEGELI_BLOCK_SIZE, RIEGELI_BLOCK_SIZE};
    chunk postscript;
    hr_status status = file_size == 0 || file_size % RIEGELI_BLOCK_SIZE != 0
                           ? HR_ERR_DATA
                           : read_chunk(indexer->reader, last_block, RIEGELI_BLOCK_SIZE, nullptr,
                                        indexer->worker, &postscript, err);
    if (status != HR_OK && status != HR_ERR_DATA)
        return status;
    if (status != HR_OK || postscript.record_count == 0 ||
        !parse_integer_fields(take_record(&postscript), fields) || fields[2] != POSTSCRIPT_MAGIC ||
        fields[1] > last_block.offset)
        return hr_fail(err, HR_ERR_DATA,
                       "it does not end with ArrayRecord's postscript: it is cut or corrupt, its "
                       "writer was not closed, or it is a plain Riegeli file");
    *range = (hr_byte_range){fields[1], last_block.offset - fields[1]};
    return HR_OK;
}

enum { FIELD_OFFSET = 1, FIELD_DECODED_SIZE = 2, FIELD_RECORD_COUNT = 3 };

/* Returns whether the chunks are in order, each with at least one byte for each record. */
static bool validate_footer(chunk footer, uint64_t footer_offset)
{
    uint64_t min_offset = 0, fields[4];
    for (uint64_t i = 0; i < footer.record_count; i++) {
        if (!parse_integer_fields(take_record(&footer), fields) ||
            fields[FIELD_OFFSET] < min_offset || fields[FIELD_OFFSET] > footer_offset ||
            fields[FIELD_RECORD_COUNT] > footer_offset - fields[FIELD_OFFSET] ||
            fields[FIELD_DECODED_SIZE] >> 40)
            return false;
        min_offset = fields[FIELD_OFFSET] + fields[FIELD_RECORD_COUNT];
    }
    return true;
}

static hr_status add_chunk(hr_indexer *indexer, const uint64_t fields[static 4], hr_error *err)
{
    uint64_t count = fields[FIELD_RECORD_COUNT], size = fields[FIELD_DECODED_SIZE];
    chunk_row row = {fields[FIELD_OFFSET], indexer->record_count};
    /* The footer has no hashes. The first chunk's tells apart files whose sizes are all equal. */
    chunk_header header = {};
    if (row.first_record == 0)
        HR_PASS(read_without_block_headers(indexer->reader, &(uint64_t){row.offset}, &header,
                                           sizeof header, err));
    HR_PASS(indexer->append_table(indexer, &row, sizeof row, err));
    for (uint64_t i = 0; i < count; i++)
        indexer->add_record(indexer, size / count + (i < size % count), size ^ header.data_hash);
    return HR_OK;
}

hr_status build_chunk_index(hr_indexer *indexer, hr_error *err)
{
    hr_byte_range range = {};
    chunk footer;
    HR_PASS(locate_footer(indexer, &range, err));
    HR_TRY(
        read_chunk(indexer->reader, range, MAX_FOOTER_SIZE, nullptr, indexer->worker, &footer, err),
        err, "the footer");
    if (footer.record_count > 0) { /* the first record has the writer's options */
        take_record(&footer);
        footer.record_count--;
    }
    if (!validate_footer(footer, range.offset))
        return hr_fail(err, HR_ERR_DATA, "the footer at byte %" PRIu64 " lists invalid chunks",
                       range.offset);
    for (uint64_t i = 0, fields[4]; i < footer.record_count; i++) {
        parse_integer_fields(take_record(&footer), fields);
        if (fields[FIELD_RECORD_COUNT] > 0)
            HR_PASS(add_chunk(indexer, fields, err));
    }
    /* This is set after the last record, since no record can be read with a partial table. */
    indexer->compression = CHUNK_COMPRESSION;
    chunk_row end = {range.offset, indexer->record_count};
    return indexer->append_table(indexer, &end, sizeof end, err);
}

bool validate_chunk_index(const hr_shard *shard)
{
    if (shard->record_count == 0)
        return true;
    const chunk_row *rows = (const chunk_row *)shard->table.data;
    size_t count = get_chunk_count(shard);
    bool is_valid = shard->compression == CHUNK_COMPRESSION && count > 0 &&
                    rows[0].first_record == 0 && rows[count].first_record == shard->record_count &&
                    rows[count].offset <= shard->file_size &&
                    (uint64_t)shard->record_count <= shard->file_size;
    for (size_t i = 0; is_valid && i < count; i++)
        is_valid =
            rows[i].offset < rows[i + 1].offset && rows[i].first_record < rows[i + 1].first_record;
    return is_valid;
}

const chunk_row *find_chunk_row(const hr_shard *shard, int64_t record)
{
    const chunk_row *rows = (const chunk_row *)shard->table.data;
    size_t low = 0, high = get_chunk_count(shard);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (rows[middle].first_record <= record)
            low = middle;
        else
            high = middle;
    }
    return &rows[low];
}
