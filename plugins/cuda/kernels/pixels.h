/* From JPEG coefficients to pixels, with the arithmetic of libjpeg-turbo's accurate IDCT, its
 * "fancy" upsampling and its colour conversion. */
#pragma once

#include "platform.h"

/* libjpeg-turbo's SIMD and portable IDCTs overflow differently beyond these magnitudes, which no
 * encoder's output approaches: of a dequantised coefficient, between the passes, and of a sample.
 */
enum { MAX_COEFFICIENT = 8191, MAX_INTERMEDIATE = 16383, MAX_SAMPLE = 511 };

/* The samples of one component within the MCUs that the output needs. */
typedef struct plane {
    uint8_t *samples;
    uint32_t x, y, width, height;
} plane;

DEVICE_FUNCTION plane get_plane(const task *t, const jpeg_image *image, const jpeg_component *c)
{
    const uint32_t mcu_width = c->mcu_block_columns * BLOCK_SIDE;
    const uint32_t mcu_height = c->mcu_block_rows * BLOCK_SIDE;
    const size_t offset =
        (size_t)c->first_block * image->mcu_column_count * image->mcu_row_count * BLOCK_LENGTH;
    const plane result = {GET_POINTER(uint8_t, t->op.inputs[PLANE_INPUT].address) + offset,
                          image->first_mcu_column * mcu_width, image->first_mcu_row * mcu_height,
                          image->mcu_column_count * mcu_width, image->mcu_row_count * mcu_height};
    return result;
}

DEVICE_FUNCTION uint8_t *get_sample(plane p, uint32_t x, uint32_t y)
{
    ASSERT_IN_BOUNDS(x - p.x < p.width && y - p.y < p.height);
    return p.samples + ((y - p.y) * p.width + x - p.x);
}

/* ---- The IDCT ---- */

/* Transforms v[0], v[stride], ... in place, by the algorithm of Loeffler, Ligtenberg and Moschytz,
 * with constants of 13 fraction bits. */
DEVICE_FUNCTION void transform_line(int32_t *v, size_t stride, int shift)
{
    const int32_t rotation = (v[2 * stride] + v[6 * stride]) * 4433;
    const int32_t e0 = (v[0] + v[4 * stride]) * 8192, e1 = (v[0] - v[4 * stride]) * 8192;
    const int32_t e2 = rotation - v[6 * stride] * 15137, e3 = rotation + v[2 * stride] * 6270;
    const int32_t even[4] = {e0 + e3, e1 + e2, e1 - e2, e0 - e3};
    const int32_t a = v[7 * stride], b = v[5 * stride], c = v[3 * stride], d = v[stride];
    const int32_t common = (a + b + c + d) * 9633, ad = (a + d) * -7373, bc = (b + c) * -20995;
    const int32_t ac = common - (a + c) * 16069, bd = common - (b + d) * 3196;
    const int32_t odd[4] = {d * 12299 + ad + bd, c * 25172 + bc + ac, b * 16819 + bc + bd,
                            a * 2446 + ad + ac};
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[i * stride] = (even[i] + odd[i] + (1 << (shift - 1))) >> shift;
        v[(7 - i) * stride] = (even[i] - odd[i] + (1 << (shift - 1))) >> shift;
    }
}

DEVICE_FUNCTION bool is_block_within(const int32_t *values, int32_t limit)
{
    int32_t magnitudes = 0; /* `limit` is a power of two minus 1 */
    UNROLL
    for (int i = 0; i < BLOCK_LENGTH; i++)
        magnitudes |= values[i] < 0 ? -values[i] : values[i];
    return magnitudes <= limit;
}

/* Returns false if a value exceeds its limit. */
DEVICE_FUNCTION bool transform_block(const coefficient_row *rows, const uint16_t *steps,
                                     int32_t *values)
{
    UNROLL
    for (int y = 0; y < BLOCK_SIDE; y++) {
        const coefficient_row row = rows[y];
        UNROLL
        for (int x = 0; x < BLOCK_SIDE; x++)
            values[y * BLOCK_SIDE + x] = row.values[x] * steps[y * BLOCK_SIDE + x];
    }
    if (!is_block_within(values, MAX_COEFFICIENT))
        return false;
    UNROLL
    for (int x = 0; x < BLOCK_SIDE; x++)
        transform_line(values + x, BLOCK_SIDE, 11);
    if (!is_block_within(values, MAX_INTERMEDIATE))
        return false;
    UNROLL
    for (size_t y = 0; y < BLOCK_SIDE; y++)
        transform_line(values + y * BLOCK_SIDE, 1, 18);
    return is_block_within(values, MAX_SAMPLE);
}

