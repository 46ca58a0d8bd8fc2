/* Converts the library's arrays to NumPy arrays. */
#include "native.h"

/* NumPy has no bfloat16, so it is passed as uint16 and Python reinterprets it. */
static const int numpy_types[] = {
    [HR_UINT8] = NPY_UINT8,     [HR_INT8] = NPY_INT8,       [HR_UINT16] = NPY_UINT16,
    [HR_INT16] = NPY_INT16,     [HR_UINT32] = NPY_UINT32,   [HR_INT32] = NPY_INT32,
    [HR_UINT64] = NPY_UINT64,   [HR_INT64] = NPY_INT64,     [HR_FLOAT16] = NPY_FLOAT16,
    [HR_BFLOAT16] = NPY_UINT16, [HR_FLOAT32] = NPY_FLOAT32, [HR_FLOAT64] = NPY_FLOAT64,
    [HR_BOOL] = NPY_BOOL,       [HR_BYTES] = NPY_OBJECT,
};

/* If `data` is null, NumPy allocates the elements. */
static PyObject *create_array(hr_dtype dtype, const hr_shape *shape, void *data)
{
    npy_intp dims[HR_MAX_RANK];
    for (int32_t axis = 0; axis < shape->rank; axis++)
        dims[axis] = shape->dims[axis];
    return PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(numpy_types[dtype]),
                                shape->rank, dims, nullptr, data, data ? NPY_ARRAY_CARRAY : 0,
                                nullptr);
}

PyObject *array_wrap(hr_dtype dtype, const hr_shape *shape, void *data, PyObject *owner)
{
    PyObject *array = create_array(dtype, shape, data);
    if (!array)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

static bool are_bytes_equal(const hr_bytes *a, const hr_bytes *b)
{
    return a->size == b->size && (a->size == 0 || memcmp(a->data, b->data, a->size) == 0);
}

/* String columns often repeat a few values, so equal strings share one bytes object. */
static bool fill_objects(PyObject **objects, const hr_bytes *items, size_t count)
{
    const hr_bytes *recent[64] = {0};
    for (const hr_bytes *item = items; item < items + count; item++) {
        size_t hash = item->size ? item->size + 5 * (size_t)item->data[0] : 0;
        const hr_bytes **cached_item = &recent[hash % HR_COUNT(recent)];
        PyObject *object = *cached_item && are_bytes_equal(*cached_item, item)
                               ? Py_NewRef(objects[*cached_item - items])
                               : PyBytes_FromStringAndSize((const char *)item->data, item->size);
        if (!object)
            return false;
        objects[item - items] = object;
        *cached_item = item;
    }
    return true;
}

PyObject *array_copy(hr_dtype dtype, const hr_shape *shape, const void *data)
{
    PyObject *array = create_array(dtype, shape, nullptr);
    size_t count = (size_t)hr_shape_count(shape);
    if (!array || count == 0)
        return array;
    void *elements = PyArray_DATA((PyArrayObject *)array);
    if (dtype != HR_BYTES)
        memcpy(elements, data, count * hr_dtype_size(dtype));
    else if (!fill_objects(elements, data, count))
        Py_CLEAR(array);
    return array;
}
