/* The chunks of a Riegeli file, which an ArrayRecord file is. */
#pragma once

#include <headrace/container.h>

/* A block header interrupts the file at every multiple of the block size. */
constexpr uint64_t RIEGELI_BLOCK_SIZE = 64 << 10;
constexpr uint64_t BLOCK_HEADER_SIZE = 24;

typedef struct chunk_header {
    uint64_t header_hash, data_size, data_hash;
    uint64_t type_and_count; /* the type is the low byte */
    uint64_t decoded_size;
} chunk_header;

typedef struct chunk {
    chunk_header header;
    uint64_t record_count;
    hr_bytes sizes, values; /* of the records that take_record has not returned */
} chunk;

uint64_t compute_riegeli_hash(const void *data, size_t size);
/* Reads the bytes at `*offset` without block headers, and advances the offset. */
hr_status read_without_block_headers(hr_reader *reader, uint64_t *offset, void *out, size_t size,
                                     hr_error *err);
/* Reads and verifies the chunk that starts `range`, and lies inside it. Its memory belongs to the
 * worker, and lasts until the next call. If `cache_key` is not nullptr and the worker's last chunk
 * had the same key, offset and header, that chunk is reused. */
hr_status read_chunk(hr_reader *reader, hr_byte_range range, int64_t max_size,
                     const void *cache_key, hr_worker *worker, chunk *out, hr_error *err);
/* Call it at most `record_count` times. */
hr_bytes take_record(chunk *source);
