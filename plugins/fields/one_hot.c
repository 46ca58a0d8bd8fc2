/* Class numbers to one-hot targets. */
#include "stages.h"

#include <headrace/preview.h>

typedef struct {
    const char *from, *to;
    int64_t classes, offset;
    double smoothing;
    hr_slot labels, targets;
} one_hot;

static const hr_param one_hot_params[] = {
    HR_PARAM(one_hot, from, "label", "Integer field of class numbers, of any shape."),
    HR_PARAM(one_hot, to, "target", "Field to make: float32, with one more axis."),
    HR_PARAM(one_hot, classes, nullptr, "Number of classes. Any other label is a bad record.",
             .min = 1, .max = 1 << 24, .flags = HR_REQUIRED),
    HR_PARAM(one_hot, offset, "0",
             "Stored number of the first class. It is subtracted from `from`.", .min = INT32_MIN,
             .max = INT32_MAX),
    HR_PARAM(one_hot, smoothing, "0", "Fraction of each target that is spread over all classes.",
             .min = 0, .max = 1),
};

static hr_shape append_class_axis(hr_shape shape, int64_t classes)
{
    shape.dims[shape.rank++] = classes;
    return shape;
}

static hr_status one_hot_bind(void *state, hr_binder *binder, hr_error *err)
{
    one_hot *self = state;
    HR_PASS(binder->input(binder, self->from, HR_ANY, HR_ANY, &self->labels, err));
    hr_field labels = *binder->field(binder, self->labels);
    if (labels.dtype > HR_INT64)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s, but class numbers are integers", self->from,
                       hr_dtype_name(labels.dtype));
    if (labels.shape.rank + 1 >= HR_MAX_RANK)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has too many axes to gain one", self->from);
    if (self->offset != 0) {
        labels.dtype = HR_INT64;
        HR_PASS(binder->output(binder, &labels, &self->labels, err));
    }
    HR_PASS(hr_declare(binder, self->to, HR_FLOAT32, append_class_axis(labels.shape, self->classes),
                       &self->targets, err));
    return binder->tag(binder, self->targets, HR_TAG_TARGETS, self->from, err);
}

static hr_status one_hot_process(const void *state, hr_sample *sample, hr_error *err)
{
    const one_hot *self = state;
    const hr_value stored = sample->values[self->labels];
    int64_t *shifted_labels = nullptr;
    if (self->offset != 0) {
        shifted_labels = hr_emit(sample, self->labels, HR_INT64, stored.shape);
        HR_NEED(shifted_labels, err);
    }
    float *targets =
        hr_emit(sample, self->targets, HR_FLOAT32, append_class_axis(stored.shape, self->classes));
    HR_NEED(targets, err);

    int64_t count = hr_shape_count(&stored.shape), classes = self->classes;
    double off_value = self->smoothing / (double)classes;
    for (int64_t i = 0; i < count * classes; i++)
        targets[i] = (float)off_value;
    for (int64_t i = 0; i < count; i++) {
        double label = hr_number_at(stored.dtype, stored.data, (size_t)i);
        if (label < (double)self->offset || label >= (double)(self->offset + classes))
            return hr_fail(err, HR_ERR_DATA,
                           "%s: %.0f is out of range: the %" PRId64 " classes are %" PRId64
                           " to %" PRId64
                           "; set `classes` and `offset`, or a pipeline's `num_classes` "
                           "and `label_offset`",
                           self->from, label, classes, self->offset, self->offset + classes - 1);
        int64_t number = (int64_t)label - self->offset;
        targets[i * classes + number] = (float)(1 - self->smoothing + off_value);
        if (shifted_labels)
            shifted_labels[i] = number;
    }
    return HR_OK;
}

HR_DEFINE_STAGE(one_hot, HR_STAGE_EXTRACT,
                "Turns class numbers into one-hot targets, smoothed if asked.");
