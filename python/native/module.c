/* Module initialization, and the conversion of statuses to exceptions. */
#define NATIVE_IMPORTS_NUMPY
#include "native.h"

PyObject *report_module;

PyObject *decode_string(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *raise_status(hr_status status, const char *message)
{
    if (!PyErr_Occurred())
        Py_XDECREF(REPORT("raise_error", "iy", status, message));
    return nullptr;
}

bool check_status(hr_status status, const hr_error *err)
{
    erase_progress();
    if (status != HR_OK)
        raise_status(status, err->message);
    return !PyErr_Occurred();
}

PyObject *return_none(hr_status status, const hr_error *err)
{
    return check_status(status, err) ? Py_NewRef(Py_None) : nullptr;
}

PyObject *return_json(hr_status status, char *json, const hr_error *err)
{
    PyObject *text = check_status(status, err) ? decode_string(json) : nullptr;
    hr_free(json);
    return text;
}

bool arrays_init(void)
{
    return PyArray_API || _import_array() == 0;
}

static bool add_type(PyObject *module, PyObject *type)
{
    bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "headrace._native", nullptr, -1,
                                     device_functions};
    report_module = PyImport_ImportModule("headrace._report");
    PyObject *module = report_module ? PyModule_Create(&definition) : nullptr;
    if (module && add_type(module, create_config_type()) &&
        add_type(module, create_loader_type()) && add_type(module, create_records_type()) &&
        add_type(module, create_writer_type()) &&
        PyModule_AddStringConstant(module, "VERSION", hr_version()) == 0 &&
        PyModule_AddStringConstant(module, "DTYPES", HR_DTYPE_CHOICES) == 0 &&
        PyModule_AddStringConstant(module, "INCLUDE", NATIVE_INCLUDE) == 0 &&
        PyModule_AddStringConstant(module, "COMMAND", NATIVE_COMMAND) == 0)
        return module;
    Py_XDECREF(module);
    return nullptr;
}
