/* WebP as a codec. Once it is installed, decode_image uses it in place of the built-in one. */
#include <headrace/codec.h>
#include <headrace/plugin.h>

#include <stdlib.h>
#include <webp/decode.h>

/* libwebp's cropping changes the colours at a region's edge. So each worker decodes full images
 * into a buffer that it reuses, and copies the requested region. */
typedef struct {
    uint8_t *rgba;
    size_t size;
} image_buffer;

static void destroy_image_buffer(void *state)
{
    free(((image_buffer *)state)->rgba);
}

static const hr_local worker_buffer = {sizeof(image_buffer), destroy_image_buffer};

static bool recognise(hr_bytes file)
{
    return file.size >= 12 && !memcmp(file.data, "RIFF", 4) && !memcmp(file.data + 8, "WEBP", 4);
}

static hr_status read_header(hr_bytes file, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(file.data, file.size, &features) != VP8_STATUS_OK)
        return hr_fail(err, HR_ERR_DATA, "has a corrupt WebP header");
    if (features.has_animation)
        return hr_fail(err, HR_ERR_DATA, "is an animated WebP, not one image");
    *header = (hr_codec_header){features.width, features.height, features.has_alpha ? 4 : 3,
                                .depth = 8, .orientation = 1};
    return HR_OK;
}

static void copy_row(uint8_t *out, const uint8_t *rgba, int32_t width, int32_t channels)
{
    for (int32_t x = 0; x < width; x++, rgba += 4, out += channels) {
        if (channels >= 3)
            memcpy(out, rgba, 3);
        else /* ITU-R 601, rounded as in Pillow */
            out[0] = (uint8_t)((rgba[0] * 19595 + rgba[1] * 38470 + rgba[2] * 7471 + 0x8000) >> 16);
        if (channels % 2 == 0)
            out[channels - 1] = rgba[3];
    }
}

static hr_status decode(hr_bytes file, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    if (request->dtype != HR_UINT8 || request->flags & HR_DECODE_VALUES)
        return hr_fail(err, HR_ERR_DATA, "is WebP, which gives neither uint16 nor `values`");
    hr_codec_header header;
    HR_PASS(read_header(file, &header, worker, err));
    size_t stride = 4 * (size_t)header.width, size = stride * (size_t)header.height;
    if (request->max_memory && size > request->max_memory) /* no WebP reaches the default */
        return hr_fail(err, HR_ERR_DATA, "needs %zu bytes to decode, more than allowed", size);

    image_buffer *buffer = worker->local(worker, &worker_buffer);
    HR_NEED(buffer, err);
    if (buffer->size < size) {
        uint8_t *resized = realloc(buffer->rgba, size);
        HR_NEED(resized, err);
        *buffer = (image_buffer){resized, size};
    }
    if (!WebPDecodeRGBAInto(file.data, file.size, buffer->rgba, size, (int)stride))
        return hr_fail(err, HR_ERR_DATA, "is a WebP that is corrupt or truncated");

    rows->stride = (size_t)request->width * (size_t)request->channels;
    rows->data = worker->alloc(worker, rows->stride * (size_t)request->height + HR_CODEC_SLACK);
    HR_NEED(rows->data, err);
    const uint8_t *origin = buffer->rgba + (size_t)request->y * stride + 4 * (size_t)request->x;
    for (size_t y = 0; y < (size_t)request->height; y++)
        copy_row(rows->data + y * rows->stride, origin + y * stride, request->width,
                 request->channels);
    return HR_OK;
}

static const hr_codec codec = {
    .struct_size = sizeof(hr_codec),
    .name = "WebP",
    .recognise = recognise,
    .read_header = read_header,
    .decode = decode,
};

static const hr_service service = {
    .struct_size = sizeof(hr_service),
    .id = HR_CODEC_PREFIX "webp",
    .help = "Decodes WebP images, with libwebp.",
    .table = &codec,
};

HR_PLUGIN(.name = "webp", .version = "1.0", .services = HR_LIST(hr_service, &service));
