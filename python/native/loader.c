/* _native.Loader */
#include "native.h"

#include <time.h>

/* How long closing waits for a Python stage to return. */
constexpr long CLOSE_TIMEOUT_NS = 500'000'000;

/* Allocated with malloc, so that it can be closed after the Python object is deallocated. */
typedef struct loader_state {
    hr_loader *loader;
    stage_set *stages;
} loader_state;

typedef struct loader {
    handle base;
    PyObject *names; /* a list of the last batch's keys */
} loader;

static void *close_state(void *pointer)
{
    loader_state *self = pointer;
    hr_loader_close(self->loader);
    stages_free(self->stages);
    free(self);
    return nullptr;
}

/* Closes on another thread, and detaches it after CLOSE_TIMEOUT_NS: a Python stage may block
 * indefinitely, or may itself be the caller. */
static void close_state_with_timeout(loader_state *self)
{
    pthread_t close_thread;
    if (pthread_create(&close_thread, nullptr, close_state, self) != 0)
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += CLOSE_TIMEOUT_NS;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    if (pthread_timedjoin_np(close_thread, nullptr, &deadline) != 0)
        pthread_detach(close_thread);
}

static void loader_cancel(handle *self)
{
    loader_state *opened = self->pointer;
    if (opened->loader)
        hr_loader_cancel(opened->loader);
}

static void loader_destroy(handle *self, void *pointer)
{
    loader_state *opened = pointer;
    if (opened->stages && stages_stop(opened->stages))
        WITHOUT_GIL(close_state_with_timeout(opened));
    else
        WITHOUT_GIL(close_state(opened));
    Py_CLEAR(((loader *)self)->names);
}

static bool loader_open(loader *self, hr_config *config, PyObject *runners)
{
    loader_state *opened = self->base.pointer = calloc(1, sizeof *opened);
    if (!opened)
        return PyErr_NoMemory() != nullptr;
    self->base.borrowed_objects = Py_NewRef(runners);
    if (!(self->names = PyList_New(0)) || !(opened->stages = stages_attach(config, runners)))
        return false;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_loader_open(config, &opened->loader, &err));
    return check_status(status, &err);
}

static PyObject *loader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const handle_kind kind = {"loader", loader_cancel, loader_destroy};
    hr_config *config;
    PyObject *runners;
    if (!PyArg_ParseTuple(args, "O&O!", convert_config, &config, &PyTuple_Type, &runners) ||
        !arrays_init())
        return nullptr;
    PyObject *self = (PyObject *)handle_new(type, &kind);
    if (self && !loader_open((loader *)self, config, runners))
        Py_CLEAR(self);
    return self;
}

static hr_loader *enter_loader(handle *self)
{
    loader_state *opened = handle_enter(self);
    return opened ? opened->loader : nullptr;
}

/* ---- Batches ---- */

static void release_buffer(PyObject *capsule)
{
    hr_buffer_release(PyCapsule_GetPointer(capsule, nullptr));
}

static PyObject *take_array(hr_batch *batch, size_t index)
{
    const hr_array *array = &batch->arrays[index];
    hr_dtype dtype = array->field->dtype;
    const bool is_on_host = batch->device_type == HR_DEVICE_CPU;
    if (dtype == HR_BYTES || (is_on_host && hr_shape_count(&array->shape) == 0))
        return array_copy(dtype, &array->shape, array->data);
    void *data = array->data;
    hr_buffer *memory = hr_batch_take(batch, index);
    PyObject *owner = PyCapsule_New(memory, nullptr, release_buffer);
    if (!owner) {
        hr_buffer_release(memory);
        return nullptr;
    }
    return is_on_host ? array_wrap(dtype, &array->shape, data, owner)
                      : device_array_wrap(batch, array, owner);
}

/* Returns a borrowed reference. `names` caches the previous batch's keys, which rarely change. */
static PyObject *get_cached_key(PyObject *names, Py_ssize_t index, const char *name)
{
    if (index == PyList_Size(names) && PyList_Append(names, Py_None) < 0)
        return nullptr;
    PyObject *key = PyList_GetItem(names, index);
    if (key != Py_None && PyUnicode_CompareWithASCIIString(key, name) == 0)
        return key;
    key = decode_string(name);
    return key && PyList_SetItem(names, index, key) == 0 ? key : nullptr;
}

static PyObject *create_batch_dict(loader *self, hr_batch *batch)
{
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < batch->array_count; i++) {
        PyObject *key = get_cached_key(self->names, (Py_ssize_t)i, batch->arrays[i].field->name);
        PyObject *array = key ? take_array(batch, i) : nullptr;
        if (!array || PyDict_SetItem(dict, key, array) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(array);
    }
    return dict;
}

