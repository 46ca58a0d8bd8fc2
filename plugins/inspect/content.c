#include "content.h"

#include <stdlib.h>

content_detector make_content_detector(hr_call *call)
{
    static const char *const ids[] = {HR_CODEC_JPEG, HR_CODEC_PNG};
    content_detector found = {call->worker};
    for (size_t i = 0; i < HR_COUNT(ids); i++) {
        const void *codec;
        hr_error absent;
        if (call->service(call, ids[i], &codec, &absent) == HR_OK)
            found.codecs[found.codec_count++] = codec;
    }
    return found;
}

static bool is_text(hr_bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i] < '\t')
            return false;
    json_auto_t *utf8 = json_stringn(bytes.size ? (const char *)bytes.data : "", bytes.size);
    return utf8 != nullptr;
}

/* Stricter than decode_tensor, since many other messages start with a small integer: the shape must
 * follow the type, and only the values may follow the shape. */
static bool is_tensor(hr_bytes bytes, hr_tensor_proto *tensor)
{
    constexpr uint8_t DTYPE_KEY = 0x08;
    constexpr uint8_t SHAPE_KEY = 0x12;
    hr_error ignored;
    if (bytes.size < 4 || bytes.data[0] != DTYPE_KEY || bytes.data[2] != SHAPE_KEY ||
        hr_tensor_proto_parse(bytes, tensor, &ignored) != HR_OK)
        return false;
    size_t value_field_count = 0;
    for (hr_proto_field field; hr_proto_read_field(&bytes, &field);) {
        if (field.number == tensor->value_field)
            value_field_count++;
        else if (field.number > HR_TENSOR_CONTENT)
            return false;
    }
    return tensor->content.size > 0 || value_field_count > 0 || hr_shape_count(&tensor->shape) == 0;
}

typedef struct header_job {
    hr_bytes bytes;
    content *found;
} header_job;

static hr_status read_header(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    const header_job *image = job;
    return image->found->codec->read_header(image->bytes, &image->found->header, worker, err);
}

content detect_content(const content_detector *detector, hr_bytes bytes)
{
    content found = {0};
    for (size_t i = 0; i < detector->codec_count && !found.codec; i++)
        if (detector->codecs[i]->recognise(bytes))
            found.codec = detector->codecs[i];
    if (found.codec) {
        /* Runs as a parallel part, whose allocations are freed when it returns. */
        hr_error damage;
        header_job job = {bytes, &found};
        hr_worker *worker = detector->worker;
        found.is_image = worker->parallel(worker, 1, read_header, &job, &damage) == HR_OK;
        found.format = found.is_image ? found.codec->name : "damaged image";
    } else if (is_tensor(bytes, &found.tensor)) {
        found.is_tensor = true;
        found.format = "tensor";
    } else {
        found.is_text = is_text(bytes);
        found.format = found.is_text ? "text" : "binary";
    }
    return found;
}

json_t *shape_to_json(const hr_shape *shape)
{
    json_auto_t *sizes = json_array();
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (json_array_append_new(sizes, json_integer(shape->dims[axis])) != 0)
            return nullptr;
    return json_incref(sizes);
}

json_t *name_to_json(const char *name)
{
    json_t *text = json_string(name);
    char *escaped = text ? nullptr : malloc(4 * strlen(name) + 1);
    if (!escaped)
        return text;
    size_t used = 0;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        used += (size_t)sprintf(escaped + used, *c < 128 ? "%c" : "\\x%02x", *c);
    text = json_stringn(escaped, used);
    free(escaped);
    return text;
}

json_t *float_to_json(float value)
{
    if (!isfinite(value))
        return json_string(isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    char text[32];
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, (double)value);
        if (strtof(text, nullptr) == value)
            break;
    }
    return json_real(strtod(text, nullptr));
}
