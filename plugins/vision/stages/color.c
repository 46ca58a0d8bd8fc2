/* Stages that change colours: color_jitter and random_grey. */
#include "../plan/filters.h"
#include "../tags.h"
#include "stages.h"

hr_status bind_color_image(hr_binder *binder, const char *name, bool mixes_channels, hr_slot *slot,
                           hr_error *err)
{
    HR_PASS(bind_image(binder, name, slot, err));
    const hr_field *image = binder->field(binder, *slot);
    HR_PASS(require_computable(image, err));
    if (hr_field_tag(image, HR_TAG_GAIN) || hr_field_tag(image, HR_TAG_BIAS))
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is no longer on the scale from 0 to 1: change its colours before the "
                       "`normalize` that sets a scale, a mean or a std",
                       name);
    if ((get_channel_count(image) != 1 && get_channel_count(image) != 3) ||
        (mixes_channels && hr_field_has_tag(image, HR_TAG_IMAGE, "bgr")))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is neither RGB nor grey", name);
    return binder->output(binder, image, slot, err);
}

/* ---- color_jitter ---- */

enum { BRIGHTNESS, GAIN, CONTRAST, HUE, SATURATION, CHANGE_COUNT };
enum { CLAMP_EACH, CLAMP_LAST, CLAMP_NEVER };
enum { ORDER_FIXED, ORDER_RANDOM };
enum { STYLE_TENSORFLOW, STYLE_TORCHVISION };

typedef struct {
    const char *field;
    hr_reals brightness, gain, contrast, hue, saturation;
    hr_choice style, order, clamp, dtype;
    double p;

    hr_slot image;
    hr_dtype result;
    double ranges[CHANGE_COUNT][2];
    int64_t changes[CHANGE_COUNT], change_count; /* those that have a range */
} color_jitter;

static const char *const style_presets[] = {nullptr, "{order: random}"};

#define CHANGE_PARAM(member, help_text, low, high)                                                 \
    HR_PARAM(color_jitter, member, nullptr, help_text, .min = (low), .max = (high),                \
             .min_count = 1, .max_count = 2)

static const hr_param color_jitter_params[] = {
    FIELD_PARAM(color_jitter),
    HR_PARAM(color_jitter, style, "tensorflow",
             "Whose formulas to use. With torchvision, one number x stands for the range of 1 - x "
             "to 1 + x, or for hue of -x to x.",
             .choices = "tensorflow|torchvision", .presets = style_presets),
    CHANGE_PARAM(brightness,
                 "Range of what is added, where white is 1; in torchvision's style, of a factor.",
                 -1, 100),
    RANGE_PARAM(color_jitter, gain, nullptr, "Range of the factor on the values.", 0, 100),
    CHANGE_PARAM(contrast, "Range of the factor on the distance from the mean.", 0, 100),
    CHANGE_PARAM(hue, "Range of the hue's shift, as a fraction of 360 degrees.", -1, 1),
    CHANGE_PARAM(saturation, "Range of the factor on the saturation.", 0, 100),
    HR_PARAM(color_jitter, order, "fixed",
             "Order of the changes: as listed here, or random for each sample.",
             .choices = "fixed|random"),
    HR_PARAM(color_jitter, clamp, "each", "After which changes to limit the values to [0, 1].",
             .choices = "each|last|never"),
    HR_PARAM(color_jitter, dtype, "same",
             "Type of the result. float32 avoids the rounding of uint8.",
             .choices = "same|float32"),
    PROBABILITY_PARAM(color_jitter, "1", "Probability of making the changes."),
};

static const char *const change_names[CHANGE_COUNT] = {"brightness", "gain", "contrast", "hue",
                                                       "saturation"};

static hr_status read_tensorflow_range(int64_t change, hr_reals given, double range[2],
                                       hr_error *err)
{
    if (given.count == 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: needs 2 values, not 1; one number needs `style: torchvision`",
                       change_names[change]);
    if (change == BRIGHTNESS && given.items[1] > 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "brightness: is added, so it must be from -1 to 1, not %g; a factor needs "
                       "`style: torchvision`",
                       given.items[1]);
    memcpy(range, given.items, 2 * sizeof *range);
    return HR_OK;
}

