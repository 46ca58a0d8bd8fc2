/* The stage `regnet_original_crop`: the training crop exactly as the RegNet loader samples it. */
#include "imagenet.h"

#include <headrace/vision.h>

static constexpr int attempt_count = 10;

typedef struct {
    const char *field;
    int64_t size, fallback_size;
    double min_area;
    hr_filter filter;
    const hr_vision *vision;
    const hr_scene *geometry_group;
} regnet_original_crop;

static const hr_param regnet_original_crop_params[] = {
    HR_PARAM(regnet_original_crop, field, "image", "Image to crop."),
    HR_PARAM(regnet_original_crop, size, "224", "Side of the result.", .min = 1, .max = 8192),
    HR_PARAM(regnet_original_crop, min_area, "0.08",
             "Minimum fraction of the image that an attempt covers.", .min = 0, .max = 1),
    HR_PARAM(regnet_original_crop, fallback_size, "256",
             "If no attempt fits, the shorter side is resized to this, and the centre is kept.",
             .min = 1, .max = 16384),
    HR_PARAM(regnet_original_crop, filter, "bilinear", "Resampling filter.",
             .choices = HR_FILTER_CHOICES),
};

static hr_status regnet_original_crop_bind(void *state, hr_binder *binder, hr_error *err)
{
    regnet_original_crop *self = state;
    if (self->fallback_size < self->size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "fallback_size (%" PRId64 ") is less than size (%" PRId64 ")",
                       self->fallback_size, self->size);
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    return self->vision->bind_scene(binder, self->field, (hr_extent){0, self->size, self->size},
                                    &self->geometry_group, err);
}

/* Combines the position of the last attempt that fits with the size of the very last attempt,
 * and clips the result to the image. Returns false if no attempt fits. */
static bool sample_region(double min_area, hr_extent image, hr_rng *rng, hr_rect *region)
{
    bool has_position = false;
    for (int attempt = 0; attempt < attempt_count; attempt++) {
        double area = hr_uniform(rng, min_area, 1) * (double)image.height * (double)image.width;
        double ratio = hr_uniform(rng, 3.0 / 4, 4.0 / 3);
        if (hr_chance(rng, 0.5))
            ratio = 1 / ratio;
        region->width = llrint(sqrt(area * ratio));
        region->height = llrint(sqrt(area / ratio));
        if (region->height < image.height && region->width < image.width) {
            region->y = hr_integer(rng, 0, image.height - region->height - 1);
            region->x = hr_integer(rng, 0, image.width - region->width - 1);
            has_position = true;
        }
    }
    region->width = HR_MAX(HR_MIN(region->width, image.width - region->x), 1);
    region->height = HR_MAX(HR_MIN(region->height, image.height - region->y), 1);
    return has_position;
}

static hr_status regnet_original_crop_process(const void *state, hr_sample *sample, hr_error *err)
{
    const regnet_original_crop *self = state;
    const hr_scene *group = self->geometry_group;
    hr_extent image = hr_image_extent(&sample->values[group->image].shape);
    if (image.height < 1 || image.width < 1)
        return hr_fail(err, HR_ERR_DATA, "%s: has no pixels", self->field);
    hr_rng rng = sample->rng(sample);
    hr_rect region = {};
    if (sample_region(self->min_area, image, &rng, &region)) {
        HR_PASS(self->vision->crop(group, sample, region, err));
        return self->vision->resize(group, sample, self->size, self->size, self->filter, err);
    }
    int64_t shorter_side = HR_MIN(image.height, image.width);
    int64_t height = self->fallback_size * image.height / shorter_side;
    int64_t width = self->fallback_size * image.width / shorter_side;
    HR_PASS(self->vision->resize(group, sample, height, width, self->filter, err));
    region = (hr_rect){(width - self->size + 1) / 2, (height - self->size + 1) / 2, self->size,
                       self->size};
    return self->vision->crop(group, sample, region, err);
}

HR_DEFINE_STAGE(regnet_original_crop, HR_STAGE_AUGMENT,
                "Crops as the original RegNet loader does, whose regions may be cut off at the "
                "border, and resizes.");