KERNEL(compute_idct, TILE_THREAD_COUNT)
{
    const task *t = tasks[blockIdx.x];
    const jpeg_image *image = GET_POINTER(const jpeg_image, t->jpeg);
    const coefficient_row *rows =
        GET_POINTER(const coefficient_row, t->op.inputs[COEFFICIENT_INPUT].address);
    FOR_EACH_ITEM (block, get_region_block_count(image)) {
        const uint32_t mcu = (uint32_t)block / image->mcu_block_count;
        const uint32_t block_index = (uint32_t)block % image->mcu_block_count;
        const jpeg_component *c =
            &image->components[image->block_components >> 2 * block_index & 3];
        int32_t values[BLOCK_LENGTH];
        if (!transform_block(rows + block * BLOCK_SIDE, c->quantization_steps, values)) {
            *error_flag = 1;
            continue;
        }
        const plane p = get_plane(t, image, c);
        const uint32_t column = mcu % image->mcu_column_count * c->mcu_block_columns +
                                (block_index - c->first_block) % c->mcu_block_columns;
        const uint32_t row = mcu / image->mcu_column_count * c->mcu_block_rows +
                             (block_index - c->first_block) / c->mcu_block_columns;
        UNROLL
        for (uint32_t y = 0; y < BLOCK_SIDE; y++) {
            uint64_t samples = 0;
            UNROLL
            for (uint32_t x = 0; x < BLOCK_SIDE; x++)
                samples |= (uint64_t)hr_clamp_level(values[y * BLOCK_SIDE + x] + 128) << 8 * x;
            *(uint64_t *)get_sample(p, p.x + column * BLOCK_SIDE, p.y + row * BLOCK_SIDE + y) =
                samples;
        }
    }
}

/* ---- Upsampling and colour ---- */

/* Returns the second nearest of `count` samples to pixel `position` of an axis that is halved. */
DEVICE_FUNCTION uint32_t get_far_sample(uint32_t position, uint32_t count)
{
    return position % 2 ? HR_MIN(position / 2 + 1, count - 1) : HR_MAX(position / 2, 1) - 1;
}

/* Interpolation weighs the nearest sample by 3/4, and alternates its rounding between pixels. */
DEVICE_FUNCTION int32_t upsample(const jpeg_component *c, plane p, uint32_t x, uint32_t y)
{
    if (c->x_ratio == 1 && c->y_ratio == 1)
        return *get_sample(p, x, y);
    if (!c->is_interpolated)
        return *get_sample(p, x / c->x_ratio, y / c->y_ratio);
    const uint32_t far_x = get_far_sample(x, c->width), far_y = get_far_sample(y, c->height);
    const int32_t is_odd_x = (int32_t)(x % 2), is_odd_y = (int32_t)(y % 2);
    if (c->y_ratio == 1)
        return (3 * *get_sample(p, x / 2, y) + *get_sample(p, far_x, y) + 1 + is_odd_x) >> 2;
    if (c->x_ratio == 1)
        return (3 * *get_sample(p, x, y / 2) + *get_sample(p, x, far_y) + 1 + is_odd_y) >> 2;
    const int32_t near_sum = 3 * *get_sample(p, x / 2, y / 2) + *get_sample(p, x / 2, far_y);
    const int32_t far_sum = 3 * *get_sample(p, far_x, y / 2) + *get_sample(p, far_x, far_y);
    return (3 * near_sum + far_sum + 8 - is_odd_x) >> 4;
}

/* Converts one pixel's components in place. */
DEVICE_FUNCTION void convert_to_rgb(jpeg_color_space space, int32_t *v)
{
    if (space == JPEG_GREY)
        v[1] = v[2] = v[0];
    if (space == JPEG_YCBCR || space == JPEG_YCCK) {
        const int32_t luma = v[0], cb = v[1] - 128, cr = v[2] - 128;
        v[0] = hr_clamp_level(luma + ((91881 * cr + 32768) >> 16));
        v[1] = hr_clamp_level(luma + ((-22554 * cb - 46802 * cr + 32768) >> 16));
        v[2] = hr_clamp_level(luma + ((116130 * cb + 32768) >> 16));
    }
    if (space == JPEG_YCCK || space == JPEG_CMYK) {
        UNROLL
        for (int i = 0; i < 3; i++)
            v[i] =
                hr_convert_ink((uint32_t)(space == JPEG_YCCK ? 255 - v[i] : v[i]), (uint32_t)v[3]);
    }
}

KERNEL(convert_colors, TILE_THREAD_COUNT)
{
    const task *t = tasks[blockIdx.x];
    const jpeg_image *image = GET_POINTER(const jpeg_image, t->jpeg);
    const hr_image_view output = t->op.output;
    plane planes[MAX_COMPONENT_COUNT];
    UNROLL
    for (uint32_t i = 0; i < MAX_COMPONENT_COUNT; i++)
        planes[i] = get_plane(t, image, &image->components[i]);

    FOR_EACH_ITEM (pixel, get_pixel_count(&output)) {
        const uint32_t x = (uint32_t)pixel % (uint32_t)output.width;
        const uint32_t y = (uint32_t)pixel / (uint32_t)output.width;
        int32_t v[MAX_COMPONENT_COUNT] = {0};
        UNROLL
        for (uint32_t i = 0; i < MAX_COMPONENT_COUNT; i++)
            if (i < image->component_count)
                v[i] = upsample(&image->components[i], planes[i], image->region_x + x,
                                image->region_y + y);
        convert_to_rgb(image->color_space, v);
        v[3] = 255; /* alpha */
        if (output.channels < 3) {
            v[0] = (int32_t)hr_compute_luma((uint32_t)v[0], (uint32_t)v[1], (uint32_t)v[2]);
            v[1] = 255;
        }
        UNROLL
        for (int32_t c = 0; c < MAX_COMPONENT_COUNT; c++)
            if (c < output.channels)
                *get_element(&output, (int32_t)x, (int32_t)y, c) = (uint8_t)v[c];
    }
}
