/* The op that replaces a region of one image by the same region of another. */
#include "plan.h"

typedef struct {
    image_op op;
    const image_op *other;
    hr_rect region;
} paste;

typedef struct {
    row_reader base;
    row_reader *other; /* null if the request does not intersect the region */
} paste_reader;

static hr_status open_paste(row_reader *self, hr_error *err)
{
    const paste *image = (const paste *)self->op;
    HR_PASS(open_input_with_same_request(self, err));
    read_request part = {self->request.frame,
                         intersect_regions(self->request.region, image->region), false,
                         self->request.worker};
    if (is_empty_region(part.region))
        return HR_OK;
    return open_op(image->other, part, &((paste_reader *)self)->other, err);
}

static const void *read_paste_row(row_reader *self, int64_t y, void *out)
{
    row_reader *other = ((paste_reader *)self)->other;
    if (!other || y < other->request.region.y ||
        y >= other->request.region.y + other->request.region.height)
        return read_row(self->input, y, out);
    size_t start =
        (size_t)(other->request.region.x - self->request.region.x) * get_pixel_size(self->op);
    copy_row(self->input, y, out);
    copy_row(other, y, (uint8_t *)out + start);
    return out;
}

static bool export_paste(const image_op *op, export_request request, hr_image_view *view)
{
    const paste *self = (const paste *)op;
    const hr_rect visible = intersect_regions(request.region, self->region);
    if (!export_op(op->input, request, view))
        return false;
    hr_image_view other;
    return is_empty_region(visible) ||
           (export_region(self->other, request, visible, &other) &&
            append_paste(request.builder, other, visible.x - request.region.x,
                         visible.y - request.region.y, view));
}

const image_op *append_paste_op(const image_op *input, const image_op *other, hr_rect region,
                                hr_worker *worker)
{
    static const image_op_type type = {sizeof(paste), sizeof(paste_reader), false,
                                       open_paste,    read_paste_row,       export_paste};
    paste *self = other ? append_op(input, &type, worker) : nullptr;
    if (self)
        *self = (paste){self->op, other, region};
    return (image_op *)self;
}
