#include "synthetic_input.h"

#include <stdlib.h>

constexpr size_t VARIABLE_DIM_SIZE = 3;
constexpr size_t MAX_INPUT_COUNT = 32;

/* Every byte string is this grey PNG of 32 x 24, since those that get decoded are mostly images. */
static const uint8_t png_file[] = {
    0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a, 0x00, 0x00, 0x00, 0x0d, 0x49, 0x48,
    0x44, 0x52, 0x00, 0x00, 0x00, 0x20, 0x00, 0x00, 0x00, 0x18, 0x08, 0x00, 0x00, 0x00,
    0x00, 0xbe, 0x38, 0xa0, 0xe8, 0x00, 0x00, 0x00, 0x28, 0x49, 0x44, 0x41, 0x54, 0x78,
    0xda, 0x63, 0x60, 0x00, 0x02, 0x46, 0x20, 0x60, 0x02, 0x02, 0x6c, 0x6c, 0x06, 0x3a,
    0x28, 0xc0, 0x27, 0x09, 0x66, 0xd3, 0x41, 0x01, 0x5e, 0x49, 0x10, 0xa0, 0x83, 0x82,
    0xd1, 0xb8, 0x18, 0x34, 0x71, 0x01, 0x00, 0x96, 0xd4, 0x03, 0x01, 0x23, 0x6b, 0xe9,
    0xfe, 0x00, 0x00, 0x00, 0x00, 0x49, 0x45, 0x4e, 0x44, 0xae, 0x42, 0x60, 0x82};

hr_status config_set_json(hr_config *config, const char *key, json_t *value, hr_error *err)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    json_decref(value);
    HR_NEED(text, err);
    hr_status status = hr_config_set(config, key, text, err);
    free(text);
    return status;
}

/* ---- Parameters ---- */

static json_t *make_value(json_t *param)
{
    json_t *choices = json_object_get(param, "choices");
    if (choices)
        return json_incref(json_array_get(choices, 0));
    if (param_has_type(param, "text") || param_has_type(param, "texts"))
        return json_string(get_string(param, "name")); /* most name a field */
    if (param_has_type(param, "bool"))
        return json_true();
    if (param_has_type(param, "map") || param_has_type(param, "yaml"))
        return make_synthetic_params(param);

    double number = 8;
    if (json_object_get(param, "max"))
        number = fmin(number, get_number(param, "max"));
    if (json_object_get(param, "min"))
        number = fmax(number, get_number(param, "min"));
    return number == floor(number) ? json_integer((json_int_t)number) : json_real(number);
}

static json_t *make_param(json_t *param)
{
    json_int_t count = json_integer_value(json_object_get(param, "min_count"));
    if (count < 2)
        return make_value(param);
    json_t *list = json_array();
    while (count-- > 0)
        json_array_append_new(list, make_value(param));
    return list;
}

json_t *make_synthetic_params(json_t *entry)
{
    json_t *values = json_object(), *params = json_object_get(entry, "params"), *param;
    size_t i;
    json_array_foreach (params ? params : json_object_get(entry, "members"), i, param)
        if (get_bool(param, "required"))
            json_object_set_new(values, get_string(param, "name"), make_param(param));
    return values;
}

/* ---- Values ---- */

static void fill_values(hr_dtype dtype, void *data, size_t count, int64_t record, bool is_malformed)
{
    static const double extremes[] = {-1, 1e9, -0x1p63, 0x1p62, 1e38, NAN, INFINITY};
    bool is_float = dtype >= HR_FLOAT16 && dtype <= HR_FLOAT64;
    bool is_image = dtype == HR_UINT8 && count > 64;
    for (size_t i = 0; i < count; i++) {
        size_t index = (size_t)record + i;
        double extreme = extremes[index % HR_COUNT(extremes)];
        if (dtype == HR_BYTES)
            ((hr_bytes *)data)[i] =
                (hr_bytes){png_file, is_malformed ? index * 7 % sizeof png_file : sizeof png_file};
        else if (is_malformed && hr_number_fits(dtype, extreme))
            hr_number_put(dtype, data, i, extreme);
        else if (is_float) /* each group of four ascends, like a box's coordinates */
            hr_number_put(dtype, data, i, (double)(i % 4) / 4 + (double)(index % 13) / 64);
        else
            hr_number_put(dtype, data, i, (double)(is_image ? index * 37 % 256 : index % 2));
    }
}

/* ---- Records ---- */

static hr_dtype parse_dtype(const char *name)
{
    hr_dtype dtype = 0;
    while (dtype < HR_BYTES && strcmp(hr_dtype_name(dtype), name) != 0)
        dtype++;
    return dtype;
}

