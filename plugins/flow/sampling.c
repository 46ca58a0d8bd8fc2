#include "sampling.h"

static constexpr int MAX_ATTEMPTS = 50;

/* ---- Parameters ---- */

enum : hr_choice { NONE, UNIFORM, GAUSSIAN, BERNOULLI, UNIFORM_BERNOULLI, GAUSSIAN_BERNOULLI };

static const hr_param distribution_params[] = {
    HR_PARAM(distribution, rand_type, nullptr, "The distribution; `none` switches the change off.",
             .choices = "none|uniform|gaussian|bernoulli|uniform_bernoulli|gaussian_bernoulli"),
    HR_PARAM(distribution, exp, "false", "The value is e to the power of the sample."),
    HR_PARAM(distribution, mean, nullptr, "Mean of the distribution. By default the neutral value.",
             .min = -100, .max = 100),
    HR_PARAM(distribution, spread, nullptr,
             "Half the range, or the standard deviation. By default 0.", .min = 0, .max = 100),
    HR_PARAM(distribution, prob, "1", "Probability of a change, for the types with `bernoulli`.",
             .min = 0, .max = 1),
};

static const hr_param schedule_params[] = {
    HR_PARAM(schedule, half_life, nullptr,
             "Batches until the factor is halfway to its final value."),
    HR_PARAM(schedule, initial_coeff, "1", "Factor of each spread at first.", .min = 0, .max = 100),
    HR_PARAM(schedule, final_coeff, "1", "Factor of each spread in the end.", .min = 0, .max = 100),
};

#define CHANGE(member, help)                                                                       \
    HR_PARAM_GROUP(image_distributions, member, distribution_params, nullptr, help)

static const hr_param image_params[] = {
    CHANGE(translate, "Shift along each axis, as a fraction of the crop."),
    CHANGE(rotate, "Angle, in radians."),
    CHANGE(zoom, "Magnification."),
    CHANGE(squeeze, "Multiplies the horizontal zoom, and divides the vertical zoom."),
    CHANGE(gamma, "Exponent of each value."),
    CHANGE(brightness, "Offset of each value, on the scale of 0 to 1."),
    CHANGE(contrast, "Factor of the distance from middle grey."),
    CHANGE(color, "Factor of each channel."),
    CHANGE(noise, "Standard deviation of Gaussian noise, on the scale of 0 to 1."),
    CHANGE(lmult_pow, "Eigen colour: exponent of the colour vector's length."),
    CHANGE(lmult_mult, "Eigen colour: factor of that length."),
    CHANGE(lmult_add, "Eigen colour: offset of that length."),
    CHANGE(sat_pow, "Eigen colour: exponent of the saturation."),
    CHANGE(sat_mult, "Eigen colour: factor of the saturation."),
    CHANGE(sat_add, "Eigen colour: offset of the saturation."),
    CHANGE(col_pow, "Eigen colour: exponent along each chroma axis."),
    CHANGE(col_mult, "Eigen colour: factor along each chroma axis."),
    CHANGE(col_add, "Eigen colour: offset along each chroma axis."),
    CHANGE(ladd_pow, "Eigen colour: exponent along the luminance axis."),
    CHANGE(ladd_mult, "Eigen colour: factor along the luminance axis."),
    CHANGE(ladd_add, "Eigen colour: offset along the luminance axis."),
    CHANGE(col_rotate, "Eigen colour: rotation of the chroma plane, in radians."),
    HR_PARAM_GROUP(image_distributions, schedule, schedule_params, nullptr,
                   "How the spreads grow."),
};

#define UNIFORM_YAML "{rand_type: uniform_bernoulli, "
#define GAUSSIAN_YAML "{rand_type: gaussian_bernoulli, "
/* clang-format off */
#define CHAIRS_IMAGE_A \
    "translate: " UNIFORM_YAML "spread: 0.4}, " \
    "rotate: " UNIFORM_YAML "spread: 0.4}, " \
    "zoom: " UNIFORM_YAML "exp: true, mean: 0.2, spread: 0.4}, " \
    "squeeze: " UNIFORM_YAML "exp: true, spread: 0.3}, " \
    "noise: " UNIFORM_YAML "mean: 0.03, spread: 0.03}"
