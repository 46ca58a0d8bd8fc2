/* Stages that crop a region. */
#include "../geometry_group.h"
#include "../plan/plan.h"
#include "../tags.h"
#include "stages.h"

enum { ROUND_DOWN, ROUND_UP, ROUND_EVEN };

/* Crops to `region`, and pads where that reaches beyond the image. */
static hr_status crop_and_pad(const hr_scene *group, hr_sample *sample, hr_extent size,
                              hr_rect region, hr_error *err)
{
    hr_rect inside = intersect_regions(region, (hr_rect){0, 0, size.width, size.height});
    HR_PASS(crop_group(group, sample, inside, err));
    if (inside.width == region.width && inside.height == region.height)
        return HR_OK;
    region.x -= inside.x;
    region.y -= inside.y;
    return pad_group(group, sample, region, (hr_reals){0}, err);
}

/* Binds a crop to `size`, which pads unless the image is declared to be at least that large. */
static hr_status bind_padding_crop(hr_binder *binder, const char *field, hr_extent size,
                                   bool uses_bucket, const hr_scene **group, hr_error *err)
{
    hr_slot slot;
    HR_PASS(bind_image(binder, field, &slot, err));
    hr_extent input_size = hr_image_extent(&binder->field(binder, slot)->shape);
    HR_PASS(bind_geometry_group(binder, field, size, group, err));
    bool can_pad = uses_bucket || input_size.height < size.height || input_size.width < size.width;
    return can_pad ? require_mask_fill(*group, err) : HR_OK;
}

static int64_t halve_margin(int64_t margin, hr_choice rounding)
{
    bool rounds_up =
        margin > 0 && (rounding == ROUND_UP || (rounding == ROUND_EVEN && margin % 4 == 3));
    return (margin + rounds_up) / 2;
}

static hr_rect get_central_region(hr_extent size, hr_extent crop_size, hr_choice rounding)
{
    return (hr_rect){halve_margin(size.width - crop_size.width, rounding),
                     halve_margin(size.height - crop_size.height, rounding), crop_size.width,
                     crop_size.height};
}

/* Returns a uniform offset from 0 to `margin`. Equal random values give proportional offsets in
 * images of any size. */
static int64_t sample_offset(hr_rng *rng, int64_t margin)
{
    margin = HR_MAX(margin, 0);
    int64_t offset = (int64_t)hr_uniform(rng, 0, (double)margin + 1);
    return HR_MIN(offset, margin);
}

static hr_rect sample_position(hr_rng *rng, hr_extent size, hr_extent crop_size)
{
    int64_t y = sample_offset(rng, size.height - crop_size.height);
    return (hr_rect){sample_offset(rng, size.width - crop_size.width), y, crop_size.width,
                     crop_size.height};
}

/* ---- center_crop ---- */

typedef struct {
    const char *field;
    hr_ints size;
    hr_choice rounding;
    const hr_scene *group;
} center_crop;

static const hr_param center_crop_params[] = {
    FIELD_PARAM(center_crop),
    SIZE_PARAM(center_crop,
               "Side, or [height, width]. Default: the aspect bucket's, or the largest square.", 0),
    HR_PARAM(center_crop, rounding, "down",
             "How to round half of an odd margin. torchvision's is even.",
             .choices = "down|up|even"),
};

static hr_status center_crop_bind(void *state, hr_binder *binder, hr_error *err)
{
    center_crop *self = state;
    bool uses_bucket = self->size.count == 0 && binder->use_bucket_size(binder);
    return bind_padding_crop(binder, self->field, get_size_extent(self->size, -1), uses_bucket,
                             &self->group, err);
}

static hr_status center_crop_process(const void *state, hr_sample *sample, hr_error *err)
{
    const center_crop *self = state;
    hr_extent size;
    HR_PASS(get_group_extent(self->group, sample, &size, err));
    hr_extent crop_size = sample->bucket_height > 0
                              ? get_target_extent(self->size, sample)
                              : get_size_extent(self->size, HR_MIN(size.height, size.width));
    return crop_and_pad(self->group, sample, size,
                        get_central_region(size, crop_size, self->rounding), err);
}

