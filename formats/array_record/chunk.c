#include "chunk.h"

#include "decompress.h"
#include "tfrecord/wire.h"

#include <stdlib.h>

constexpr size_t MAX_VARINT_SIZE = 10;

/* highwayhash/c_bindings.h declares these under names that the library does not define. */
uint64_t HighwayHash64_Portable(const uint64_t key[4], const char *bytes, uint64_t size);
uint64_t HighwayHash64_AVX2(const uint64_t key[4], const char *bytes, uint64_t size);

uint64_t compute_riegeli_hash(const void *data, size_t size)
{
    /* "Riegeli/records\n" twice */
    alignas(32) static const uint64_t key[4] = {0x2f696c6567656952, 0x0a7364726f636572,
                                                0x2f696c6567656952, 0x0a7364726f636572};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return HighwayHash64_AVX2(key, data, size);
#endif
    return HighwayHash64_Portable(key, data, size);
}

hr_status read_without_block_headers(hr_reader *reader, uint64_t *offset, void *out, size_t size,
                                     hr_error *err)
{
    for (size_t done = 0, count; done < size; done += count, *offset += count) {
        if (*offset % RIEGELI_BLOCK_SIZE < BLOCK_HEADER_SIZE)
            *offset += BLOCK_HEADER_SIZE - *offset % RIEGELI_BLOCK_SIZE;
        count = HR_MIN(size - done, RIEGELI_BLOCK_SIZE - *offset % RIEGELI_BLOCK_SIZE);
        HR_PASS(reader->read(reader, *offset, (uint8_t *)out + done, count, err));
    }
    return HR_OK;
}

/* ---- A worker's buffers ---- */

typedef struct buffer {
    uint8_t *data;
    size_t capacity;
} buffer;

typedef struct chunk_cache {
    buffer stored, sizes, values;
    const void *key; /* nullptr unless `last` is valid */
    uint64_t offset;
    chunk last;
} chunk_cache;

static void free_chunk_cache(void *state)
{
    chunk_cache *cache = state;
    free(cache->stored.data);
    free(cache->sizes.data);
    free(cache->values.data);
}

static bool reserve_buffer(buffer *b, size_t size)
{
    if (size >= b->capacity) {
        free(b->data);
        b->data = malloc(size + size / 8 + 1);
        b->capacity = b->data ? size + size / 8 + 1 : 0;
    }
    return b->data;
}

/* ---- Decoding ---- */

static hr_status fail_layout(hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "has sizes that contradict each other");
}

/* Replaces `bytes` by their decompressed form. */
static hr_status decode_buffer(uint8_t codec, uint64_t max_size, buffer *memory, hr_bytes *bytes,
                               hr_worker *worker, hr_error *err)
{
    uint64_t size;
    if (codec == 0)
        return HR_OK;
    if (!read_varint(bytes, MAX_VARINT_SIZE, &size) || size > max_size)
        return fail_layout(err);
    HR_NEED(reserve_buffer(memory, size), err);
    HR_PASS(decompress_buffer(codec, *bytes, memory->data, size, worker, err));
    *bytes = (hr_bytes){memory->data, size};
    return HR_OK;
}

static bool validate_record_sizes(chunk c)
{
    for (uint64_t i = 0, size; i < c.record_count; i++) {
        if (!read_varint(&c.sizes, MAX_VARINT_SIZE, &size) || size > c.values.size)
            return false;
        c.values.size -= size;
    }
    return c.sizes.size == 0 && c.values.size == 0;
}