static hr_status read_torchvision_range(int64_t change, hr_reals given, double range[2],
                                        hr_error *err)
{
    const double neutral = change == HUE ? 0 : 1, min = change == HUE ? -0.5 : 0;
    range[0] = given.count == 2 ? given.items[0] : HR_MAX(neutral - given.items[0], min);
    range[1] = given.count == 2 ? given.items[1] : neutral + given.items[0];
    if (change == GAIN)
        return hr_fail(err, HR_ERR_CONFIG, "gain: in torchvision's style, use `brightness`");
    if (given.count == 1 && given.items[0] < 0)
        return hr_fail(err, HR_ERR_CONFIG, "%s: one number must not be negative, but is %g",
                       change_names[change], given.items[0]);
    if (range[0] < min || (change == HUE && range[1] > 0.5))
        return hr_fail(err, HR_ERR_CONFIG, "%s: in torchvision's style it must be %s, not %g",
                       change_names[change], change == HUE ? "from -0.5 to 0.5" : "at least 0",
                       range[0] < min ? range[0] : range[1]);
    return HR_OK;
}

static hr_status color_jitter_bind(void *state, hr_binder *binder, hr_error *err)
{
    color_jitter *self = state;
    const bool is_torchvision = self->style == STYLE_TORCHVISION;
    if (is_torchvision && self->clamp != CLAMP_EACH)
        return hr_fail(err, HR_ERR_CONFIG, "clamp: torchvision's style clamps after each change");
    const hr_reals given[CHANGE_COUNT] = {self->brightness, self->gain, self->contrast, self->hue,
                                          self->saturation};
    for (int64_t change = 0; change < CHANGE_COUNT; change++) {
        double *range = self->ranges[change];
        if (given[change].count == 0)
            continue;
        HR_PASS((is_torchvision ? read_torchvision_range
                                : read_tensorflow_range)(change, given[change], range, err));
        HR_PASS(require_range(change_names[change], (hr_reals){range, 2}, err));
        /* torchvision skips a change whose range holds only the neutral amount. */
        if (!is_torchvision || range[0] != range[1] || range[0] != (change == HUE ? 0 : 1))
            self->changes[self->change_count++] = change;
    }
    if (self->change_count == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "changes nothing: give a range for brightness, gain, contrast, hue or "
                       "saturation");
    HR_PASS(bind_color_image(binder, self->field, self->hue.count || self->saturation.count,
                             &self->image, err));
    hr_field image = *binder->field(binder, self->image);
    self->result = image.dtype = self->dtype ? HR_FLOAT32 : image.dtype;
    return binder->output(binder, &image, &self->image, err);
}

/* A plan, and a scale and bias that are not yet applied to it. Changes with no clamp between them
 * combine into one scale and bias, and so into one pass over the pixels. */
typedef struct {
    const image_op *plan;
    scale_bias pending;
} color_state;

static const scale_bias IDENTITY = {1, 0};

static const image_op *apply_pending(color_state image, hr_dtype dtype, bool clamp,
                                     hr_worker *worker)
{
    if (image.pending.gain == 1 && image.pending.bias == 0 && !clamp)
        return append_cast_op(image.plan, dtype, worker);
    scale_bias_params change = {{&image.pending.gain, 1}, {&image.pending.bias, 1}, clamp};
    return append_scale_bias_op(image.plan, dtype, change, worker);
}

static color_state multiply_pending(color_state image, double gain)
{
    return (color_state){image.plan, {image.pending.gain * gain, image.pending.bias * gain}};
}

static color_state apply_color_change(color_state image, int64_t change, double amount, bool clamp,
                                      hr_worker *worker)
{
    switch (change) {
    case BRIGHTNESS: image.pending.bias += amount; break;
    case GAIN: image = multiply_pending(image, amount); break;
    case CONTRAST:
        return (color_state){
            append_contrast_op(image.plan, image.pending, (float)amount, clamp, worker), IDENTITY};
    default:
        image = (color_state){append_rgb_op(apply_pending(image, HR_FLOAT32, false, worker),
                                            change == HUE ? ROTATE_HUE : SCALE_SATURATION,
                                            (float)amount, worker),
                              IDENTITY};
    }
    return clamp ? (color_state){apply_pending(image, HR_FLOAT32, true, worker), IDENTITY} : image;
}

