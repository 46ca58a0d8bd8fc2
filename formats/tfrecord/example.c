#include "example.h"

#include "example.pb-c.h"

/* protobuf-c reports every failure as NULL, so the allocator records when it is the cause. */
typedef struct allocator {
    hr_worker *worker;
    bool has_failed;
} allocator;

static void *allocate_for_protobuf(void *context, size_t size)
{
    allocator *self = context;
    void *data = self->worker->alloc(self->worker, size);
    self->has_failed |= !data;
    return data;
}

static void free_nothing(void *context, void *data)
{
}

static hr_status unpack_message(hr_worker *worker, const ProtobufCMessageDescriptor *type,
                                hr_bytes encoded, void **message, hr_error *err)
{
    allocator memory = {worker};
    *message = protobuf_c_message_unpack(
        type, &(ProtobufCAllocator){allocate_for_protobuf, free_nothing, &memory}, encoded.size,
        encoded.data);
    HR_NEED(!memory.has_failed, err);
    return *message ? HR_OK : hr_fail(err, HR_ERR_DATA, "not a valid %s", type->short_name);
}

static hr_bytes convert_binary(ProtobufCBinaryData binary)
{
    return (hr_bytes){binary.data ? binary.data : (const uint8_t *)&no_values, binary.len};
}

static hr_status convert_map(hr_worker *worker, const Wire__Entries *map, entry_list *out,
                             hr_error *err)
{
    out->count = map ? map->n_entry : 0;
    HR_NEED(out->items = worker->alloc(worker, out->count * sizeof *out->items), err);
    for (size_t i = 0; i < out->count; i++)
        out->items[i] =
            (wire_entry){convert_binary(map->entry[i]->key), convert_binary(map->entry[i]->value)};
    return HR_OK;
}

hr_status split_example(hr_worker *worker, hr_bytes payload, example *out, hr_error *err)
{
    hr_bytes rest = payload;
    out->has_unknown_fields = false;
    if (read_map(worker, &rest, FIELD_1, &out->context) &&
        read_map(worker, &rest, FIELD_2, &out->lists) && rest.size == 0)
        return HR_OK;

    void *message;
    hr_status status =
        unpack_message(worker, &wire__sequence_example__descriptor, payload, &message, err);
    if (status == HR_ERR_DATA)
        return hr_fail(err, status, "not an Example or a SequenceExample");
    HR_PASS(status);
    const Wire__SequenceExample *parsed = message;
    out->has_unknown_fields = parsed->base.n_unknown_fields ||
                              (parsed->context && parsed->context->base.n_unknown_fields);
    HR_PASS(convert_map(worker, parsed->context, &out->context, err));
    return convert_map(worker, parsed->lists, &out->lists, err);
}

static hr_status convert_feature(hr_worker *worker, const Wire__Feature *feature, value_list *list,
                                 hr_error *err)
{
    *list = (value_list){HR_ANY};
    if (feature->kind_case == WIRE__FEATURE__KIND_INT64_LIST) {
        *list = (value_list){HR_INT64, feature->int64_list->value, feature->int64_list->n_value};
    } else if (feature->kind_case == WIRE__FEATURE__KIND_FLOAT_LIST) {
        *list = (value_list){HR_FLOAT32, feature->float_list->value, feature->float_list->n_value};
    } else if (feature->kind_case == WIRE__FEATURE__KIND_BYTES_LIST) {
        const Wire__BytesList *source = feature->bytes_list;
        hr_bytes *strings = worker->alloc(worker, source->n_value * sizeof *strings);
        HR_NEED(strings, err);
        for (size_t i = 0; i < source->n_value; i++)
            strings[i] = convert_binary(source->value[i]);
        *list = (value_list){HR_BYTES, strings, source->n_value};
    }
    if (!list->values)
        list->values = &no_values;
    return HR_OK;
}

hr_status decode_feature(hr_worker *worker, hr_bytes encoded, value_list *values, hr_error *err)
{
    void *feature;
    if (read_feature(worker, encoded, values))
        return HR_OK;
    HR_PASS(unpack_message(worker, &wire__feature__descriptor, encoded, &feature, err));
    return convert_feature(worker, feature, values, err);
}

static hr_status unpack_feature_list(hr_worker *worker, hr_bytes encoded, value_list **steps,
                                     size_t *step_count, hr_error *err)
{
    void *message;
    HR_PASS(unpack_message(worker, &wire__feature_list__descriptor, encoded, &message, err));
    const Wire__FeatureList *list = message;
    *step_count = list->n_feature;
    HR_NEED(*steps = worker->alloc(worker, *step_count * sizeof **steps), err);
    for (size_t i = 0; i < *step_count; i++)
        HR_PASS(convert_feature(worker, list->feature[i], &(*steps)[i], err));
    return HR_OK;
}

hr_status decode_feature_list(hr_worker *worker, hr_bytes encoded, value_list **steps,
                              size_t *step_count, hr_error *err)
{
    int64_t count = count_repeated_field(encoded);
    if (count < 0)
        return unpack_feature_list(worker, encoded, steps, step_count, err);
    HR_NEED(*steps = worker->alloc(worker, (size_t)count * sizeof **steps), err);
    hr_bytes step;
    for (*step_count = 0; read_field(&encoded, FIELD_1, &step); ++*step_count)
        HR_PASS(decode_feature(worker, step, &(*steps)[*step_count], err));
    return HR_OK;
}