/* The data is a codec, the length of the stored sizes, those sizes, and the stored records. */
static hr_status decode_data(hr_bytes data, chunk_cache *cache, hr_worker *worker, chunk *out,
                             hr_error *err)
{
    uint64_t length;
    hr_bytes rest = {data.data + 1, data.size - 1};
    if (data.size == 0 || !read_varint(&rest, MAX_VARINT_SIZE, &length) || length > rest.size)
        return fail_layout(err);
    out->sizes = (hr_bytes){rest.data, length};
    out->values = (hr_bytes){rest.data + length, rest.size - length};
    HR_PASS(decode_buffer(data.data[0], out->record_count * MAX_VARINT_SIZE, &cache->sizes,
                          &out->sizes, worker, err));
    HR_PASS(decode_buffer(data.data[0], out->header.decoded_size, &cache->values, &out->values,
                          worker, err));
    return validate_record_sizes(*out) ? HR_OK : fail_layout(err);
}

static hr_status check_header(const chunk_header *header, hr_byte_range range, int64_t max_size,
                              hr_error *err)
{
    uint8_t type = (uint8_t)header->type_and_count;
    if (header->header_hash !=
        compute_riegeli_hash(&header->data_size, sizeof *header - sizeof header->header_hash))
        return hr_fail(err, HR_ERR_DATA, "is corrupt: the checksum of its header is wrong");
    if (type == 't')
        return hr_fail(err, HR_ERR_IO,
                       "its chunks are transposed, which is not supported; write it without the "
                       "option `transpose`");
    if (type != 'r')
        return hr_fail(err, HR_ERR_DATA, "has the type 0x%02x, and so no records", type);
    /* Riegeli pads a chunk to one byte for each record. */
    if (header->data_size > range.size || header->type_and_count >> 8 > range.size)
        return fail_layout(err);
    if (header->decoded_size > (uint64_t)max_size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "a chunk has %" PRIu64 " bytes, more than max_record_size, which is %" PRId64
                       "; raise that, or write the file with a smaller group_size",
                       header->decoded_size, max_size);
    return HR_OK;
}

static hr_status load_chunk(hr_reader *reader, hr_byte_range range, int64_t max_size,
                            const void *cache_key, hr_worker *worker, chunk *out, hr_error *err)
{
    static const hr_local cache_local = {sizeof(chunk_cache), free_chunk_cache};
    chunk_cache *cache = worker->local(worker, &cache_local);
    HR_NEED(cache, err);
    chunk_header *header = &out->header;
    uint64_t offset = range.offset;
    HR_PASS(read_without_block_headers(reader, &offset, header, sizeof *header, err));
    HR_PASS(check_header(header, range, max_size, err));
    if (cache_key && cache->key == cache_key && cache->offset == range.offset &&
        memcmp(header, &cache->last.header, sizeof *header) == 0) {
        *out = cache->last;
        return HR_OK;
    }

    cache->key = nullptr;
    HR_NEED(reserve_buffer(&cache->stored, header->data_size), err);
    HR_PASS(
        read_without_block_headers(reader, &offset, cache->stored.data, header->data_size, err));
    if (header->data_hash != compute_riegeli_hash(cache->stored.data, header->data_size))
        return hr_fail(err, HR_ERR_DATA, "is corrupt: the checksum of its data is wrong");
    out->record_count = header->type_and_count >> 8;
    HR_PASS(
        decode_data((hr_bytes){cache->stored.data, header->data_size}, cache, worker, out, err));
    cache->key = cache_key;
    cache->offset = range.offset;
    cache->last = *out;
    return HR_OK;
}

hr_status read_chunk(hr_reader *reader, hr_byte_range range, int64_t max_size,
                     const void *cache_key, hr_worker *worker, chunk *out, hr_error *err)
{
    hr_status status = load_chunk(reader, range, max_size, cache_key, worker, out, err);
    if (status == HR_ERR_DATA)
        hr_error_prefix(err, "the chunk at byte %" PRIu64, range.offset);
    return status;
}

hr_bytes take_record(chunk *source)
{
    uint64_t size = 0;
    read_varint(&source->sizes, MAX_VARINT_SIZE, &size);
    hr_bytes record = {source->values.data, size};
    source->values = (hr_bytes){record.data + size, source->values.size - size};
    return record;
}
