/* Both kinds of mask list the pixels at which a column changes between outside and inside. Each is
 * marked with the bit TOGGLE, and a pass down the rows then fills between the marks. */
#include "mask_raster.h"

#include <headrace/mask_encoding.h>

#include <stdlib.h>

enum : uint8_t { INSIDE = 1, TOGGLE = 2 };

/* How far a point may lie outside its image, beyond the image's own size. It bounds the length of
 * an edge, and so the work. */
constexpr int64_t MAX_POINT_MARGIN = 1024;

typedef struct {
    hr_rect region;
    uint8_t *pixels;
    int64_t left, top, right, bottom; /* the bounds of the marks, relative to `region` */
} raster;

typedef struct {
    int64_t x, y;
} point;

static void mark_toggle(raster *self, int64_t x, int64_t y)
{
    x -= self->region.x;
    y = HR_MAX(y - self->region.y, 0);
    if (x < 0 || x >= self->region.width)
        return;
    self->bottom = HR_MAX(self->bottom, HR_MIN(y + 1, self->region.height));
    if (y >= self->region.height)
        return;
    self->pixels[y * self->region.width + x] ^= TOGGLE;
    self->left = HR_MIN(self->left, x);
    self->right = HR_MAX(self->right, x + 1);
    self->top = HR_MIN(self->top, y);
}

static void clear_bounds(raster *self)
{
    self->left = self->top = INT64_MAX;
    self->right = self->bottom = 0;
}

/* Adds the pixels between the marks to the mask, and removes the marks. */
static void fill_between_toggles(raster *self)
{
    const int64_t stride = self->region.width, left = self->left, right = self->right;
    uint8_t *restrict is_inside = self->pixels + self->region.height * stride;
    memset(is_inside, 0, (size_t)stride);
    for (int64_t y = self->top; y < self->bottom; y++) {
        uint8_t *restrict row = self->pixels + y * stride;
        for (int64_t x = left; x < right; x++) {
            is_inside[x] ^= row[x] / TOGGLE;
            row[x] = (row[x] & INSIDE) | is_inside[x];
        }
    }
    clear_bounds(self);
}

/* Walks an edge in fifths of a pixel, and marks where it crosses the centre of a column. The
 * arithmetic is that of pycocotools' rleFrPoly, since it decides ties. */
static void mark_edge(raster *self, point start, point end)
{
    const int64_t width = llabs(end.x - start.x), height = llabs(end.y - start.y);
    const bool is_shallow = width >= height;
    if (width == 0)
        return;
    if (is_shallow ? start.x > end.x : start.y > end.y) {
        const point first = end;
        end = start;
        start = first;
    }
    const int64_t length = HR_MAX(width, height);
    const double slope = (double)(is_shallow ? end.y - start.y : end.x - start.x) / (double)length;
    point previous = {};
    for (int64_t step = 0; step <= length; step++) {
        const int64_t across =
            (int64_t)((double)(is_shallow ? start.y : start.x) + slope * (double)step + 0.5);
        const point at =
            is_shallow ? (point){start.x + step, across} : (point){across, start.y + step};
        const int64_t x = HR_MIN(at.x, previous.x), centre = HR_POLYGON_SCALE / 2;
        if (step > 0 && at.x != previous.x && x % HR_POLYGON_SCALE == centre)
            mark_toggle(self, x / HR_POLYGON_SCALE,
                        (HR_MIN(at.y, previous.y) + centre) / HR_POLYGON_SCALE);
        previous = at;
    }
}

static hr_status fail_encoding(hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "its encoding is truncated or has an invalid character");
}

static bool is_near_side(int64_t coordinate, int64_t side)
{
    return coordinate >= -(side + MAX_POINT_MARGIN) * HR_POLYGON_SCALE &&
           coordinate <= (2 * side + MAX_POINT_MARGIN) * HR_POLYGON_SCALE;
}

