/* Builds the preview of one row of a batch. */
#include "build_preview.h"

#include "layers.h"

/* Copies the leading sub-array of `padded` that has the shape of `value`. */
static void copy_leading_subarray(const hr_value *padded, const hr_value *value, uint8_t *out)
{
    const hr_shape *shape = &value->shape;
    size_t element = hr_dtype_size(value->dtype);
    int64_t row_length = shape->dims[shape->rank - 1], count = hr_shape_count(shape);
    for (int64_t first = 0; first < count; first += row_length) {
        int64_t offset = 0, stride = 1, rest = first;
        for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
            offset += rest % shape->dims[axis] * stride;
            rest /= shape->dims[axis];
            stride *= padded->shape.dims[axis];
        }
        memcpy(out + (size_t)first * element,
               (const uint8_t *)padded->data + (size_t)offset * element,
               (size_t)row_length * element);
    }
}

static hr_value get_row(const hr_array *array, int64_t row)
{
    hr_value value = {array->field->dtype, {array->shape.rank - 1}};
    memcpy(value.shape.dims, array->shape.dims + 1, (size_t)value.shape.rank * sizeof(int64_t));
    value.data = (const uint8_t *)array->data + (size_t)row * hr_value_size(&value);
    return value;
}

static hr_value get_unpadded_row(sample_preview *self, const hr_batch *batch, const hr_array *array,
                                 int64_t row)
{
    const hr_value padded = get_row(array, row);
    const char *name = format_text(self, "%s/lengths", array->field->name);
    const hr_array *lengths = name ? hr_batch_array(batch, name) : nullptr;
    if (!lengths || lengths->field->dtype != HR_INT64 || padded.shape.rank == 0)
        return padded;
    const hr_value sizes = get_row(lengths, row);
    hr_value value = padded;
    for (int32_t axis = 0, length_index = 0; axis < value.shape.rank; axis++)
        if (array->field->shape.dims[axis] < 0 && length_index < hr_shape_count(&sizes.shape)) {
            int64_t size = ((const int64_t *)sizes.data)[length_index++];
            value.shape.dims[axis] = HR_MAX(0, HR_MIN(size, padded.shape.dims[axis]));
        }
    uint8_t *data = allocate_zeroed(self, hr_value_size(&value));
    if (!data)
        return padded;
    copy_leading_subarray(&padded, &value, data);
    value.data = data;
    return value;
}

static hr_status run_previewers(sample_preview *self, hr_call *call, hr_error *err)
{
    for (size_t i = 0; i < self->count; i++) {
        const hr_field *field = self->arrays[i].field;
        const char *id = hr_field_tag(field, HR_TAG_PREVIEW);
        const void *table;
        if (!id)
            continue;
        HR_TRY(call->service(call, id, &table, err), err, "previewing '%s'", field->name);
        HR_TRY(((const hr_previewer *)table)->draw(&self->api, field, &self->values[i], err), err,
               "previewing '%s'", field->name);
    }
    return HR_OK;
}

hr_status build_sample_preview(hr_call *call, const hr_batch *batch, int64_t row, int64_t frames,
                               sample_preview *out, hr_error *err)
{
    init_sample_preview(out, batch, call->worker);
    out->values = allocate_zeroed(out, out->count * sizeof *out->values);
    HR_NEED(out->values, err);
    for (size_t i = 0; i < out->count; i++)
        out->values[i] = get_unpadded_row(out, batch, &batch->arrays[i], row);
    add_images(out, frames);
    add_masks(out);
    HR_PASS(add_all_boxes(out, err));
    HR_PASS(add_all_keypoints(out, err));
    add_captions(out);
    HR_PASS(run_previewers(out, call, err));
    HR_NEED(!out->out_of_memory, err);
    return HR_OK;
}
