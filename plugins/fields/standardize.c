/* Shifting and scaling an array by statistics of its data. */
#include "stages.h"

#include <headrace/numbers.h>

typedef struct {
    const char *field;
    hr_reals mean, std, low, high;
    bool clip;
    hr_slot slot;
    size_t period; /* the number of values in a parameter */
    double *centers, *scales;
} standardize;

static const hr_param standardize_params[] = {
    HR_PARAM(standardize, field, nullptr, "Field of numbers, which becomes float32.",
             .flags = HR_REQUIRED),
    HR_PARAM(standardize, mean, nullptr, "Becomes 0: one value, or one for each last index."),
    HR_PARAM(standardize, std, nullptr, "The distance from `mean` that becomes 1.", .min = 0,
             .max = INFINITY),
    HR_PARAM(standardize, low, nullptr, "Becomes -1. `low` and `high` replace `mean` and `std`."),
    HR_PARAM(standardize, high, nullptr, "Becomes 1."),
    HR_PARAM(standardize, clip, "false", "Limit the results to the range from -1 to 1."),
};

static hr_status compute_scales(standardize *self, hr_binder *binder, hr_error *err)
{
    const bool has_range = self->low.count || self->high.count;
    const hr_reals first = has_range ? self->low : self->mean;
    const hr_reals second = has_range ? self->high : self->std;
    if (!first.count || !second.count || (has_range && (self->mean.count || self->std.count)))
        return hr_fail(err, HR_ERR_CONFIG, "give either `mean` and `std`, or `low` and `high`");
    if (first.count != second.count && first.count > 1 && second.count > 1)
        return hr_fail(err, HR_ERR_CONFIG, "the two statistics have %zu and %zu values",
                       first.count, second.count);
    self->period = HR_MAX(first.count, second.count);
    self->centers = binder->alloc(binder, self->period * sizeof(double));
    self->scales = binder->alloc(binder, self->period * sizeof(double));
    HR_NEED(self->centers && self->scales, err);
    for (size_t i = 0; i < self->period; i++) {
        const double a = first.items[i % first.count], b = second.items[i % second.count];
        const double spread = has_range ? (b - a) / 2 : b;
        if (!isfinite(a) || !isfinite(b) || spread < 0)
            return hr_fail(err, HR_ERR_CONFIG,
                           "the statistics %g and %g must be finite, and `high` at least `low`", a,
                           b);
        self->centers[i] = has_range ? (a + b) / 2 : a;
        self->scales[i] = spread > 0 ? 1 / spread : 1; /* a constant component is only shifted */
    }
    return HR_OK;
}

static hr_status check_last_size(const standardize *self, const hr_shape *shape, hr_status failure,
                                 hr_error *err)
{
    const int64_t size = shape->rank > 0 ? shape->dims[shape->rank - 1] : 1;
    if (self->period == 1 || size <= 0 || size == (int64_t)self->period)
        return HR_OK;
    return hr_fail(err, failure, "'%s' has the shape %s, but the statistics have %zu values",
                   self->field, hr_shape_format(shape).text, self->period);
}

static hr_status standardize_bind(void *state, hr_binder *binder, hr_error *err)
{
    standardize *self = state;
    HR_PASS(compute_scales(self, binder, err));
    HR_PASS(binder->input(binder, self->field, HR_ANY, HR_ANY, &self->slot, err));
    hr_field field = *binder->field(binder, self->slot);
    if (field.dtype == HR_BYTES)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is bytes; decode it first", self->field);
    HR_PASS(check_last_size(self, &field.shape, HR_ERR_CONFIG, err));
    field.dtype = HR_FLOAT32;
    return binder->output(binder, &field, &self->slot, err);
}

static hr_status standardize_process(const void *state, hr_sample *sample, hr_error *err)
{
    const standardize *self = state;
    const hr_value in = sample->values[self->slot];
    HR_PASS(check_last_size(self, &in.shape, HR_ERR_DATA, err));
    float *out = hr_emit(sample, self->slot, HR_FLOAT32, in.shape);
    HR_NEED(out, err);
    const size_t count = (size_t)hr_shape_count(&in.shape);
    const double limit = self->clip ? 1 : INFINITY;
    for (size_t i = 0, k = 0; i < count; i++, k = k + 1 == self->period ? 0 : k + 1) {
        double value = (hr_number_at(in.dtype, in.data, i) - self->centers[k]) * self->scales[k];
        out[i] = (float)(value < -limit ? -limit : value > limit ? limit : value);
    }
    return HR_OK;
}

HR_DEFINE_STAGE(standardize, HR_STAGE_EXTRACT,
                "Shifts and scales an array by statistics such as those that inspect shows.");
