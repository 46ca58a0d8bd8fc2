/* The stages random_affine and random_perspective, which draw as torchvision's transforms do. */
#include "../plan/projection.h"
#include "fill.h"
#include "stages.h"

/* ---- What both share ---- */

typedef struct {
    const char *field, *matrix;
    hr_choice filter;
    hr_reals fill;
    const hr_scene *group;
    hr_slot matrix_slot;
} warp_options;

static const hr_param warp_params[] = {
    FIELD_PARAM(warp_options),
    HR_PARAM(warp_options, filter, "bilinear", "Interpolation, as in Pillow's Image.transform.",
             .choices = "bilinear|nearest"),
    FILL_PARAM(warp_options, "black"),
    HR_PARAM(warp_options, matrix, nullptr,
             "Field to make: float64 [3, 3], which maps the input's (x, y, 1) to the result's."),
};

static hr_filter get_filter(const warp_options *self)
{
    return self->filter == 0 ? HR_FILTER_BILINEAR : HR_FILTER_NEAREST;
}

static hr_status bind_warp(warp_options *self, hr_binder *binder, hr_extent size, hr_error *err)
{
    HR_PASS(bind_geometry_group(binder, self->field, size, &self->group, err));
    HR_PASS(require_resizable(self->group, get_filter(self), err));
    HR_PASS(bind_fill(binder, self->group, 0, &self->fill, err));
    return self->matrix ? hr_declare(binder, self->matrix, HR_FLOAT64, HR_SHAPE(3, 3),
                                     &self->matrix_slot, err)
                        : HR_OK;
}

static const image_op *append_member_warp(const image_op *plan, const double *mask_fill,
                                          const void *user, hr_worker *worker)
{
    projection_options options = *(const projection_options *)user;
    if (mask_fill) {
        options.filter = HR_FILTER_NEAREST;
        options.fill = (hr_reals){mask_fill, 1};
    }
    return append_projection_op(plan, options, worker);
}

static const projective IDENTITY = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

static bool is_identity(const projective *map)
{
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            if (map->m[row][column] != IDENTITY.m[row][column])
                return false;
    return true;
}

static hr_status apply_warp(const warp_options *self, hr_sample *sample, projective forward,
                            hr_extent input, hr_extent size, hr_error *err)
{
    if (self->matrix) {
        double *matrix = hr_emit(sample, self->matrix_slot, HR_FLOAT64, HR_SHAPE(3, 3));
        HR_NEED(matrix, err);
        memcpy(matrix, forward.m, sizeof forward.m);
    }
    if (is_identity(&forward) && size.height == input.height && size.width == input.width)
        return HR_OK;
    const projection_options options = {invert_projective(forward), size, get_filter(self),
                                        self->fill};
    return project_group(self->group, sample, forward, size, append_member_warp, &options, err);
}

/* ---- random_affine ---- */

typedef struct {
    warp_options warp;
    hr_reals degrees, translate, scale, shear;
    hr_ints size;
    double p;
} random_affine;

static const hr_param random_affine_params[] = {
    HR_PARAM_INCLUDE(random_affine, warp, warp_params, nullptr),
    HR_PARAM(random_affine, degrees, "0",
             "Range of the clockwise angle. One number d means [-d, d].", .min = -360, .max = 360,
             .min_count = 1, .max_count = 2),
    HR_PARAM(random_affine, translate, "0",
             "Largest shift, as a fraction of the result's sides: one number, or [x, y].", .min = 0,
             .max = 1, .min_count = 1, .max_count = 2),
    RANGE_PARAM(random_affine, scale, "[1, 1]", "Range of the scale factor.", 0.001, 1000),
    HR_PARAM(random_affine, shear, "0",
             "Range of the angle of shear along x, then optionally along y. One number d means "
             "[-d, d] along x.",
             .min = -89, .max = 89, .min_count = 1, .max_count = 4),
    SIZE_PARAM(random_affine,
               "Side, or [height, width], of the result, which has the input's centre. By default "
               "the input's.",
               0),
    PROBABILITY_PARAM(random_affine, "1", "Probability of warping."),
};

