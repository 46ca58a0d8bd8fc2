#include "library.h"

#include <png.h>

#define QUOTED_(text) #text
#define QUOTED(macro) QUOTED_(macro)

#define LIBRARIES "libpng " PNG_LIBPNG_VER_STRING ", libjpeg-turbo " QUOTED(LIBJPEG_TURBO_VERSION)

/* Below this size in bytes, building the custom decoder's tables takes longer than they save. */
constexpr int MIN_CUSTOM_DECODER_SIZE = 6000;

static bool recognise(hr_bytes encoded)
{
    return encoded.size >= 3 && memcmp(encoded.data, "\xff\xd8\xff", 3) == 0;
}

static entropy_decoder select_entropy_decoder(hr_bytes encoded)
{
    return encoded.size < MIN_CUSTOM_DECODER_SIZE ? LIBRARY_DECODER : get_best_entropy_decoder();
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    entropy_decoder decoder = select_entropy_decoder(encoded);
    return decode_jpeg_with(&decoder, encoded, request, rows, worker, err);
}

static hr_status annotate(hr_bytes encoded, hr_bytes *metadata, hr_worker *worker, hr_error *err)
{
    return annotate_jpeg_with(select_entropy_decoder(encoded), encoded, metadata, worker, err);
}

const hr_codec jpeg_codec = {
    .struct_size = sizeof(hr_codec),
    .name = "JPEG",
    .recognise = recognise,
    .read_header = read_jpeg_header,
    .decode = decode,
    .annotate = annotate,
    .encode = encode_jpeg,
};

const hr_service jpeg_service = {sizeof(hr_service), HR_CODEC_JPEG, "Decodes and encodes JPEG.",
                                 &jpeg_codec};

const char *get_codec_details(void)
{
    static const char *const lines[] = {
        [LIBRARY_DECODER] = LIBRARIES ", entropy decoder: libjpeg-turbo's",
        [PORTABLE_DECODER] = LIBRARIES ", entropy decoder: headrace's",
        [AVX2_DECODER] = LIBRARIES ", entropy decoder: headrace's (AVX2)",
    };
    return lines[get_best_entropy_decoder()];
}