/* The caller frees the entry's values. */
static hr_status make_entry(const char *key, json_t *feature, int64_t record, bool is_malformed,
                            hr_entry *entry, hr_error *err)
{
    hr_dtype dtype = parse_dtype(get_string(feature, "type"));
    bool sequence = get_bool(feature, "sequence"), raw = get_bool(feature, "raw");
    if (*get_string(feature, "key"))
        key = get_string(feature, "key");
    size_t steps = sequence ? VARIABLE_DIM_SIZE : 1, count = 1, axis;
    json_t *size;
    json_array_foreach (json_object_get(feature, "shape"), axis, size)
        count *= json_integer_value(size) >= 0 ? (size_t)json_integer_value(size)
                 : is_malformed                ? (size_t)record % 5
                                               : VARIABLE_DIM_SIZE;

    size_t step_size = count * hr_dtype_size(dtype);
    hr_bytes *strings = malloc(steps * (sizeof *strings + step_size));
    HR_NEED(strings, err);
    uint8_t *numbers = (uint8_t *)(raw ? strings + steps : strings);
    fill_values(dtype, numbers, steps * count, record, is_malformed);
    if (!is_malformed && dtype == HR_INT64 && steps * count == 1 && strstr(key, "len"))
        hr_number_put(dtype, numbers, 0,
                      VARIABLE_DIM_SIZE); /* it is probably the length of a list */
    for (size_t step = 0; raw && step < steps; step++)
        strings[step] = (hr_bytes){numbers + step * step_size, step_size};
    *entry = (hr_entry){key,     raw ? HR_BYTES : dtype,      sequence,
                        strings, raw ? steps : steps * count, sequence ? steps : 0};
    return HR_OK;
}

static hr_status add_record(hr_writer *writer, json_t *features, int64_t record, bool is_malformed,
                            hr_error *err)
{
    size_t total = json_object_size(features), count = 0;
    hr_entry *entries = calloc(total + 1, sizeof *entries);
    HR_NEED(entries, err);
    hr_status status = HR_OK;
    const char *key;
    json_t *feature;
    json_object_foreach (features, key, feature) {
        bool is_extreme = is_malformed && (size_t)record % total == count;
        if (status == HR_OK)
            status = make_entry(key, feature, is_extreme ? record / (int64_t)total : record,
                                is_extreme, &entries[count], err);
        count++;
    }
    if (status == HR_OK)
        status = hr_writer_add_example(writer, entries, count, err);
    while (count > 0)
        free((void *)entries[--count].values);
    free(entries);
    return status;
}

hr_status write_synthetic_records(const char *path, json_t *features, bool is_malformed,
                                  hr_error *err)
{
    hr_writer_options options = {sizeof options, .overwrite = true};
    hr_writer *writer;
    HR_PASS(hr_writer_open(path, &options, &writer, err));
    hr_status status = HR_OK;
    for (int64_t record = 0; record < SYNTHETIC_RECORD_COUNT && status == HR_OK; record++)
        status = add_record(writer, features, record, is_malformed, err);
    if (status == HR_OK)
        status = hr_writer_finish(writer, nullptr, err);
    hr_writer_close(writer);
    return status;
}

/* ---- A stage's inputs ---- */

hr_status try_binding(const check_context *context, hr_stage stage, json_t *entry, hr_error *err)
{
    stage.name = "under_check";
    const hr_plugin holder = {sizeof holder, HR_ABI_MAJOR, HR_ABI_MINOR,
                              "check",       HR_VERSION,   HR_LIST(hr_stage, &stage)};
    hr_config *config = hr_config_copy(context->config);
    HR_NEED(config, err);
    char *json = nullptr;
    hr_status status = hr_config_add_plugin(config, &holder, err);
    if (status == HR_OK)
        status = config_set_json(
            config, "stages", json_pack("[{so}]", stage.name, make_synthetic_params(entry)), err);
    if (status == HR_OK)
        status = hr_describe(config, &json, err);
    hr_free(json);
    hr_config_free(config);
    return status;
}

/* Static, since a binder's functions have no user pointer and a process runs only one check. */
static struct {
    const hr_stage *stage;
    hr_binder host;
    hr_dtype dtype; /* the guess for inputs that may be of any type */
    int32_t rank;   /* and of any rank */
    bool is_malformed, failed_silently;
    hr_error rejection;
    size_t count;
    struct {
        char name[128];
        hr_dtype dtype;
        hr_shape shape;
        hr_slot slot;
    } inputs[MAX_INPUT_COUNT];
} inferred;

