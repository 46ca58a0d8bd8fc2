/* Arrays in a device's memory: the native half of headrace.DeviceArray. */
#include "native.h"

#include <headrace/dlpack.h>

/* A consumer renames the capsule, and then calls the deleter itself. */
static const char versioned_name[] = "dltensor_versioned", unversioned_name[] = "dltensor";

static void delete_unconsumed_tensor(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, versioned_name)) {
        hr_dlpack_versioned *tensor = PyCapsule_GetPointer(capsule, versioned_name);
        tensor->deleter(tensor);
    } else if (PyCapsule_IsValid(capsule, unversioned_name)) {
        hr_dlpack_unversioned *tensor = PyCapsule_GetPointer(capsule, unversioned_name);
        tensor->deleter(tensor);
    }
}

static PyObject *export_dlpack(PyObject *module, PyObject *args)
{
    PyObject *owner;
    int is_versioned;
    hr_buffer *memory;
    if (!PyArg_ParseTuple(args, "Op", &owner, &is_versioned) ||
        !(memory = PyCapsule_GetPointer(owner, nullptr)))
        return nullptr;
    hr_dlpack_versioned *versioned = is_versioned ? hr_buffer_export_dlpack(memory) : nullptr;
    hr_dlpack_unversioned *unversioned =
        is_versioned ? nullptr : hr_buffer_export_unversioned_dlpack(memory);
    if (!versioned && !unversioned)
        return PyErr_NoMemory();
    PyObject *capsule =
        versioned ? PyCapsule_New(versioned, versioned_name, delete_unconsumed_tensor)
                  : PyCapsule_New(unversioned, unversioned_name, delete_unconsumed_tensor);
    if (!capsule && versioned)
        versioned->deleter(versioned);
    else if (!capsule)
        unversioned->deleter(unversioned);
    return capsule;
}

/* The caller passes a new array of the same type and shape. */
static PyObject *copy_to_host(PyObject *module, PyObject *args)
{
    PyObject *owner, *out;
    const hr_buffer *memory;
    if (!PyArg_ParseTuple(args, "OO!", &owner, &PyArray_Type, &out) ||
        !(memory = PyCapsule_GetPointer(owner, nullptr)))
        return nullptr;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_buffer_copy_to_host(memory, PyArray_DATA((PyArrayObject *)out), &err));
    return return_none(status, &err);
}

PyMethodDef device_functions[] = {
    {"export_dlpack", export_dlpack, METH_VARARGS},
    {"copy_to_host", copy_to_host, METH_VARARGS},
    {nullptr},
};

PyObject *device_array_wrap(const hr_batch *batch, const hr_array *array, PyObject *owner)
{
    static PyObject *device_module;
    PyObject *shape = PyTuple_New(array->shape.rank), *result = nullptr;
    for (int32_t axis = 0; shape && axis < array->shape.rank; axis++) {
        PyObject *size = PyLong_FromLongLong(array->shape.dims[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0)
            Py_CLEAR(shape);
    }
    if (shape && (device_module || (device_module = PyImport_ImportModule("headrace._device"))))
        result = PyObject_CallMethod(device_module, "DeviceArray", "OsO(ii)", owner,
                                     hr_dtype_name(array->field->dtype), shape, batch->device_type,
                                     batch->device_index);
    Py_XDECREF(shape);
    Py_DECREF(owner);
    return result;
}
