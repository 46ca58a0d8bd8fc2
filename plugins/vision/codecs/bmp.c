/* Uncompressed BMP, through stb_image. That library accepts truncated files and reads undefined
 * palette entries, so it gets a validated copy with a complete palette. */
#include "common.h"

#include <stb/stb_image.h>
#include <stdlib.h>

constexpr size_t FILE_HEADER_SIZE = 14;
constexpr size_t DATA_OFFSET_FIELD = 10;
constexpr size_t MASKS_OFFSET = 54;
constexpr size_t PALETTE_SIZE = 1024;
constexpr int32_t MAX_SIDE = 1 << 24;

enum : uint32_t { COMPRESSION_NONE = 0, COMPRESSION_BITFIELDS = 3 };

typedef struct bitmap_header {
    uint32_t header_size;
    int32_t width, height; /* a negative height means that the top row comes first */
    uint16_t plane_count, bit_count;
    uint32_t compression, image_size, resolution[2], color_count;
} bitmap_header;

typedef struct bitmap {
    bitmap_header stored;
    size_t headers_size; /* with the masks */
    hr_bytes palette, pixels;
} bitmap;

static bool recognise(hr_bytes encoded)
{
    return has_signature(encoded, 0, "BM") && encoded.size >= FILE_HEADER_SIZE + 4 &&
           memcmp(encoded.data + FILE_HEADER_SIZE + 1, "\0\0", 3) == 0;
}

static hr_status check_variant(const bitmap_header *stored, hr_error *err)
{
    uint32_t size = stored->header_size, bit_count = stored->bit_count;
    if (size != 40 && size != 56 && size != 108 && size != 124)
        return hr_fail(err, HR_ERR_DATA, "a BMP with a header of %u bytes is not supported", size);
    if (stored->compression != COMPRESSION_NONE &&
        !(stored->compression == COMPRESSION_BITFIELDS && bit_count >= 16))
        return hr_fail(err, HR_ERR_DATA, "a BMP with %s compression is not supported",
                       stored->compression < COMPRESSION_BITFIELDS ? "RLE" : "JPEG, PNG or other");
    if (bit_count != 1 && bit_count != 4 && bit_count != 8 && bit_count != 24 && bit_count != 32)
        return hr_fail(err, HR_ERR_DATA, "a BMP with %u bits for each pixel is not supported",
                       bit_count);
    if (stored->width < 1 || stored->width > MAX_SIDE || stored->height == 0 ||
        stored->height < -MAX_SIDE || stored->height > MAX_SIDE)
        return hr_fail(err, HR_ERR_DATA, "the BMP is %d x %d, but a side must be 1 to %d",
                       stored->width, stored->height, MAX_SIDE);
    return HR_OK;
}

/* Returns whether each colour is one byte, and alpha is one byte or absent. */
static bool has_byte_masks(const uint32_t masks[static 4])
{
    bool is_valid = true;
    for (size_t i = 0; i < 4; i++)
        is_valid &= masks[i] == 0xff || masks[i] == 0xff00 || masks[i] == 0xff0000 ||
                    masks[i] == 0xff000000 || (i == 3 && masks[i] == 0);
    return is_valid;
}

