/* Stages that apply the augmentation operations: a given one, or random ones by a policy. */
#include "../geometry_group.h"
#include "../plan/operations.h"
#include "../tags.h"
#include "stages.h"

/* ---- Shared by the stages ---- */

typedef struct {
    const char *field, *draws;
    sampling sampling;
    const hr_scene *group;
    hr_slot operation_log;
} policy_state;

typedef struct {
    augment_operation op;
    double amount;
} operation_call;

static const hr_param policy_params[] = {
    FIELD_PARAM(policy_state),
    HR_PARAM_NAMED("filter", policy_state, sampling.filter, "nearest",
                   "How rotation, shear and translation sample.", .choices = SAMPLING_CHOICES),
    HR_PARAM_NAMED("fill", policy_state, sampling.fill, "0",
                   "Level with which they pad: one, or one for each channel.", .min = 0, .max = 255,
                   .min_count = 1, .max_count = 3),
    HR_PARAM(policy_state, draws, nullptr,
             "Field to make, with a row for each operation: its number and its amount."),
};

static bool is_geometric(augment_operation op)
{
    return op >= OP_ROTATE;
}

static hr_status bind_policy(policy_state *self, hr_binder *binder, int64_t call_count,
                             bool can_pad, hr_error *err)
{
    HR_PASS(bind_geometry_group(binder, self->field, (hr_extent){0}, &self->group, err));
    const hr_field *image = binder->field(binder, self->group->image);
    if (image->dtype != HR_UINT8 ||
        (get_channel_count(image) != 1 && get_channel_count(image) != 3))
        return hr_fail(
            err, HR_ERR_CONFIG,
            "'%s' is %s %s, but must be uint8 with 1 or 3 channels: normalize afterwards",
            self->field, hr_dtype_name(image->dtype), hr_shape_format(&image->shape).text);
    HR_PASS(require_per_channel(image, "fill", self->sampling.fill, err));
    if (can_pad)
        HR_PASS(require_mask_fill(self->group, err));
    prepare_sampling(&self->sampling);
    return self->draws ? hr_declare(binder, self->draws, HR_FLOAT64, HR_SHAPE(call_count, 2),
                                    &self->operation_log, err)
                       : HR_OK;
}

static affine get_operation_affine(operation_call call, hr_extent image)
{
    switch (call.op) {
    case OP_SHEAR_X: return (affine){1, -call.amount, 0, 0, 1, 0};
    case OP_SHEAR_Y: return (affine){1, 0, 0, -call.amount, 1, 0};
    case OP_TRANSLATE_X: return (affine){1, 0, -call.amount, 0, 1, 0};
    case OP_TRANSLATE_Y: return (affine){1, 0, 0, 0, 1, -call.amount};
    default: return make_centre_rotation(image, call.amount * M_PI / 180);
    }
}

static hr_status apply_operation(const policy_state *self, hr_sample *sample, operation_call call,
                                 hr_error *err)
{
    if (call.op == OP_IDENTITY)
        return HR_OK;
    hr_value *image = &sample->values[self->group->image];
    if (is_geometric(call.op)) {
        affine map = get_operation_affine(call, hr_image_extent(&image->shape));
        return transform_group(self->group, sample, map, &self->sampling, err);
    }
    hr_worker *worker = sample->worker;
    const image_op *plan;
    HR_TRY(get_plan(image, &plan, worker, err), err, "%s", self->field);
    switch (call.op) {
    case OP_COLOR: return set_plan(image, append_color_op(plan, (float)call.amount, worker), err);
    case OP_SHARPNESS:
        return set_plan(image, append_sharpness_op(plan, (float)call.amount, worker), err);
    default: return set_plan(image, append_level_map_op(plan, call.op, call.amount, worker), err);
    }
}

static hr_status apply_operations(const policy_state *self, hr_sample *sample,
                                  const operation_call *calls, int64_t count, hr_error *err)
{
    for (int64_t i = 0; i < count; i++)
        HR_PASS(apply_operation(self, sample, calls[i], err));
    if (!self->draws)
        return HR_OK;
    double *operation_log = hr_emit(sample, self->operation_log, HR_FLOAT64, HR_SHAPE(count, 2));
    HR_NEED(operation_log, err);
    for (int64_t i = 0; i < count; i++) {
        operation_log[2 * i] = calls[i].op;
        operation_log[2 * i + 1] = calls[i].amount;
    }
    return HR_OK;
}

/* ---- image_operation ---- */

