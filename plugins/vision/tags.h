/* Reading and writing the tags of vision.h. */
#pragma once

#include "kernels/kernels.h"

#include <headrace/vision.h>

/* Binds an image or a clip with its channels last, and leaves it deferred. */
hr_status bind_image(hr_binder *binder, const char *name, hr_slot *slot, hr_error *err);
/* As bind_image, but accepts either layout. Sets `planar` if the channels come first. */
hr_status bind_any_layout(hr_binder *binder, const char *name, hr_slot *slot, bool *planar,
                          hr_error *err);
hr_extent get_layout_extent(const hr_shape *shape, bool planar);
/* Rejects a field that is neither uint8 nor float32, the types that the kernels compute in. */
hr_status require_computable(const hr_field *image, hr_error *err);
/* Rejects a parameter that holds neither one number nor one for each channel. */
hr_status require_per_channel(const hr_field *image, const char *parameter, hr_reals list,
                              hr_error *err);

/* Rejects a `fill` that the type of `image` cannot hold, or that has the wrong length. */
hr_status require_fill(const hr_field *image, hr_reals fill, hr_error *err);

static inline int64_t get_channel_count(const hr_field *image)
{
    return image->shape.dims[image->shape.rank - 1];
}

/* Returns the index of `text` in `choices`, such as "a|b|c", or -1. */
hr_choice find_choice(const char *choices, const char *text);
/* Sets `choice` to the index of a tag's value in `choices`. An absent tag gives 0. */
hr_status read_choice_tag(const hr_field *field, const char *key, const char *choices,
                          hr_choice *choice, hr_error *err);
hr_status write_choice_tag(hr_binder *binder, hr_slot slot, const char *key, const char *choices,
                           hr_choice choice, hr_error *err);

/* Writes up to MAX_CHANNEL_COUNT numbers, separated by commas, with `digit_count` significant
 * digits. */
hr_status write_number_tag(hr_binder *binder, hr_slot slot, const char *key, hr_reals numbers,
                           int digit_count, hr_error *err);

/* How an image stores levels from 0 to 255: see HR_TAG_GAIN. */
typedef struct {
    double gain[MAX_CHANNEL_COUNT], bias[MAX_CHANNEL_COUNT];
} level_scale;

level_scale read_level_scale(const hr_field *image);
/* Removes a tag whose value the type implies. */
hr_status write_level_scale(hr_binder *binder, hr_slot slot, const level_scale *scale,
                            int64_t channels, hr_error *err);
