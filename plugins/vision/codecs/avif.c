/* AVIF, through the system's libavif. An animation gives its first frame. */
#include "common.h"
#include "system_library.h"

#include <avif/avif.h>
#include <pthread.h>

/* The structs' layouts differ between these, so only the header's own version is loaded. */
#if AVIF_VERSION_MAJOR >= 1
#define LIBRARY_NAME "libavif.so.16"
#else
#define LIBRARY_NAME "libavif.so.15"
#endif

#define FUNCTIONS(X)                                                                               \
    X(avifDecoderCreate)                                                                           \
    X(avifDecoderDestroy)                                                                          \
    X(avifDecoderSetIOMemory)                                                                      \
    X(avifDecoderParse)                                                                            \
    X(avifDecoderNextImage)                                                                        \
    X(avifRGBImageSetDefaults)                                                                     \
    X(avifImageYUVToRGB)                                                                           \
    X(avifResultToString)

static struct {
    FUNCTIONS(DECLARE_FUNCTION)
} library;
static bool is_library_loaded;

static void load_library(void)
{
    static const char *const names[] = {FUNCTIONS(NAME_FUNCTION) nullptr};
    is_library_loaded = load_functions(LIBRARY_NAME, names, &library);
}

static bool recognise(hr_bytes encoded)
{
    if (!has_signature(encoded, 4, "ftyp"))
        return false;
    size_t end = HR_MIN(read_big_endian32(encoded.data), 256);
    for (size_t offset = 8; offset < end; offset += 4)
        if (has_signature(encoded, offset, "avif") || has_signature(encoded, offset, "avis"))
            return true;
    return false;
}

static hr_status check_result(avifResult result, hr_error *err)
{
    return result == AVIF_RESULT_OK
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, "bad AVIF: %s", library.avifResultToString(result));
}

static int32_t get_orientation(const avifImage *image)
{
    /* By quarter turns, for no mirroring and for each of its two axes. */
    static const int32_t orientations[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
    uint8_t axis; /* its name differs between versions */
    memcpy(&axis, &image->imir, 1);
    return orientations[image->transformFlags & AVIF_TRANSFORM_IROT ? image->irot.angle % 4 : 0]
                       [image->transformFlags & AVIF_TRANSFORM_IMIR ? 1 + axis % 2 : 0];
}

/* Destroy `*decoder` if it is set, after a failure too. */
static hr_status open_decoder(hr_bytes encoded, avifDecoder **decoder, hr_codec_header *header,
                              hr_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    if (!is_library_loaded)
        return hr_fail(err, HR_ERR_PLUGIN, "is AVIF, which needs the library " LIBRARY_NAME);
    avifDecoder *d = *decoder = library.avifDecoderCreate();
    HR_NEED(d, err);
    /* Old writers violate these rules, and Pillow accepts their files. */
    d->strictFlags &= ~(avifStrictFlags)(AVIF_STRICT_PIXI_REQUIRED | AVIF_STRICT_CLAP_VALID);
    HR_PASS(check_result(library.avifDecoderSetIOMemory(d, encoded.data, encoded.size), err));
    HR_PASS(check_result(library.avifDecoderParse(d), err));
    if (d->image->width == 0 || d->image->height == 0)
        return hr_fail(err, HR_ERR_DATA, "bad AVIF: it has no pixels");
    *header = (hr_codec_header){(int32_t)d->image->width, (int32_t)d->image->height,
                                d->alphaPresent ? 4 : 3, (int32_t)d->image->depth,
                                get_orientation(d->image)};
    return HR_OK;
}

static hr_status read_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    avifDecoder *decoder = nullptr;
    hr_status status = open_decoder(encoded, &decoder, header, err);
    if (decoder)
        library.avifDecoderDestroy(decoder);
    return status;
}

static hr_status decode_frame(avifDecoder *decoder, const hr_codec_header *header,
                              const hr_codec_request *request, hr_codec_rows *rows,
                              hr_worker *worker, hr_error *err)
{
    HR_PASS(check_request(request, (uint32_t)header->width, (uint32_t)header->height, err));
    if (header->depth > 8 && request->flags & HR_DECODE_VALUES)
        return hr_fail(err, HR_ERR_DATA, "is an AVIF of %d bits, which does not give `values`",
                       header->depth);
    hr_dtype dtype = header->depth > 8 ? request->dtype : HR_UINT8;
    HR_PASS(allocate_image(rows, header, (size_t)header->channels * hr_dtype_size(dtype), request,
                           worker, err));
    HR_PASS(check_result(library.avifDecoderNextImage(decoder), err));
    avifRGBImage rgb;
    library.avifRGBImageSetDefaults(&rgb, decoder->image);
    if (rgb.width != (uint32_t)header->width || rgb.height != (uint32_t)header->height)
        return hr_fail(err, HR_ERR_DATA, "bad AVIF: its frame and its header differ in size");
    rgb.depth = 8 * (uint32_t)hr_dtype_size(dtype);
    rgb.format = header->channels == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = rows->data;
    rgb.rowBytes = (uint32_t)rows->stride;
    HR_PASS(check_result(library.avifImageYUVToRGB(decoder->image, &rgb), err));
    return extract_region(rows, header->channels, dtype, request, worker, err);
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    avifDecoder *decoder = nullptr;
    hr_codec_header header = {};
    hr_status status = open_decoder(encoded, &decoder, &header, err);
    if (status == HR_OK)
        status = decode_frame(decoder, &header, request, rows, worker, err);
    if (decoder)
        library.avifDecoderDestroy(decoder);
    return status;
}

DEFINE_DECODER(avif, "AVIF", "Decodes AVIF images, with the system's libavif.");