HR_DEFINE_STAGE(center_crop, HR_STAGE_AUGMENT,
                "Crops the centre. A smaller image is padded with zeros.");

/* ---- random_crop ---- */

typedef struct {
    const char *field, *offset;
    hr_ints size;
    bool pad;
    const hr_scene *group;
    hr_slot offsets;
} random_crop;

static const hr_param random_crop_params[] = {
    FIELD_PARAM(random_crop),
    SIZE_PARAM(random_crop, "Side, or [height, width]. Default: the aspect bucket's.", 0),
    HR_PARAM(random_crop, pad, "true", "Pad a smaller image with zeros, below and to the right."),
    HR_PARAM(random_crop, offset, nullptr, "Field to make of the crop's (top, left): int32 [2]."),
};

static hr_status random_crop_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_crop *self = state;
    HR_PASS(require_size(self->size, binder, err));
    hr_extent result = self->pad ? get_size_extent(self->size, -1) : (hr_extent){0, -1, -1};
    HR_PASS(bind_padding_crop(binder, self->field, result, self->pad && !self->size.count,
                              &self->group, err));
    return self->offset
               ? hr_declare(binder, self->offset, HR_INT32, HR_SHAPE(2), &self->offsets, err)
               : HR_OK;
}

static hr_status random_crop_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_crop *self = state;
    hr_extent size;
    HR_PASS(get_group_extent(self->group, sample, &size, err));
    hr_rng rng = sample->rng(sample);
    hr_rect region = sample_position(&rng, size, get_target_extent(self->size, sample));
    if (!self->pad)
        region = intersect_regions(region, (hr_rect){0, 0, size.width, size.height});
    HR_PASS(crop_and_pad(self->group, sample, size, region, err));
    return self->offset ? emit_int32_pair(sample, self->offsets, region.y, region.x, err) : HR_OK;
}

HR_DEFINE_STAGE(random_crop, HR_STAGE_AUGMENT,
                "Crops a region of fixed size at a random position.");

/* ---- random_square_crop ---- */

typedef struct {
    const char *field;
    hr_reals side;
    const hr_scene *group;
} random_square_crop;

static const hr_param random_square_crop_params[] = {
    FIELD_PARAM(random_square_crop),
    RANGE_PARAM(random_square_crop, side, "[0.8, 1]",
                "Range of the square's side, as a fraction of the image's shorter one.", 0, 1),
};

static hr_status random_square_crop_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_square_crop *self = state;
    HR_PASS(require_range("side", self->side, err));
    return bind_geometry_group(binder, self->field, (hr_extent){0, -1, -1}, &self->group, err);
}

static hr_status random_square_crop_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_square_crop *self = state;
    hr_extent size;
    HR_PASS(get_group_extent(self->group, sample, &size, err));
    hr_rng rng = sample->rng(sample);
    double random_side = (double)HR_MIN(size.height, size.width) * sample_range(&rng, self->side);
    int64_t side = (int64_t)HR_MAX(random_side, 1);
    return crop_group(self->group, sample, sample_position(&rng, size, (hr_extent){0, side, side}),
                      err);
}

HR_DEFINE_STAGE(random_square_crop, HR_STAGE_AUGMENT,
                "Crops a square of random size at a random position.");

/* ---- random_resized_crop ---- */

enum { RATIO_LOG_UNIFORM, RATIO_UNIFORM };
constexpr int MAX_ATTEMPTS = 10;

typedef struct {
    const char *field;
    hr_ints size;
    hr_reals area, ratio;
    hr_choice draw;
    int64_t fallback_size;
    bool per_batch;
    hr_filter filter;
    const hr_scene *group;
} random_resized_crop;

