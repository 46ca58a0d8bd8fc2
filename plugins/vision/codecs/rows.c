/* Decoded rows: their memory, and conversions between channel counts and depths. */
#include "common.h"

typedef struct colour {
    uint32_t red, green, blue, alpha;
} colour;

hr_status check_request(const hr_codec_request *request, uint32_t width, uint32_t height,
                        hr_error *err)
{
    if (request->x < 0 || request->y < 0 || request->width < 1 || request->height < 1 ||
        (int64_t)request->x + request->width > width ||
        (int64_t)request->y + request->height > height)
        return hr_fail(err, HR_ERR_USAGE,
                       "a region of %d x %d at (%d, %d) is not inside an image of %u x %u",
                       request->width, request->height, request->x, request->y, width, height);
    if (request->channels < 1 || request->channels > 4 ||
        (request->dtype != HR_UINT8 && request->dtype != HR_UINT16))
        return hr_fail(err, HR_ERR_USAGE, "cannot decode to %d channels of %s", request->channels,
                       hr_dtype_name(request->dtype));
    return HR_OK;
}

hr_status allocate_codec_rows(hr_codec_rows *rows, size_t stride, int32_t count, hr_worker *worker,
                              hr_error *err)
{
    rows->stride = stride;
    rows->data = worker->alloc(worker, stride * (size_t)count + HR_CODEC_SLACK);
    HR_NEED(rows->data, err);
    return HR_OK;
}

static inline colour load_pixel(const uint8_t *row, size_t x, int32_t channels, hr_dtype dtype)
{
    uint32_t v[4] = {0};
    for (size_t c = 0, at = x * (size_t)channels; c < (size_t)channels; c++, at++)
        v[c] = dtype == HR_UINT8 ? row[at] : ((const uint16_t *)row)[at];
    uint32_t alpha = channels % 2 == 0 ? v[channels - 1] : dtype == HR_UINT8 ? 0xff : 0xffff;
    return channels < 3 ? (colour){v[0], v[0], v[0], alpha} : (colour){v[0], v[1], v[2], alpha};
}

static inline uint32_t compute_luma(colour pixel)
{
    return hr_compute_luma(pixel.red, pixel.green, pixel.blue);
}

static inline void store_pixel(uint8_t *row, size_t x, int32_t channels, hr_dtype dtype,
                               colour pixel)
{
    uint32_t v[4] = {pixel.red, pixel.green, pixel.blue, pixel.alpha};
    if (channels < 3) {
        v[0] = compute_luma(pixel);
        v[1] = pixel.alpha;
    }
    for (size_t c = 0, at = x * (size_t)channels; c < (size_t)channels; c++, at++) {
        if (dtype == HR_UINT8)
            row[at] = (uint8_t)v[c];
        else
            ((uint16_t *)row)[at] = (uint16_t)v[c];
    }
}

static inline uint32_t rescale(uint32_t value, hr_dtype from, hr_dtype to)
{
    return from == to ? value : to == HR_UINT8 ? value >> 8 : value * 257;
}

static hr_status check_values_kept(colour pixel, const hr_codec_request *request, hr_error *err)
{
    if (request->channels < 3 && (pixel.red != pixel.green || pixel.red != pixel.blue))
        return hr_fail(err, HR_ERR_DATA, "holds the colour (%u, %u, %u), which is not one value",
                       pixel.red, pixel.green, pixel.blue);
    uint32_t largest = HR_MAX(pixel.red, HR_MAX(pixel.green, pixel.blue));
    if (request->dtype == HR_UINT8 && largest > 0xff)
        return hr_fail(err, HR_ERR_DATA, "holds the value %u, which needs uint16", largest);
    return HR_OK;
}