/* Expands one number to a symmetric range, and checks each range of `ranges`. */
static hr_status expand_ranges(hr_binder *binder, const char *parameter, hr_reals *ranges,
                               hr_error *err)
{
    if (ranges->count == 3)
        return hr_fail(err, HR_ERR_CONFIG, "%s has 3 numbers, but takes 1, 2 or 4", parameter);
    if (ranges->count == 1) {
        double *range = binder->alloc(binder, 2 * sizeof *range);
        HR_NEED(range, err);
        range[0] = -fabs(ranges->items[0]);
        range[1] = fabs(ranges->items[0]);
        *ranges = (hr_reals){range, 2};
    }
    for (size_t i = 0; i < ranges->count; i += 2)
        HR_PASS(require_range(parameter, (hr_reals){ranges->items + i, 2}, err));
    return HR_OK;
}

static hr_status random_affine_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_affine *self = state;
    HR_PASS(expand_ranges(binder, "degrees", &self->degrees, err));
    HR_PASS(expand_ranges(binder, "shear", &self->shear, err));
    HR_PASS(require_range("scale", self->scale, err));
    return bind_warp(&self->warp, binder, get_size_extent(self->size, 0), err);
}

static projective make_translation(double x, double y)
{
    return make_projective((affine){1, 0, x, 0, 1, y});
}

static double draw_radians(hr_rng *rng, const double *degrees)
{
    return hr_uniform(rng, degrees[0], degrees[1]) * M_PI / 180;
}

/* Returns a map about the origin, for a result of `size`. */
static projective draw_affine(const random_affine *self, hr_rng *rng, hr_extent size)
{
    const double angle = draw_radians(rng, self->degrees.items);
    const double max_x = self->translate.items[0] * (double)size.width;
    const double max_y = self->translate.items[self->translate.count - 1] * (double)size.height;
    const double x = rint(hr_uniform(rng, -max_x, max_x)), y = rint(hr_uniform(rng, -max_y, max_y));
    const double scale = sample_range(rng, self->scale);
    const double shear_x = draw_radians(rng, self->shear.items);
    const double shear_y = self->shear.count == 4 ? draw_radians(rng, self->shear.items + 2) : 0;
    const double a = cos(angle - shear_y) / cos(shear_y), c = sin(angle - shear_y) / cos(shear_y);
    return make_projective((affine){scale * a, scale * (-a * tan(shear_x) - sin(angle)), x,
                                    scale * c, scale * (-c * tan(shear_x) + cos(angle)), y});
}

static hr_status random_affine_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_affine *self = state;
    hr_extent input;
    HR_PASS(get_group_extent(self->warp.group, sample, &input, err));
    hr_extent size = self->size.count ? get_size_extent(self->size, 0) : input;
    size.frames = input.frames;
    hr_rng rng = sample->rng(sample);
    const projective drawn = hr_chance(&rng, self->p) ? draw_affine(self, &rng, size) : IDENTITY;

    /* The centre moves by whole pixels, so that a scale of 1 does not blur. */
    const double x = (double)input.width / 2, y = (double)input.height / 2;
    const projective to_result =
        make_translation(x + floor((double)(size.width - input.width) / 2),
                         y + floor((double)(size.height - input.height) / 2));
    const projective forward =
        compose_projective(to_result, compose_projective(drawn, make_translation(-x, -y)));
    return apply_warp(&self->warp, sample, forward, input, size, err);
}

HR_DEFINE_STAGE(random_affine, HR_STAGE_AUGMENT,
                "Rotates, shifts, scales and shears at random, as torchvision's RandomAffine.");

/* ---- random_perspective ---- */

typedef struct {
    warp_options warp;
    double distortion_scale, p;
} random_perspective;

