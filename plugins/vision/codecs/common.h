/* What the built-in codecs share. */
#pragma once

#include "codecs.h"

#include <headrace/pixel_math.h>

static inline uint32_t read_big_endian16(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 8 | bytes[1];
}

static inline uint32_t read_big_endian32(const uint8_t *bytes)
{
    return read_big_endian16(bytes) << 16 | read_big_endian16(bytes + 2);
}

static inline bool has_signature(hr_bytes encoded, size_t offset, const char *signature)
{
    return encoded.size >= offset + strlen(signature) &&
           memcmp(encoded.data + offset, signature, strlen(signature)) == 0;
}

/* Moves up to `size` bytes from the front of `input` to `out`, and returns their number. */
static inline size_t take_input(hr_bytes *input, void *out, size_t size)
{
    size = HR_MIN(size, input->size);
    memcpy(out, input->data, size);
    *input = (hr_bytes){input->data + size, input->size - size};
    return size;
}

/* Defines `word`_codec and `word`_service from recognise, read_header and decode. */
#define DEFINE_DECODER(word, format_name, description)                                             \
    const hr_codec word##_codec = {sizeof(hr_codec), format_name, recognise, read_header, decode}; \
    const hr_service word##_service = {sizeof(hr_service), HR_CODEC_PREFIX #word, description,     \
                                       &word##_codec}

/* Returns the orientation in EXIF data that starts at its TIFF header; 1 if there is no valid one.
 */
int32_t read_exif_orientation(hr_bytes tiff);

/* Rejects a request that does not fit an image of `width` by `height` pixels. */
hr_status check_request(const hr_codec_request *request, uint32_t width, uint32_t height,
                        hr_error *err);

/* Allocates `count` rows of `stride` bytes, and the slack after them. */
hr_status allocate_codec_rows(hr_codec_rows *rows, size_t stride, int32_t count, hr_worker *worker,
                              hr_error *err);

/* Converts `rows`, which hold the requested region as `channels` channels of `dtype`, to the
 * requested channel count and type. */
hr_status convert_rows(hr_codec_rows *rows, int32_t channels, hr_dtype dtype,
                       const hr_codec_request *request, hr_worker *worker, hr_error *err);

/* Allocates rows for all pixels of `header`, within the request's memory limit. */
hr_status allocate_image(hr_codec_rows *rows, const hr_codec_header *header, size_t pixel_size,
                         const hr_codec_request *request, hr_worker *worker, hr_error *err);

/* As convert_rows, for `rows` that hold the whole image. */
hr_status extract_region(hr_codec_rows *rows, int32_t channels, hr_dtype dtype,
                         const hr_codec_request *request, hr_worker *worker, hr_error *err);

typedef struct rgba_palette {
    uint8_t colors[256][4];
} rgba_palette;

/* The same, for `rows` of 8-bit indices into `palette`. */
hr_status extract_indexed_region(hr_codec_rows *rows, const rgba_palette *palette,
                                 const hr_codec_request *request, hr_worker *worker, hr_error *err);

static inline const uint8_t *get_image_row(const hr_codec_picture *image, size_t y)
{
    size_t packed = (size_t)image->width * (size_t)image->channels;
    return image->data + y * (image->stride ? image->stride : packed);
}
