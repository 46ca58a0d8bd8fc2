/* Reads TensorFlow's TensorProto, which tf.io.serialize_tensor writes. It is no part of the ABI:
 * all of it is compiled into the plugin. */
#ifndef HEADRACE_TENSOR_PROTO_H
#define HEADRACE_TENSOR_PROTO_H

#include <headrace/types.h>

enum { HR_WIRE_VARINT = 0, HR_WIRE_FIXED64 = 1, HR_WIRE_BYTES = 2, HR_WIRE_FIXED32 = 5 };

typedef struct hr_proto_field {
    uint64_t number;
    int32_t wire_type;
    uint64_t varint; /* the value of an HR_WIRE_VARINT field */
    hr_bytes bytes;  /* the encoded value, without a length prefix */
} hr_proto_field;

/* Moves the first `size` bytes of `input` to `prefix`. False if there are fewer. */
static inline bool hr_proto_read_bytes(hr_bytes *input, uint64_t size, hr_bytes *prefix)
{
    if (size > input->size)
        return false;
    prefix->data = input->data;
    prefix->size = (size_t)size;
    input->data += size;
    input->size -= (size_t)size;
    return true;
}

/* Consumes a varint from `input`. False if it is truncated or longer than 10 bytes. */
static inline bool hr_proto_read_varint(hr_bytes *input, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && input->size > 0; shift += 7) {
        uint8_t byte = *input->data++;
        input->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Consumes a field from `input`. False if it is malformed, or `input` is empty. */
static inline bool hr_proto_read_field(hr_bytes *input, hr_proto_field *field)
{
    uint64_t key, size;
    if (!hr_proto_read_varint(input, &key))
        return false;
    field->number = key >> 3;
    field->wire_type = (int32_t)(key & 7);
    field->varint = 0;
    field->bytes = *input;
    switch (field->wire_type) {
    case HR_WIRE_FIXED64: return hr_proto_read_bytes(input, 8, &field->bytes);
    case HR_WIRE_FIXED32: return hr_proto_read_bytes(input, 4, &field->bytes);
    case HR_WIRE_BYTES:
        return hr_proto_read_varint(input, &size) &&
               hr_proto_read_bytes(input, size, &field->bytes);
    case HR_WIRE_VARINT:
        if (!hr_proto_read_varint(input, &field->varint))
            return false;
        field->bytes.size -= input->size;
        return true;
    default: return false;
    }
}

/* Field numbers of a TensorProto. */
enum { HR_TENSOR_DTYPE = 1, HR_TENSOR_SHAPE = 2, HR_TENSOR_CONTENT = 4, HR_TENSOR_LAST_FIELD = 18 };

typedef struct hr_tensor_proto {
    hr_dtype dtype;
    hr_shape shape;
    /* The elements, little-endian; for HR_BYTES, a varint length for each and then their bytes. If
     * it is empty, they are in the repeated field with the number `value_field`. */
    hr_bytes content;
    uint64_t value_field;
} hr_tensor_proto;

/* Appends the sizes in a TensorShapeProto to `shape`. False if it is malformed, has an unknown rank
 * or size, or has more axes than a field can have. */
static inline bool hr_tensor_shape_parse(hr_bytes message, hr_shape *shape)
{
    enum { SHAPE_DIM = 2, DIM_SIZE = 1 };
    while (message.size > 0) {
        hr_proto_field dim, member;
        if (!hr_proto_read_field(&message, &dim) || dim.number != SHAPE_DIM ||
            dim.wire_type != HR_WIRE_BYTES || shape->rank == HR_MAX_RANK - 1)
            return false;
        int64_t size = 0;
        while (dim.bytes.size > 0) {
            if (!hr_proto_read_field(&dim.bytes, &member))
                return false;
            if (member.number == DIM_SIZE)
                size = (int64_t)member.varint;
        }
        shape->dims[shape->rank++] = size;
    }
    return hr_shape_count(shape) >= 0;
}

/* Sets `dtype` and `value_field` from TensorFlow's DataType. False if no hr_dtype matches. */
static inline bool hr_tensor_proto_set_type(hr_tensor_proto *tensor, uint64_t data_type)
{
    /* By hr_dtype. */
    static const uint8_t data_types[] = {4, 6, 17, 5, 22, 3, 23, 9, 19, 14, 1, 2, 10, 7};
    static const uint8_t value_fields[] = {7, 7, 7, 7, 16, 7, 17, 10, 13, 13, 5, 6, 11, 8};
    for (tensor->dtype = 0; tensor->dtype <= HR_BYTES; tensor->dtype++)
        if (data_types[tensor->dtype] == data_type) {
            tensor->value_field = value_fields[tensor->dtype];
            return true;
        }
    return false;
}

/* Reads the type and the shape in `message`, and checks the size of its content. */
static inline hr_status hr_tensor_proto_parse(hr_bytes message, hr_tensor_proto *tensor,
                                              hr_error *err)
{
    memset(tensor, 0, sizeof *tensor);
    uint64_t data_type = 0;
    while (message.size > 0) {
        hr_proto_field field;
        if (!hr_proto_read_field(&message, &field) || field.number < HR_TENSOR_DTYPE ||
            field.number > HR_TENSOR_LAST_FIELD ||
            ((field.number == HR_TENSOR_SHAPE || field.number == HR_TENSOR_CONTENT) &&
             field.wire_type != HR_WIRE_BYTES))
            return hr_fail(err, HR_ERR_DATA,
                           "is not a serialized tensor: it is malformed or truncated");
        if (field.number == HR_TENSOR_DTYPE)
            data_type = field.varint;
        if (field.number == HR_TENSOR_CONTENT)
            tensor->content = field.bytes;
        if (field.number == HR_TENSOR_SHAPE && !hr_tensor_shape_parse(field.bytes, &tensor->shape))
            return hr_fail(err, HR_ERR_DATA,
                           "is not a serialized tensor with a known shape of up to %d axes",
                           HR_MAX_RANK - 1);
    }
    if (data_type == 0)
        return hr_fail(err, HR_ERR_DATA, "is not a serialized tensor: it has no dtype");
    if (!hr_tensor_proto_set_type(tensor, data_type))
        return hr_fail(err, HR_ERR_DATA,
                       "has TensorFlow's DataType %" PRIu64
                       ", but only integers, real floats, bool and string are supported",
                       data_type);
    uint64_t expected_size =
        (uint64_t)hr_shape_count(&tensor->shape) * hr_dtype_size(tensor->dtype);
    if (tensor->dtype != HR_BYTES && tensor->content.size > 0 &&
        tensor->content.size != expected_size)
        return hr_fail(err, HR_ERR_DATA, "has %zu bytes of content, but %s %s takes %" PRIu64,
                       tensor->content.size, hr_dtype_name(tensor->dtype),
                       hr_shape_format(&tensor->shape).text, expected_size);
    return HR_OK;
}

#endif