/* Replaces binder->input, and declares the field if it is absent. */
static hr_status infer_input(hr_binder *binder, const char *name, hr_dtype dtype, int32_t rank,
                             hr_slot *slot, hr_error *err)
{
    static const hr_shape shapes[] = {
        {0}, HR_DIMS(4), HR_DIMS(4, 4), HR_DIMS(24, 32, 3), HR_DIMS(4, 24, 32, 3)};
    bool image = name && strcmp(name, "image") == 0 && dtype != HR_BYTES && inferred.count > 0;
    size_t axes = (size_t)(rank != HR_ANY ? rank : image ? 3 : inferred.rank), i = inferred.count;
    if (name && binder->find(binder, name) == HR_NO_SLOT && i < MAX_INPUT_COUNT &&
        axes < HR_COUNT(shapes)) {
        snprintf(inferred.inputs[i].name, sizeof inferred.inputs[i].name, "%s", name);
        inferred.inputs[i].dtype = dtype == HR_ANY ? inferred.dtype : dtype;
        inferred.inputs[i].shape = shapes[axes];
        inferred.count++;
        HR_PASS(hr_declare(binder, name, inferred.inputs[i].dtype, shapes[axes], slot, err));
    }
    return inferred.host.lazy_input(binder, name, dtype, rank, slot, err);
}

/* Replaces binder->first_sample, since the inputs that infer_input declares have no values. */
static hr_status stop_inference(hr_binder *binder, hr_sample **sample, hr_error *err)
{
    return hr_fail(err, HR_ERR_INTERRUPTED, "no sample is available while inputs are inferred");
}

static hr_status bind_and_infer(void *self, hr_binder *binder, hr_error *err)
{
    inferred.host = *binder;
    inferred.count = 0;
    binder->input = binder->lazy_input = infer_input;
    binder->first_sample = stop_inference;
    err->message[0] = 0;
    hr_status status = inferred.stage->bind(self, binder, err);
    if (status == HR_ERR_INTERRUPTED)
        return HR_OK;
    inferred.failed_silently |= status != HR_OK && !err->message[0];
    if (status != HR_OK && !inferred.rejection.message[0])
        inferred.rejection = *err;
    return status;
}

static hr_status synthetic_input_bind(void *self, hr_binder *binder, hr_error *err)
{
    HR_PASS(binder->input(binder, "record", HR_INT64, 0, self, err));
    for (size_t i = 0; i < inferred.count; i++)
        HR_PASS(hr_declare(binder, inferred.inputs[i].name, inferred.inputs[i].dtype,
                           inferred.inputs[i].shape, &inferred.inputs[i].slot, err));
    return HR_OK;
}

static hr_status synthetic_input_process(const void *self, hr_sample *sample, hr_error *err)
{
    int64_t record = *(const int64_t *)sample->values[*(const hr_slot *)self].data;
    int64_t inputs = (int64_t)inferred.count;
    for (int64_t i = 0; i < inputs; i++) {
        hr_shape shape = inferred.inputs[i].shape;
        void *data = hr_emit(sample, inferred.inputs[i].slot, inferred.inputs[i].dtype, shape);
        HR_NEED(data, err);
        bool is_extreme = inferred.is_malformed && record % inputs == i;
        fill_values(inferred.inputs[i].dtype, data, (size_t)hr_shape_count(&shape),
                    is_extreme ? record / inputs : record, is_extreme);
    }
    return HR_OK;
}

static const hr_stage synthetic_input_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "synthetic_input",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(hr_slot),
    .bind = synthetic_input_bind,
    .process = synthetic_input_process,
};

static const hr_plugin synthetic_input_plugin = {sizeof synthetic_input_plugin,
                                                 HR_ABI_MAJOR,
                                                 HR_ABI_MINOR,
                                                 "check",
                                                 HR_VERSION,
                                                 HR_LIST(hr_stage, &synthetic_input_stage)};

hr_status add_synthetic_inputs(const check_context *context, const hr_stage *stage, json_t *entry,
                               bool is_malformed, hr_config *config, hr_error *err)
{
    static const hr_dtype dtypes[] = {HR_UINT8, HR_FLOAT32, HR_INT64, HR_BYTES};
    static const int32_t ranks[] = {0, 3, 1, 2, 4};
    hr_stage wrapper = {};
    memcpy(&wrapper, stage, HR_MIN(stage->struct_size, sizeof wrapper));
    wrapper.bind = bind_and_infer;
    inferred.stage = stage;
    inferred.is_malformed = is_malformed;

    hr_status status = HR_ERR_CONFIG;
    for (size_t i = 0; status == HR_ERR_CONFIG && i < HR_COUNT(dtypes) * HR_COUNT(ranks); i++) {
        inferred.dtype = dtypes[i / HR_COUNT(ranks)];
        inferred.rank = ranks[i % HR_COUNT(ranks)];
        status = try_binding(context, wrapper, entry, err);
        if (inferred.failed_silently)
            return hr_fail(err, HR_ERR_PLUGIN, "its bind failed, and gave no cause");
    }
    if (status != HR_OK && inferred.rejection.message[0])
        *err = inferred.rejection;
    HR_PASS(status);
    return hr_config_add_plugin(config, &synthetic_input_plugin, err);
}
