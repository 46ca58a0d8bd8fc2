/* What the stages share that turn each byte string of a field into an array. */
#include "stages.h"

hr_status declare_decoded_arrays(hr_binder *binder, hr_slot *slot, hr_dtype dtype,
                                 const hr_shape *array_shape, hr_error *err)
{
    hr_field field = *binder->field(binder, *slot);
    if (field.shape.rank + array_shape->rank >= HR_MAX_RANK)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' would have more than %d axes", field.name,
                       HR_MAX_RANK - 1);
    field.dtype = dtype;
    for (int32_t axis = 0; axis < array_shape->rank; axis++)
        field.shape.dims[field.shape.rank++] = array_shape->dims[axis];
    return binder->output(binder, &field, slot, err);
}

hr_shape get_decoded_shape(hr_shape field_shape, const hr_shape *array_shape)
{
    for (int32_t axis = 0; axis < array_shape->rank; axis++)
        field_shape.dims[field_shape.rank++] = HR_MAX(array_shape->dims[axis], 0);
    return field_shape;
}

hr_status require_bools(const uint8_t *values, size_t count, hr_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] > 1)
            return hr_fail(err, HR_ERR_DATA, "holds the byte %d, which is no bool", values[i]);
    return HR_OK;
}
