/* PNG's header, its EXIF chunk and its rows. The chunks' checksums are made right first. */
#include "fuzz.h"

#include "codecs.h"
#include "support.h"

#include <zlib.h>

constexpr int SIGNATURE = 8;
constexpr int CHUNK_OVERHEAD = 12;
constexpr int MAX_PIXELS = 1 << 14;

static void fix_checksums(uint8_t *file, size_t size)
{
    for (size_t at = SIGNATURE; at + CHUNK_OVERHEAD <= size;) {
        size_t length = __builtin_bswap32((uint32_t)take_number(&(hr_bytes){file + at, 4}, 4));
        if (length > size - at - CHUNK_OVERHEAD)
            break;
        uint32_t crc = __builtin_bswap32((uint32_t)crc32(0, file + at + 4, (uInt)length + 4));
        memcpy(file + at + 8 + length, &crc, sizeof crc);
        at += CHUNK_OVERHEAD + length;
    }
}

void try_input(hr_bytes input)
{
    hr_error err = {""};
    hr_codec_header header;
    hr_codec_rows rows;
    uint64_t choice = take_number(&input, 1);
    hr_bytes file = copy_bytes(input);
    fix_checksums((uint8_t *)file.data, file.size);
    if (png_codec.recognise(file) &&
        accepted(png_codec.read_header(file, &header, &test_worker, &err), &err) &&
        (int64_t)header.width * header.height <= MAX_PIXELS) {
        hr_codec_request request = make_full_request(header.width, header.height, 1 + choice % 4);
        request.flags = choice & 4 ? HR_DECODE_VALUES : 0;
        request.dtype = choice & 8 ? HR_UINT16 : HR_UINT8;
        request.height -= request.y = choice & 16 ? header.height / 2 : 0;
        request.width -= choice & 32 ? header.width / 2 : 0;
        accepted(png_codec.decode(file, &request, &rows, &test_worker, &err), &err);
    }
    release_to(0);
}

void prepare(void)
{
    static const char exif[] =
        "\0\0\0\32eXIfMM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0crc.";
    constexpr int HEADER_END = 33;
    for (int32_t channels = 1; channels <= 4; channels++) {
        hr_error err;
        hr_bytes png;
        hr_codec_picture image = make_test_image(9, 5, channels);
        REQUIRE_OK(png_codec.encode(&image, 0, &png, &test_worker, &err), err);
        uint8_t seed[1024] = {(uint8_t)channels}, *end = mempcpy(seed + 1, png.data, HEADER_END);
        end = mempcpy(end, exif, sizeof exif - 1);
        end = mempcpy(end, png.data + HEADER_END, png.size - HEADER_END);
        add_seed((hr_bytes){seed, (size_t)(end - seed)});
    }
}