typedef struct {
    policy_state shared;
    hr_choice op;
    double amount, p;
} image_operation;

static const hr_param image_operation_params[] = {
    HR_PARAM(image_operation, op, nullptr, "The operation.", .choices = OPERATION_CHOICES,
             .flags = HR_REQUIRED),
    HR_PARAM(image_operation, amount, nullptr,
             "Its bits, level, factor, degrees or pixels, for one that takes any."),
    PROBABILITY_PARAM(image_operation, "1", "Probability of applying it."),
    HR_PARAM_INCLUDE(image_operation, shared, policy_params, nullptr),
};

static hr_status check_amount(augment_operation op, double amount, hr_error *err)
{
    static const double ranges[OP_COUNT][2] = {
        [OP_POSTERIZE] = {0, 8},    [OP_SOLARIZE] = {0, 256},       [OP_SOLARIZE_ADD] = {0, 255},
        [OP_BRIGHTNESS] = {0, 256}, [OP_CONTRAST] = {0, 256},       [OP_COLOR] = {0, 256},
        [OP_SHARPNESS] = {0, 256},  [OP_ROTATE] = {-360, 360},      [OP_SHEAR_X] = {-1, 1},
        [OP_SHEAR_Y] = {-1, 1},     [OP_TRANSLATE_X] = {-1e6, 1e6}, [OP_TRANSLATE_Y] = {-1e6, 1e6},
    };
    if (op < OP_POSTERIZE)
        return isnan(amount) ? HR_OK : hr_fail(err, HR_ERR_CONFIG, "this op takes no amount");
    if (!(amount >= ranges[op][0] && amount <= ranges[op][1]))
        return hr_fail(err, HR_ERR_CONFIG, "this op needs an amount from %g to %g", ranges[op][0],
                       ranges[op][1]);
    return HR_OK;
}

static hr_status image_operation_bind(void *state, hr_binder *binder, hr_error *err)
{
    image_operation *self = state;
    HR_PASS(check_amount(self->op, self->amount, err));
    return bind_policy(&self->shared, binder, 1, is_geometric(self->op), err);
}

static hr_status image_operation_process(const void *state, hr_sample *sample, hr_error *err)
{
    const image_operation *self = state;
    hr_rng rng = sample->rng(sample);
    operation_call call = {OP_IDENTITY};
    if (hr_chance(&rng, self->p))
        call = (operation_call){self->op, isnan(self->amount) ? 0 : self->amount};
    return apply_operations(&self->shared, sample, &call, 1, err);
}

HR_DEFINE_STAGE(image_operation, HR_STAGE_AUGMENT,
                "Applies one of RandAugment's operations, as given.");

/* ---- rand_augment ---- */

constexpr int MAX_LAYERS = 16;
constexpr int MAX_MAGNITUDE = 10;

typedef struct {
    policy_state shared;
    int64_t layers;
    double magnitude, magnitude_std, p;
    hr_texts ops;

    augment_operation *choices;
    int64_t choice_count;
} rand_augment;

static const hr_param rand_augment_params[] = {
    HR_PARAM(rand_augment, magnitude, "9", "Strength of the operations.", .min = 0,
             .max = MAX_MAGNITUDE),
    HR_PARAM(rand_augment, magnitude_std, "0.5", "Noise that is added to it for each operation.",
             .min = 0, .max = 100),
    HR_PARAM(rand_augment, layers, "2", "Number of operations to choose.", .min = 1,
             .max = MAX_LAYERS),
    PROBABILITY_PARAM(rand_augment, "0.5", "Probability of applying each."),
    HR_PARAM(rand_augment, ops, nullptr, "Operations to choose from. By default all but identity.",
             .choices = OPERATION_CHOICES, .min_count = 1),
    HR_PARAM_INCLUDE(rand_augment, shared, policy_params, "{filter: bicubic, fill: 128}"),
};

static hr_status rand_augment_bind(void *state, hr_binder *binder, hr_error *err)
{
    rand_augment *self = state;
    self->choice_count = self->ops.count ? (int64_t)self->ops.count : OP_COUNT - 1;
    self->choices = binder->alloc(binder, (size_t)self->choice_count * sizeof *self->choices);
    HR_NEED(self->choices, err);
    for (int64_t i = 0; i < self->choice_count; i++)
        self->choices[i] =
            self->ops.count ? find_choice(OPERATION_CHOICES, self->ops.items[i]) : (hr_choice)i + 1;
    bool can_pad = false;
    for (int64_t i = 0; i < self->choice_count; i++)
        can_pad |= is_geometric(self->choices[i]);
    return bind_policy(&self->shared, binder, self->layers, can_pad, err);
}

