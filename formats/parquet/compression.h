/* The codecs of pages. */
#pragma once

#include <headrace/types.h>

/* The numbers are those of the file format. */
enum : uint32_t { CODEC_UNCOMPRESSED = 0, CODEC_SNAPPY = 1, CODEC_GZIP = 2, CODEC_ZSTD = 6 };

/* Names the codec in an error if it is not supported. */
hr_status check_codec(uint32_t codec, hr_error *err);
/* Fails with HR_ERR_DATA unless `input` decompresses to exactly `size` bytes. */
hr_status decompress_bytes(uint32_t codec, hr_bytes input, void *out, size_t size, hr_error *err);

/* Snappy's compressors work on independent blocks of this many bytes. */
constexpr size_t SNAPPY_BLOCK_SIZE = 64 << 10;
constexpr size_t SNAPPY_PREFIX_SIZE = 5;

/* Returns the size of the elements at the start of `input` that decompress to `size` bytes, or 0
 * if an element crosses that boundary or refers to bytes before `input`. */
size_t measure_snappy_block(hr_bytes input, size_t size);
/* Decompresses whole blocks. It overwrites up to SNAPPY_PREFIX_SIZE bytes before `blocks`. */
hr_status decompress_snappy_blocks(uint8_t *blocks, size_t stored_size, void *out, uint32_t size,
                                   hr_error *err);
