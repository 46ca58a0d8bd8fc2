/* The stage that decodes the output of tf.io.serialize_tensor. */
#include "stages.h"

#include <headrace/tensor_proto.h>

typedef struct {
    const char *field;
    hr_dtype dtype;
    hr_ints shape;
    int64_t max_inflated;
    hr_slot slot;
    hr_shape declared_shape; /* of one tensor */
} decode_tensor;

static const hr_param decode_tensor_params[] = {
    HR_PARAM(decode_tensor, field, nullptr, "Bytes of one tensor; or of several, all of one shape.",
             .flags = HR_REQUIRED),
    HR_PARAM(decode_tensor, dtype, nullptr, "Type of every tensor. By default the first sample's.",
             .choices = HR_DTYPE_CHOICES),
    HR_PARAM(decode_tensor, shape, nullptr,
             "Shape of every tensor, with -1 where a size varies. By default the first sample's "
             "rank, with all sizes varying.",
             .min = -1, .max = 0x1p40, .max_count = HR_MAX_RANK - 1),
    MAX_INFLATED_PARAM(decode_tensor),
};

/* Takes `dtype` and the rank, where the config omits them, from the first sample. */
static hr_status infer_tensor_type(decode_tensor *self, hr_binder *binder, hr_error *err)
{
    hr_sample *sample;
    HR_PASS(binder->first_sample(binder, &sample, err));
    const hr_value *messages = &sample->values[self->slot];
    if (hr_shape_count(&messages->shape) == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is empty in the first sample: give `dtype` and `shape`", self->field);
    hr_tensor_proto tensor;
    HR_TRY(hr_tensor_proto_parse(*(const hr_bytes *)messages->data, &tensor, err), err, "%s",
           self->field);
    if (self->dtype < 0)
        self->dtype = tensor.dtype;
    while (!self->shape.items && self->declared_shape.rank < tensor.shape.rank)
        self->declared_shape.dims[self->declared_shape.rank++] = -1;
    return HR_OK;
}

static hr_status decode_tensor_bind(void *state, hr_binder *binder, hr_error *err)
{
    decode_tensor *self = state;
    HR_PASS(binder->input(binder, self->field, HR_BYTES, HR_ANY, &self->slot, err));
    self->declared_shape = make_shape(self->shape);
    if (self->dtype < 0 || !self->shape.items)
        HR_PASS(infer_tensor_type(self, binder, err));
    return declare_decoded_arrays(binder, &self->slot, self->dtype, &self->declared_shape, err);
}

/* Returns the wire type of one unpacked element. */
static int32_t get_wire_type(hr_dtype dtype)
{
    switch (dtype) {
    case HR_FLOAT32: return HR_WIRE_FIXED32;
    case HR_FLOAT64: return HR_WIRE_FIXED64;
    case HR_BYTES: return HR_WIRE_BYTES;
    default: return HR_WIRE_VARINT;
    }
}

/* Consumes one element of a repeated field from `input`. Both the wire and the host are
 * little-endian. */
static bool read_element(hr_bytes *input, hr_dtype dtype, void *element)
{
    size_t size = hr_dtype_size(dtype);
    if (get_wire_type(dtype) != HR_WIRE_VARINT) {
        hr_bytes bytes;
        if (!hr_proto_read_bytes(input, size, &bytes))
            return false;
        memcpy(element, bytes.data, size);
        return true;
    }
    uint64_t value;
    if (!hr_proto_read_varint(input, &value))
        return false;
    memcpy(element, &value, size);
    return true;
}

/* Reads the repeated field, packed or not. As in TensorFlow, the last value fills the rest of the
 * tensor, and with no value it holds zeros. */
static bool read_repeated_values(hr_bytes message, const hr_tensor_proto *tensor, uint8_t *out,
                                 size_t size)
{
    const size_t element_size = hr_dtype_size(tensor->dtype);
    size_t offset = 0;
    for (hr_proto_field field; hr_proto_read_field(&message, &field);) {
        if (field.number != tensor->value_field)
            continue;
        if (field.wire_type != HR_WIRE_BYTES && field.wire_type != get_wire_type(tensor->dtype))
            return false;
        if (tensor->dtype == HR_BYTES) {
            if (offset == size)
                return false;
            memcpy(out + offset, &field.bytes, element_size);
            offset += element_size;
            continue;
        }
        for (; field.bytes.size > 0; offset += element_size)
            if (offset == size || !read_element(&field.bytes, tensor->dtype, out + offset))
                return false;
    }
    if (offset == 0)
        fill_padding(&(hr_field){.dtype = tensor->dtype}, out, size);
    for (; offset > 0 && offset < size; offset += element_size)
        memcpy(out + offset, out + offset - element_size, element_size);
    return true;
}

static bool read_string_content(hr_bytes content, hr_bytes *strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t length;
        if (!hr_proto_read_varint(&content, &length))
            return false;
        strings[i].size = length;
    }
    for (size_t i = 0; i < count; i++)
        if (!hr_proto_read_bytes(&content, strings[i].size, &strings[i]))
            return false;
    return content.size == 0;
}

