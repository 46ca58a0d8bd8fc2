/* Stages that change a field's type: cast and reinterpret. */
#include "integers.h"
#include "stages.h"

#include <headrace/vision.h>

#define NUMERIC_DTYPES                                                                             \
    "uint8|int8|uint16|int16|uint32|int32|uint64|int64|float16|bfloat16|float32|float64"

/* ---- cast ---- */

typedef struct {
    hr_texts field;
    hr_dtype dtype;
    int64_t invalid;
    field_list fields;
} cast;

static const hr_param cast_params[] = {
    HR_PARAM(cast, field, nullptr, "Names or patterns of the fields.", .flags = HR_REQUIRED),
    HR_PARAM(cast, dtype, nullptr, "New type. A value that it cannot hold is a bad record.",
             .choices = NUMERIC_DTYPES "|bool", .flags = HR_REQUIRED),
    HR_PARAM(cast, invalid, nullptr, "Value for bytes that are no decimal integer of that type."),
};

static hr_status cast_bind(void *state, hr_binder *binder, hr_error *err)
{
    cast *self = state;
    HR_PASS(match_fields(binder, self->field, &self->fields, err));
    for (size_t i = 0; i < self->fields.count; i++) {
        hr_field field = self->fields.items[i].field;
        hr_slot slot;
        HR_PASS(binder->input(binder, field.name, HR_ANY, HR_ANY, &slot, err));
        /* A float image runs from 0 to 1 unless its gain says otherwise. */
        bool keeps_levels = field.dtype == HR_UINT8 && !is_integer(self->dtype) &&
                            hr_field_tag(&field, HR_TAG_IMAGE) &&
                            !hr_field_tag(&field, HR_TAG_GAIN);
        field.dtype = self->dtype;
        HR_PASS(binder->output(binder, &field, &slot, err));
        if (keeps_levels)
            HR_PASS(binder->tag(binder, slot, HR_TAG_GAIN, "1", err));
    }
    return HR_OK;
}

static bool store_float(hr_dtype dtype, void *out, size_t i, double value)
{
    if (!hr_number_fits(dtype, value))
        return false;
    hr_number_put(dtype, out, i, value);
    return is_integer(dtype) || !isfinite(value) || isfinite(hr_number_at(dtype, out, i));
}

static bool store_integer(hr_dtype dtype, void *out, size_t i, wide_int value)
{
    if (dtype != HR_INT64 && dtype != HR_UINT64)
        return store_float(dtype, out, i, (double)value);
    ((uint64_t *)out)[i] = (uint64_t)value;
    return get_integer(dtype, out, i) == value;
}

static hr_status cast_element(const cast *self, const hr_value *in, void *out, size_t i,
                              hr_error *err)
{
    if (in->dtype == HR_BYTES) {
        hr_bytes text = ((const hr_bytes *)in->data)[i];
        wide_int value;
        if ((parse_integer(text, &value) && store_integer(self->dtype, out, i, value)) ||
            (self->invalid != HR_UNSET && store_integer(self->dtype, out, i, self->invalid)))
            return HR_OK;
        return hr_fail(err, HR_ERR_DATA,
                       "\"%.*s\" is no decimal integer that fits %s; see `invalid`",
                       (int)HR_MIN(text.size, 40), text.size ? (const char *)text.data : "",
                       hr_dtype_name(self->dtype));
    }
    if (is_integer(in->dtype)
            ? store_integer(self->dtype, out, i, get_integer(in->dtype, in->data, i))
            : store_float(self->dtype, out, i, hr_number_at(in->dtype, in->data, i)))
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "%.17g does not fit %s", hr_number_at(in->dtype, in->data, i),
                   hr_dtype_name(self->dtype));
}

/* Vectorisable loops for the common casts of large arrays. Returns false if the general loop must
 * do the cast, or report a value that does not fit. */
