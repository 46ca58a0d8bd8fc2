/* Stages that change a field's shape: reshape, split_rows and pad_fields. */
#include "stages.h"

const hr_param shape_source_params[2] = {
    HR_PARAM(shape_source, shape, nullptr, "New sizes. One may be -1, to be inferred.", .min = -1,
             .max = 0x1p40, .max_count = HR_MAX_RANK - 1),
    HR_PARAM(shape_source, shape_from, nullptr,
             "int64 field that holds the sizes, which is then dropped. `shape` may add those that "
             "are known."),
};

hr_shape make_shape(hr_ints sizes)
{
    hr_shape shape = {(int32_t)sizes.count};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = sizes.items[axis];
    return shape;
}

hr_status bind_shape(shape_source *source, hr_binder *binder, hr_shape *declared, hr_error *err)
{
    int unknown_count = 0;
    *declared = make_shape(source->shape);
    for (int32_t axis = 0; axis < declared->rank; axis++)
        unknown_count += declared->dims[axis] < 0;
    if (!source->shape_from)
        return unknown_count <= 1
                   ? HR_OK
                   : hr_fail(err, HR_ERR_CONFIG,
                             "shape: only one size may be -1, unless `shape_from` tells them");

    HR_PASS(binder->input(binder, source->shape_from, HR_INT64, HR_ANY, &source->sizes, err));
    const hr_shape *sizes = &binder->field(binder, source->sizes)->shape;
    int64_t rank = sizes->rank ? sizes->dims[sizes->rank - 1] : 1;
    if (rank < 1 || rank >= HR_MAX_RANK || (declared->rank && declared->rank != rank))
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' has shape %s, but must hold one size for each axis, of up to %d",
                       source->shape_from, hr_shape_format(sizes).text, HR_MAX_RANK - 1);
    while (declared->rank < rank)
        declared->dims[declared->rank++] = -1;
    binder->drop(binder, source->sizes);
    return HR_OK;
}

static hr_status read_sizes(const shape_source *source, const hr_value *sizes, hr_shape *shape,
                            hr_error *err)
{
    const int64_t *stored_sizes = sizes->data;
    const hr_shape expected = *shape;
    shape->rank = sizes->shape.rank ? (int32_t)sizes->shape.dims[sizes->shape.rank - 1] : 1;
    for (int64_t i = 0, count = hr_shape_count(&sizes->shape); i < count; i++) {
        int64_t axis = i % shape->rank;
        bool is_known = i >= shape->rank || (expected.rank && expected.dims[axis] >= 0);
        if (is_known && stored_sizes[i] != shape->dims[axis])
            return hr_fail(err, HR_ERR_DATA,
                           "%s gives axis %" PRId64 " the size %" PRId64 ", not %" PRId64,
                           source->shape_from, axis, stored_sizes[i], shape->dims[axis]);
        shape->dims[axis] = stored_sizes[i];
    }
    return HR_OK;
}

hr_status resolve_shape(const shape_source *source, const hr_sample *sample, int64_t count,
                        hr_shape *shape, hr_error *err)
{
    *shape = make_shape(source->shape);
    if (source->shape_from)
        HR_PASS(read_sizes(source, &sample->values[source->sizes], shape, err));
    const hr_shape requested = *shape;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == -1) {
            shape->dims[axis] = 1;
            int64_t rest = hr_shape_count(shape);
            shape->dims[axis] = rest > 0 ? count / rest : 0;
        }
    if (hr_shape_count(shape) == count)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "%" PRId64 " values do not make the shape %s", count,
                   hr_shape_format(&requested).text);
}

/* ---- reshape ---- */

typedef struct {
    const char *field;
    shape_source source;
    hr_slot slot;
} reshape;

static const hr_param reshape_params[] = {
    HR_PARAM(reshape, field, nullptr, "Field to reshape.", .flags = HR_REQUIRED),
    HR_PARAM_INCLUDE(reshape, source, shape_source_params, nullptr),
};

