#include "compression.h"

#include "cursor.h"

#define ZLIB_CONST
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

hr_status check_codec(uint32_t codec, hr_error *err)
{
    static const char *const names[] = {[3] = "LZO", [4] = "BROTLI", [5] = "LZ4", [7] = "LZ4_RAW"};
    if (codec <= CODEC_GZIP || codec == CODEC_ZSTD)
        return HR_OK;
    if (codec < HR_COUNT(names))
        hr_error_set(err, "the codec %s", names[codec]);
    else
        hr_error_set(err, "the codec number %" PRIu32, codec);
    hr_error_append(err, " is not supported; write the file with snappy, zstd, gzip or none");
    return HR_ERR_IO;
}

/* A page may hold several gzip members. */
static hr_status inflate_members(hr_bytes input, void *out, size_t size, bool *is_valid,
                                 hr_error *err)
{
    constexpr int detect_header = 32;
    z_stream stream = {input.data, (uInt)input.size, .next_out = out, .avail_out = (uInt)size};
    HR_NEED(inflateInit2(&stream, MAX_WBITS + detect_header) == Z_OK, err);
    int result;
    while ((result = inflate(&stream, Z_FINISH)) == Z_STREAM_END && stream.avail_in > 0)
        inflateReset(&stream);
    inflateEnd(&stream);
    HR_NEED(result != Z_MEM_ERROR, err);
    *is_valid = result == Z_STREAM_END && stream.avail_out == 0;
    return HR_OK;
}

hr_status decompress_bytes(uint32_t codec, hr_bytes input, void *out, size_t size, hr_error *err)
{
    bool is_valid = false;
    size_t actual_size = size;
    if (codec == CODEC_SNAPPY)
        is_valid = snappy_uncompress((const char *)input.data, input.size, out, &actual_size) ==
                       SNAPPY_OK &&
                   actual_size == size;
    else if (codec == CODEC_ZSTD)
        is_valid = ZSTD_decompress(out, size, input.data, input.size) == size;
    else if (codec == CODEC_GZIP)
        HR_PASS(inflate_members(input, out, size, &is_valid, err));
    return is_valid ? HR_OK : hr_fail(err, HR_ERR_DATA, "corrupt: a page does not decompress");
}

size_t measure_snappy_block(hr_bytes input, size_t size)
{
    enum { LITERAL, COPY_1, COPY_2, COPY_4 };
    constexpr size_t max_short_literal = 60;
    byte_cursor cursor = make_cursor(input);
    size_t position = 0;
    while (position < size && !cursor.has_failed) {
        size_t tag = read_integer(&cursor, 1), length = (tag >> 2) + 1, distance;
        switch (tag & 3) {
        case LITERAL:
            if (length > max_short_literal)
                length = read_integer(&cursor, length - max_short_literal) + 1;
            position += read_bytes(&cursor, length).size;
            continue;
        case COPY_1:
            length = (tag >> 2 & 7) + 4;
            distance = tag >> 5 << 8 | read_integer(&cursor, 1);
            break;
        case COPY_2: distance = read_integer(&cursor, 2); break;
        default: distance = read_integer(&cursor, 4);
        }
        if (distance == 0 || distance > position)
            return 0;
        position += length;
    }
    return position == size && !cursor.has_failed ? (size_t)(cursor.next - input.data) : 0;
}

hr_status decompress_snappy_blocks(uint8_t *blocks, size_t stored_size, void *out, uint32_t size,
                                   hr_error *err)
{
    /* A stream starts with its decompressed size, as a varint. */
    uint8_t prefix[SNAPPY_PREFIX_SIZE];
    size_t prefix_size = 0;
    for (uint32_t rest = size; rest > 0 || prefix_size == 0; rest >>= 7)
        prefix[prefix_size++] = (uint8_t)((rest & 0x7f) | (rest > 0x7f ? 0x80 : 0));
    hr_bytes input = {memcpy(blocks - prefix_size, prefix, prefix_size), prefix_size + stored_size};
    return decompress_bytes(CODEC_SNAPPY, input, out, size, err);
}