static const hr_param random_resized_crop_params[] = {
    FIELD_PARAM(random_resized_crop),
    SIZE_PARAM(random_resized_crop,
               "Side, or [height, width], of the result. Default: the aspect bucket's.", 0),
    RANGE_PARAM(random_resized_crop, area, "[0.08, 1]",
                "Range of the region's fraction of the area.", 0, 1),
    RANGE_PARAM(
        random_resized_crop, ratio, "[0.75, 1.3333333333333333]",
        "Range of the region's width over its height; without `size`, relative to the bucket's.",
        1e-3, 1e3),
    HR_PARAM(random_resized_crop, draw, "log_uniform",
             "Distribution of the ratio: as in torchvision; or uniform, with the sides swapped "
             "half of the time.",
             .choices = "log_uniform|uniform"),
    HR_PARAM(random_resized_crop, fallback_size, nullptr,
             "If no region fits, resize the shorter side to this and crop the centre. Without it, "
             "crop the largest central region whose ratio is in range.",
             .min = 1, .max = 1 << 16),
    HR_PARAM(random_resized_crop, per_batch, "false",
             "Use the same random values for all rows of a batch."),
    FILTER_PARAM(random_resized_crop),
};

static hr_status random_resized_crop_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_resized_crop *self = state;
    HR_PASS(require_range("area", self->area, err));
    HR_PASS(require_range("ratio", self->ratio, err));
    HR_PASS(require_size(self->size, binder, err));
    hr_extent size = get_size_extent(self->size, -1);
    HR_PASS(bind_geometry_group(binder, self->field, size, &self->group, err));
    if (self->fallback_size != HR_UNSET &&
        (!self->size.count || self->fallback_size < HR_MAX(size.height, size.width)))
        HR_PASS(require_mask_fill(self->group, err));
    return require_resizable(self->group, self->filter, err);
}

static bool sample_region(const random_resized_crop *self, hr_rng *rng, hr_extent size,
                          double base_ratio, hr_rect *region)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        double area = sample_range(rng, self->area) * (double)size.height * (double)size.width;
        double ratio =
            self->draw == RATIO_UNIFORM
                ? sample_range(rng, self->ratio)
                : exp(hr_uniform(rng, log(self->ratio.items[0]), log(self->ratio.items[1])));
        double height = sqrt(area / ratio), width = sqrt(area * ratio);
        bool is_swapped = self->draw == RATIO_UNIFORM && hr_chance(rng, 0.5);
        hr_extent crop_size = {0, llrint((is_swapped ? width : height) / sqrt(base_ratio)),
                               llrint((is_swapped ? height : width) * sqrt(base_ratio))};
        if (crop_size.height >= 1 && crop_size.height <= size.height && crop_size.width >= 1 &&
            crop_size.width <= size.width) {
            *region = sample_position(rng, size, crop_size);
            return true;
        }
    }
    return false;
}

static hr_rect get_fallback_region(hr_extent size, hr_reals ratio, double base_ratio)
{
    int64_t max_height = llrint((double)size.width / (ratio.items[0] * base_ratio));
    int64_t max_width = llrint((double)size.height * ratio.items[1] * base_ratio);
    hr_extent crop_size = {0, HR_MIN(size.height, HR_MAX(max_height, 1)),
                           HR_MIN(size.width, HR_MAX(max_width, 1))};
    return get_central_region(size, crop_size, ROUND_DOWN);
}

static hr_status random_resized_crop_process(const void *state, hr_sample *sample, hr_error *err)
{
    const random_resized_crop *self = state;
    hr_extent size, result = get_target_extent(self->size, sample);
    double base_ratio = self->size.count ? 1 : (double)result.width / (double)result.height;
    HR_PASS(get_group_extent(self->group, sample, &size, err));
    hr_rng rng = self->per_batch ? sample->batch_rng(sample) : sample->rng(sample);
    hr_rect region = get_fallback_region(size, self->ratio, base_ratio);
    if (!sample_region(self, &rng, size, base_ratio, &region) && self->fallback_size != HR_UNSET) {
        size = scale_to_shorter_side(size, self->fallback_size);
        HR_PASS(resize_group(self->group, sample, size.height, size.width, self->filter, err));
        return crop_and_pad(self->group, sample, size, get_central_region(size, result, ROUND_UP),
                            err);
    }
    HR_PASS(crop_group(self->group, sample, region, err));
    return resize_group(self->group, sample, result.height, result.width, self->filter, err);
}

HR_DEFINE_STAGE(random_resized_crop, HR_STAGE_AUGMENT,
                "Crops a region of random area and aspect, and resizes it.");
