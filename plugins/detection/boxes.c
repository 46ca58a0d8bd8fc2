#include "boxes.h"

#include <headrace/vision.h>

hr_status bind_objects(hr_binder *binder, const char *boxes, const char *labels,
                       object_binding *binding, hr_error *err)
{
    HR_PASS(binder->input(binder, boxes, HR_FLOAT32, HR_ANY, &binding->boxes, err));
    HR_PASS(binder->input(binder, labels, HR_ANY, HR_ANY, &binding->labels, err));
    const hr_field *field = binding->boxes_field = binder->field(binder, binding->boxes);
    binding->labels_field = binder->field(binder, binding->labels);
    const char *image = hr_field_tag(field, HR_TAG_BOXES);
    if (!image)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is not attached to an image: put attach_boxes first", boxes);
    if (hr_field_tag(field, HR_TAG_BOX_FORMAT) &&
        !hr_field_has_tag(field, HR_TAG_BOX_FORMAT, "yxyx"))
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is %s: put `convert_boxes: {field: %s, format: yxyx}` first", boxes,
                       hr_field_tag(field, HR_TAG_BOX_FORMAT), boxes);
    int32_t rank = field->shape.rank;
    if (rank < 2 || rank > 3 || field->shape.dims[rank - 1] != 4)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s, not [boxes, 4] or [frames, boxes, 4]",
                       boxes, hr_shape_format(&field->shape).text);
    if (binding->labels_field->dtype == HR_BYTES || binding->labels_field->shape.rank < rank - 1)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' must have a number for each of '%s'", labels,
                       boxes);
    HR_PASS(binder->lazy_input(binder, image, HR_ANY, HR_ANY, &binding->image, err));
    if (binder->field(binder, binding->image)->shape.rank < 3)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is attached to '%s', which is not an image", boxes,
                       image);
    binding->in_pixels = hr_field_has_tag(field, HR_TAG_BOX_UNIT, "pixel");
    binding->planar = hr_field_has_tag(binder->field(binder, binding->image), HR_TAG_LAYOUT, "CHW");
    return HR_OK;
}

hr_status get_objects(const object_binding *binding, const hr_sample *sample, object_list *list,
                      hr_error *err)
{
    const hr_value *boxes = &sample->values[binding->boxes],
                   *labels = &sample->values[binding->labels];
    const int64_t *dims = get_image_dims(binding, &sample->values[binding->image].shape);
    const int32_t axes = boxes->shape.rank - 1;
    *list = (object_list){.frames = axes == 2 ? boxes->shape.dims[0] : 1,
                          .count = boxes->shape.dims[axes - 1],
                          .boxes = boxes->data,
                          .labels = *labels,
                          .height = (float)dims[0],
                          .width = (float)dims[1],
                          .unit_y = binding->in_pixels ? 1 : (float)dims[0],
                          .unit_x = binding->in_pixels ? 1 : (float)dims[1]};
    if (labels->shape.dims[0] != boxes->shape.dims[0] ||
        hr_shape_count(&labels->shape) != list->frames * list->count)
        return hr_fail(err, HR_ERR_DATA, "%s: has shape %s, but '%s' has %s",
                       binding->labels_field->name, hr_shape_format(&labels->shape).text,
                       binding->boxes_field->name, hr_shape_format(&boxes->shape).text);
    return HR_OK;
}

hr_status add_object_context(const hr_field *field, const object_list *list, int64_t index,
                             hr_error *err)
{
    hr_error_prefix(err, "%s: frame %" PRId64 ": box %" PRId64, field->name, index / list->count,
                    index % list->count);
    return HR_ERR_DATA;
}

hr_shape prepend_frame_axis(const object_binding *binding, int64_t frames, hr_shape element_shape)
{
    if (binding->boxes_field->shape.rank == 2)
        return element_shape;
    hr_shape shape = {element_shape.rank + 1, {frames}};
    memcpy(shape.dims + 1, element_shape.dims,
           (size_t)element_shape.rank * sizeof *element_shape.dims);
    return shape;
}
