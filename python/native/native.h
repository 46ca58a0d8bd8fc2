/* Internal declarations of headrace._native. The module mirrors the client API, and leaves all work
 * that is not per batch or per record to Python. Functions require the GIL unless marked [no GIL].
 */
#ifndef HEADRACE_NATIVE_H
#define HEADRACE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL headrace_numpy_api
#ifndef NATIVE_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <headrace/plugin.h>

#include <pthread.h>
#include <stdlib.h>

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *suspended = PyEval_SaveThread();                                            \
        statement;                                                                                 \
        PyEval_RestoreThread(suspended);                                                           \
    } while (0)

/* ---- module.c ---- */

/* Calls a function of headrace._report, with arguments as for Py_BuildValue. */
#define REPORT(...) PyObject_CallMethod(report_module, __VA_ARGS__)
extern PyObject *report_module;

/* Raises the exception of a status, unless a hook or a stage has raised one. Returns NULL. */
PyObject *raise_status(hr_status status, const char *message);
/* Returns whether a library call succeeded. If not, an exception is set. */
bool check_status(hr_status status, const hr_error *err);
/* Returns None, or raises if `status` is a failure. */
PyObject *return_none(hr_status status, const hr_error *err);
/* Returns `json` as a str, or raises if `status` is a failure. Frees `json`. */
PyObject *return_json(hr_status status, char *json, const hr_error *err);
/* Decodes a string from a file or a record, with surrogate escapes for invalid UTF-8. */
PyObject *decode_string(const char *text);

/* ---- handle.c: objects that own one of the library's handles ---- */

typedef struct handle handle;

typedef struct handle_kind {
    const char *display_name;
    void (*cancel)(handle *self); /* optional: makes another thread's call return */
    void (*destroy)(handle *self, void *pointer);
} handle_kind;

struct handle {
    PyObject ob_base;
    const handle_kind *kind;
    void *pointer;
    bool closed;
    pid_t process;
    pthread_mutex_t lock;       /* a library handle is not thread-safe */
    PyObject *borrowed_objects; /* Python objects that the library points into */
};

PyObject *create_handle_type(const char *name, size_t size, newfunc create, PyMethodDef *methods);
handle *handle_new(PyTypeObject *type, const handle_kind *kind);
/* Locks the handle until handle_leave and returns its pointer, or raises. */
void *handle_enter(handle *self);
void handle_leave(handle *self);
PyObject *handle_close(handle *self, PyObject *unused);

/* ---- config.c ---- */

PyObject *create_config_type(void);
/* An "O&" converter to hr_config *. */
int convert_config(PyObject *object, void *config);
/* Erases the progress line, if the hooks printed one. */
void erase_progress(void);
/* [no GIL] As hr_loader_next, but returns HR_ERR_INTERRUPTED after one poll interval. */
hr_status next_batch_or_time_out(hr_loader *loader, hr_batch **batch, hr_error *err);

/* ---- arrays.c ---- */

/* NumPy is imported lazily, so that the `headrace` command starts without it. */
bool arrays_init(void);
/* An array over `data`, which `owner` keeps alive. Steals `owner`. Not for HR_BYTES. */
PyObject *array_wrap(hr_dtype dtype, const hr_shape *shape, void *data, PyObject *owner);
PyObject *array_copy(hr_dtype dtype, const hr_shape *shape, const void *data);

/* ---- device.c ---- */

extern PyMethodDef device_functions[];
/* A headrace.DeviceArray over the hr_buffer in the capsule `owner`. Steals `owner`. */
PyObject *device_array_wrap(const hr_batch *batch, const hr_array *array, PyObject *owner);

/* ---- stages.c: Python functions as a plugin ---- */

typedef struct stage_set stage_set;

/* Adds a tuple of headrace._runner.Runner, which must live until stages_stop, to a config. */
stage_set *stages_attach(hr_config *config, PyObject *runners);
/* Prevents further calls into Python. Returns whether a call may still be running. */
bool stages_stop(stage_set *set);
/* [no GIL] */
void stages_free(stage_set *set);

/* ---- loader.c, records.c, writer.c ---- */

PyObject *create_loader_type(void);
PyObject *create_records_type(void);
PyObject *create_writer_type(void);

/* ---- example.c: a dict as the entries of an Example ---- */

typedef struct buffer {
    char *data;
    size_t size, capacity;
} buffer;

/* All zeros at first, and reused from record to record. */
typedef struct example {
    buffer entries;   /* of hr_entry */
    buffer values;    /* for each entry, its steps' lengths and then its values */
    PyObject *lender; /* a list of the objects that the entries point into */
} example;

bool example_fill(example *self, PyObject *features, PyTypeObject *steps_type);
void example_reset(example *self);
void example_free(example *self);

#endif
