#include "compressed.h"

#include "table.h"

#define ZLIB_CONST
#include <zlib.h>

/* ---- Detecting ---- */

static bool starts_with(hr_bytes bytes, const char *magic)
{
    return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

bool has_gzip_magic(hr_bytes first_bytes)
{
    return starts_with(first_bytes, "\x1f\x8b\x08");
}

hr_bytes inflate_first_block(hr_bytes first_bytes, uint8_t block[TAR_BLOCK_SIZE])
{
    z_stream zlib = {first_bytes.data, (uInt)first_bytes.size, .next_out = block,
                     .avail_out = TAR_BLOCK_SIZE};
    if (!has_gzip_magic(first_bytes) || inflateInit2(&zlib, MAX_WBITS + 16) != Z_OK)
        return (hr_bytes){};
    inflate(&zlib, Z_SYNC_FLUSH);
    inflateEnd(&zlib);
    return (hr_bytes){block, TAR_BLOCK_SIZE - zlib.avail_out};
}

const char *find_unsupported_compression(hr_bytes first_bytes)
{
    if (starts_with(first_bytes, "BZh") && first_bytes.size >= 10 &&
        memcmp(first_bytes.data + 4, "1AY&SY", 6) == 0)
        return "bzip2";
    if (starts_with(first_bytes, "\3757zXZ"))
        return "xz";
    return starts_with(first_bytes, "\x28\xb5\x2f\xfd") ? "zstd" : nullptr;
}

/* ---- Indexing ---- */

hr_status open_compressed_archive(hr_indexer *indexer, restart_table **table, hr_error *err)
{
    hr_reader *reader = indexer->reader;
    uint8_t magic[10];
    hr_bytes first_bytes = {magic, HR_MIN(sizeof magic, reader->file_size)};
    HR_PASS(reader->read(reader, 0, magic, first_bytes.size, err));
    const char *compression = find_unsupported_compression(first_bytes);
    if (compression)
        return hr_fail(err, HR_ERR_IO,
                       "is compressed with %s, which cannot be read at an offset; decompress it, "
                       "or compress it with gzip",
                       compression);
    *table = nullptr;
    if (!has_gzip_magic(first_bytes))
        return HR_OK;
    stream *input = create_indexing_inflater(reader, HR_GZIP, indexer->worker);
    restart_point_builder *builder = create_restart_point_builder(indexer, input);
    *table = indexer->worker->alloc(indexer->worker, sizeof **table);
    HR_NEED(input && builder && *table, err);
    **table = (restart_table){indexer, input, builder};
    return HR_OK;
}

hr_status extend_restart_table(restart_table *table, hr_error *err)
{
    restart_point point;
    if (table->input->position % TAR_BLOCK_SIZE != 0)
        return HR_OK;
    HR_PASS(make_restart_point(table->builder, &point, err));
    if (point.file_offset == 0)
        return HR_OK;
    if (table->count == table->capacity) {
        hr_worker *worker = table->indexer->worker;
        table->capacity = HR_MAX(64, 2 * table->capacity);
        restart_point *grown = worker->alloc(worker, table->capacity * sizeof point);
        HR_NEED(grown, err);
        table->points =
            table->count ? memcpy(grown, table->points, table->count * sizeof point) : grown;
    }
    point.record = (int64_t)(table->input->position / TAR_BLOCK_SIZE);
    table->points[table->count++] = point;
    return HR_OK;
}

hr_status finish_restart_table(const restart_table *table, hr_error *err)
{
    hr_indexer *indexer = table->indexer;
    uint64_t size = table->count * sizeof *table->points;
    /* This is set after the last record, since no record can be read with a partial table. */
    indexer->compression = HR_GZIP;
    HR_PASS(indexer->append_table(indexer, table->points, size, err));
    return indexer->append_table(indexer, &size, sizeof size, err);
}

/* ---- Reading ---- */

/* Returns a shard whose records are the tar blocks, and whose table is the restart points. */
static hr_shard make_block_shard(const hr_shard *shard)
{
    const uint64_t *size = get_descriptor_offsets(shard) - 1;
    hr_shard blocks = *shard;
    blocks.table = (hr_bytes){(const uint8_t *)size - *size, *size};
    blocks.decoded_size = shard->file_size * MAX_DEFLATE_RATIO;
    blocks.record_count = (int64_t)(blocks.decoded_size / TAR_BLOCK_SIZE);
    return blocks;
}

bool validate_restart_table(const hr_shard *shard)
{
    size_t available_size = shard->table.size - (size_t)shard->record_count * sizeof(uint64_t);
    if (shard->compression != HR_GZIP || available_size == 0)
        return false;
    uint64_t size = get_descriptor_offsets(shard)[-1];
    if (size >= available_size || size % sizeof(restart_point) != 0)
        return false;
    hr_shard blocks = make_block_shard(shard);
    return validate_restart_points(&blocks);
}

hr_byte_range locate_compressed_sample(const hr_shard *shard, int64_t record)
{
    const sample_descriptor *sample = get_descriptor(shard, record);
    hr_shard blocks = make_block_shard(shard);
    uint64_t first_block = sample->offset / TAR_BLOCK_SIZE;
    uint64_t last_block = (sample->offset + sample->size - 1) / TAR_BLOCK_SIZE;
    hr_byte_range first = locate_compressed_record(&blocks, (int64_t)first_block),
                  last = locate_compressed_record(&blocks, (int64_t)last_block);
    return (hr_byte_range){first.offset, last.offset + last.size - first.offset};
}

hr_status inflate_samples(const hr_shard *shard, hr_decode_request *request, hr_error *err)
{
    hr_shard blocks = make_block_shard(shard);
    stream *input = create_fast_inflater(request->reader, HR_GZIP, request->worker);
    HR_NEED(input, err);
    int64_t first = request->first_record;
    int64_t block = (int64_t)(get_descriptor(shard, first)->offset / TAR_BLOCK_SIZE);
    HR_PASS(seek_to_restart_point(&blocks, block, input, request->worker, &block, err));
    uint64_t position = (uint64_t)block * TAR_BLOCK_SIZE;
    for (int64_t record = first; record < first + request->record_count; record++) {
        const sample_descriptor *sample = get_descriptor(shard, record);
        if (sample->offset < position)
            return hr_fail(err, HR_ERR_DATA, "record %" PRId64 " overlaps another", record);
        void *data = request->allocate_record(request, record, sample->size);
        HR_NEED(data, err);
        HR_PASS(read_frame_body(input, nullptr, sample->offset - position, err));
        HR_PASS(read_frame_body(input, data, sample->size, err));
        position = sample->offset + sample->size;
    }
    return HR_OK;
}