static hr_status parse_bitmap(hr_bytes encoded, bitmap *image, hr_codec_header *header,
                              hr_error *err)
{
    const bitmap_header *stored = &image->stored;
    uint32_t data_offset, masks[4] = {};
    if (encoded.size < MASKS_OFFSET)
        return hr_fail(err, HR_ERR_DATA, "the BMP is cut short");
    memcpy(&data_offset, encoded.data + DATA_OFFSET_FIELD, sizeof data_offset);
    memcpy(&image->stored, encoded.data + FILE_HEADER_SIZE, sizeof image->stored);
    HR_PASS(check_variant(stored, err));

    bool has_masks = stored->compression == COMPRESSION_BITFIELDS;
    int32_t height = abs(stored->height);
    image->headers_size =
        HR_MAX(FILE_HEADER_SIZE + stored->header_size, MASKS_OFFSET + (has_masks ? 12 : 0));
    size_t size = ((size_t)stored->width * stored->bit_count + 31) / 32 * 4 * (size_t)height;
    if (data_offset < image->headers_size || data_offset + size > encoded.size)
        return hr_fail(err, HR_ERR_DATA, "the BMP is cut short");
    if (has_masks)
        memcpy(masks, encoded.data + MASKS_OFFSET,
               HR_MIN(sizeof masks, image->headers_size - MASKS_OFFSET));
    if (has_masks &&
        (stored->bit_count != 32 || stored->header_size == 56 || !has_byte_masks(masks)))
        return hr_fail(err, HR_ERR_DATA, "a BMP with these bit fields is not supported");
    image->palette = (hr_bytes){encoded.data + image->headers_size,
                                HR_MIN(data_offset - image->headers_size, PALETTE_SIZE)};
    image->pixels = (hr_bytes){encoded.data + data_offset, size};
    *header = (hr_codec_header){stored->width, height,           masks[3] ? 4 : 3,
                                .depth = 8,    .orientation = 1, .indexed = stored->bit_count <= 8};
    return HR_OK;
}

static hr_status read_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    return parse_bitmap(encoded, &(bitmap){}, header, err);
}

/* The copy's palette is a grey ramp, so that an indexed image decodes to its indices. */
static hr_status copy_bitmap(hr_bytes encoded, const bitmap *image, hr_worker *worker,
                             hr_bytes *copy, hr_error *err)
{
    size_t palette_size = image->stored.bit_count <= 8 ? PALETTE_SIZE : 0;
    uint32_t data_offset = (uint32_t)(image->headers_size + palette_size);
    copy->size = data_offset + image->pixels.size;
    if (copy->size > INT32_MAX)
        return hr_fail(err, HR_ERR_DATA, "the BMP has more than 2 GiB of pixels");
    uint8_t *out = worker->alloc(worker, copy->size);
    HR_NEED(copy->data = out, err);
    memcpy(out, encoded.data, image->headers_size);
    memcpy(out + DATA_OFFSET_FIELD, &data_offset, sizeof data_offset);
    for (size_t i = 0; i < palette_size; i++)
        out[image->headers_size + i] = (uint8_t)(i / 4);
    memcpy(out + data_offset, image->pixels.data, image->pixels.size);
    return HR_OK;
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    bitmap image = {};
    hr_codec_header header = {};
    hr_bytes copy = {};
    HR_PASS(parse_bitmap(encoded, &image, &header, err));
    HR_PASS(check_request(request, (uint32_t)header.width, (uint32_t)header.height, err));
    int channels = header.indexed ? 1 : header.channels, width, height;
    HR_PASS(allocate_image(rows, &header, (size_t)channels, request, worker, err));
    HR_PASS(copy_bitmap(encoded, &image, worker, &copy, err));
    uint8_t *pixels =
        stbi_load_from_memory(copy.data, (int)copy.size, &width, &height, nullptr, channels);
    if (!pixels)
        return hr_fail(err, HR_ERR_DATA, "bad BMP: %s", stbi_failure_reason());
    memcpy(rows->data, pixels, rows->stride * (size_t)height);
    stbi_image_free(pixels);
    if (!header.indexed)
        return extract_region(rows, channels, HR_UINT8, request, worker, err);

    rgba_palette palette = {};
    for (size_t i = 0; i < HR_COUNT(palette.colors); i++) {
        for (size_t c = 0; c < 3 && 4 * i + 3 < image.palette.size; c++)
            palette.colors[i][c] = image.palette.data[4 * i + 2 - c];
        palette.colors[i][3] = 0xff;
    }
    return extract_indexed_region(rows, &palette, request, worker, err);
}

DEFINE_DECODER(bmp, "BMP", "Decodes uncompressed BMP images, with stb_image.");