static hr_status convert_row(uint8_t *out, const uint8_t *in, int32_t channels, hr_dtype dtype,
                             const hr_codec_request *request, hr_error *err)
{
    size_t width = (size_t)request->width;
    hr_dtype output_dtype = request->dtype;
    bool keeps_values = request->flags & HR_DECODE_VALUES;
    if (channels == 3 && request->channels == 1 && dtype == HR_UINT8 && output_dtype == dtype &&
        !keeps_values) {
        for (size_t x = 0; x < width; x++) /* the common case, in a form that vectorises */
            out[x] = (uint8_t)compute_luma((colour){in[3 * x], in[3 * x + 1], in[3 * x + 2], 0});
        return HR_OK;
    }
    for (size_t x = 0; x < width; x++) {
        colour pixel = load_pixel(in, x, channels, dtype);
        pixel.alpha = rescale(pixel.alpha, dtype, output_dtype);
        if (keeps_values)
            HR_PASS(check_values_kept(pixel, request, err));
        else
            pixel = (colour){rescale(pixel.red, dtype, output_dtype),
                             rescale(pixel.green, dtype, output_dtype),
                             rescale(pixel.blue, dtype, output_dtype), pixel.alpha};
        store_pixel(out, x, request->channels, output_dtype, pixel);
    }
    return HR_OK;
}

hr_status convert_rows(hr_codec_rows *rows, int32_t channels, hr_dtype dtype,
                       const hr_codec_request *request, hr_worker *worker, hr_error *err)
{
    if (channels == request->channels && dtype == request->dtype)
        return HR_OK;
    hr_codec_rows in = *rows;
    size_t pixel_size = (size_t)request->channels * hr_dtype_size(request->dtype);
    HR_PASS(allocate_codec_rows(rows, (size_t)request->width * pixel_size, request->height, worker,
                                err));
    for (size_t y = 0; y < (size_t)request->height; y++)
        HR_PASS(convert_row(rows->data + y * rows->stride, in.data + y * in.stride, channels, dtype,
                            request, err));
    return HR_OK;
}

hr_status allocate_image(hr_codec_rows *rows, const hr_codec_header *header, size_t pixel_size,
                         const hr_codec_request *request, hr_worker *worker, hr_error *err)
{
    size_t stride = (size_t)header->width * pixel_size, size = stride * (size_t)header->height;
    size_t max_size = request->max_memory ? request->max_memory : hr_codec_memory(0);
    if (size > max_size)
        return hr_fail(err, HR_ERR_DATA, "needs %zu bytes to decode, more than the limit of %zu",
                       size, max_size);
    return allocate_codec_rows(rows, stride, header->height, worker, err);
}

hr_status extract_region(hr_codec_rows *rows, int32_t channels, hr_dtype dtype,
                         const hr_codec_request *request, hr_worker *worker, hr_error *err)
{
    rows->data += (size_t)request->y * rows->stride +
                  (size_t)request->x * (size_t)channels * hr_dtype_size(dtype);
    return convert_rows(rows, channels, dtype, request, worker, err);
}

hr_status extract_indexed_region(hr_codec_rows *rows, const rgba_palette *palette,
                                 const hr_codec_request *request, hr_worker *worker, hr_error *err)
{
    if (request->flags & HR_DECODE_VALUES && request->channels < 3)
        return extract_region(rows, 1, HR_UINT8, request, worker, err);
    hr_codec_rows indices = *rows;
    size_t channels = request->channels == 3 ? 3 : 4, width = (size_t)request->width;
    HR_PASS(allocate_codec_rows(rows, width * channels, request->height, worker, err));
    for (size_t y = 0; y < (size_t)request->height; y++) {
        const uint8_t *in = indices.data + (y + (size_t)request->y) * indices.stride + request->x;
        for (size_t x = 0; x < width; x++) /* a fourth byte is overwritten, or lies in the slack */
            memcpy(rows->data + y * rows->stride + x * channels, palette->colors[in[x]], 4);
    }
    return convert_rows(rows, (int32_t)channels, HR_UINT8, request, worker, err);
}