/* This and read_runs only validate if `target` is nullptr. */
static hr_status read_polygon(hr_bytes *text, hr_extent size, raster *target, hr_error *err)
{
    int64_t point_count;
    if (!hr_read_mask_number(text, &point_count) || point_count < 0)
        return fail_encoding(err);
    point first = {}, previous = {};
    for (int64_t i = 0; i < point_count; i++) {
        point at;
        if (!hr_read_mask_number(text, &at.x) || !hr_read_mask_number(text, &at.y))
            return fail_encoding(err);
        at = (point){previous.x + at.x, previous.y + at.y};
        if (!is_near_side(at.x, size.width) || !is_near_side(at.y, size.height))
            return hr_fail(
                err, HR_ERR_DATA,
                "the polygon's point (%" PRId64 ", %" PRId64
                ") is far outside the image, which is %" PRId64 " wide and %" PRId64 " high",
                at.x / HR_POLYGON_SCALE, at.y / HR_POLYGON_SCALE, size.width, size.height);
        if (i == 0)
            first = at;
        else if (target)
            mark_edge(target, previous, at);
        previous = at;
    }
    if (target) {
        mark_edge(target, previous, first);
        fill_between_toggles(target);
    }
    return HR_OK;
}

/* `start` and `end` count pixels column by column. */
static void mark_run(raster *self, int64_t start, int64_t end, int64_t height)
{
    for (int64_t x = start / height; x * height < end; x++) {
        mark_toggle(self, x, HR_MAX(start - x * height, 0));
        mark_toggle(self, x, HR_MIN(end - x * height, height));
    }
}

static hr_status read_runs(hr_bytes text, hr_extent size, raster *target, hr_error *err)
{
    int64_t height, width;
    if (!hr_read_mask_number(&text, &height) || !hr_read_mask_number(&text, &width))
        return fail_encoding(err);
    if (height != size.height || width != size.width)
        return hr_fail(err, HR_ERR_DATA,
                       "the RLE is %" PRId64 " wide and %" PRId64 " high, but the image is %" PRId64
                       " wide and %" PRId64 " high",
                       width, height, size.width, size.height);
    const int64_t pixel_count = height * width;
    int64_t position = 0, previous_lengths[2] = {};
    for (size_t i = 0; text.size > 0; i++) {
        int64_t length;
        if (!hr_read_mask_number(&text, &length))
            return fail_encoding(err);
        length += i > 2 ? previous_lengths[i % 2] : 0;
        if (length < 0)
            return hr_fail(err, HR_ERR_DATA, "run %zu of the RLE has the length %" PRId64, i,
                           length);
        if (length > pixel_count - position)
            return hr_fail(err, HR_ERR_DATA,
                           "the RLE overruns the image's %" PRId64
                           " pixels: run %zu ends at %" PRId64,
                           pixel_count, i, position + length);
        if (target && i % 2 == 1)
            mark_run(target, position, position + length, height);
        previous_lengths[i % 2] = length;
        position += length;
    }
    if (position < pixel_count)
        return hr_fail(err, HR_ERR_DATA,
                       "the RLE covers only %" PRId64 " of the image's %" PRId64 " pixels",
                       position, pixel_count);
    if (target)
        fill_between_toggles(target);
    return HR_OK;
}

static bool take_prefix(hr_bytes *text, const char *prefix)
{
    if (text->size < HR_MASK_PREFIX_SIZE || memcmp(text->data, prefix, HR_MASK_PREFIX_SIZE) != 0)
        return false;
    *text = (hr_bytes){text->data + HR_MASK_PREFIX_SIZE, text->size - HR_MASK_PREFIX_SIZE};
    return true;
}

static hr_status read_mask(hr_bytes text, hr_extent size, raster *target, hr_error *err)
{
    constexpr size_t max_message_size = 200;
    if (text.size == 0)
        return hr_fail(err, HR_ERR_DATA, "has no polygon or RLE");
    if (take_prefix(&text, HR_MASK_ERROR))
        return hr_fail(err, HR_ERR_DATA, "is invalid: %.*s",
                       (int)HR_MIN(text.size, max_message_size), (const char *)text.data);
    if (take_prefix(&text, HR_MASK_RUNS))
        return read_runs(text, size, target, err);
    if (!take_prefix(&text, HR_MASK_POLYGONS))
        return hr_fail(err, HR_ERR_DATA, "is in no known encoding of polygons or RLE");
    while (text.size > 0)
        HR_PASS(read_polygon(&text, size, target, err));
    return HR_OK;
}

hr_status validate_mask(hr_bytes mask, hr_extent size, hr_error *err)
{
    return read_mask(mask, size, nullptr, err);
}

void rasterize_mask(hr_bytes mask, hr_extent size, hr_rect region, uint8_t *pixels)
{
    raster target = {region, pixels};
    hr_error unused;
    clear_bounds(&target);
    memset(pixels, 0, (size_t)(region.height * region.width));
    (void)read_mask(mask, size, &target, &unused);
}
