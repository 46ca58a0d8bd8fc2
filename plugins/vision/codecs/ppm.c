/* Binary PPM and PGM, which are a text header and the samples as they are. No library fits:
 * stb_image ignores the maximum value, and libnetpbm handles errors through process-wide state. */
#include "common.h"

#include <ctype.h>
#include <math.h>

constexpr int32_t MAX_NUMBER = 1 << 24;

typedef struct pixmap {
    int32_t max_value;
    const uint8_t *samples;
} pixmap;

static bool recognise(hr_bytes encoded)
{
    return encoded.size >= 3 && encoded.data[0] == 'P' && encoded.data[1] >= '1' &&
           encoded.data[1] <= '6' && isspace(encoded.data[2]);
}

/* Consumes blanks, comments, a number and the one blank after it. Returns 0 if that fails. */
static int32_t read_number(hr_bytes encoded, size_t *offset)
{
    int32_t number = 0;
    for (bool is_comment = false; *offset < encoded.size && number <= MAX_NUMBER;) {
        uint8_t c = encoded.data[(*offset)++];
        if (is_comment || c == '#')
            is_comment = c != '\n' && c != '\r';
        else if (isdigit(c))
            number = 10 * number + c - '0';
        else if (!isspace(c) || number > 0)
            return isspace(c) ? number : 0;
    }
    return 0;
}

static hr_status parse_pixmap(hr_bytes encoded, pixmap *image, hr_codec_header *header,
                              hr_error *err)
{
    if (!recognise(encoded) || encoded.data[1] < '5')
        return hr_fail(err, HR_ERR_DATA,
                       "PBM and plain-text PPM are not supported, only P5 and P6");
    size_t offset = 2;
    int32_t width = read_number(encoded, &offset), height = read_number(encoded, &offset);
    image->max_value = read_number(encoded, &offset);
    image->samples = encoded.data + offset;
    if (width == 0 || height == 0 || image->max_value == 0 || image->max_value > UINT16_MAX)
        return hr_fail(err, HR_ERR_DATA, "bad PPM: its header is invalid");
    *header = (hr_codec_header){width, height, encoded.data[1] == '5' ? 1 : 3,
                                .depth = image->max_value > UINT8_MAX ? 16 : 8, .orientation = 1};
    size_t pixel_size = (size_t)(header->channels * header->depth / 8);
    if ((size_t)width * (size_t)height * pixel_size > encoded.size - offset)
        return hr_fail(err, HR_ERR_DATA, "the PPM is cut short");
    return HR_OK;
}

static hr_status read_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    return parse_pixmap(encoded, &(pixmap){}, header, err);
}

/* Scales samples to the full range of `dtype`, as Pillow does, unless `keeps_values`. */
static void convert_samples(const pixmap *image, const uint8_t *in, size_t count, hr_dtype dtype,
                            bool keeps_values, uint8_t *out)
{
    double full_range = dtype == HR_UINT8 ? UINT8_MAX : UINT16_MAX;
    if (image->max_value == UINT8_MAX) {
        memcpy(out, in, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double value = image->max_value > UINT8_MAX ? read_big_endian16(in + 2 * i) : in[i];
        if (!keeps_values)
            value = HR_MIN(full_range, nearbyint(value / image->max_value * full_range));
        if (dtype == HR_UINT8)
            out[i] = (uint8_t)value;
        else
            ((uint16_t *)out)[i] = (uint16_t)value;
    }
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    pixmap image = {};
    hr_codec_header header = {};
    HR_PASS(parse_pixmap(encoded, &image, &header, err));
    HR_PASS(check_request(request, (uint32_t)header.width, (uint32_t)header.height, err));
    bool keeps_values = request->flags & HR_DECODE_VALUES;
    bool is_wide =
        header.depth == 16 && (keeps_values || header.channels == 1 || request->dtype == HR_UINT16);
    hr_dtype dtype = is_wide ? HR_UINT16 : HR_UINT8;
    size_t count = (size_t)request->width * (size_t)header.channels;
    size_t pixel_size = (size_t)(header.channels * header.depth / 8);
    HR_PASS(allocate_codec_rows(rows, count * hr_dtype_size(dtype), request->height, worker, err));
    for (size_t y = 0; y < (size_t)request->height; y++) {
        size_t first_pixel = (y + (size_t)request->y) * (size_t)header.width + (size_t)request->x;
        convert_samples(&image, image.samples + first_pixel * pixel_size, count, dtype,
                        keeps_values, rows->data + y * rows->stride);
    }
    return convert_rows(rows, header.channels, dtype, request, worker, err);
}

DEFINE_DECODER(ppm, "PPM", "Decodes binary PPM and PGM images.");
