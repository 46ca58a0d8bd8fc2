/* The stage that sets an image's scale, type and layout. */
#include "../plan/plan.h"
#include "../tags.h"
#include "stages.h"

enum { LAYOUT_HWC, LAYOUT_CHW };

typedef struct {
    const char *field;
    double scale;
    hr_reals mean, std;
    hr_choice dtype, layout;

    hr_slot image;
    hr_dtype result;
    double gain[MAX_CHANNEL_COUNT], bias[MAX_CHANNEL_COUNT];
    scale_bias_params change; /* empty if the values stay */
} normalize;

static const hr_param normalize_params[] = {
    FIELD_PARAM(normalize),
    HR_PARAM(normalize, scale, nullptr,
             "Factor that comes first. By default it keeps white: 255 in uint8, 1 in float types."),
    HR_PARAM(normalize, mean, "0", "Subtracted next: one number, or one for each channel.",
             .min_count = 1, .max_count = MAX_CHANNEL_COUNT),
    HR_PARAM(normalize, std, "1", "Divides last: one number, or one for each channel.",
             .min = 1e-12, .max = 1e12, .min_count = 1, .max_count = MAX_CHANNEL_COUNT),
    HR_PARAM(normalize, dtype, "float32", "Type of the result. uint8 is rounded and clamped.",
             .choices = "uint8|float32|float16|bfloat16"),
    HR_PARAM(normalize, layout, "HWC", "Whether the channels come last or first.",
             .choices = "HWC|CHW"),
};

static double get_white_level(hr_dtype dtype)
{
    return dtype == HR_UINT8 ? 255 : dtype == HR_UINT16 ? 65535 : 1;
}

static hr_status compute_scale_bias(normalize *self, const hr_field *image, hr_error *err)
{
    HR_PASS(require_per_channel(image, "mean", self->mean, err));
    HR_PASS(require_per_channel(image, "std", self->std, err));
    double scale = self->scale;
    if (isnan(scale))
        scale = hr_field_has_tag(image, HR_TAG_IMAGE, "values")
                    ? 1
                    : get_white_level(self->result) / get_white_level(image->dtype);

    size_t count = HR_MAX(self->mean.count, self->std.count);
    for (int64_t c = 0; c < MAX_CHANNEL_COUNT; c++) {
        double std = get_channel_value(self->std, c, 1);
        self->gain[c] = scale / std;
        self->bias[c] = (0 - get_channel_value(self->mean, c, 0)) / std;
        if (self->gain[c] != 1 || self->bias[c] != 0)
            self->change = (scale_bias_params){{self->gain, count}, {self->bias, count}};
    }
    return HR_OK;
}

static hr_status normalize_bind(void *state, hr_binder *binder, hr_error *err)
{
    static const hr_dtype results[] = {HR_UINT8, HR_FLOAT32, HR_FLOAT16, HR_BFLOAT16};
    normalize *self = state;
    self->result = results[self->dtype];
    HR_PASS(bind_image(binder, self->field, &self->image, err));
    hr_field image = *binder->field(binder, self->image);
    HR_PASS(compute_scale_bias(self, &image, err));

    level_scale levels = read_level_scale(&image);
    for (int c = 0; c < MAX_CHANNEL_COUNT; c++) {
        levels.gain[c] *= self->gain[c];
        levels.bias[c] = levels.bias[c] * self->gain[c] + self->bias[c];
    }

    int64_t channels = get_channel_count(&image);
    image.dtype = self->result;
    if (self->layout == LAYOUT_CHW)
        image.shape = move_channels_first(image.shape);
    HR_PASS(binder->output(binder, &image, &self->image, err));
    if (self->layout == LAYOUT_CHW)
        HR_PASS(binder->tag(binder, self->image, HR_TAG_LAYOUT, "CHW", err));
    return write_level_scale(binder, self->image, &levels, channels, err);
}

static hr_status normalize_process(const void *state, hr_sample *sample, hr_error *err)
{
    const normalize *self = state;
    hr_value *image = &sample->values[self->image];
    const image_op *plan;
    HR_TRY(get_plan(image, &plan, sample->worker, err), err, "%s", self->field);
    plan = self->change.gain.count
               ? append_scale_bias_op(plan, self->result, self->change, sample->worker)
               : append_cast_op(plan, self->result, sample->worker);
    return self->layout == LAYOUT_CHW ? set_planar_plan(image, plan, err)
                                      : set_plan(image, plan, err);
}

HR_DEFINE_STAGE(normalize, HR_STAGE_EXTRACT,
                "Computes (value * scale - mean) / std, in a chosen type and layout.");