#define CHAIRS_IMAGE_B \
    "translate: " GAUSSIAN_YAML "spread: 0.03}, " \
    "rotate: " GAUSSIAN_YAML "spread: 0.03}, " \
    "zoom: " GAUSSIAN_YAML "exp: true, spread: 0.03}, " \
    "gamma: " GAUSSIAN_YAML "exp: true, spread: 0.02}, " \
    "brightness: " GAUSSIAN_YAML "spread: 0.02}, " \
    "contrast: " GAUSSIAN_YAML "exp: true, spread: 0.02}, " \
    "color: " GAUSSIAN_YAML "exp: true, spread: 0.02}, " \
    "schedule: {half_life: 50000, initial_coeff: 0.5, final_coeff: 1}"
#define CAFFE_EIGEN_COLOR \
    "lmult_pow: " UNIFORM_YAML "exp: true, mean: -0.2, spread: 0.4}, " \
    "lmult_mult: " UNIFORM_YAML "exp: true, spread: 0.4}, " \
    "lmult_add: " UNIFORM_YAML "spread: 0.03}, " \
    "sat_pow: " UNIFORM_YAML "exp: true, spread: 0.4}, " \
    "sat_mult: " UNIFORM_YAML "exp: true, mean: -0.3, spread: 0.5}, " \
    "sat_add: " UNIFORM_YAML "spread: 0.03}, " \
    "col_pow: " GAUSSIAN_YAML "exp: true, spread: 0.4}, " \
    "col_mult: " GAUSSIAN_YAML "exp: true, spread: 0.2}, " \
    "col_add: " GAUSSIAN_YAML "spread: 0.02}, " \
    "ladd_pow: " GAUSSIAN_YAML "exp: true, spread: 0.4}, " \
    "ladd_mult: " GAUSSIAN_YAML "exp: true, spread: 0.4}, " \
    "ladd_add: " GAUSSIAN_YAML "spread: 0.04}, " \
    "col_rotate: " UNIFORM_YAML "spread: 1}"
/* clang-format on */

static const char *const presets[] = {
    "{image_a: {" CHAIRS_IMAGE_A "}, image_b: {" CHAIRS_IMAGE_B "}}",
    nullptr,
    "{image_a: {" CHAIRS_IMAGE_A ", " CAFFE_EIGEN_COLOR "}, image_b: {" CHAIRS_IMAGE_B "}}",
};

enum : hr_choice { TRANSFORM_ADD, TRANSFORM_MULTIPLY };
enum : hr_choice { SQUEEZE_ASPECT, SQUEEZE_ZOOM };

const hr_param pair_distributions_params[] = {
    HR_PARAM(pair_distributions, preset, "flying_chairs",
             "Defaults of `image_a` and `image_b`. `caffe` adds Caffe's eigen colour stage.",
             .choices = "flying_chairs|none|caffe", .presets = presets),
    HR_PARAM_GROUP(pair_distributions, image_a, image_params, nullptr,
                   "Random changes to both images."),
    HR_PARAM_GROUP(pair_distributions, image_b, image_params, nullptr,
                   "Additional changes to the second image."),
    HR_PARAM(pair_distributions, start_step, "0",
             "Batches that the schedules count as already done.", .min = 0, .max = 1e15),
    HR_PARAM(pair_distributions, image_b_transform, "add",
             "How B's shift and angle combine with A's: as in Caffe, or in the TensorFlow port.",
             .choices = "add|multiply"),
    HR_PARAM(pair_distributions, squeeze_mode, "aspect",
             "`squeeze` changes the aspect ratio as in Caffe, or zooms as in the TensorFlow port.",
             .choices = "aspect|zoom"),
};

static hr_status check_image(const image_distributions *distributions, hr_error *err)
{
    for (const hr_param *p = image_params; p->members.items == distribution_params; p++) {
        const distribution *d = (const void *)((const char *)distributions + p->offset);
        if (d->rand_type < 0 && (!isnan(d->mean) || !isnan(d->spread) || d->exp || d->prob != 1))
            return hr_fail(err, HR_ERR_CONFIG, "%s: needs a `rand_type`", p->name);
    }
    const schedule *s = &distributions->schedule;
    if (s->half_life <= 0 || (isnan(s->half_life) && s->initial_coeff != s->final_coeff))
        return hr_fail(err, HR_ERR_CONFIG, "schedule: needs a `half_life` above 0");
    return HR_OK;
}