static hr_status read_elements(hr_bytes message, const hr_tensor_proto *tensor, void *out,
                               size_t size, hr_error *err)
{
    bool is_valid = true;
    if (tensor->content.size == 0)
        is_valid = read_repeated_values(message, tensor, out, size);
    else if (tensor->dtype == HR_BYTES)
        is_valid = read_string_content(tensor->content, out, size / sizeof(hr_bytes));
    else
        memcpy(out, tensor->content.data, size);
    if (!is_valid)
        return hr_fail(err, HR_ERR_DATA, "its values are malformed, or more than %s %s holds",
                       hr_dtype_name(tensor->dtype), hr_shape_format(&tensor->shape).text);
    return tensor->dtype == HR_BOOL ? require_bools(out, size, err) : HR_OK;
}

/* Parses `message`, which must match `dtype` and each size of `shape` that is not -1. */
static hr_status parse_tensor(hr_bytes message, hr_dtype dtype, const hr_shape *shape,
                              hr_tensor_proto *tensor, hr_error *err)
{
    HR_PASS(hr_tensor_proto_parse(message, tensor, err));
    bool matches = tensor->dtype == dtype && tensor->shape.rank == shape->rank;
    for (int32_t axis = 0; matches && axis < shape->rank; axis++)
        matches = shape->dims[axis] < 0 || shape->dims[axis] == tensor->shape.dims[axis];
    if (matches)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "holds a tensor of %s %s, but %s %s is expected: see `dtype` and `shape`",
                   hr_dtype_name(tensor->dtype), hr_shape_format(&tensor->shape).text,
                   hr_dtype_name(dtype), hr_shape_format(shape).text);
}

static hr_status decode_tensors(const decode_tensor *self, hr_sample *sample, hr_error *err)
{
    const hr_value input = sample->values[self->slot];
    const hr_bytes *messages = input.data;
    const size_t count = (size_t)hr_shape_count(&input.shape);
    hr_tensor_proto tensor = {.shape = self->declared_shape};
    if (count > 0)
        HR_PASS(parse_tensor(messages[0], self->dtype, &self->declared_shape, &tensor, err));
    const hr_shape tensor_shape = tensor.shape;
    hr_value result = {self->dtype, get_decoded_shape(input.shape, &tensor_shape)};
    const size_t total_size = hr_value_size(&result);
    if (total_size > (size_t)self->max_inflated)
        return hr_fail(
            err, HR_ERR_DATA, "%s %s is larger than max_inflated, which is %" PRId64 " bytes",
            hr_dtype_name(self->dtype), hr_shape_format(&result.shape).text, self->max_inflated);

    uint8_t *out = hr_emit(sample, self->slot, self->dtype, result.shape);
    HR_NEED(out, err);
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            HR_PASS(parse_tensor(messages[i], self->dtype, &tensor_shape, &tensor, err));
        size_t tensor_size = total_size / count;
        HR_PASS(read_elements(messages[i], &tensor, out + i * tensor_size, tensor_size, err));
    }
    return HR_OK;
}

static hr_status decode_tensor_process(const void *state, hr_sample *sample, hr_error *err)
{
    const decode_tensor *self = state;
    HR_TRY(decode_tensors(self, sample, err), err, "%s", self->field);
    return HR_OK;
}

HR_DEFINE_STAGE(decode_tensor, HR_STAGE_DECODE,
                "Turns the output of tf.io.serialize_tensor into arrays.");