/* Waits in short intervals, between which signal handlers and other threads may use the loader. */
static PyObject *loader_next(handle *self, PyObject *unused)
{
    for (;;) {
        hr_loader *opened = enter_loader(self);
        if (!opened)
            return nullptr;
        hr_batch *batch = nullptr;
        hr_error err;
        hr_status status;
        WITHOUT_GIL(status = next_batch_or_time_out(opened, &batch, &err));
        PyObject *result = nullptr;
        if (status != HR_ERR_INTERRUPTED && check_status(status, &err))
            result = Py_BuildValue("NO", create_batch_dict((loader *)self, batch),
                                   batch->ends_epoch ? Py_True : Py_False);
        hr_batch_release(batch);
        handle_leave(self);
        if (result || PyErr_Occurred() || PyErr_CheckSignals() < 0)
            return result;
    }
}

/* ---- Position and reports ---- */

/* The body of a method that makes `call`, which uses `opened` and `err`, and returns `result`. */
#define CALL(call, result)                                                                         \
    hr_loader *opened = enter_loader(self);                                                        \
    if (!opened)                                                                                   \
        return nullptr;                                                                            \
    hr_error err;                                                                                  \
    hr_status status;                                                                              \
    WITHOUT_GIL(status = (call));                                                                  \
    handle_leave(self);                                                                            \
    return result

static PyObject *loader_length(handle *self, PyObject *unused)
{
    int64_t batches;
    CALL(hr_loader_length(opened, &batches, &err),
         check_status(status, &err) ? PyLong_FromLongLong(batches) : nullptr);
}

static PyObject *loader_epoch(handle *self, PyObject *unused)
{
    hr_loader *opened = enter_loader(self);
    if (!opened)
        return nullptr;
    int64_t epoch = hr_loader_epoch(opened);
    handle_leave(self);
    return PyLong_FromLongLong(epoch);
}

static PyObject *loader_set_epoch(handle *self, PyObject *args)
{
    long long epoch;
    if (!PyArg_ParseTuple(args, "L", &epoch))
        return nullptr;
    CALL(hr_loader_set_epoch(opened, epoch, &err), return_none(status, &err));
}

static PyObject *loader_seek(handle *self, PyObject *args)
{
    long long step, count;
    if (!PyArg_ParseTuple(args, "LL", &step, &count))
        return nullptr;
    CALL(hr_loader_seek(opened, step, count, &err), return_none(status, &err));
}

static PyObject *loader_restore(handle *self, PyObject *args)
{
    const char *json;
    if (!PyArg_ParseTuple(args, "s", &json))
        return nullptr;
    CALL(hr_loader_restore(opened, json, &err), return_none(status, &err));
}

static PyObject *loader_save(handle *self, PyObject *unused)
{
    char *json = nullptr;
    CALL(hr_loader_save(opened, &json, &err), return_json(status, json, &err));
}

static PyObject *loader_describe(handle *self, PyObject *unused)
{
    char *json = nullptr;
    CALL(hr_loader_describe(opened, &json, &err), return_json(status, json, &err));
}

static PyObject *loader_get_metadata(handle *self, PyObject *args)
{
    const char *key;
    char *json = nullptr;
    if (!PyArg_ParseTuple(args, "s", &key))
        return nullptr;
    CALL(hr_loader_get_metadata(opened, key, &json, &err), return_json(status, json, &err));
}

static PyObject *loader_stats(handle *self, PyObject *unused)
{
    char *json = nullptr;
    CALL(hr_loader_stats(opened, &json, &err), return_json(status, json, &err));
}

PyObject *create_loader_type(void)
{
    static PyMethodDef methods[] = {
        {"next", (PyCFunction)loader_next, METH_NOARGS},
        {"length", (PyCFunction)loader_length, METH_NOARGS},
        {"epoch", (PyCFunction)loader_epoch, METH_NOARGS},
        {"set_epoch", (PyCFunction)loader_set_epoch, METH_VARARGS},
        {"seek", (PyCFunction)loader_seek, METH_VARARGS},
        {"save", (PyCFunction)loader_save, METH_NOARGS},
        {"restore", (PyCFunction)loader_restore, METH_VARARGS},
        {"describe", (PyCFunction)loader_describe, METH_NOARGS},
        {"get_metadata", (PyCFunction)loader_get_metadata, METH_VARARGS},
        {"stats", (PyCFunction)loader_stats, METH_NOARGS},
        {"close", (PyCFunction)handle_close, METH_NOARGS},
        {nullptr},
    };
    return create_handle_type("headrace._native.Loader", sizeof(loader), loader_new, methods);
}
