#include "npy.h"

#include <headrace/npy.h>

static size_t count_elements(const hr_npy *array)
{
    return array->data.size / hr_dtype_size(array->dtype);
}

static hr_status parse_header(hr_bytes file, hr_npy *array, hr_error *err)
{
    HR_PASS(hr_npy_parse(file, array, err));
    if (array->dtype == HR_ANY)
        return hr_fail(err, HR_ERR_DATA,
                       "the array's type \"%s\" is not an integer, float or bool type; declare the "
                       "feature as bytes to get the file",
                       array->type_name);
    if ((size_t)hr_shape_count(&array->shape) * hr_dtype_size(array->dtype) != array->data.size)
        return hr_fail(err, HR_ERR_DATA, "the array is %s %s, but has %zu bytes of data",
                       hr_dtype_name(array->dtype), hr_shape_format(&array->shape).text,
                       array->data.size);
    return HR_OK;
}

static size_t get_column_major_index(const hr_shape *shape, size_t row_major_index)
{
    size_t index = 0;
    for (int32_t axis = shape->rank; axis-- > 0; row_major_index /= (size_t)shape->dims[axis])
        index = index * (size_t)shape->dims[axis] + row_major_index % (size_t)shape->dims[axis];
    return index;
}

/* Makes the array row-major and little-endian. */
static hr_status normalize_layout(hr_npy *array, hr_worker *worker, hr_error *err)
{
    if (!array->is_big_endian && !array->is_column_major)
        return HR_OK;
    size_t size = hr_dtype_size(array->dtype);
    uint8_t *out = worker->alloc(worker, count_elements(array) * size);
    HR_NEED(out, err);
    for (size_t i = 0, count = count_elements(array); i < count; i++) {
        size_t source = array->is_column_major ? get_column_major_index(&array->shape, i) : i;
        for (size_t k = 0; k < size; k++)
            out[i * size + k] =
                array->data.data[source * size + (array->is_big_endian ? size - 1 - k : k)];
    }
    array->data.data = out;
    return HR_OK;
}

#define CONVERT_ELEMENTS(from, to)                                                                 \
    for (size_t i = 0, count = count_elements(array); i < count; i++) {                            \
        from value;                                                                                \
        memcpy(&value, array->data.data + i * sizeof value, sizeof value);                         \
        ((to *)out)[i] = (to)value;                                                                \
    }                                                                                              \
    break

static void convert_elements(const hr_npy *array, void *out)
{
    __extension__ typedef _Float16 float16;
    switch (array->dtype) {
    case HR_INT8: CONVERT_ELEMENTS(int8_t, int64_t);
    case HR_UINT16: CONVERT_ELEMENTS(uint16_t, int64_t);
    case HR_INT16: CONVERT_ELEMENTS(int16_t, int64_t);
    case HR_UINT32: CONVERT_ELEMENTS(uint32_t, int64_t);
    case HR_INT32: CONVERT_ELEMENTS(int32_t, int64_t);
    case HR_UINT64:
    case HR_INT64: CONVERT_ELEMENTS(int64_t, int64_t);
    case HR_FLOAT16: CONVERT_ELEMENTS(float16, float);
    case HR_FLOAT32: CONVERT_ELEMENTS(float, float);
    case HR_FLOAT64: CONVERT_ELEMENTS(double, float);
    default: CONVERT_ELEMENTS(uint8_t, int64_t);
    }
}

/* A feature of one axis takes any array flattened. */
static hr_status check_feature(const hr_npy *array, const hr_feature *feature, hr_error *err)
{
    bool is_matching = feature->shape.rank <= 1 || feature->shape.rank == array->shape.rank;
    for (int32_t axis = 1; is_matching && axis < feature->shape.rank; axis++)
        is_matching = feature->shape.dims[axis] == array->shape.dims[axis];
    if (is_matching && (!feature->raw || feature->dtype == array->dtype))
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "the array is %s %s, but the feature is %s %s",
                   hr_dtype_name(array->dtype), hr_shape_format(&array->shape).text,
                   hr_dtype_name(feature->dtype), hr_shape_format(&feature->shape).text);
}

hr_status read_npy_entry(hr_bytes file, const hr_feature *feature, hr_worker *worker,
                         hr_entry *entry, hr_error *err)
{
    hr_npy array;
    HR_PASS(parse_header(file, &array, err));
    if (feature)
        HR_PASS(check_feature(&array, feature, err));
    HR_PASS(normalize_layout(&array, worker, err));
    if (feature && feature->raw) {
        hr_bytes *bytes = worker->alloc(worker, sizeof *bytes);
        HR_NEED(bytes, err);
        *bytes = array.data;
        *entry = (hr_entry){entry->key, HR_BYTES, .values = bytes, .count = 1};
        return HR_OK;
    }
    hr_dtype dtype = array.dtype >= HR_FLOAT16 && array.dtype <= HR_FLOAT64 ? HR_FLOAT32 : HR_INT64;
    void *values = worker->alloc(worker, count_elements(&array) * hr_dtype_size(dtype));
    HR_NEED(values, err);
    convert_elements(&array, values);
    for (size_t i = 0; array.dtype == HR_UINT64 && i < array.data.size / sizeof(int64_t); i++)
        if (((const int64_t *)values)[i] < 0)
            return hr_fail(err, HR_ERR_DATA,
                           "element %zu exceeds int64; declare the feature as raw uint64", i);
    *entry = (hr_entry){entry->key, dtype, .values = values, .count = count_elements(&array)};
    return HR_OK;
}