static hr_status reshape_bind(void *state, hr_binder *binder, hr_error *err)
{
    reshape *self = state;
    HR_PASS(binder->input(binder, self->field, HR_ANY, HR_ANY, &self->slot, err));
    hr_field field = *binder->field(binder, self->slot);
    int64_t count = hr_shape_count(&field.shape);
    HR_PASS(bind_shape(&self->source, binder, &field.shape, err));
    if (count >= 0 && !self->source.shape_from &&
        resolve_shape(&self->source, nullptr, count, &field.shape, err) != HR_OK) {
        hr_error_prefix(err, "%s", self->field);
        return HR_ERR_CONFIG;
    }
    return binder->output(binder, &field, &self->slot, err);
}

static hr_status reshape_process(const void *state, hr_sample *sample, hr_error *err)
{
    const reshape *self = state;
    hr_shape *shape = &sample->values[self->slot].shape;
    HR_TRY(resolve_shape(&self->source, sample, hr_shape_count(shape), shape, err), err, "%s",
           self->field);
    return HR_OK;
}

HR_DEFINE_STAGE(reshape, HR_STAGE_EXTRACT,
                "Gives a field's values another shape; with no sizes, that of one value.");

/* ---- split_rows ---- */

typedef struct {
    const char *field, *lengths, *splits;
    int64_t max_inflated;
    hr_slot values, counts, row_lengths;
    hr_field result;
} split_rows;

static const hr_param split_rows_params[] = {
    HR_PARAM(split_rows, field, nullptr, "Field whose first axis holds the rows end to end.",
             .flags = HR_REQUIRED),
    HR_PARAM(split_rows, lengths, nullptr, "int64 field with the length of each row."),
    HR_PARAM(split_rows, splits, nullptr,
             "Instead of `lengths`: int64 field with the offset of each row, and then the total."),
    MAX_INFLATED_PARAM(split_rows),
};

static hr_shape make_rows_shape(hr_shape shape, int64_t rows, int64_t max_length)
{
    memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof(int64_t));
    shape.dims[0] = rows;
    shape.dims[1] = max_length;
    return shape;
}

static hr_status split_rows_bind(void *state, hr_binder *binder, hr_error *err)
{
    split_rows *self = state;
    HR_PASS(binder->input(binder, self->field, HR_ANY, HR_ANY, &self->values, err));
    if (!self->lengths == !self->splits)
        return hr_fail(err, HR_ERR_CONFIG, "give either `lengths` or `splits`");
    HR_PASS(binder->input(binder, self->lengths ? self->lengths : self->splits, HR_INT64, 1,
                          &self->counts, err));
    self->result = *binder->field(binder, self->values);
    if (self->result.shape.rank == 0)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is one value, not a list", self->field);
    int64_t row_count = binder->field(binder, self->counts)->shape.dims[0];
    self->result.shape =
        make_rows_shape(self->result.shape, row_count - (self->splits && row_count > 0), -1);
    HR_PASS(binder->output(binder, &self->result, &self->values, err));
    if (!self->splits)
        return HR_OK;
    /* Later stages, such as unbatch, find the rows' lengths under this name. */
    const char *name = make_row_lengths_name(binder, self->field);
    HR_NEED(name, err);
    return hr_declare(binder, name, HR_INT64, HR_SHAPE(self->result.shape.dims[0]),
                      &self->row_lengths, err);
}

/* Sets the field of row lengths to the differences between the splits. */
static hr_status convert_splits(const split_rows *self, hr_sample *sample, hr_error *err)
{
    const hr_value input = sample->values[self->counts];
    const int64_t *splits = input.data, row_count = HR_MAX(input.shape.dims[0] - 1, 0);
    int64_t *lengths = hr_emit(sample, self->row_lengths, HR_INT64, HR_SHAPE(row_count));
    HR_NEED(lengths, err);
    for (int64_t row = 0; row < row_count; row++) {
        if (splits[0] != 0 || splits[row + 1] < splits[row])
            return hr_fail(err, HR_ERR_DATA,
                           "%s: the splits in '%s' must start at 0 and never decrease", self->field,
                           self->splits);
        lengths[row] = splits[row + 1] - splits[row];
    }
    return HR_OK;
}

