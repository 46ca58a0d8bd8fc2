/* Reads a JPEG's size by walking its markers as libjpeg does, but without building any table. */
#include "jpeg.h"

constexpr int MARKER_SOF0 =
    0xc0; /* the frame header; SOF1 to SOF15 follow, but for DHT, JPG and DAC */
constexpr int MARKER_DHT = 0xc4;
constexpr int MARKER_DAC = 0xcc;
constexpr int MARKER_SOF15 = 0xcf;
constexpr int MARKER_RST0 = 0xd0;
constexpr int MARKER_SOI = 0xd8;
constexpr int MARKER_EOI = 0xd9;
constexpr int MARKER_SOS = 0xda;
constexpr int MARKER_APP1 = 0xe1;

/* Advances `offset` past the next marker that has a segment or ends the image, sets `segment`, and
 * returns the marker; 0 if the data ends first. Skips stray bytes between segments. */
static int read_next_segment(hr_bytes encoded, size_t *offset, hr_bytes *segment)
{
    for (; encoded.size - *offset >= 4; ++*offset) {
        const uint8_t *bytes = encoded.data + *offset;
        int marker = bytes[1];
        if (bytes[0] != 0xff || marker <= 1 || marker == 0xff ||
            (marker >= MARKER_RST0 && marker <= MARKER_SOI))
            continue;
        size_t size = HR_MAX(read_big_endian16(bytes + 2), 2) - 2;
        if (size > encoded.size - *offset - 4)
            break;
        *segment = (hr_bytes){bytes + 4, size};
        *offset += 4 + size;
        return marker;
    }
    return 0;
}

static hr_status read_frame(int marker, hr_bytes frame, hr_codec_header *header, hr_error *err)
{
    int process = (marker - MARKER_SOF0) % 8;
    if (process > 2)
        return hr_fail(err, HR_ERR_DATA, "lossless and hierarchical JPEG are not supported");
    if (frame.size < 6)
        return hr_fail(err, HR_ERR_DATA, "bad JPEG: its frame header is too short");
    int components = frame.data[5];
    header->depth = frame.data[0];
    header->height = (int32_t)read_big_endian16(frame.data + 1);
    header->width = (int32_t)read_big_endian16(frame.data + 3);
    header->channels = components == 1 ? 1 : 3;
    if (header->depth != 8)
        return hr_fail(err, HR_ERR_DATA,
                       "the JPEG has %d bits per sample, but only 8 are supported", header->depth);
    if (header->width == 0 || header->height == 0)
        return hr_fail(err, HR_ERR_DATA, "bad JPEG: it is %d x %d", header->width, header->height);
    if (components != 1 && components != 3 && components != 4)
        return hr_fail(err, HR_ERR_DATA, "the JPEG has %d components, not 1, 3 or 4", components);
    return HR_OK;
}

hr_status read_jpeg_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                           hr_error *err)
{
    *header = (hr_codec_header){0};
    for (size_t offset = 0;;) {
        hr_bytes segment;
        int marker = read_next_segment(encoded, &offset, &segment);
        if (!marker)
            return hr_fail(err, HR_ERR_DATA, "the JPEG is cut short in its header");
        if (marker == MARKER_SOS || marker == MARKER_EOI)
            break;
        if (marker >= MARKER_SOF0 && marker <= MARKER_SOF15 && marker != MARKER_DHT &&
            marker != MARKER_DAC)
            HR_PASS(read_frame(marker, segment, header, err));
        if (marker == MARKER_APP1 && !header->orientation && segment.size >= 6 &&
            memcmp(segment.data, "Exif\0\0", 6) == 0)
            header->orientation =
                read_exif_orientation((hr_bytes){segment.data + 6, segment.size - 6});
    }
    if (!header->width)
        return hr_fail(err, HR_ERR_DATA, "bad JPEG: it has no frame header");
    header->orientation = HR_MAX(header->orientation, 1);
    return HR_OK;
}
