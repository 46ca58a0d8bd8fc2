/* Python functions as stages. This file moves values in and out; headrace._runner.Runner decides
 * what the outputs are, and checks each result against them. */
#include "native.h"

#include <headrace/vision.h>

#include <stdatomic.h>

typedef struct definition {
    hr_stage stage;
    stage_set *set;
    PyObject *runner;
} definition;

struct stage_set {
    hr_plugin plugin;
    const hr_stage **list;
    atomic_bool stopped;
    atomic_int running;
    size_t count;
    definition definitions[];
};

typedef struct typed_slot {
    hr_slot slot;
    hr_dtype dtype;
} typed_slot;

typedef struct python_stage {
    const definition *definition;
    typed_slot *inputs, *outputs;
    Py_ssize_t input_count, output_count;
} python_stage;

/* Clears the current exception, and returns it as a status and a message in `err`. */
static hr_status convert_exception(PyObject *runner, hr_error *err)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    PyObject *result = PyObject_CallMethod(runner, "record_exception", "(O)", value);
    hr_status status = HR_ERR_PLUGIN;
    const char *message = "a Python stage failed";
    if (!result || !PyArg_ParseTuple(result, "iy", &status, &message))
        PyErr_Clear();
    hr_error_set(err, "%s", message);
    Py_XDECREF(result);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return status;
}

/* ---- Values ---- */

/* Calls runner.method(copies of the inputs, the generator's key, the epoch, the step). */
static PyObject *call_runner(PyObject *runner, const char *method, const python_stage *self,
                             hr_sample *sample)
{
    PyObject *arrays = PyList_New(self->input_count);
    for (Py_ssize_t i = 0; arrays && i < self->input_count; i++) {
        const hr_value *value = &sample->values[self->inputs[i].slot];
        PyObject *array = array_copy(value->dtype, &value->shape, value->data);
        if (!array || PyList_SetItem(arrays, i, array) < 0)
            Py_CLEAR(arrays);
    }
    hr_rng rng = sample->rng(sample);
    unsigned long long low = rng.bits(&rng), high = rng.bits(&rng);
    return arrays ? PyObject_CallMethod(runner, method, "NKKLL", arrays, low, high,
                                        (long long)sample->epoch, (long long)sample->step)
                  : nullptr;
}

static hr_status store_bytes(hr_bytes *out, PyObject **objects, size_t count, hr_worker *worker,
                             hr_error *err)
{
    for (size_t i = 0; i < count; i++) {
        size_t size = (size_t)PyBytes_Size(objects[i]);
        uint8_t *copy = worker->alloc(worker, size);
        HR_NEED(copy, err);
        out[i] = (hr_bytes){memcpy(copy, PyBytes_AsString(objects[i]), size), size};
    }
    return HR_OK;
}

/* The runner has made the array contiguous, and of the declared type and rank. */
static hr_status store_output(hr_sample *sample, typed_slot output, PyArrayObject *array,
                              hr_error *err)
{
    hr_shape shape = {PyArray_NDIM(array), {0}};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = PyArray_DIM(array, axis);
    void *out = hr_emit(sample, output.slot, output.dtype, shape);
    HR_NEED(out, err);
    size_t count = (size_t)hr_shape_count(&shape);
    if (output.dtype == HR_BYTES)
        return store_bytes(out, PyArray_DATA(array), count, sample->worker, err);
    memcpy(out, PyArray_DATA(array), count * hr_dtype_size(output.dtype));
    return HR_OK;
}

/* ---- Running ---- */

static hr_status run_stage(const python_stage *self, hr_sample *sample, hr_error *err)
{
    PyObject *runner = Py_NewRef(self->definition->runner);
    PyObject *arrays = call_runner(runner, "run", self, sample);
    hr_status status = arrays ? HR_OK : convert_exception(runner, err);
    if (arrays == Py_None)
        sample->rejected = true;
    else
        for (Py_ssize_t i = 0; status == HR_OK && i < self->output_count; i++)
            status = store_output(sample, self->outputs[i],
                                  (PyArrayObject *)PyList_GetItem(arrays, i), err);
    Py_XDECREF(arrays);
    Py_DECREF(runner);
    return status;
}

