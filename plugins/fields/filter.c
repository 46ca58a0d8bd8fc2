/* The stage that keeps samples by a field's values or length. */
#include "integers.h"
#include "stages.h"

#include <headrace/text.h>

/* A value of the parameter `in`, in the representation that matches the field's type. */
typedef union {
    hr_bytes text;
    double number;
    uint64_t bits;
} listed_value;

typedef struct {
    const char *field;
    double min, max;
    hr_texts in;
    int64_t min_length, max_length;
    bool any, invert;
    hr_slot slot;
    listed_value *listed;
} filter;

static const hr_param filter_params[] = {
    HR_PARAM(filter, field, nullptr, "Field to test.", .flags = HR_REQUIRED),
    HR_PARAM(filter, min, nullptr, "Lowest value that passes."),
    HR_PARAM(filter, max, nullptr, "Highest value that passes."),
    HR_PARAM(filter, in, nullptr, "The numbers or texts that pass."),
    HR_PARAM(filter, any, "false", "Of several values one must pass, not all."),
    HR_PARAM(filter, min_length, nullptr, "Minimum size of the first axis, or of one byte string.",
             .min = 0, .max = INFINITY),
    HR_PARAM(filter, max_length, nullptr, "Maximum of that size.", .min = 0, .max = INFINITY),
    HR_PARAM(filter, invert, "false", "Keep the samples that fail, and only those."),
};

/* Rounds `value` to a float `dtype`, so that 0.1 equals a stored 0.1. */
static double round_to_dtype(hr_dtype dtype, double value)
{
    union {
        uint16_t float16;
        float float32;
        double float64;
    } stored;
    if (is_integer(dtype))
        return value;
    hr_number_put(dtype, &stored, 0, value);
    return hr_number_at(dtype, &stored, 0);
}

static bool parse_listed_value(hr_dtype dtype, const char *text, listed_value *value)
{
    if (dtype == HR_BOOL && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0))
        text = text[0] == 't' ? "1" : "0";
    value->text = hr_bytes_of(text);
    if (dtype == HR_BYTES)
        return true;
    if (is_integer(dtype)) {
        wide_int integer;
        bool parsed = parse_integer(value->text, &integer);
        value->bits = (uint64_t)integer;
        return parsed &&
               get_integer(dtype == HR_UINT64 ? dtype : HR_INT64, &value->bits, 0) == integer;
    }
    char *end;
    value->number = round_to_dtype(dtype, hr_strtod(text, &end));
    return end > text && !*end;
}

static bool has_range(const filter *self)
{
    return !isnan(self->min) || !isnan(self->max);
}

static hr_status filter_bind(void *state, hr_binder *binder, hr_error *err)
{
    filter *self = state;
    bool tests_length = self->min_length != HR_UNSET || self->max_length != HR_UNSET;
    bool tests_values = has_range(self) || self->in.count;
    if (!tests_values && !tests_length)
        return hr_fail(err, HR_ERR_CONFIG,
                       "tests nothing: give min, max, in, min_length or max_length");
    HR_PASS((tests_values ? binder->input : binder->lazy_input)(binder, self->field, HR_ANY, HR_ANY,
                                                                &self->slot, err));
    const hr_field *field = binder->field(binder, self->slot);
    if (field->dtype == HR_BYTES ? has_range(self) : tests_length && field->shape.rank == 0)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s", self->field,
                       field->dtype == HR_BYTES ? "bytes, which have no min or max"
                                                : "one number, which has no length");
    if (field->dtype != HR_BYTES) {
        self->min = round_to_dtype(field->dtype, self->min);
        self->max = round_to_dtype(field->dtype, self->max);
    }
    if (self->max_length == HR_UNSET)
        self->max_length = INT64_MAX;

    HR_NEED(self->listed = binder->alloc(binder, (self->in.count + 1) * sizeof(listed_value)), err);
    for (size_t i = 0; i < self->in.count; i++)
        if (!parse_listed_value(field->dtype, self->in.items[i], &self->listed[i]))
            return hr_fail(err, HR_ERR_CONFIG, "in: \"%s\" is no %s, as '%s' is", self->in.items[i],
                           hr_dtype_name(field->dtype), self->field);
    return HR_OK;
}

static bool equals_listed_value(const hr_value *value, size_t i, const listed_value *listed)
{
    if (is_integer(value->dtype))
        return (uint64_t)get_integer(value->dtype, value->data, i) == listed->bits;
    if (value->dtype != HR_BYTES)
        return hr_number_at(value->dtype, value->data, i) == listed->number;
    hr_bytes text = ((const hr_bytes *)value->data)[i];
    return text.size == listed->text.size &&
           (!text.size || memcmp(text.data, listed->text.data, text.size) == 0);
}

static bool value_passes(const filter *self, const hr_value *value, size_t i)
{
    if (has_range(self)) {
        double number = hr_number_at(value->dtype, value->data, i);
        if (isnan(number) || number < self->min || number > self->max)
            return false;
    }
    for (size_t k = 0; k < self->in.count; k++)
        if (equals_listed_value(value, i, &self->listed[k]))
            return true;
    return self->in.count == 0;
}

static bool passes_filter(const filter *self, const hr_value *value)
{
    int64_t length = value->shape.rank          ? value->shape.dims[0]
                     : value->dtype == HR_BYTES ? (int64_t)((const hr_bytes *)value->data)->size
                                                : 0;
    if (length < self->min_length || length > self->max_length)
        return false;
    if (!has_range(self) && !self->in.count)
        return true;
    for (size_t i = 0, count = (size_t)hr_shape_count(&value->shape); i < count; i++)
        if (value_passes(self, value, i) == self->any)
            return self->any;
    return !self->any;
}

static hr_status filter_process(const void *state, hr_sample *sample, hr_error *err)
{
    const filter *self = state;
    sample->rejected = passes_filter(self, &sample->values[self->slot]) == self->invert;
    return HR_OK;
}

HR_DEFINE_STAGE(filter, HR_STAGE_FILTER,
                "Keeps the samples whose field has certain values, or a certain length.",
                .is_deterministic = true);
