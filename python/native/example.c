/* A dict of Python values as the entries of an Example. Nested lists and arrays are flattened. */
#include "native.h"

/* One feature while it is filled. Its values are at the end of example.values. */
typedef struct feature {
    example *example;
    PyObject *key;
    hr_dtype dtype;
    size_t start, count;
} feature;

static bool append_value(feature *self, PyObject *value);

/* Adds `size` bytes to a buffer, and returns them. */
static void *extend_buffer(buffer *self, size_t size)
{
    if (!self->data || size > self->capacity - self->size) {
        size_t capacity = 2 * (self->size + size) + 256;
        char *data = PyMem_Realloc(self->data, capacity);
        if (!data)
            return PyErr_NoMemory();
        *self = (buffer){data, self->size, capacity};
    }
    self->size += size;
    return self->data + self->size - size;
}

static bool raise_feature_error(const feature *self, PyObject *exception, const char *cause)
{
    PyErr_Format(exception, "feature %R %s", self->key, cause);
    return false;
}

static bool raise_type_error(const feature *self, PyObject *type)
{
    PyErr_Format(PyExc_TypeError, "feature %R holds %S, but can hold only numbers, bytes or str",
                 self->key, type);
    return false;
}

/* ---- Values. Until a feature is complete, all its numbers take 8 bytes: int64 or double. ---- */

static void convert_to_float64(char *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t integer;
        memcpy(&integer, values + 8 * i, 8);
        memcpy(values + 8 * i, &(double){(double)integer}, 8);
    }
}

/* Adds values of type HR_INT64, HR_FLOAT64 or HR_BYTES. One float converts all the numbers to
 * floats. */
static bool push_values(feature *self, hr_dtype dtype, const void *values, size_t count)
{
    buffer *all = &self->example->values;
    if (self->dtype != HR_ANY && (self->dtype == HR_BYTES) != (dtype == HR_BYTES))
        return raise_feature_error(self, PyExc_TypeError, "mixes numbers and strings");
    char *added = extend_buffer(all, count * hr_dtype_size(dtype));
    if (!added)
        return false;
    memcpy(added, values, count * hr_dtype_size(dtype));
    if (self->dtype == HR_INT64 && dtype == HR_FLOAT64)
        convert_to_float64(all->data + self->start, self->count);
    if (self->dtype == HR_FLOAT64 && dtype == HR_INT64)
        convert_to_float64(added, count);
    else
        self->dtype = dtype;
    self->count += count;
    return true;
}

static bool convert_to_float32(feature *self)
{
    char *values = self->example->values.data + self->start;
    for (size_t i = 0; i < self->count; i++) {
        double value;
        memcpy(&value, values + 8 * i, 8);
        float narrowed = (float)value;
        if (isinf(narrowed) && !isinf(value))
            return raise_feature_error(self, PyExc_OverflowError,
                                       "holds a number too large for float32");
        memcpy(values + 4 * i, &narrowed, 4);
    }
    self->dtype = HR_FLOAT32;
    return true;
}

static bool append_integer(feature *self, PyObject *value)
{
    int overflow;
    int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow)
        return raise_feature_error(self, PyExc_OverflowError,
                                   "holds an integer too large for int64");
    return push_values(self, HR_INT64, &integer, 1);
}

static bool append_string(feature *self, PyObject *value)
{
    Py_ssize_t size = 0;
    const char *data = PyUnicode_Check(value) ? PyUnicode_AsUTF8AndSize(value, &size) : NULL;
    if (PyBytes_Check(value))
        PyBytes_AsStringAndSize(value, (char **)&data, &size);
    return data && PyList_Append(self->example->lender, value) == 0 &&
           push_values(self, HR_BYTES, &(hr_bytes){(const uint8_t *)data, (size_t)size}, 1);
}

/* Steals `value`, which is NULL if making it failed. */
static bool append_new(feature *self, PyObject *value)
{
    bool ok = value && append_value(self, value);
    Py_XDECREF(value);
    return ok;
}

static bool append_items(feature *self, PyObject *sequence)
{
    if (Py_EnterRecursiveCall(" while writing a feature"))
        return false;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PySequence_Size(sequence); i++)
        ok = append_new(self, PySequence_GetItem(sequence, i));
    Py_LeaveRecursiveCall();
    return ok;
}

static bool append_numbers(feature *self, PyArrayObject *array, hr_dtype dtype)
{
    PyArrayObject *converted = (PyArrayObject *)PyArray_FromArray(
        array, PyArray_DescrFromType(dtype == HR_INT64 ? NPY_INT64 : NPY_FLOAT64),
        NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST);
    if (!converted)
        return false;
    size_t count = (size_t)PyArray_SIZE(converted);
    bool has_overflow = false;
    if (PyArray_ISUNSIGNED(array))
        for (size_t i = 0; i < count; i++)
            has_overflow |= ((const int64_t *)PyArray_DATA(converted))[i] < 0;
    bool ok = has_overflow ? raise_feature_error(self, PyExc_OverflowError,
                                                 "holds an integer too large for int64")
                           : push_values(self, dtype, PyArray_DATA(converted), count);
    Py_DECREF((PyObject *)converted);
    return ok;
}

