/* The parameter `fill` of stages that add pixels. */
#pragma once

#include "../geometry_group.h"
#include "../tags.h"

#define FILL_PARAM(owner, default_text)                                                            \
    HR_PARAM(                                                                                      \
        owner, fill, nullptr,                                                                      \
        "Value of new pixels, as stored: one, or one for each channel. By default " default_text   \
        ".",                                                                                       \
        .min_count = 1)

/* The grey of YOLO's borders. */
constexpr double YOLO_FILL_LEVEL = 114;

/* Checks that `group` can be padded with `fill`. An empty `fill` becomes the stored value of
 * `default_level`, which is from 0 to 255. */
static inline hr_status bind_fill(hr_binder *binder, const hr_scene *group, double default_level,
                                  hr_reals *fill, hr_error *err)
{
    HR_PASS(require_mask_fill(group, err));
    const hr_field *image = binder->field(binder, group->image);
    if (fill->count)
        return require_fill(image, *fill, err);
    const level_scale scale = read_level_scale(image);
    double *values = binder->alloc(binder, MAX_CHANNEL_COUNT * sizeof *values);
    HR_NEED(values, err);
    for (int c = 0; c < MAX_CHANNEL_COUNT; c++)
        values[c] = default_level * scale.gain[c] + scale.bias[c];
    *fill = (hr_reals){values, MAX_CHANNEL_COUNT};
    return HR_OK;
}
