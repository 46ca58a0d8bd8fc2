#include "formats.h"
#include "flow.h"

#include <headrace/numbers.h>
#include <headrace/text.h>

#include <endian.h>

hr_status check_size_limits(int64_t height, int64_t width, hr_error *err)
{
    if (is_valid_size(height, width))
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "height (%" PRId64 ") and width (%" PRId64 ") must be from %d to %d", height,
                   width, MIN_SIDE, MAX_SIDE);
}

static size_t get_raster_size(const raster *r, size_t value_size)
{
    return (size_t)r->height * (size_t)r->width * (size_t)r->channels * value_size;
}

/* Requires the raster to fill the rest of the file: an extra byte could have shifted every value.
 */
static hr_status view_raster(hr_bytes file, size_t header, size_t value_size, raster *r,
                             hr_error *err)
{
    r->data = (hr_bytes){file.data + header, get_raster_size(r, value_size)};
    if (file.size - header == r->data.size)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "has %zu bytes, but a width of %d and a height of %d take %zu",
                   file.size, r->width, r->height, header + r->data.size);
}

/* Takes the raster after a text header whose last token ends at `offset`. One byte ends the header;
 * only the file's size distinguishes CRLF from CR followed by a data byte of 10. */
static hr_status view_raster_after_text(hr_bytes file, size_t offset, size_t value_size, raster *r,
                                        hr_error *err)
{
    bool has_crlf = file.size - offset == get_raster_size(r, value_size) + 2 &&
                    memcmp(file.data + offset, "\r\n", 2) == 0;
    return view_raster(file, offset + 1 + has_crlf, value_size, r, err);
}

/* ---- Netpbm ---- */

static bool is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static void skip_comment(hr_bytes file, size_t *offset)
{
    if (*offset < file.size && file.data[*offset] == '#')
        while (*offset < file.size && file.data[*offset] != '\n' && file.data[*offset] != '\r')
            ++*offset;
}

/* Parses the header's next integer, and stops at the white space that must follow it. */
static bool parse_integer(hr_bytes file, size_t *offset, int64_t *number)
{
    for (skip_comment(file, offset); *offset < file.size && is_space(file.data[*offset]);
         skip_comment(file, offset))
        ++*offset;
    size_t start = *offset;
    *number = 0;
    while (*offset < file.size && file.data[*offset] >= '0' && file.data[*offset] <= '9' &&
           *number < INT32_MAX)
        *number = *number * 10 + (file.data[(*offset)++] - '0');
    bool has_digits = *offset > start;
    skip_comment(file, offset);
    return has_digits && *offset < file.size && is_space(file.data[*offset]);
}

bool is_netpbm(hr_bytes file)
{
    return file.size >= 2 && file.data[0] == 'P' && file.data[1] >= '1' && file.data[1] <= '7';
}

hr_status read_netpbm(hr_bytes file, raster *pixels, hr_error *err)
{
    if (!is_netpbm(file) || (file.data[1] != '5' && file.data[1] != '6'))
        return hr_fail(err, HR_ERR_DATA, "is not binary PPM (P6) or PGM (P5); save it raw");
    size_t offset = 2;
    int64_t width, height, max_value;
    if (!parse_integer(file, &offset, &width) || !parse_integer(file, &offset, &height) ||
        !parse_integer(file, &offset, &max_value))
        return hr_fail(err, HR_ERR_DATA, "its header lacks a width, a height or a largest value");
    if (max_value != 255)
        return hr_fail(err, HR_ERR_DATA, "its values run to %" PRId64 ", but records hold 0 to 255",
                       max_value);
    HR_PASS(check_size_limits(height, width, err));
    *pixels = (raster){{0}, (int32_t)height, (int32_t)width, file.data[1] == '6' ? 3 : 1};
    return view_raster_after_text(file, offset, 1, pixels, err);
}

/* ---- PFM ---- */

bool is_pfm(hr_bytes file)
{
    return file.size >= 3 && file.data[0] == 'P' && (file.data[1] == 'F' || file.data[1] == 'f') &&
           is_space(file.data[2]);
}

/* Parses the header's nonzero scale, and stops at the white space that must follow it. */
static bool parse_pfm_scale(hr_bytes file, size_t *offset, double *scale)
{
    while (*offset < file.size && is_space(file.data[*offset]))
        ++*offset;
    char token[64] = "", *end;
    for (size_t i = 0; i + 1 < sizeof token && *offset < file.size && !is_space(file.data[*offset]);
         i++)
        token[i] = (char)file.data[(*offset)++];
    *scale = hr_strtod(token, &end);
    return !*end && fabs(*scale) > 0 && *offset < file.size && is_space(file.data[*offset]);
}

hr_status read_pfm(hr_bytes file, raster *values, bool *is_big_endian, hr_error *err)
{
    if (!is_pfm(file) || file.data[1] != 'F')
        return hr_fail(
            err, HR_ERR_DATA,
            "is not a PFM file of 3 channels (PF); one channel (Pf) is disparity or depth");
    size_t offset = 2;
    int64_t width, height;
    double scale;
    if (!parse_integer(file, &offset, &width) || !parse_integer(file, &offset, &height) ||
        !parse_pfm_scale(file, &offset, &scale))
        return hr_fail(err, HR_ERR_DATA, "its header lacks a width, a height or a nonzero scale");
    HR_PASS(check_size_limits(height, width, err));
    *is_big_endian = scale > 0; /* flow datasets use only the sign */
    *values = (raster){{0}, (int32_t)height, (int32_t)width, 3};
    return view_raster_after_text(file, offset, sizeof(float), values, err);
}

void convert_pfm_flow(const raster *values, bool is_big_endian, float *flow)
{
    uint32_t pixel[3];
    for (size_t y = (size_t)values->height; y-- > 0;)
        for (size_t x = 0; x < (size_t)values->width; x++) {
            memcpy(pixel, values->data.data + (y * (size_t)values->width + x) * sizeof pixel,
                   sizeof pixel);
            for (int c = 0; c < 2; c++)
                *flow++ = hr_float_of_bits(is_big_endian ? be32toh(pixel[c]) : le32toh(pixel[c]));
        }
}

/* ---- KITTI ---- */

void convert_kitti_row(const uint16_t *pixels, int32_t width, float *flow)
{
    for (int32_t x = 0; x < width; x++, pixels += 3)
        for (int c = 0; c < 2; c++)
            *flow++ = pixels[2] ? (float)(pixels[c] - 32768) / 64 : UNKNOWN_FLOW;
}

/* ---- .flo ---- */

hr_status read_flo(hr_bytes file, raster *flow, hr_error *err)
{
    struct {
        char tag[4];
        int32_t width, height;
    } header;
    if (file.size < sizeof header)
        return hr_fail(err, HR_ERR_DATA, "has %zu bytes, too few for a .flo file", file.size);
    memcpy(&header, file.data, sizeof header);
    if (memcmp(header.tag, "PIEH", sizeof header.tag) != 0)
        return hr_fail(err, HR_ERR_DATA, "is not a .flo file: it does not start with PIEH");
    HR_PASS(check_size_limits(header.height, header.width, err));
    *flow = (raster){{0}, header.height, header.width, 2};
    return view_raster(file, sizeof header, sizeof(float), flow, err);
}
