/* _native.Config, and the hooks that let a blocking library call report to Python. */
#include "native.h"

static PyObject *config_class;
static _Thread_local bool may_time_out, shows_progress;

hr_status next_batch_or_time_out(hr_loader *loader, hr_batch **batch, hr_error *err)
{
    may_time_out = true;
    hr_status status = hr_loader_next(loader, batch, err);
    may_time_out = false;
    return status;
}

void erase_progress(void)
{
    if (shows_progress)
        PySys_WriteStderr("\033[K\r");
    shows_progress = false;
}

/* An exception that a hook raises stays set on the thread until the library call returns. */
static bool on_waiting(void *user, const hr_progress *progress)
{
    if (may_time_out && !progress->task)
        return false;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && progress->task) {
        PyObject *was_printed = REPORT("print_progress", "yLL", progress->task,
                                       (long long)progress->done, (long long)progress->total);
        shows_progress |= was_printed == Py_True;
        Py_XDECREF(was_printed);
    }
    bool should_continue = !PyErr_Occurred();
    PyGILState_Release(gil);
    return should_continue;
}

static void on_log_message(void *user, const char *message)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    erase_progress();
    if (!PyErr_Occurred())
        Py_XDECREF(REPORT("log_message", "y", message));
    PyGILState_Release(gil);
}

static void config_destroy(handle *self, void *config)
{
    hr_config_free(config);
}

static PyObject *config_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const handle_kind kind = {"config", nullptr, config_destroy};
    static const hr_hooks hooks = {sizeof hooks, nullptr, on_waiting, on_log_message};
    handle *self = handle_new(type, &kind);
    if (!self)
        return nullptr;
    self->pointer = hr_config_new();
    if (!self->pointer) {
        Py_DECREF(&self->ob_base);
        return PyErr_NoMemory();
    }
    hr_config_set_hooks(self->pointer, &hooks);
    return &self->ob_base;
}

/* The package never shares a config between threads, nor closes one, so these take no lock. */
int convert_config(PyObject *object, void *config)
{
    if (Py_TYPE(object) != (PyTypeObject *)config_class)
        return PyErr_BadArgument();
    *(hr_config **)config = ((handle *)object)->pointer;
    return 1;
}

static PyObject *config_load(handle *self, PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return nullptr;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_config_load(self->pointer, path, &err));
    return return_none(status, &err);
}

static PyObject *config_add_plugin_directory(handle *self, PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return nullptr;
    hr_error err;
    return return_none(hr_config_add_plugin_folder(self->pointer, path, &err), &err);
}

static PyObject *config_set_origin(handle *self, PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return nullptr;
    hr_error err;
    return return_none(hr_config_set_origin(self->pointer, path, &err), &err);
}

static PyObject *config_set(handle *self, PyObject *args)
{
    const char *key, *yaml;
    if (!PyArg_ParseTuple(args, "ss", &key, &yaml))
        return nullptr;
    hr_error err;
    return return_none(hr_config_set(self->pointer, key, yaml, &err), &err);
}

static PyObject *config_append(handle *self, PyObject *args)
{
    const char *key, *yaml;
    if (!PyArg_ParseTuple(args, "ss", &key, &yaml))
        return nullptr;
    hr_error err;
    return return_none(hr_config_append(self->pointer, key, yaml, &err), &err);
}

static PyObject *config_set_process_group(handle *self, PyObject *args)
{
    long long rank, world_size;
    if (!PyArg_ParseTuple(args, "LL", &rank, &world_size))
        return nullptr;
    hr_error err;
    return return_none(hr_config_set_process_group(self->pointer, rank, world_size, &err), &err);
}

static PyObject *config_set_text(handle *self, PyObject *args)
{
    const char *key;
    PyObject *items;
    if (!PyArg_ParseTuple(args, "sO!", &key, &PyList_Type, &items))
        return nullptr;
    Py_ssize_t count = PyList_Size(items);
    const char **strings = PyMem_Calloc((size_t)count, sizeof *strings);
    if (!strings)
        return PyErr_NoMemory();
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = PyArg_Parse(PyList_GetItem(items, i), "y", &strings[i]);
    hr_error err;
    ok = ok &&
         check_status(hr_config_set_text(self->pointer, key, strings, (size_t)count, &err), &err);
    PyMem_Free(strings);
    return ok ? Py_NewRef(Py_None) : nullptr;
}

/* The caller keeps `content` alive, as Config does in its list of calls. */
static PyObject *config_add_memory_file(handle *self, PyObject *args)
{
    const char *name;
    PyObject *content;
    if (!PyArg_ParseTuple(args, "sS", &name, &content))
        return nullptr;
    hr_bytes bytes = {(const uint8_t *)PyBytes_AsString(content), (size_t)PyBytes_Size(content)};
    hr_error err;
    return return_none(hr_config_add_memory_file(self->pointer, name, bytes, &err), &err);
}

static PyObject *config_has(handle *self, PyObject *args)
{
    const char *key;
    if (!PyArg_ParseTuple(args, "s", &key))
        return nullptr;
    return PyBool_FromLong(hr_config_has(self->pointer, key));
}

static PyObject *config_run(handle *self, PyObject *args)
{
    const char *command;
    hr_config *arguments;
    PyObject *runners;
    if (!PyArg_ParseTuple(args, "sO&O!", &command, convert_config, &arguments, &PyTuple_Type,
                          &runners))
        return nullptr;
    stage_set *stages = stages_attach(self->pointer, runners);
    if (!stages)
        return nullptr;
    char *json = nullptr;
    hr_error err;
    hr_status status;
    WITHOUT_GIL(status = hr_command_run(self->pointer, command, arguments, &json, &err));
    stages_free(stages);
    return return_json(status, json, &err);
}

PyObject *create_config_type(void)
{
    static PyMethodDef methods[] = {
        {"load", (PyCFunction)config_load, METH_VARARGS},
        {"set", (PyCFunction)config_set, METH_VARARGS},
        {"append", (PyCFunction)config_append, METH_VARARGS},
        {"set_process_group", (PyCFunction)config_set_process_group, METH_VARARGS},
        {"set_text", (PyCFunction)config_set_text, METH_VARARGS},
        {"set_origin", (PyCFunction)config_set_origin, METH_VARARGS},
        {"add_memory_file", (PyCFunction)config_add_memory_file, METH_VARARGS},
        {"has", (PyCFunction)config_has, METH_VARARGS},
        {"add_plugin_directory", (PyCFunction)config_add_plugin_directory, METH_VARARGS},
        {"run", (PyCFunction)config_run, METH_VARARGS},
        {nullptr},
    };
    config_class =
        create_handle_type("headrace._native.Config", sizeof(handle), config_new, methods);
    return Py_XNewRef(config_class);
}
