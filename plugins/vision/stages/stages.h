/* The stages of this plugin, and what their declarations share. */
#pragma once

#include <headrace/plugin.h>
#include <headrace/vision.h>

extern const hr_stage decode_image_stage, pick_frames_stage, resize_stage, scale_jitter_stage,
    center_crop_stage, random_crop_stage, random_square_crop_stage, random_resized_crop_stage,
    random_flip_stage, random_rotate_stage, pad_image_stage, color_jitter_stage, random_grey_stage,
    normalize_stage, mixup_stage, image_size_stage, track_source_stage, attach_boxes_stage,
    attach_mask_stage, attach_twin_stage, convert_boxes_stage;
extern const hr_stage image_operation_stage, rand_augment_stage, trivial_augment_stage,
    random_erasing_stage, orient_image_stage;
extern const hr_stage attach_keypoints_stage, decode_masks_stage, filter_boxes_stage;
extern const hr_stage random_affine_stage, random_perspective_stage, letterbox_stage, mosaic_stage,
    random_hsv_stage;
extern const hr_stage gaussian_blur_stage, random_solarize_stage;
extern const hr_service vision_service;

/* Binds an RGB or grey image of uint8, or of float32 from 0 to 1, whose values the stage changes.
 */
hr_status bind_color_image(hr_binder *binder, const char *name, bool mixes_channels, hr_slot *slot,
                           hr_error *err);

#define FIELD_PARAM(owner) HR_PARAM(owner, field, "image", "Image or clip to work on.")
#define SIZE_PARAM(owner, help_text, size_flags)                                                   \
    HR_PARAM(owner, size, nullptr, help_text, .min = 1, .max = 1 << 16, .min_count = 1,            \
             .max_count = 2, .flags = (size_flags))
#define FILTER_PARAM(owner)                                                                        \
    HR_PARAM(owner, filter, "bilinear",                                                            \
             "bilinear and legacy are TensorFlow 2's and 1's; antialias and bicubic Pillow's.",    \
             .choices = HR_FILTER_CHOICES)
#define PROBABILITY_PARAM(owner, yaml, help_text)                                                  \
    HR_PARAM(owner, p, yaml, help_text, .min = 0, .max = 1)
#define RANGE_PARAM(owner, member, yaml, help_text, low, high)                                     \
    HR_PARAM(owner, member, yaml, help_text, .min = (low), .max = (high), .min_count = 2,          \
             .max_count = 2)

/* Returns the height and width in a `size` parameter, or `default_value` for both if it is empty.
 */
static inline hr_extent get_size_extent(hr_ints size, int64_t default_value)
{
    return size.count ? (hr_extent){0, size.items[0], size.items[size.count - 1]}
                      : (hr_extent){0, default_value, default_value};
}

/* Declares that a stage without `size` takes the size of each batch's aspect bucket. */
static inline hr_status require_size(hr_ints size, hr_binder *binder, hr_error *err)
{
    if (size.count > 0 || binder->use_bucket_size(binder))
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG, "size: is required, unless the config has aspect `buckets`");
}

/* Returns `size` or, if it is empty, the size of the sample's aspect bucket. */
static inline hr_extent get_target_extent(hr_ints size, const hr_sample *sample)
{
    return size.count ? get_size_extent(size, 0)
                      : (hr_extent){0, sample->bucket_height, sample->bucket_width};
}

static inline hr_status require_range(const char *parameter, hr_reals range, hr_error *err)
{
    if (range.count && range.items[0] > range.items[1])
        return hr_fail(err, HR_ERR_CONFIG, "%s is [%g, %g], but a range starts with its lower end",
                       parameter, range.items[0], range.items[1]);
    return HR_OK;
}

static inline double sample_range(hr_rng *rng, hr_reals range)
{
    return hr_uniform(rng, range.items[0], range.items[1]);
}

static inline hr_status emit_int32_pair(hr_sample *sample, hr_slot slot, int64_t first,
                                        int64_t second, hr_error *err)
{
    int32_t *pair = hr_emit(sample, slot, HR_INT32, HR_SHAPE(2));
    HR_NEED(pair, err);
    pair[0] = (int32_t)first;
    pair[1] = (int32_t)second;
    return HR_OK;
}

/* Returns `size` scaled so that its shorter side is `side`. */
static inline hr_extent scale_to_shorter_side(hr_extent size, int64_t side)
{
    int64_t shorter = HR_MIN(size.height, size.width);
    return (hr_extent){size.frames, side * size.height / shorter, side * size.width / shorter};
}
