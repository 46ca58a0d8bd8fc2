/* Record files, uncompressed and compressed: the library must find the records and the damage that
 * a simple reader on zlib finds.
 *
 * An input is a form, a member's size, the offset and the bits of some damage, and the content.
 * That is the file itself, or else payloads with a byte for each length, to frame and to compress.
 */
#include "frames.h"

#define ZLIB_CONST
#include <zlib.h>

enum { UNMODIFIED = 3, CAPACITY = 1 << 20, MAX_RECORDS = 512 };

static uint8_t framed[CAPACITY], packed[CAPACITY], inflated[CAPACITY];

static int window_bits(int compression)
{
    return MAX_WBITS + (compression == HR_GZIP ? 16 : 0);
}

static size_t frame_all(hr_bytes content)
{
    uint8_t *end = framed;
    for (int count = 0; content.size > 0 && count < MAX_RECORDS; count++) {
        size_t size = take_number(&content, 1);
        size = HR_MIN(size, content.size);
        end = write_flat_frame(end, (hr_bytes){content.data, size});
        content = (hr_bytes){content.data + size, content.size - size};
    }
    return (size_t)(end - framed);
}

static size_t deflate_all(size_t size, int compression, int level, size_t member)
{
    z_stream z = {.next_in = framed, .next_out = packed, .avail_out = CAPACITY};
    REQUIRE(deflateInit2(&z, level, Z_DEFLATED, window_bits(compression), 1, 0) == Z_OK);
    for (size_t done = 0; done < size; done += member) {
        z.avail_in = (uInt)HR_MIN(member, size - done);
        REQUIRE(deflate(&z, Z_FINISH) == Z_STREAM_END && deflateReset(&z) == Z_OK);
    }
    deflateEnd(&z);
    return CAPACITY - z.avail_out;
}

static hr_bytes file_of(hr_bytes input)
{
    int form = (int)take_number(&input, 1), compression = form % 4;
    size_t member = 16 * (1 + take_number(&input, 1)), offset = take_number(&input, 2);
    uint8_t bits = (uint8_t)take_number(&input, 1), *data = compression ? packed : framed;
    if (compression == UNMODIFIED)
        return input;
    size_t size = frame_all(input);
    if (compression != HR_PLAIN)
        size = deflate_all(size, compression, form / 4 % 10, member);
    if (offset < size)
        data[offset] ^= bits;
    return (hr_bytes){data, bits ? size : HR_MIN(offset, size)};
}

/* The file's frames, as far as they can be had. False if a compressed stream is damaged. */
static bool unpack(hr_bytes file, hr_bytes *frames)
{
    const uint8_t *head = file.data;
    bool gzip = file.size >= 3 && memcmp(head, "\x1f\x8b\x08", 3) == 0;
    bool zlib = file.size >= 2 && (head[0] & 0x8f) == 8 && (head[0] << 8 | head[1]) % 31 == 0;
    *frames = file;
    if ((file.size >= HEADER && is_sealed(head, sizeof(uint64_t))) || !(gzip || zlib))
        return true;
    z_stream z = {file.data, (uInt)file.size, .next_out = inflated, .avail_out = CAPACITY};
    REQUIRE(inflateInit2(&z, window_bits(gzip ? HR_GZIP : HR_ZLIB)) == Z_OK);
    int result;
    while ((result = inflate(&z, Z_NO_FLUSH)) == Z_STREAM_END && z.avail_in > 0)
        inflateReset(&z);
    inflateEnd(&z);
    *frames = (hr_bytes){inflated, CAPACITY - z.avail_out};
    return result == Z_STREAM_END;
}

/* Gives the number of bad records. */
static size_t compare(hr_records *records, hr_bytes frames, bool whole)
{
    hr_error err;
    const hr_record *record;
    int64_t number = 0;
    size_t bad = 0;
    for (; frames.size >= OVERHEAD && is_sealed(frames.data, sizeof(uint64_t)); number++) {
        hr_bytes payload = {frames.data + HEADER, take_number(&(hr_bytes){frames.data, 8}, 8)};
        if (payload.size > frames.size - OVERHEAD)
            break;
        bool intact = is_sealed(payload.data, payload.size);
        REQUIRE(hr_records_get(records, number, &record, &err) == (intact ? HR_OK : HR_ERR_DATA));
        REQUIRE(!intact || same_bytes(record->payload, payload));
        bad += !intact;
        size_t size = payload.size + OVERHEAD;
        frames = (hr_bytes){frames.data + size, frames.size - size};
    }
    bool rest_is_lost = frames.size > 0 || !whole;
    REQUIRE(hr_records_count(records) == number + rest_is_lost);
    REQUIRE(!rest_is_lost || hr_records_get(records, number, &record, &err) == HR_ERR_DATA);
    return bad + rest_is_lost;
}

static hr_config *config;

void try_input(hr_bytes input)
{
    hr_bytes file = file_of(input), frames;
    bool whole = unpack(file, &frames);
    if (frames.size == CAPACITY)
        return;
    write_test_file("data", file);
    hr_error err;
    hr_records *records;
    if (hr_records_open(config, &records, &err) != HR_OK) {
        REQUIRE(strstr(err.message, "max_record_size"));
        return;
    }
    size_t bad = compare(records, frames, whole);
    hr_records_close(records);

    char *json;
    REQUIRE_OK(hr_verify(config, &json, &err), err);
    json_t *result = parse_and_free_json(json);
    REQUIRE(json_array_size(json_object_get(result, "bad")) == bad);
    json_decref(result);
}

void prepare(void)
{
    config = config_of("{files: data, on_error: skip}");
    uint8_t seed[256] = "?\2\xff\xff\0\3abc\0\24aaaaaaaaaabbbbbbbbbb\1x";
    for (int form = 4; form < 4 + UNMODIFIED; form++) {
        seed[0] = (uint8_t)form;
        add_seed((hr_bytes){seed, 33});
        hr_bytes file = file_of((hr_bytes){seed, 33});
        uint8_t as_it_is[512] = {UNMODIFIED};
        memcpy(as_it_is + 5, file.data, file.size);
        add_seed((hr_bytes){as_it_is, 5 + file.size});
    }
}