static bool append_array(feature *self, PyArrayObject *array)
{
    if (PyArray_ISINTEGER(array) || PyArray_ISBOOL(array))
        return append_numbers(self, array, HR_INT64);
    if (PyArray_ISFLOAT(array))
        return append_numbers(self, array, HR_FLOAT64);
    if (!PyArray_ISOBJECT(array) && !PyArray_ISSTRING(array))
        return raise_type_error(self, (PyObject *)PyArray_DESCR(array));
    if (PyArray_SIZE(array) == 0)
        return push_values(self, HR_BYTES, "", 0);
    return append_new(self, Py_BuildValue("(N)", PyArray_ToList(array)));
}

static bool append_value(feature *self, PyObject *value)
{
    if (PyFloat_CheckExact(value))
        return push_values(self, HR_FLOAT64, &(double){PyFloat_AsDouble(value)}, 1);
    if (PyLong_Check(value))
        return append_integer(self, value);
    if (PyBytes_Check(value) || PyUnicode_Check(value))
        return append_string(self, value);
    if (PyList_Check(value) || PyTuple_Check(value))
        return append_items(self, value);
    if (PyByteArray_Check(value) || PyMemoryView_Check(value))
        return append_new(self, PyBytes_FromObject(value));
    /* This also handles NumPy's scalars and other libraries' tensors. */
    PyArrayObject *array = (PyArrayObject *)PyArray_FROM_O(value);
    if (!array)
        return false;
    bool is_unsupported =
        !PyArray_Check(value) && PyArray_ISOBJECT(array) && PyArray_NDIM(array) == 0;
    /* A PIL image converts to an array too, but its pixels would lose their shape. */
    bool is_image = !PyArray_Check(value) && PyArray_NDIM(array) > 1 &&
                    PyObject_HasAttrString(value, "getbands");
    bool ok =
        is_unsupported ? raise_type_error(self, (PyObject *)Py_TYPE(value))
        : is_image
            ? raise_feature_error(self, PyExc_TypeError,
                                  "holds a PIL image; write the bytes of its file, or encode it "
                                  "with Image.save")
            : append_array(self, array);
    Py_DECREF((PyObject *)array);
    return ok;
}

/* ---- Entries ---- */

/* None is a feature, or a step, with no values. */
static bool append_optional(feature *self, PyObject *value)
{
    return value == Py_None || append_value(self, value);
}

static bool append_steps(feature *self, PyObject *steps, hr_entry *entry)
{
    buffer *all = &self->example->values;
    size_t lengths = all->size;
    entry->steps = (size_t)PyList_Size(steps);
    if (!extend_buffer(all, entry->steps * sizeof(int64_t)))
        return false;
    self->start = all->size;
    for (size_t i = 0; i < entry->steps; i++) {
        size_t before = self->count;
        PyObject *step = PySequence_GetItem(steps, (Py_ssize_t)i);
        bool ok = step && append_optional(self, step);
        Py_XDECREF(step);
        if (!ok)
            return false;
        ((int64_t *)(all->data + lengths))[i] = (int64_t)(self->count - before);
    }
    return true;
}

static bool add_entry(example *self, PyObject *key, PyObject *value, PyTypeObject *steps_type)
{
    feature filled = {self, key, HR_ANY, self->values.size};
    hr_entry entry = {.sequence = PyObject_TypeCheck(value, steps_type)};
    if (!PyUnicode_Check(key))
        return raise_feature_error(&filled, PyExc_TypeError, "needs a str for its key");
    Py_ssize_t length;
    if (!(entry.key = PyUnicode_AsUTF8AndSize(key, &length)))
        return false;
    if (strlen(entry.key) != (size_t)length)
        return raise_feature_error(&filled, PyExc_ValueError, "has a zero byte in its key");
    if (!(entry.sequence ? append_steps(&filled, value, &entry)
                         : append_optional(&filled, value)) ||
        (filled.dtype == HR_FLOAT64 && !convert_to_float32(&filled)))
        return false;
    entry.dtype = filled.dtype;
    entry.count = filled.count;
    hr_entry *added = extend_buffer(&self->entries, sizeof entry);
    if (added)
        *added = entry;
    return added != NULL;
}

/* Call it once the buffer of values can no longer be reallocated. */
static void set_entry_pointers(example *self)
{
    hr_entry *entries = (hr_entry *)self->entries.data;
    const char *next = self->values.data;
    for (size_t i = 0; i < self->entries.size / sizeof *entries; i++) {
        entries[i].step_lengths = (const int64_t *)next;
        entries[i].values = next += entries[i].steps * sizeof(int64_t);
        next += entries[i].count * (entries[i].dtype == HR_BYTES ? sizeof(hr_bytes) : 8);
    }
}

bool example_fill(example *self, PyObject *features, PyTypeObject *steps_type)
{
    if (!PyDict_Check(features)) {
        PyErr_Format(PyExc_TypeError, "a record is a dict or bytes, not %S", Py_TYPE(features));
        return false;
    }
    /* Another thread may change the dict while the record is written, so keep its current items. */
    if (!(self->lender = PyDict_Items(features)) || !extend_buffer(&self->values, 0))
        return false;
    for (Py_ssize_t i = 0, count = PyList_Size(self->lender); i < count; i++) {
        PyObject *item = PyList_GetItem(self->lender, i);
        if (!add_entry(self, PyTuple_GetItem(item, 0), PyTuple_GetItem(item, 1), steps_type))
            return false;
    }
    set_entry_pointers(self);
    return true;
}

void example_reset(example *self)
{
    self->entries.size = self->values.size = 0;
    Py_CLEAR(self->lender);
}

void example_free(example *self)
{
    PyMem_Free(self->entries.data);
    PyMem_Free(self->values.data);
}