static hr_status process_sample(const void *state, hr_sample *sample, hr_error *err)
{
    const python_stage *self = state;
    stage_set *set = self->definition->set;
    hr_status status = hr_fail(err, HR_ERR_INTERRUPTED, "the loader is closed");
    set->running++;
    /* The first check avoids taking the GIL of an exiting interpreter. The second is race-free,
     * since stages_stop holds the GIL. */
    if (!set->stopped) {
        PyGILState_STATE gil = PyGILState_Ensure();
        if (!set->stopped)
            status = run_stage(self, sample, err);
        PyGILState_Release(gil);
    }
    set->running--;
    return status;
}

/* ---- Binding ---- */

static PyObject *create_shape_list(const hr_shape *shape)
{
    PyObject *list = PyList_New(shape->rank);
    for (int32_t axis = 0; list && axis < shape->rank; axis++)
        if (PyList_SetItem(list, axis, PyLong_FromLongLong(shape->dims[axis])) < 0)
            Py_CLEAR(list);
    return list;
}

static hr_status bind_inputs(python_stage *self, hr_binder *binder, hr_error *err)
{
    PyObject *runner = self->definition->runner;
    hr_slot slots = binder->slot_count(binder);
    HR_NEED(self->inputs = binder->alloc(binder, (size_t)slots * sizeof(typed_slot)), err);
    for (hr_slot slot = 0; slot < slots; slot++) {
        const hr_field *field = binder->field(binder, slot);
        if (!field)
            continue;
        typed_slot *input = &self->inputs[self->input_count++];
        HR_PASS(binder->input(binder, field->name, HR_ANY, HR_ANY, &input->slot, err));
        PyObject *result = PyObject_CallMethod(
            runner, "add_input", "NsNi", decode_string(field->name), hr_dtype_name(field->dtype),
            create_shape_list(&field->shape), hr_field_has_tag(field, HR_TAG_LAYOUT, "CHW"));
        if (!result)
            return convert_exception(runner, err);
        Py_DECREF(result);
    }
    return HR_OK;
}

/* `declared` is (name, dtype, shape, is_channels_first). A field that the stage returns keeps its
 * tags. */
static hr_status bind_output(python_stage *self, hr_binder *binder, PyObject *declared,
                             hr_error *err)
{
    const char *name;
    typed_slot *output = &self->outputs[self->output_count++];
    PyObject *dims;
    int is_channels_first;
    if (!PyArg_ParseTuple(declared, "siO!p", &name, &output->dtype, &PyTuple_Type, &dims,
                          &is_channels_first))
        return convert_exception(self->definition->runner, err);
    if (PyTuple_Size(dims) >= HR_MAX_RANK)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has more than %d axes", name, HR_MAX_RANK - 1);
    hr_slot input_slot = binder->find(binder, name);
    hr_field field =
        input_slot == HR_NO_SLOT ? (hr_field){name} : *binder->field(binder, input_slot);
    field.dtype = output->dtype;
    field.shape = (hr_shape){(int32_t)PyTuple_Size(dims), {0}};
    for (int32_t axis = 0; axis < field.shape.rank; axis++)
        field.shape.dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(dims, axis));
    HR_PASS(binder->output(binder, &field, &output->slot, err));
    return binder->tag(binder, output->slot, HR_TAG_LAYOUT, is_channels_first ? "CHW" : nullptr,
                       err);
}

static hr_status bind_outputs(python_stage *self, hr_binder *binder, PyObject *declared,
                              hr_error *err)
{
    Py_ssize_t count = PyList_Size(declared);
    HR_NEED(self->outputs = binder->alloc(binder, (size_t)count * sizeof(typed_slot)), err);
    for (Py_ssize_t i = 0; i < count; i++)
        HR_PASS(bind_output(self, binder, PyList_GetItem(declared, i), err));
    for (Py_ssize_t i = 0; i < self->input_count; i++) {
        bool returned = false;
        for (Py_ssize_t j = 0; j < count; j++)
            returned |= self->outputs[j].slot == self->inputs[i].slot;
        if (!returned)
            binder->drop(binder, self->inputs[i].slot);
    }
    return HR_OK;
}

