/* Draws the matched anchors of one level, faintly and in their classes' colours. */
#include "detection.h"

#include <headrace/preview.h>

#include <stdlib.h>

static void draw_frame_anchors(hr_card *preview, hr_picture *canvas, const char *sizes,
                               const int32_t *classes, const int64_t dims[3])
{
    char *next;
    const double stride = (double)strtol(sizes, &next, 10);
    for (int64_t shape = 0; shape < dims[2]; shape++) {
        double height = (double)strtol(next, &next, 10), width = (double)strtol(next, &next, 10);
        for (int64_t row = 0; row < dims[0]; row++)
            for (int64_t column = 0; column < dims[1]; column++) {
                int32_t class = classes[(row * dims[1] + column) * dims[2] + shape];
                double y = ((double)row + 0.5) * stride, x = ((double)column + 0.5) * stride;
                if (class >= 0)
                    preview->outline(preview, canvas,
                                     &(hr_outline){x - width / 2, y - height / 2, x + width / 2,
                                                   y + height / 2, class, .faint = true});
            }
    }
}

static hr_status draw_anchors(hr_card *preview, const hr_field *field, const hr_value *value,
                              hr_error *err)
{
    const char *image = hr_field_tag(field, TAG_ANCHOR_IMAGE);
    const char *sizes = hr_field_tag(field, TAG_ANCHOR_SIZES);
    const int32_t rank = value->shape.rank;
    if (!image || !sizes || value->dtype != HR_INT32 || rank < 3)
        return HR_OK; /* a later stage changed the field */
    const int64_t *dims = value->shape.dims + rank - 3;
    for (int64_t frame = 0; frame < (rank == 4 ? value->shape.dims[0] : 1); frame++) {
        hr_picture *canvas = preview->picture(preview, image, frame);
        if (canvas)
            draw_frame_anchors(preview, canvas, sizes,
                               (const int32_t *)value->data + frame * dims[0] * dims[1] * dims[2],
                               dims);
    }
    return HR_OK;
}

const hr_service anchor_previewer = {
    .struct_size = sizeof(hr_service),
    .id = "preview/1/anchors",
    .help = "Draws matched anchors.",
    .table = &(const hr_previewer){sizeof(hr_previewer), draw_anchors},
};
