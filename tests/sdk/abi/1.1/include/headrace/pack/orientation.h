/* For packers of boxes on images that have an EXIF orientation. C only, like <headrace/pack.h>.
 *
 * A record's boxes refer to the stored pixels, so they are correct for a reader that ignores EXIF.
 * If they were annotated on the displayed image, the record also has its orientation, which the
 * stage orient_image applies to both. */
#ifndef HEADRACE_PACK_ORIENTATION_H
#define HEADRACE_PACK_ORIENTATION_H
#ifndef __cplusplus

#include <headrace/codec.h>

#include <math.h>

/* The int64 feature with the EXIF orientation to apply. It is 1 if absent. */
#define HR_ORIENTATION_KEY "headrace/orientation"

/* The parameter table row of the member `const char *orientation`. */
#define HR_ORIENTATION_PARAM(owner)                                                                \
    HR_PARAM(owner, orientation, NULL,                                                             \
             "Whether boxes refer to the stored pixels or to the image as displayed, for images "  \
             "with an EXIF orientation whose annotated size does not determine that.",             \
             .choices = "stored|displayed")

/* A width and a height in pixels. In an annotation, 0 means unspecified. */
typedef struct hr_image_size {
    double width, height;
} hr_image_size;

static inline hr_image_size hr_get_oriented_size(const hr_codec_header *header, int32_t orientation)
{
    return orientation > 4 ? (hr_image_size){header->height, header->width}
                           : (hr_image_size){header->width, header->height};
}

static inline bool hr_matches_size(hr_image_size annotated, hr_image_size actual)
{
    return (annotated.width == 0 || annotated.width == actual.width) &&
           (annotated.height == 0 || annotated.height == actual.height);
}

/* 2 for the same size; 1 for the same aspect ratio, within 2 pixels of `actual`; otherwise 0. */
static inline int hr_score_size_match_(hr_image_size annotated, hr_image_size actual)
{
    if (hr_matches_size(annotated, actual))
        return 2;
    return annotated.width > 0 && annotated.height > 0 &&
           fabs(actual.width * annotated.height - actual.height * annotated.width) <=
               2 * HR_MAX(annotated.width, annotated.height);
}

/* Sets `orientation` to that in which the image was annotated: 1 for the stored pixels, or the
 * header's. The annotated size decides if it can, and otherwise `parameter`, which may be NULL. */
static inline hr_status hr_select_orientation(const hr_codec_header *header,
                                              hr_image_size annotated, const char *parameter,
                                              int32_t *orientation, hr_error *err)
{
    *orientation = 1;
    if (header->orientation <= 1)
        return HR_OK;
    int stored = hr_score_size_match_(annotated, hr_get_oriented_size(header, 1));
    int displayed =
        hr_score_size_match_(annotated, hr_get_oriented_size(header, header->orientation));
    if (stored == displayed && !parameter)
        return hr_fail(err, HR_ERR_DATA,
                       "the image has EXIF orientation %d, and the annotated size does not "
                       "determine whether the boxes refer to the stored pixels or to the displayed "
                       "image; set orientation=stored or orientation=displayed",
                       header->orientation);
    if (stored == displayed ? parameter && strcmp(parameter, "displayed") == 0 : displayed > stored)
        *orientation = header->orientation;
    return HR_OK;
}

/* Maps the box `corners`, (ymin, xmin, ymax, xmax) on an image of size `displayed`, to the stored
 * pixels. */
static inline void hr_map_box_to_stored(float corners[4], hr_image_size displayed,
                                        int32_t orientation)
{
    /* Orientations 5 to 8 are 1 to 4 of the transposed image. */
    const int flips = (orientation - 1) % 4, y_index = orientation > 4, x_index = 1 - y_index;
    const bool horizontal = flips == 1 || flips == 2, vertical = flips >= 2;
    const float ymin = corners[0], xmin = corners[1], ymax = corners[2], xmax = corners[3];
    corners[y_index] = vertical ? (float)displayed.height - ymax : ymin;
    corners[x_index] = horizontal ? (float)displayed.width - xmax : xmin;
    corners[y_index + 2] = vertical ? (float)displayed.height - ymin : ymax;
    corners[x_index + 2] = horizontal ? (float)displayed.width - xmin : xmax;
}

#endif
#endif