static const image_op *append_torchvision_changes(const color_jitter *self, const image_op *plan,
                                                  const int64_t *changes, int64_t count,
                                                  hr_rng *rng, hr_worker *worker)
{
    static const jitter_kind kinds[CHANGE_COUNT] = {[BRIGHTNESS] = JITTER_BRIGHTNESS,
                                                    [CONTRAST] = JITTER_CONTRAST,
                                                    [HUE] = JITTER_HUE,
                                                    [SATURATION] = JITTER_SATURATION};
    jitter_list list = {.count = (size_t)count};
    for (int64_t i = 0; i < count; i++) {
        list.steps[i].kind = kinds[changes[i]];
        list.steps[i].amount = sample_range(rng, (hr_reals){self->ranges[changes[i]], 2});
    }
    if (plan->dtype != self->result)
        plan = apply_pending((color_state){plan, {1.0 / 255, 0}}, self->result, false, worker);
    return append_jitter_op(plan, &list, worker);
}

static hr_status color_jitter_process(const void *state, hr_sample *sample, hr_error *err)
{
    const color_jitter *self = state;
    hr_rng rng = sample->rng(sample);
    const int64_t count = hr_chance(&rng, self->p) ? self->change_count : 0;
    if (count == 0 && sample->values[self->image].dtype == self->result)
        return HR_OK;
    int64_t changes[CHANGE_COUNT];
    memcpy(changes, self->changes, sizeof changes);
    if (self->order == ORDER_RANDOM)
        hr_shuffle(&rng, changes, self->change_count);

    hr_value *image = &sample->values[self->image];
    hr_worker *worker = sample->worker;
    color_state changed = {.pending = {image->dtype == HR_UINT8 ? 1.0 / 255 : 1, 0}};
    HR_TRY(get_plan(image, &changed.plan, worker, err), err, "%s", self->field);
    if (self->style == STYLE_TORCHVISION)
        return set_plan(
            image, append_torchvision_changes(self, changed.plan, changes, count, &rng, worker),
            err);
    for (int64_t i = 0; i < count; i++) {
        bool clamp = self->clamp == CLAMP_EACH || (self->clamp == CLAMP_LAST && i == count - 1);
        changed = apply_color_change(changed, changes[i],
                                     sample_range(&rng, (hr_reals){self->ranges[changes[i]], 2}),
                                     clamp, worker);
    }
    changed = multiply_pending(changed, self->result == HR_UINT8 ? 255 : 1);
    return set_plan(image, apply_pending(changed, self->result, false, worker), err);
}

HR_DEFINE_STAGE(color_jitter, HR_STAGE_AUGMENT,
                "Changes brightness, gain, contrast, hue and saturation at random.");

/* ---- random_grey ---- */

typedef struct {
    const char *field;
    double p;
    hr_slot image;
} random_grey;

static const hr_param random_grey_params[] = {
    FIELD_PARAM(random_grey),
    PROBABILITY_PARAM(random_grey, "0.2", "Probability of converting to grey."),
};

static hr_status random_grey_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_grey *self = state;
    return bind_color_image(binder, self->field, true, &self->image, err);
}

static hr_status random_grey_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_grey *self = state;
    hr_rng rng = sample->rng(sample);
    if (!hr_chance(&rng, self->p))
        return HR_OK;
    hr_value *image = &sample->values[self->image];
    hr_worker *worker = sample->worker;
    const image_op *plan;
    HR_TRY(get_plan(image, &plan, worker, err), err, "%s", self->field);
    plan = append_rgb_op(append_cast_op(plan, HR_FLOAT32, worker), CONVERT_TO_GREY, 0, worker);
    return set_plan(image, append_cast_op(plan, image->dtype, worker), err);
}

HR_DEFINE_STAGE(random_grey, HR_STAGE_AUGMENT, "Gives all channels the grey value, at random.");