/* timm's "increasing" set: every operation grows stronger from 0 to 1. */
static double get_increasing_amount(augment_operation op, double strength, double sign,
                                    hr_extent image)
{
    switch (op) {
    case OP_POSTERIZE: return 4 - floor(4 * strength);
    case OP_SOLARIZE: return 256 - floor(256 * strength);
    case OP_SOLARIZE_ADD: return floor(110 * strength);
    case OP_BRIGHTNESS:
    case OP_CONTRAST:
    case OP_COLOR:
    case OP_SHARPNESS: return 1 + sign * 0.9 * strength;
    case OP_ROTATE: return sign * 30 * strength;
    case OP_SHEAR_X:
    case OP_SHEAR_Y: return sign * 0.3 * strength;
    case OP_TRANSLATE_X: return sign * 0.45 * strength * (double)image.width;
    case OP_TRANSLATE_Y: return sign * 0.45 * strength * (double)image.height;
    default: return 0;
    }
}

static hr_status rand_augment_process(const void *state, hr_sample *sample, hr_error *err)
{
    const rand_augment *self = state;
    hr_extent image = hr_image_extent(&sample->values[self->shared.group->image].shape);
    hr_rng rng = sample->rng(sample);
    operation_call calls[MAX_LAYERS] = {0};
    for (int64_t i = 0; i < self->layers; i++) {
        if (!hr_chance(&rng, self->p))
            continue;
        augment_operation op = self->choices[hr_integer(&rng, 0, self->choice_count - 1)];
        double magnitude = self->magnitude + self->magnitude_std * hr_normal(&rng);
        double strength = fmin(fmax(magnitude / MAX_MAGNITUDE, 0), 1);
        double sign = hr_chance(&rng, 0.5) ? -1 : 1;
        calls[i] = (operation_call){op, get_increasing_amount(op, strength, sign, image)};
    }
    return apply_operations(&self->shared, sample, calls, self->layers, err);
}

HR_DEFINE_STAGE(rand_augment, HR_STAGE_AUGMENT,
                "RandAugment, with timm's increasing set of operations.");

/* ---- trivial_augment ---- */

typedef struct {
    policy_state shared;
    int64_t bins;
} trivial_augment;

static const hr_param trivial_augment_params[] = {
    HR_PARAM(trivial_augment, bins, "31", "Evenly spaced strengths to choose from.", .min = 2,
             .max = 1 << 16),
    HR_PARAM_INCLUDE(trivial_augment, shared, policy_params, nullptr),
};

static hr_status trivial_augment_bind(void *state, hr_binder *binder, hr_error *err)
{
    return bind_policy(&((trivial_augment *)state)->shared, binder, 1, true, err);
}

static double get_wide_amount(augment_operation op, double strength, double sign)
{
    switch (op) {
    case OP_POSTERIZE: return 8 - rint(6 * strength);
    case OP_SOLARIZE: return 255 * (1 - strength);
    case OP_BRIGHTNESS:
    case OP_CONTRAST:
    case OP_COLOR:
    case OP_SHARPNESS: return 1 + sign * 0.99 * strength;
    case OP_ROTATE: return sign * 135 * strength;
    case OP_SHEAR_X:
    case OP_SHEAR_Y: return sign * 0.99 * strength;
    case OP_TRANSLATE_X:
    case OP_TRANSLATE_Y: return sign * floor(32 * strength);
    default: return 0;
    }
}

static hr_status trivial_augment_process(const void *state, hr_sample *sample, hr_error *err)
{
    const trivial_augment *self = state;
    hr_rng rng = sample->rng(sample);
    augment_operation op;
    do
        op = (augment_operation)hr_integer(&rng, 0, OP_COUNT - 1);
    while (op == OP_INVERT || op == OP_SOLARIZE_ADD);
    double strength = (double)hr_integer(&rng, 0, self->bins - 1) / (double)(self->bins - 1);
    operation_call call = {op, get_wide_amount(op, strength, hr_chance(&rng, 0.5) ? -1 : 1)};
    return apply_operations(&self->shared, sample, &call, 1, err);
}

HR_DEFINE_STAGE(trivial_augment, HR_STAGE_AUGMENT,
                "TrivialAugmentWide, as in torchvision: one operation at any strength.");