static hr_status split_rows_process(const void *state, hr_sample *sample, hr_error *err)
{
    const split_rows *self = state;
    if (self->splits)
        HR_PASS(convert_splits(self, sample, err));
    const hr_value flat = sample->values[self->values];
    const hr_value counts = sample->values[self->splits ? self->row_lengths : self->counts];
    const int64_t *lengths = counts.data;
    int64_t rows = counts.shape.dims[0], remaining_count = flat.shape.dims[0], max_length = 0;
    for (int64_t row = 0; row < rows && remaining_count >= 0; row++) {
        remaining_count = lengths[row] < 0 ? -1 : remaining_count - lengths[row];
        max_length = HR_MAX(max_length, lengths[row]);
    }
    if (remaining_count != 0)
        return hr_fail(
            err, HR_ERR_DATA, "%s: the lengths in '%s' do not add up to its %" PRId64 " entries",
            self->field, self->splits ? self->splits : self->lengths, flat.shape.dims[0]);

    hr_value padded = {flat.dtype, make_rows_shape(flat.shape, rows, max_length)};
    if (hr_value_size(&padded) > (uint64_t)self->max_inflated)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: padded to %s, it is larger than max_inflated, which is %" PRId64,
                       self->field, hr_shape_format(&padded.shape).text, self->max_inflated);
    uint8_t *out = hr_emit(sample, self->values, padded.dtype, padded.shape);
    HR_NEED(out, err);
    const uint8_t *in = flat.data;
    size_t entry = get_entry_size(&flat), row_size = (size_t)max_length * entry;
    for (int64_t row = 0; row < rows && row_size > 0; row++, out += row_size) {
        size_t used = (size_t)lengths[row] * entry;
        fill_padding(&self->result, mempcpy(out, in, used), row_size - used);
        in += used;
    }
    return HR_OK;
}

HR_DEFINE_STAGE(split_rows, HR_STAGE_EXTRACT,
                "Cuts a flat list into rows by their lengths or splits, padded to the longest.");

/* ---- pad_fields ---- */

typedef struct {
    hr_texts field;
    int64_t length;
    const char *count;
    field_list fields;
    hr_slot kept;
    int32_t truncation_counter;
} pad_fields;

static const hr_param pad_fields_params[] = {
    HR_PARAM(pad_fields, field, nullptr, "Names or patterns of lists that are equally long.",
             .flags = HR_REQUIRED),
    HR_PARAM(pad_fields, length, nullptr,
             "Length to pad or cut them to. By default the batch's longest.", .min = 1,
             .max = 1 << 30),
    HR_PARAM(pad_fields, count, nullptr, "Field to make of the number of real entries: int64."),
};

static hr_status pad_fields_bind(void *state, hr_binder *binder, hr_error *err)
{
    pad_fields *self = state;
    HR_PASS(bind_lists(binder, self->field, &self->fields, err));
    for (size_t i = 0; i < self->fields.count; i++) {
        hr_field field = self->fields.items[i].field;
        hr_shape entry = get_entry_shape(field.shape);
        if (self->length != HR_UNSET)
            field.shape.dims[0] = self->length;
        if (self->count && hr_shape_count(&entry) >= 0)
            field.flags |= HR_FIELD_NO_LENGTHS;
        HR_PASS(binder->output(binder, &field, &self->fields.items[i].slot, err));
    }
    if (self->count)
        HR_PASS(hr_declare(binder, self->count, HR_INT64, HR_SCALAR, &self->kept, err));
    return binder->counter(binder, "cut_entries", &self->truncation_counter, err);
}

static hr_status pad_fields_process(const void *state, hr_sample *sample, hr_error *err)
{
    const pad_fields *self = state;
    int64_t input_length;
    HR_PASS(get_common_length(self->fields, sample, &input_length, err));
    int64_t length = self->length == HR_UNSET ? input_length : self->length,
            kept = HR_MIN(input_length, length);
    for (size_t i = 0; i < self->fields.count; i++) {
        hr_value *value = &sample->values[self->fields.items[i].slot];
        const void *in = value->data;
        size_t used = hr_value_size(value);
        value->shape.dims[0] = length;
        if (length <= input_length)
            continue;
        uint8_t *out = hr_value_new(value, value->dtype, value->shape, sample->worker);
        HR_NEED(out, err);
        if (used > 0)
            memcpy(out, in, used);
        fill_padding(&self->fields.items[i].field, out + used, hr_value_size(value) - used);
    }
    sample->tally(sample, self->truncation_counter, input_length - kept);
    return self->count ? emit_integer(sample, self->kept, kept, err) : HR_OK;
}

HR_DEFINE_STAGE(pad_fields, HR_STAGE_EXTRACT,
                "Pads or cuts lists to one length, and counts their real entries.");
