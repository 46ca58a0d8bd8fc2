/* WebP, through libwebp. An animation gives its first frame. */
#include "common.h"

#include <webp/decode.h>
#include <webp/demux.h>

/* libwebp interpolates the chroma differently at the edge of a cropped region. */
constexpr int32_t CROP_MARGIN = 2;

static bool recognise(hr_bytes encoded)
{
    return has_signature(encoded, 0, "RIFF") && has_signature(encoded, 8, "WEBP");
}

static int32_t read_orientation(hr_bytes encoded)
{
    int32_t orientation = 1;
    WebPChunkIterator iterator;
    WebPDemuxer *demuxer = has_signature(encoded, 12, "VP8X") && encoded.data[20] & EXIF_FLAG
                               ? WebPDemux(&(WebPData){encoded.data, encoded.size})
                               : nullptr;
    if (demuxer && WebPDemuxGetChunk(demuxer, "EXIF", 1, &iterator)) {
        hr_bytes exif = {iterator.chunk.bytes, iterator.chunk.size};
        size_t prefix_size = exif.size >= 6 && has_signature(exif, 0, "Exif") ? 6 : 0;
        orientation =
            read_exif_orientation((hr_bytes){exif.data + prefix_size, exif.size - prefix_size});
    }
    WebPDemuxDelete(demuxer);
    return orientation;
}

static hr_status check_status(VP8StatusCode status, hr_error *err)
{
    HR_NEED(status != VP8_STATUS_OUT_OF_MEMORY, err);
    if (status == VP8_STATUS_OK)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "the WebP is %s",
                   status == VP8_STATUS_NOT_ENOUGH_DATA ? "cut short" : "corrupt");
}

static hr_status read_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    WebPBitstreamFeatures features;
    HR_PASS(check_status(WebPGetFeatures(encoded.data, encoded.size, &features), err));
    *header = (hr_codec_header){features.width, features.height, features.has_alpha ? 4 : 3,
                                .depth = 8, .orientation = read_orientation(encoded)};
    return HR_OK;
}

static hr_status decode_first_frame(hr_bytes encoded, const hr_codec_header *header,
                                    const hr_codec_request *request, hr_codec_rows *rows,
                                    hr_worker *worker, hr_error *err)
{
    HR_PASS(allocate_image(rows, header, 4, request, worker, err));
    uint8_t *canvas;
    int timestamp;
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(&(WebPData){encoded.data, encoded.size}, nullptr);
    bool is_decoded = decoder && WebPAnimDecoderGetNext(decoder, &canvas, &timestamp);
    if (is_decoded)
        memcpy(rows->data, canvas, rows->stride * (size_t)header->height);
    WebPAnimDecoderDelete(decoder);
    if (!is_decoded)
        return hr_fail(err, HR_ERR_DATA, "the animated WebP is corrupt or cut short");
    for (size_t i = 3; header->channels == 3 && i < rows->stride * (size_t)header->height; i += 4)
        rows->data[i] = 0xff;
    return extract_region(rows, 4, HR_UINT8, request, worker, err);
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    WebPDecoderConfig config;
    HR_NEED(WebPInitDecoderConfig(&config), err);
    HR_PASS(check_status(WebPGetFeatures(encoded.data, encoded.size, &config.input), err));
    hr_codec_header header = {config.input.width, config.input.height,
                              config.input.has_alpha ? 4 : 3};
    HR_PASS(check_request(request, (uint32_t)header.width, (uint32_t)header.height, err));
    if (config.input.has_animation)
        return decode_first_frame(encoded, &header, request, rows, worker, err);

    int32_t left = HR_MAX(0, request->x - CROP_MARGIN) & ~1;
    int32_t top = HR_MAX(0, request->y - CROP_MARGIN) & ~1;
    header.width = HR_MIN(header.width, request->x + request->width + CROP_MARGIN) - left;
    header.height = HR_MIN(header.height, request->y + request->height + CROP_MARGIN) - top;
    int32_t channels = request->channels % 2 == 0 ? 4 : 3;
    HR_PASS(allocate_image(rows, &header, (size_t)channels, request, worker, err));
    config.options = (WebPDecoderOptions){.use_cropping = 1,
                                          .crop_left = left,
                                          .crop_top = top,
                                          .crop_width = header.width,
                                          .crop_height = header.height};
    config.output.colorspace = channels == 4 ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){rows->data, (int)rows->stride, rows->stride * (size_t)header.height};
    HR_PASS(check_status(WebPDecode(encoded.data, encoded.size, &config), err));
    hr_codec_request region = *request;
    region.x -= left;
    region.y -= top;
    return extract_region(rows, channels, HR_UINT8, &region, worker, err);
}

DEFINE_DECODER(webp, "WebP", "Decodes WebP images, with libwebp.");
