/* _native.Writer */
#include "native.h"

/* base.kept is the class that marks a feature list. */
typedef struct writer {
    handle base;
    example example;
} writer;

static void writer_destroy(handle *self, void *native)
{
    WITHOUT_GIL(hr_writer_close(native));
    example_free(&((writer *)self)->example);
}

static PyObject *writer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const handle_kind kind = {"writer", NULL, writer_destroy};
    const char *path;
    int compression, overwrite;
    long long shard_bytes;
    PyObject *steps_type;
    if (!PyArg_ParseTuple(args, "yiLpO!", &path, &compression, &shard_bytes, &overwrite,
                          &PyType_Type, &steps_type) ||
        !arrays_init())
        return NULL;
    handle *self = handle_new(type, &kind);
    if (!self)
        return NULL;
    self->borrowed_objects = Py_NewRef(steps_type);
    hr_writer_options options = {sizeof options, compression, .shard_bytes = shard_bytes,
                                 .overwrite = overwrite};
    hr_writer *native = NULL;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_writer_open(path, &options, &native, &err));
    self->pointer = native;
    if (!check_status(status, &err))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static bool write_payload(hr_writer *native, PyObject *bytes)
{
    hr_bytes payload = {(const uint8_t *)PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_writer_add(native, payload, &err));
    return check_status(status, &err);
}

static bool write_example(writer *self, hr_writer *native, PyObject *features)
{
    bool ok = example_fill(&self->example, features, (PyTypeObject *)self->base.borrowed_objects);
    if (ok) {
        const buffer *entries = &self->example.entries;
        hr_error err;
        hr_status status;
        WITHOUT_GIL(status = hr_writer_add_example(native, (const hr_entry *)entries->data,
                                                   entries->size / sizeof(hr_entry), &err));
        ok = check_status(status, &err);
    }
    example_reset(&self->example);
    return ok;
}

static PyObject *writer_write(handle *self, PyObject *record)
{
    hr_writer *native = handle_enter(self);
    if (!native)
        return NULL;
    bool ok = PyBytes_Check(record) ? write_payload(native, record)
                                    : write_example((writer *)self, native, record);
    handle_leave(self);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *writer_finish(handle *self, PyObject *unused)
{
    hr_writer *native = handle_enter(self);
    if (!native)
        return NULL;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_writer_finish(native, NULL, &err));
    handle_leave(self);
    return return_none(status, &err);
}

PyObject *create_writer_type(void)
{
    static PyMethodDef methods[] = {
        {"write", (PyCFunction)writer_write, METH_O},
        {"finish", (PyCFunction)writer_finish, METH_NOARGS},
        {"close", (PyCFunction)handle_close, METH_NOARGS},
        {NULL},
    };
    return create_handle_type("headrace._native.Writer", sizeof(writer), writer_new, methods);
}
