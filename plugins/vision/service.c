/* The service "vision/1". */
#include "geometry_group.h"
#include "plan/filters.h"
#include "stages/stages.h"

static bool fits_channels(hr_reals list, int64_t channels)
{
    return list.count <= 1 || ((int64_t)list.count == channels && channels <= MAX_CHANNEL_COUNT);
}

static hr_status adjust_image(hr_value *image, hr_reals gain, hr_reals bias, hr_worker *worker,
                              hr_error *err)
{
    const image_op *plan;
    HR_PASS(get_plan(image, &plan, worker, err));
    if ((plan->dtype != HR_UINT8 && plan->dtype != HR_FLOAT32) ||
        !fits_channels(gain, plan->channels) || !fits_channels(bias, plan->channels))
        return hr_fail(err, HR_ERR_PLUGIN, "cannot adjust %s %s by %zu gains and %zu biases",
                       hr_dtype_name(plan->dtype), hr_shape_format(&image->shape).text, gain.count,
                       bias.count);
    return set_plan(
        image, append_scale_bias_op(plan, plan->dtype, (scale_bias_params){gain, bias}, worker),
        err);
}

static hr_status map_image(hr_value *image, hr_row_function function, const void *user,
                           hr_worker *worker, hr_error *err)
{
    const image_op *plan;
    HR_PASS(get_plan(image, &plan, worker, err));
    return set_plan(image, append_map_op(plan, function, user, worker), err);
}

static hr_status map_neighborhood(hr_value *image, const hr_neighborhood *operation,
                                  hr_worker *worker, hr_error *err)
{
    if (HR_MIN(operation->radius_x, operation->radius_y) < 0 ||
        HR_MAX(operation->radius_x, operation->radius_y) > HR_MAX_RADIUS)
        return hr_fail(err, HR_ERR_PLUGIN,
                       "radius_x (%" PRId64 ") and radius_y (%" PRId64 ") must be from 0 to %d",
                       operation->radius_x, operation->radius_y, HR_MAX_RADIUS);
    if (operation->border != HR_BORDER_REFLECT && operation->border != HR_BORDER_REPLICATE)
        return hr_fail(err, HR_ERR_PLUGIN, "border is %d, which is no hr_border",
                       operation->border);
    const image_op *plan;
    HR_PASS(get_plan(image, &plan, worker, err));
    return set_plan(image, append_neighborhood_op(plan, *operation, worker), err);
}

static const hr_vision table = {
    .struct_size = sizeof(hr_vision),
    .decode = defer_decoding,
    .adjust = adjust_image,
    .map = map_image,
    .bind_scene = bind_geometry_group,
    .crop = crop_group,
    .resize = resize_group,
    .flip = flip_group,
    .pad = pad_group,
    .pick_frames = select_group_frames,
    .map_neighborhood = map_neighborhood,
};

const hr_service vision_service = {sizeof(hr_service), HR_VISION,
                                   "Deferred images, for other plugins' stages.", &table};
