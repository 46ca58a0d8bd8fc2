/* The built-in decoders of BMP, GIF, PPM and WebP. The first byte of an input selects the request.
 */
#include "fuzz.h"

#include "codecs.h"
#include "support.h"

constexpr int MAX_PIXELS = 1 << 14;

/* Returns whether a codec decoded the file. */
static bool decode_file(hr_bytes file, uint64_t choice)
{
    static const hr_codec *const codecs[] = {&bmp_codec, &gif_codec, &ppm_codec, &webp_codec};
    hr_error err = {""};
    hr_codec_header header;
    hr_codec_rows rows;
    for (size_t i = 0; i < HR_COUNT(codecs); i++) {
        if (!codecs[i]->recognise(file) ||
            !accepted(codecs[i]->read_header(file, &header, &test_worker, &err), &err) ||
            (int64_t)header.width * header.height > MAX_PIXELS)
            continue;
        hr_codec_request request = make_full_request(header.width, header.height, 1 + choice % 4);
        request.flags = choice & 4 ? HR_DECODE_VALUES : 0;
        request.dtype = choice & 8 ? HR_UINT16 : HR_UINT8;
        request.height -= request.y = choice & 16 ? header.height / 2 : 0;
        request.width -= request.x = choice & 32 ? header.width / 2 : 0;
        return accepted(codecs[i]->decode(file, &request, &rows, &test_worker, &err), &err);
    }
    return false;
}

void try_input(hr_bytes input)
{
    uint64_t choice = take_number(&input, 1);
    decode_file(copy_bytes(input), choice);
    release_to(0);
}

void prepare(void)
{
#define BMP_HEADERS(offset, bit_count)                                                             \
    "\2BM\0\0\0\0\0\0\0\0" offset "\0\0\0\50\0\0\0\2\0\0\0\2\0\0\0\1\0" bit_count "\0"             \
    "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
    hr_bytes seeds[] = {
        LITERAL(BMP_HEADERS("\66", "\30") "aaabbb..cccddd.."),
        LITERAL(BMP_HEADERS("\76", "\4") "aaa.bbb.\1...\20..."),
        LITERAL("\3GIF89a\1\0\1\0\x80\0\0aaabbb!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"),
        LITERAL("\2P6 # comment\n2 1 255\naaabbb"),
        LITERAL("\0P5 1 2 1000\n\1a\2b"),
        LITERAL("\3RIFF\32\0\0\0WEBPVP8L\15\0\0\0/\0\0\0\20\7\20\21\21\x88\x88\xfe\7\0"),
    };
    for (size_t i = 0; i < HR_COUNT(seeds); i++) {
        REQUIRE(decode_file((hr_bytes){seeds[i].data + 1, seeds[i].size - 1}, 2));
        add_seed(seeds[i]);
    }
    release_to(0);
}