static hr_status get_first_sample(const python_stage *self, hr_binder *binder, hr_sample **sample,
                                  hr_error *err)
{
    HR_PASS(binder->first_sample(binder, sample, err));
    for (Py_ssize_t i = 0; i < self->input_count; i++)
        HR_PASS(hr_value_realize(&(*sample)->values[self->inputs[i].slot], (*sample)->worker, err));
    return HR_OK;
}

static hr_status bind_in_python(python_stage *self, hr_binder *binder, hr_error *err)
{
    if (PyErr_Occurred())
        return hr_fail(err, HR_ERR_INTERRUPTED, "interrupted");
    HR_PASS(bind_inputs(self, binder, err));
    if (self->definition->stage.kind == HR_STAGE_FILTER)
        return HR_OK;
    hr_sample *sample;
    hr_status status;
    WITHOUT_GIL(status = get_first_sample(self, binder, &sample, err));
    HR_PASS(status);
    PyObject *declared = call_runner(self->definition->runner, "infer_outputs", self, sample);
    if (!declared)
        return convert_exception(self->definition->runner, err);
    status = bind_outputs(self, binder, declared, err);
    Py_DECREF(declared);
    return status;
}

static hr_status bind_stage(void *state, hr_binder *binder, hr_error *err)
{
    python_stage *self = state;
    self->definition = binder->user;
    PyGILState_STATE gil = PyGILState_Ensure();
    hr_status status = bind_in_python(self, binder, err);
    PyGILState_Release(gil);
    return status;
}

/* ---- The plugin ---- */

static bool define_stage(definition *self, stage_set *set, PyObject *runner)
{
    PyObject *declared = PyObject_CallMethod(runner, "get_declaration", nullptr);
    const char *name = nullptr;
    int is_filter = 0;
    if (declared && PyArg_ParseTuple(declared, "sp", &name, &is_filter) && !(name = strdup(name)))
        PyErr_NoMemory();
    Py_XDECREF(declared);
    self->set = set;
    self->runner = runner;
    self->stage = (hr_stage){
        .struct_size = sizeof(hr_stage),
        .name = name,
        .help = "A Python function.",
        .kind = is_filter ? HR_STAGE_FILTER : HR_STAGE_AUGMENT,
        .self_size = sizeof(python_stage),
        .bind = bind_stage,
        .process = process_sample,
        .user = self,
    };
    return name != nullptr;
}

static bool fill_stage_set(stage_set *set, hr_config *config, PyObject *runners)
{
    size_t count = (size_t)PyTuple_Size(runners);
    if (!(set->list = calloc(count + 1, sizeof(const hr_stage *))))
        return PyErr_NoMemory() != nullptr;
    for (; set->count < count; set->count++) {
        definition *next = &set->definitions[set->count];
        if (!define_stage(next, set, PyTuple_GetItem(runners, (Py_ssize_t)set->count)))
            return false;
        set->list[set->count] = &next->stage;
    }
    set->plugin =
        (hr_plugin){sizeof(hr_plugin), HR_ABI_MAJOR, HR_ABI_MINOR, "python", HR_VERSION, set->list};
    hr_error err;
    return count == 0 ||
           (arrays_init() && check_status(hr_config_add_plugin(config, &set->plugin, &err), &err));
}

stage_set *stages_attach(hr_config *config, PyObject *runners)
{
    stage_set *set = calloc(1, sizeof *set + (size_t)PyTuple_Size(runners) * sizeof(definition));
    if (!set)
        return (stage_set *)PyErr_NoMemory();
    if (fill_stage_set(set, config, runners))
        return set;
    stages_free(set);
    return nullptr;
}

bool stages_stop(stage_set *set)
{
    set->stopped = true;
    return set->running > 0;
}

void stages_free(stage_set *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->count; i++)
        free((char *)set->definitions[i].stage.name);
    free(set->list);
    free(set);
}
