/* The encoding of one object's mask, which the stage decode_masks reads. It is no part of the ABI:
 * all of it is compiled into the plugin. C only.
 *
 * A mask is ASCII text. It starts with a kind and the version, such as "P1", and an object with no
 * mask has the empty string. Numbers are written as in COCO's compressed run lengths.
 *
 *   "P1"  Polygons. Each is its number of points, then each point's x and y minus those of the
 *         point before it, in fifths of a pixel, to which pycocotools rounds them too.
 *   "R1"  The height and the width, then COCO's compressed run lengths.
 *   "E1"  A message that says why the annotation is invalid. Only readers of masks report it. */
#ifndef HEADRACE_MASK_ENCODING_H
#define HEADRACE_MASK_ENCODING_H
#ifndef __cplusplus

#include <headrace/types.h>

#define HR_MASK_POLYGONS "P1"
#define HR_MASK_RUNS "R1"
#define HR_MASK_ERROR "E1"
#define HR_MASK_PREFIX_SIZE 2

#define HR_POLYGON_SCALE 5
/* The largest magnitude of a coordinate, in pixels. */
#define HR_MAX_POLYGON_COORDINATE (1 << 24)
/* The most bytes of one number, whose magnitude is below 2^59. */
#define HR_MAX_MASK_NUMBER_SIZE 12

/* Returns the end of what it wrote. */
static inline uint8_t *hr_write_mask_number(uint8_t *out, int64_t number)
{
    for (bool has_more = true; has_more;) {
        const int bits = (int)(number & 0x1f);
        number >>= 5;
        has_more = number != (bits & 0x10 ? -1 : 0);
        *out++ = (uint8_t)('0' + (has_more ? bits | 0x20 : bits));
    }
    return out;
}

/* Takes a number off the front of `text`. Returns false if none is there. */
static inline bool hr_read_mask_number(hr_bytes *text, int64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < HR_MIN(text->size, HR_MAX_MASK_NUMBER_SIZE); i++) {
        const int bits = text->data[i] - '0';
        if (bits < 0 || bits > 0x3f)
            return false;
        *number |= (int64_t)(bits & 0x1f) << 5 * i;
        if (bits & 0x20)
            continue;
        if (bits & 0x10)
            *number -= INT64_C(1) << 5 * (i + 1);
        *text = (hr_bytes){text->data + i + 1, text->size - i - 1};
        return true;
    }
    return false;
}

/* Writes a polygon of `point_count` pairs of x and y, in pixels, and returns the end. `out` has
 * space for 2 * `point_count` + 1 numbers. */
static inline uint8_t *hr_write_polygon(uint8_t *out, const double *coordinates, size_t point_count)
{
    int64_t previous[2] = {0, 0};
    out = hr_write_mask_number(out, (int64_t)point_count);
    for (size_t i = 0; i < 2 * point_count; i++) {
        const int64_t scaled = (int64_t)(HR_POLYGON_SCALE * coordinates[i] + 0.5);
        out = hr_write_mask_number(out, scaled - previous[i % 2]);
        previous[i % 2] = scaled;
    }
    return out;
}

#endif
#endif
