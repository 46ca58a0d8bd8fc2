/* The lifecycle of an object that owns a library handle: a mutex serializes calls, any thread may
 * close it, and a forked child never touches the handle. */
#include "native.h"

#include <errno.h>
#include <unistd.h>

handle *handle_new(PyTypeObject *type, const handle_kind *kind)
{
    handle *self = (handle *)PyType_GenericAlloc(type, 0);
    if (!self)
        return nullptr;
    self->kind = kind;
    self->process = getpid();
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&self->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return self;
}

/* False if this thread has the lock already, as when a signal handler runs inside a call. */
static bool acquire_lock(handle *self)
{
    int result = pthread_mutex_trylock(&self->lock);
    if (result == EBUSY)
        WITHOUT_GIL(result = pthread_mutex_lock(&self->lock));
    return result == 0;
}

static void *raise_usage_error(const handle *self, const char *cause)
{
    hr_error err;
    hr_error_set(&err, "the %s %s", self->kind->display_name, cause);
    return raise_status(HR_ERR_USAGE, err.message);
}

void *handle_enter(handle *self)
{
    if (self->process != getpid())
        return raise_usage_error(
            self, "was opened before a fork, and belongs to the parent process; open a "
                  "new one in this process");
    if (!acquire_lock(self))
        return raise_usage_error(self, "is in the middle of another call on this thread");
    if (!self->closed)
        return self->pointer;
    handle_leave(self);
    return raise_usage_error(self, "is closed");
}

void handle_leave(handle *self)
{
    pthread_mutex_unlock(&self->lock);
}

static void handle_finalize(handle *self)
{
    self->closed = true;
    if (self->pointer && self->process == getpid()) {
        if (self->kind->cancel)
            self->kind->cancel(self);
        if (!acquire_lock(self))
            return;
        void *pointer = self->pointer;
        self->pointer = nullptr;
        handle_leave(self);
        if (pointer)
            self->kind->destroy(self, pointer);
    }
    Py_CLEAR(self->borrowed_objects);
}

PyObject *handle_close(handle *self, PyObject *unused)
{
    handle_finalize(self);
    return Py_NewRef(Py_None);
}

static int handle_traverse(handle *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(&self->ob_base));
    Py_VISIT(self->borrowed_objects);
    return 0;
}

static void handle_dealloc(handle *self)
{
    PyTypeObject *type = Py_TYPE(&self->ob_base);
    PyObject_GC_UnTrack(self);
    handle_finalize(self);
    PyObject_GC_Del(self);
    Py_DECREF((PyObject *)type);
}

PyObject *create_handle_type(const char *name, size_t size, newfunc create, PyMethodDef *methods)
{
    /* The collector finalizes before it clears, so workers stop while their stages are still valid.
     */
    PyType_Slot slots[] = {
        {Py_tp_new, create},
        {Py_tp_methods, methods},
        {Py_tp_traverse, handle_traverse},
        {Py_tp_finalize, handle_finalize},
        {Py_tp_dealloc, handle_dealloc},
        {0, nullptr},
    };
    PyType_Spec spec = {name, (int)size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
    return PyType_FromSpec(&spec);
}
