/* A computed array as the source of a plan. */
#include "plan.h"

typedef struct {
    image_op op;
    const uint8_t *data;
    size_t size;
} array;

static hr_status open_array(row_reader *self, hr_error *err)
{
    return HR_OK;
}

static const void *read_array_row(row_reader *self, int64_t y, void *out)
{
    const array *source = (const array *)self->op;
    const image_op *image = self->op;
    int64_t pixel =
        (self->request.frame * image->height + y) * image->width + self->request.region.x;
    size_t start = (size_t)pixel * get_pixel_size(image), size = get_row_size(self);
    if (start + size + ROW_SLACK > source->size)
        return memcpy(out, source->data + start, size);
    return source->data + start;
}

static bool export_array(const image_op *op, export_request request, hr_image_view *view)
{
    const hr_rect region = request.region;
    const int64_t pixel_size = (int64_t)get_pixel_size(op);
    const int64_t first_pixel = (request.frame * op->height + region.y) * op->width + region.x;
    *view = (hr_image_view){.row_stride = region.width * pixel_size,
                            .pixel_stride = pixel_size,
                            .channel_stride = (int64_t)hr_dtype_size(op->dtype),
                            .height = region.height,
                            .width = region.width,
                            .channels = (int32_t)op->channels,
                            .dtype = op->dtype};
    return request.builder->upload(request.builder,
                                   ((const array *)op)->data + first_pixel * pixel_size,
                                   (size_t)view->row_stride, (size_t)region.height,
                                   (size_t)(op->width * pixel_size), &view->address);
}

static const image_op_type array_type = {sizeof(array), sizeof(row_reader), false,
                                         open_array,    read_array_row,     export_array};

const image_op *create_array_op(const hr_value *value, hr_worker *worker)
{
    array *self = create_source_op(&array_type, value->dtype, hr_image_extent(&value->shape),
                                   value->shape.dims[value->shape.rank - 1], worker);
    if (self) {
        self->data = value->data;
        self->size = hr_value_size(value);
    }
    return (image_op *)self;
}