static bool try_fast_cast(const hr_value *in, hr_dtype dtype, void *out, size_t count)
{
    if (in->dtype == HR_UINT8 && dtype == HR_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            ((float *)out)[i] = ((const uint8_t *)in->data)[i];
        return true;
    }
    if (in->dtype != HR_INT64 || (dtype != HR_INT32 && dtype != HR_UINT8))
        return false;
    const uint64_t *values = in->data;
    uint64_t overflow_bits = 0;
    if (dtype == HR_UINT8)
        for (size_t i = 0; i < count; i++) {
            ((uint8_t *)out)[i] = (uint8_t)values[i];
            overflow_bits |= values[i] >> 8;
        }
    else
        for (size_t i = 0; i < count; i++) {
            ((uint32_t *)out)[i] = (uint32_t)values[i];
            overflow_bits |= (values[i] + (1u << 31)) >> 32;
        }
    return overflow_bits == 0;
}

static hr_status cast_process(const void *state, hr_sample *sample, hr_error *err)
{
    const cast *self = state;
    for (size_t f = 0; f < self->fields.count; f++) {
        const struct listed_field *each = &self->fields.items[f];
        const hr_value in = sample->values[each->slot];
        if (in.dtype == self->dtype)
            continue;
        void *out = hr_emit(sample, each->slot, self->dtype, in.shape);
        HR_NEED(out, err);
        size_t count = (size_t)hr_shape_count(&in.shape);
        if (!try_fast_cast(&in, self->dtype, out, count))
            for (size_t i = 0; i < count; i++)
                HR_TRY(cast_element(self, &in, out, i, err), err, "%s", each->field.name);
    }
    return HR_OK;
}

HR_DEFINE_STAGE(cast, HR_STAGE_EXTRACT,
                "Converts numbers, or integers written as text, to another type.");

/* ---- reinterpret ---- */

typedef struct {
    const char *field;
    hr_dtype dtype;
    hr_slot slot;
} reinterpret;

static const hr_param reinterpret_params[] = {
    HR_PARAM(reinterpret, field, nullptr, "Field of numbers.", .flags = HR_REQUIRED),
    HR_PARAM(reinterpret, dtype, nullptr, "New type. If its width differs, so does the last size.",
             .choices = NUMERIC_DTYPES, .flags = HR_REQUIRED),
};

static bool reinterpret_shape(hr_dtype from, hr_dtype to, hr_shape *shape)
{
    int64_t old_width = (int64_t)hr_dtype_size(from), width = (int64_t)hr_dtype_size(to);
    if (old_width == width)
        return true;
    if (shape->rank == 0 || shape->dims[shape->rank - 1] < 0 ||
        shape->dims[shape->rank - 1] * old_width % width != 0)
        return false;
    shape->dims[shape->rank - 1] = shape->dims[shape->rank - 1] * old_width / width;
    return true;
}

static hr_status reinterpret_bind(void *state, hr_binder *binder, hr_error *err)
{
    reinterpret *self = state;
    HR_PASS(binder->input(binder, self->field, HR_ANY, HR_ANY, &self->slot, err));
    hr_field field = *binder->field(binder, self->slot);
    if (field.dtype == HR_BYTES)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is bytes: use decode_raw", self->field);
    if (!reinterpret_shape(field.dtype, self->dtype, &field.shape))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s %s, whose last axis makes no whole %s",
                       self->field, hr_dtype_name(field.dtype), hr_shape_format(&field.shape).text,
                       hr_dtype_name(self->dtype));
    return hr_declare(binder, self->field, self->dtype, field.shape, &self->slot, err);
}

static hr_status reinterpret_process(const void *state, hr_sample *sample, hr_error *err)
{
    const reinterpret *self = state;
    const hr_value in = sample->values[self->slot];
    hr_shape shape = in.shape;
    reinterpret_shape(in.dtype, self->dtype, &shape);
    /* A copy, since a slice of a narrower type may not be aligned. */
    void *out = hr_emit(sample, self->slot, self->dtype, shape);
    HR_NEED(out, err);
    if (hr_value_size(&in) > 0)
        memcpy(out, in.data, hr_value_size(&in));
    return HR_OK;
}

HR_DEFINE_STAGE(reinterpret, HR_STAGE_EXTRACT, "Reads a field's bits as another type.");
