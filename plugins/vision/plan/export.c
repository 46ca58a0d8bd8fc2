/* What the ops share for exporting a plan to a device, and the source op of an image that is
 * already there. */
#include "plan.h"

bool export_op(const image_op *op, export_request request, hr_image_view *view)
{
    return op->type->export && op->channels <= MAX_CHANNEL_COUNT &&
           op->type->export(op, request, view);
}

bool export_region(const image_op *op, export_request request, hr_rect region, hr_image_view *view)
{
    request.region = region;
    return export_op(op, request, view);
}

bool append_pixelwise_op(hr_image_builder *builder, hr_image_op device_op, hr_dtype dtype,
                         hr_image_view *view)
{
    device_op.inputs[0] = device_op.output = *view;
    device_op.output.dtype = dtype;
    return builder->append_op(builder, &device_op, view);
}

bool append_paste(hr_image_builder *builder, hr_image_view top, int64_t x, int64_t y,
                  hr_image_view *view)
{
    const hr_image_op paste = {HR_IMAGE_PASTE, .inputs[1] = top, .params.paste = {x, y}};
    return append_pixelwise_op(builder, paste, view->dtype, view);
}

bool upload_bytes(hr_image_builder *builder, const void *data, size_t size, uint64_t *address)
{
    return builder->upload(builder, data, size, 1, size, address);
}

typedef struct {
    image_op op;
    hr_value value;
} resident_op;

static hr_status open_resident(row_reader *self, hr_error *err)
{
    return hr_fail(err, HR_ERR_USAGE, "the image is in a device's memory");
}

static bool export_resident(const image_op *op, export_request request, hr_image_view *view)
{
    const hr_value *value = &((const resident_op *)op)->value;
    if (!value->deferred->export_frame(value, request.frame, request.builder, view) ||
        view->is_planar)
        return false;
    *view = hr_crop_view(*view, request.region);
    return true;
}

const image_op *create_resident_op(const hr_value *value, hr_worker *worker)
{
    static const image_op_type type = {sizeof(resident_op), sizeof(row_reader), true, open_resident,
                                       .export = export_resident};
    resident_op *self = create_source_op(&type, value->dtype, hr_image_extent(&value->shape),
                                         value->shape.dims[value->shape.rank - 1], worker);
    if (self)
        self->value = *value;
    return (image_op *)self;
}