hr_status check_distributions(const pair_distributions *distributions, hr_error *err)
{
    HR_TRY(check_image(&distributions->image_a, err), err, "image_a");
    HR_TRY(check_image(&distributions->image_b, err), err, "image_b");
    return HR_OK;
}

/* ---- Scalars ---- */

typedef struct {
    hr_rng *rng;
    double discount; /* multiplies every spread */
} sampler;

static double compute_discount(const schedule *s, double step)
{
    double progress = isnan(s->half_life) ? 0 : 2 / (1 + exp(-1.0986 * step / s->half_life)) - 1;
    return s->initial_coeff + (s->final_coeff - s->initial_coeff) * progress;
}

static double sample_value(sampler context, const distribution *d, double neutral)
{
    if (d->rand_type <= NONE)
        return neutral;
    if (d->rand_type == BERNOULLI)
        return hr_chance(context.rng, d->prob);
    if (d->rand_type > BERNOULLI && !hr_chance(context.rng, d->prob))
        return neutral;
    bool uniform = d->rand_type == UNIFORM || d->rand_type == UNIFORM_BERNOULLI;
    double unit = uniform ? hr_uniform(context.rng, -1, 1) : hr_normal(context.rng);
    double mean = !isnan(d->mean) ? d->mean : d->exp ? 0 : neutral;
    double value = isnan(d->spread) ? mean : mean + d->spread * context.discount * unit;
    return d->exp ? exp(value) : value;
}

static double sample_term(sampler context, const distribution *d)
{
    return sample_value(context, d, 0);
}

static double sample_factor(sampler context, const distribution *d)
{
    return sample_value(context, d, 1);
}

/* ---- Geometry ---- */

typedef struct {
    double dx, dy, angle, zoom_x, zoom_y;
} pose;

static affine compute_matrix(pose p, dimensions source, dimensions crop)
{
    double c = cos(p.angle), s = sin(p.angle), w = (double)crop.width, h = (double)crop.height;
    affine m = {{c / p.zoom_x, s / p.zoom_y}, {-s / p.zoom_x, c / p.zoom_y}};
    point center = transform_vector(&m, (point){w / 2, h / 2});
    m.origin = (point){p.dx * w / p.zoom_x + (double)source.width / 2 - center.x,
                       p.dy * h / p.zoom_y + (double)source.height / 2 - center.y};
    return m;
}

static bool is_crop_inside(pose p, dimensions source, dimensions crop)
{
    if (!(p.zoom_x > 0 && p.zoom_y > 0 && isfinite(p.zoom_x * p.zoom_y)))
        return false;
    affine m = compute_matrix(p, source, crop);
    for (int corner = 0; corner < 4; corner++) {
        point position = transform_point(&m, (point){corner & 1 ? (double)crop.width - 1 : 0,
                                                     corner & 2 ? (double)crop.height - 1 : 0});
        if (!(position.x >= 0 && position.x < (double)source.width - 1 && position.y >= 0 &&
              position.y < (double)source.height - 1))
            return false;
    }
    return true;
}

/* How an image's sampled geometry combines with the pose that it inherits. */
typedef struct {
    bool multiplies_shift, multiplies_angle, squeeze_zooms;
} pose_rules;

static double combine_terms(double inherited, double sampled, bool multiplies)
{
    return multiplies ? inherited * sampled : inherited + sampled;
}

/* Updates `p` with the first attempt that keeps the crop inside the source. If none does, returns
 * false and leaves `p` unchanged. */
static bool sample_pose(pose *p, const image_distributions *config, pose_rules rules,
                        sampler context, dimensions source, dimensions crop)
{
    if (config->translate.rand_type <= NONE && config->rotate.rand_type <= NONE &&
        config->zoom.rand_type <= NONE && config->squeeze.rand_type <= NONE)
        return true;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        pose candidate = *p;
        candidate.dx =
            combine_terms(p->dx, sample_term(context, &config->translate), rules.multiplies_shift);
        candidate.dy =
            combine_terms(p->dy, sample_term(context, &config->translate), rules.multiplies_shift);
        candidate.angle =
            combine_terms(p->angle, sample_term(context, &config->rotate), rules.multiplies_angle);
        double zoom = sample_factor(context, &config->zoom);
        double squeeze = sample_factor(context, &config->squeeze);
        candidate.zoom_x *= zoom * squeeze;
        candidate.zoom_y *= rules.squeeze_zooms ? zoom * squeeze : zoom / squeeze;
        if (is_crop_inside(candidate, source, crop)) {
            *p = candidate;
            return true;
        }
    }
    return false;
}

