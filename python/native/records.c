/* _native.Records */
#include "native.h"

static void records_destroy(handle *self, void *records)
{
    WITHOUT_GIL(hr_records_close(records));
}

static PyObject *records_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const handle_kind kind = {"record reader", nullptr, records_destroy};
    hr_config *config;
    if (!PyArg_ParseTuple(args, "O&", convert_config, &config) || !arrays_init())
        return nullptr;
    handle *self = handle_new(type, &kind);
    if (!self)
        return nullptr;
    hr_records *records = nullptr;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_records_open(config, &records, &err));
    self->pointer = records;
    if (!check_status(status, &err))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *records_count(handle *self, PyObject *unused)
{
    hr_records *records = handle_enter(self);
    if (!records)
        return nullptr;
    int64_t count = hr_records_count(records);
    handle_leave(self);
    return PyLong_FromLongLong(count);
}

static PyObject *create_vector(hr_dtype dtype, const void *values, size_t count)
{
    return dtype == HR_ANY ? Py_NewRef(Py_None)
                           : array_copy(dtype, &HR_SHAPE((int64_t)count), values);
}

/* (key, values, the steps' lengths or None) */
static PyObject *create_entry_tuple(const hr_entry *entry)
{
    return Py_BuildValue(
        "NNN", decode_string(entry->key), create_vector(entry->dtype, entry->values, entry->count),
        create_vector(entry->sequence ? HR_INT64 : HR_ANY, entry->step_lengths, entry->steps));
}

/* A list of entries, or the payload of a record that is not an Example. */
static PyObject *create_record_object(const hr_record *record)
{
    if (!record->is_example)
        return PyBytes_FromStringAndSize((const char *)record->payload.data, record->payload.size);
    PyObject *entries = PyList_New((Py_ssize_t)record->entry_count);
    for (size_t i = 0; entries && i < record->entry_count; i++) {
        PyObject *entry = create_entry_tuple(&record->entries[i]);
        if (!entry || PyList_SetItem(entries, (Py_ssize_t)i, entry) < 0)
            Py_CLEAR(entries);
    }
    return entries;
}

static PyObject *records_get(handle *self, PyObject *args)
{
    long long index;
    hr_records *records;
    if (!PyArg_ParseTuple(args, "L", &index) || !(records = handle_enter(self)))
        return nullptr;
    const hr_record *record;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_records_get(records, index, &record, &err));
    PyObject *result = check_status(status, &err) ? create_record_object(record) : nullptr;
    handle_leave(self);
    return result;
}

PyObject *create_records_type(void)
{
    static PyMethodDef methods[] = {
        {"count", (PyCFunction)records_count, METH_NOARGS},
        {"get", (PyCFunction)records_get, METH_VARARGS},
        {"close", (PyCFunction)handle_close, METH_NOARGS},
        {nullptr},
    };
    return create_handle_type("headrace._native.Records", sizeof(handle), records_new, methods);
}