static const hr_param random_perspective_params[] = {
    HR_PARAM_INCLUDE(random_perspective, warp, warp_params, nullptr),
    HR_PARAM(random_perspective, distortion_scale, "0.5",
             "How far each corner may move inwards, as a fraction of half of each side.", .min = 0,
             .max = 1),
    PROBABILITY_PARAM(random_perspective, "0.5", "Probability of warping."),
};

static hr_status random_perspective_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_perspective *self = state;
    return bind_warp(&self->warp, binder, (hr_extent){}, err);
}

/* Maps the unit square's corners, clockwise from the top left, to those in `x` and `y`, by
 * Heckbert's closed form. */
static projective map_unit_square(const double x[4], const double y[4])
{
    const double sum_x = x[0] - x[1] + x[2] - x[3], sum_y = y[0] - y[1] + y[2] - y[3];
    const double determinant = (x[1] - x[2]) * (y[3] - y[2]) - (x[3] - x[2]) * (y[1] - y[2]);
    const double g = (sum_x * (y[3] - y[2]) - sum_y * (x[3] - x[2])) / determinant;
    const double h = (sum_y * (x[1] - x[2]) - sum_x * (y[1] - y[2])) / determinant;
    return (projective){{{x[1] - x[0] + g * x[1], x[3] - x[0] + h * x[3], x[0]},
                         {y[1] - y[0] + g * y[1], y[3] - y[0] + h * y[3], y[0]},
                         {g, h, 1}}};
}

/* Returns whether `map` is invertible, does not mirror, and leaves an image of `size` in front of
 * the horizon. */
static bool is_regular(const projective *map, hr_extent size)
{
    const double right = map->m[2][0] * (double)size.width;
    const double bottom = map->m[2][1] * (double)size.height;
    const double determinant = get_determinant(map);
    return isfinite(determinant) && determinant > 0x1p-30 &&
           fmin(right, 0) + fmin(bottom, 0) + map->m[2][2] > 0x1p-20;
}

/* Corners that are not convex would fold the image, so they are drawn again. */
static projective draw_perspective(double distortion_scale, hr_rng *rng, hr_extent size)
{
    constexpr int max_attempt_count = 16;
    const int64_t right = size.width - 1, bottom = size.height - 1;
    const int64_t half_width = size.width / 2, half_height = size.height / 2;
    const int64_t max_x = (int64_t)(distortion_scale * (double)half_width);
    const int64_t max_y = (int64_t)(distortion_scale * (double)half_height);
    for (int attempt = 0; attempt < max_attempt_count && right > 0 && bottom > 0; attempt++) {
        double x[4], y[4];
        for (int corner = 0; corner < 4; corner++) {
            const int64_t inset_x = hr_integer(rng, 0, max_x), inset_y = hr_integer(rng, 0, max_y);
            x[corner] = (double)(corner == 1 || corner == 2 ? right - inset_x : inset_x);
            y[corner] = (double)(corner >= 2 ? bottom - inset_y : inset_y);
        }
        projective map = map_unit_square(x, y);
        for (int row = 0; row < 3; row++) {
            map.m[row][0] /= (double)right;
            map.m[row][1] /= (double)bottom;
        }
        if (is_regular(&map, size))
            return map;
    }
    return IDENTITY;
}

static hr_status random_perspective_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_perspective *self = state;
    hr_extent size;
    HR_PASS(get_group_extent(self->warp.group, sample, &size, err));
    hr_rng rng = sample->rng(sample);
    const projective forward =
        hr_chance(&rng, self->p) ? draw_perspective(self->distortion_scale, &rng, size) : IDENTITY;
    return apply_warp(&self->warp, sample, forward, size, size, err);
}

HR_DEFINE_STAGE(random_perspective, HR_STAGE_AUGMENT,
                "Moves the corners inwards at random, as torchvision's RandomPerspective.");