/* ---- Colour and noise ---- */

static void sample_color_and_noise(augmentation_params *t, const image_distributions *config,
                                   sampler context)
{
    color_params *c = &t->color_params;
    c->gamma *= (float)sample_factor(context, &config->gamma);
    c->brightness += (float)sample_term(context, &config->brightness);
    c->contrast *= (float)sample_factor(context, &config->contrast);
    t->has_color_change = c->gamma != 1 || c->brightness != 0 || c->contrast != 1;
    for (int channel = 0; channel < 3; channel++) {
        c->color[channel] *= (float)sample_factor(context, &config->color);
        t->has_color_change |= c->color[channel] != 1;
    }
    t->sigma += (float)sample_term(context, &config->noise);
    for (int word = 0; t->sigma > 0 && word < 4; word++)
        for (int lane = 0; lane < NOISE_LANES; lane++)
            t->noise.word[word][lane] = (uint32_t)context.rng->bits(context.rng);
}

static void sample_curve(color_curve *curve, const distribution *exponent,
                         const distribution *factor, const distribution *offset, sampler context)
{
    curve->exponent *= (float)sample_factor(context, exponent);
    curve->factor *= (float)sample_factor(context, factor);
    curve->offset += (float)sample_term(context, offset);
}

static void sample_eigen_color(eigen_coefficients *c, const image_distributions *config,
                               sampler context)
{
    sample_curve(&c->length, &config->lmult_pow, &config->lmult_mult, &config->lmult_add, context);
    sample_curve(&c->saturation, &config->sat_pow, &config->sat_mult, &config->sat_add, context);
    sample_curve(&c->axes[0], &config->ladd_pow, &config->ladd_mult, &config->ladd_add, context);
    for (int axis = 1; axis < 3; axis++)
        sample_curve(&c->axes[axis], &config->col_pow, &config->col_mult, &config->col_add,
                     context);
    c->angle += (float)sample_term(context, &config->col_rotate);
}

void sample_augmentations(const pair_distributions *distributions, int64_t step, dimensions source,
                          dimensions crop, hr_rng *rng, augmentation_params augmentations[2],
                          bool used_fallback[2])
{
    const image_distributions *images[2] = {&distributions->image_a, &distributions->image_b};
    sampler context[2];
    pose poses[2], accumulated = {.zoom_x = 1, .zoom_y = 1};
    /* Geometry is sampled first, so that colour and noise parameters cannot change the flow. */
    for (int i = 0; i < 2; i++) {
        double batches = (double)step + (double)distributions->start_step;
        context[i] = (sampler){rng, compute_discount(&images[i]->schedule, batches)};
        /* The port multiplies only by coefficients that A has sampled. */
        bool multiplies =
            i == 1 && distributions->image_b_transform == TRANSFORM_MULTIPLY && !used_fallback[0];
        pose_rules rules = {multiplies && distributions->image_a.translate.rand_type > NONE,
                            multiplies && distributions->image_a.rotate.rand_type > NONE,
                            distributions->squeeze_mode == SQUEEZE_ZOOM};
        used_fallback[i] = !sample_pose(&accumulated, images[i], rules, context[i], source, crop);
        poses[i] = accumulated;
    }
    augmentation_params inherited = {
        .color_params = {.gamma = 1, .contrast = 1, .color = {1, 1, 1}}};
    for (int i = 0; i < 2; i++) {
        sample_color_and_noise(&inherited, images[i], context[i]);
        augmentations[i] = inherited;
        augmentations[i].to_source = compute_matrix(poses[i], source, crop);
    }
    /* Eigen colour comes last, so that enabling it changes no other random value. */
    eigen_coefficients coefficients = neutral_eigen_coefficients;
    for (int i = 0; i < 2; i++) {
        sample_eigen_color(&coefficients, images[i], context[i]);
        augmentations[i].eigen.coefficients = coefficients;
        augmentations[i].has_eigen_color = !is_neutral_eigen_color(&coefficients);
    }
}
