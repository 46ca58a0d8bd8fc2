/* Applies one geometric transform to all members of a group. */
#include "members.h"

typedef enum : uint8_t { CROP, PAD, RESIZE, FLIP, WARP } transform_kind;

typedef struct {
    transform_kind kind;
    box_transform geometry;
    hr_rect region;
    hr_reals fill;
    hr_filter filter;
    bool vertical;
    const sampling *sampling;  /* of a warp; nullptr takes the nearest neighbour */
    warp_function append_warp; /* if set, it replaces `sampling` */
    const void *user;
    bool swaps_pairs; /* of keypoints */
} group_transform;

hr_status get_group_extent(const hr_scene *group, const hr_sample *sample, hr_extent *extent,
                           hr_error *err)
{
    const hr_shape *shape = &sample->values[group->image].shape;
    *extent = hr_image_extent(shape);
    if (extent->height < 1 || extent->width < 1)
        return hr_fail(err, HR_ERR_DATA, "%s: an image of shape %s has no pixels",
                       get_image_name(group), hr_shape_format(shape).text);
    return HR_OK;
}

/* The map that applies `inner`, then `outer`. */
static affine compose_affine(affine outer, affine inner)
{
    return (affine){outer.xx * inner.xx + outer.xy * inner.yx,
                    outer.xx * inner.xy + outer.xy * inner.yy,
                    outer.xx * inner.x0 + outer.xy * inner.y0 + outer.x0,
                    outer.yx * inner.xx + outer.yy * inner.yx,
                    outer.yx * inner.xy + outer.yy * inner.yy,
                    outer.yx * inner.x0 + outer.yy * inner.y0 + outer.y0};
}

static affine invert_affine(affine map)
{
    double determinant = map.xx * map.yy - map.xy * map.yx;
    affine linear = {map.yy / determinant,  -map.xy / determinant, 0,
                     -map.yx / determinant, map.xx / determinant,  0};
    return compose_affine(linear, (affine){1, 0, -map.x0, 0, 1, -map.y0});
}

static const image_op *append_geometry_op(const image_op *plan, const group_transform *transform,
                                          const member *image, hr_worker *worker)
{
    bool mask = image->role == MASK;
    hr_extent after = transform->geometry.after;
    hr_reals fill = mask ? (hr_reals){&image->mask_fill, 1} : transform->fill;
    switch (transform->kind) {
    case CROP: return append_crop_op(plan, transform->region, worker);
    case PAD: return append_pad_op(plan, transform->region, fill, worker);
    case FLIP: return append_flip_op(plan, transform->vertical, worker);
    case RESIZE:
        return append_resize_op(plan, after.height, after.width,
                                mask ? HR_FILTER_NEAREST : transform->filter, worker);
    default:
        if (transform->append_warp)
            return transform->append_warp(plan, mask ? &image->mask_fill : nullptr, transform->user,
                                          worker);
        if (transform->sampling && !mask)
            return append_transform_op(plan, invert_affine(transform->geometry.forward),
                                       transform->sampling, worker);
        return append_warp_op(plan, after.height, after.width,
                              invert_affine(transform->geometry.forward), fill, worker);
    }
}

static hr_status transform_pixels(const hr_scene *group, const member *image, hr_sample *sample,
                                  const group_transform *transform, hr_error *err)
{
    hr_value *value = &sample->values[image->slot];
    hr_extent size = hr_image_extent(&value->shape), before = transform->geometry.before;
    if (size.frames == 0) { /* such as the masks of an image without objects */
        hr_shape shape = HR_SHAPE(0, transform->geometry.after.height,
                                  transform->geometry.after.width, value->shape.dims[3]);
        HR_NEED(hr_emit(sample, image->slot, value->dtype, shape), err);
        return HR_OK;
    }
    if (transform->kind != RESIZE && transform->kind != FLIP)
        HR_PASS(require_equal_size(image->field->name, size, get_image_name(group), before, err));
    const image_op *plan;
    HR_TRY(get_plan(value, &plan, sample->worker, err), err, "%s", image->field->name);
    return set_plan(value, append_geometry_op(plan, transform, image, sample->worker), err);
}

static hr_status transform_source_mapping(hr_value *value, const box_transform *geometry,
                                          hr_worker *worker, hr_error *err)
{
    const float *old = value->data;
    affine map = compose_affine((affine){old[0], old[1], old[2], old[3], old[4], old[5]},
                                invert_affine(geometry->forward));
    float *out = hr_value_new(value, HR_FLOAT32, value->shape, worker);
    HR_NEED(out, err);
    const double numbers[] = {map.xx, map.xy, map.x0, map.yx, map.yy, map.y0};
    for (size_t i = 0; i < HR_COUNT(numbers); i++)
        out[i] = geometry->perspective ? NAN : (float)numbers[i];
    return HR_OK;
}

static hr_status transform_member_boxes(const member *boxes, hr_sample *sample,
                                        box_transform geometry, hr_error *err)
{
    hr_value *value = &sample->values[boxes->slot];
    if (geometry.clip && boxes->visible_fractions != HR_NO_SLOT) {
        hr_value *fractions = &sample->values[boxes->visible_fractions];
        const float *previous = fractions->data;
        if (4 * fractions->shape.dims[0] != hr_shape_count(&value->shape))
            return hr_fail(err, HR_ERR_DATA, "%s: has shape %s, but %" PRId64 " visible fractions",
                           boxes->field->name, hr_shape_format(&value->shape).text,
                           fractions->shape.dims[0]);
        geometry.visible_fractions =
            hr_value_new(fractions, HR_FLOAT32, fractions->shape, sample->worker);
        HR_NEED(geometry.visible_fractions, err);
        for (int64_t i = 0; i < fractions->shape.dims[0]; i++)
            geometry.visible_fractions[i] = previous[i];
    }
    return transform_boxes(value, boxes->style, boxes->style, &geometry, sample->worker, err);
}

static hr_status transform_member(const hr_scene *group, const member *each, hr_sample *sample,
                                  const group_transform *transform, hr_error *err)
{
    hr_value *value = &sample->values[each->slot];
    switch (each->role) {
    case BOXES: return transform_member_boxes(each, sample, transform->geometry, err);
    case TO_SOURCE:
        return transform_source_mapping(value, &transform->geometry, sample->worker, err);
    case KEYPOINTS:
        if (transform->swaps_pairs) /* the stage may be another plugin's */
            HR_PASS(require_member_flip_pairs(each, err));
        return transform_keypoints(value, &each->keypoints, &transform->geometry,
                                   transform->swaps_pairs, sample->worker, err);
    default: return transform_pixels(group, each, sample, transform, err);
    }
}

static hr_status apply_to_group(const hr_scene *group, hr_sample *sample,
                                const group_transform *transform, hr_error *err)
{
    const geometry_group *self = (const geometry_group *)group;
    hr_extent after = transform->geometry.after;
    if (after.height > MAX_SIDE || after.width > MAX_SIDE)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: would become %" PRId64 " wide and %" PRId64 " high, which is too large",
                       get_image_name(group), after.width, after.height);
    for (size_t i = 0; i < self->count; i++)
        HR_PASS(transform_member(group, &self->members[i], sample, transform, err));
    return HR_OK;
}

static bool contains_region(hr_rect outer, hr_rect inner)
{
    hr_rect intersection = intersect_regions(outer, inner);
    return inner.width > 0 && inner.height > 0 && intersection.width == inner.width &&
           intersection.height == inner.height;
}

static hr_status crop_or_pad_group(const hr_scene *group, hr_sample *sample,
                                   group_transform transform, hr_error *err)
{
    hr_extent size;
    HR_PASS(get_group_extent(group, sample, &size, err));
    hr_rect region = transform.region, full_region = {0, 0, size.width, size.height};
    if (transform.kind == CROP ? !contains_region(full_region, region)
                               : !contains_region(region, full_region))
        return hr_fail(err, HR_ERR_PLUGIN,
                       "%s: cannot %s %" PRId64 " x %" PRId64 " pixels to %" PRId64 " x %" PRId64
                       " at (%" PRId64 ", %" PRId64 ")",
                       get_image_name(group), transform.kind == CROP ? "crop" : "pad", size.width,
                       size.height, region.width, region.height, region.x, region.y);
    transform.geometry = (box_transform){size,
                                         {size.frames, region.height, region.width},
                                         {1, 0, (double)-region.x, 0, 1, (double)-region.y},
                                         transform.kind == CROP};
    return apply_to_group(group, sample, &transform, err);
}

hr_status crop_group(const hr_scene *group, hr_sample *sample, hr_rect region, hr_error *err)
{
    return crop_or_pad_group(group, sample, (group_transform){CROP, .region = region}, err);
}

hr_status pad_group(const hr_scene *group, hr_sample *sample, hr_rect region, hr_reals fill,
                    hr_error *err)
{
    HR_PASS(require_mask_fill(group, err)); /* the stage may be another plugin's */
    double *numbers = sample->worker->alloc(sample->worker, fill.count * sizeof *numbers);
    HR_NEED(numbers, err);
    for (size_t i = 0; i < fill.count; i++)
        numbers[i] = fill.items[i];
    return crop_or_pad_group(
        group, sample, (group_transform){PAD, .region = region, .fill = {numbers, fill.count}},
        err);
}

hr_status resize_group(const hr_scene *group, hr_sample *sample, int64_t height, int64_t width,
                       hr_filter filter, hr_error *err)
{
    if (height < 1 || width < 1 || filter < 0 || filter > HR_FILTER_NEAREST)
        return hr_fail(err, HR_ERR_PLUGIN,
                       "%s: cannot resize to %" PRId64 " x %" PRId64 " pixels with filter %d",
                       get_image_name(group), width, height, filter);
    HR_PASS(require_resizable(group, filter, err));
    hr_extent size;
    HR_PASS(get_group_extent(group, sample, &size, err));
    affine scale = {.xx = (double)width / (double)size.width,
                    .yy = (double)height / (double)size.height};
    group_transform transform = {
        RESIZE, {size, {size.frames, height, width}, scale}, .filter = filter};
    return apply_to_group(group, sample, &transform, err);
}

static hr_status mirror_group(const hr_scene *group, hr_sample *sample, bool vertical,
                              bool swaps_pairs, hr_error *err)
{
    hr_extent size;
    HR_PASS(get_group_extent(group, sample, &size, err));
    affine mirror = vertical ? (affine){1, 0, 0, 0, -1, (double)size.height}
                             : (affine){-1, 0, (double)size.width, 0, 1, 0};
    return apply_to_group(
        group, sample,
        &(group_transform){
            FLIP, {size, size, mirror}, .vertical = vertical, .swaps_pairs = swaps_pairs},
        err);
}

hr_status flip_group(const hr_scene *group, hr_sample *sample, bool vertical, hr_error *err)
{
    return mirror_group(group, sample, vertical, true, err);
}

static hr_status transpose_group(const hr_scene *group, hr_sample *sample, hr_error *err)
{
    hr_extent size;
    HR_PASS(get_group_extent(group, sample, &size, err));
    group_transform transposition = {
        WARP, {size, {size.frames, size.width, size.height}, {.xy = 1, .yx = 1}}};
    return apply_to_group(group, sample, &transposition, err);
}

hr_status orient_group(const hr_scene *group, hr_sample *sample, int32_t orientation, hr_error *err)
{
    const orientation_transform transform = get_orientation_transform(orientation);
    if (transform.transposes)
        HR_PASS(transpose_group(group, sample, err));
    if (transform.flips_horizontally)
        HR_PASS(mirror_group(group, sample, false, false, err));
    return transform.flips_vertically ? mirror_group(group, sample, true, false, err) : HR_OK;
}

affine make_centre_rotation(hr_extent size, double radians)
{
    double x = (double)size.width / 2, y = (double)size.height / 2;
    /* Rounded, so that multiples of 90 degrees are exact. */
    double cosine = rint(cos(radians) * 0x1p48) * 0x1p-48,
           sine = rint(sin(radians) * 0x1p48) * 0x1p-48;
    return compose_affine((affine){cosine, sine, x, -sine, cosine, y},
                          (affine){1, 0, -x, 0, 1, -y});
}

hr_status rotate_group(const hr_scene *group, hr_sample *sample, double radians, hr_reals fill,
                       hr_error *err)
{
    hr_extent size;
    HR_PASS(get_group_extent(group, sample, &size, err));
    group_transform transform = {
        WARP, {size, size, make_centre_rotation(size, radians), true}, .fill = fill};
    return apply_to_group(group, sample, &transform, err);
}

hr_status transform_group(const hr_scene *group, hr_sample *sample, affine forward,
                          const sampling *options, hr_error *err)
{
    hr_extent size;
    HR_PASS(get_group_extent(group, sample, &size, err));
    group_transform warp = {WARP, {size, size, forward, true}, .sampling = options};
    return apply_to_group(group, sample, &warp, err);
}

hr_status project_group(const hr_scene *group, hr_sample *sample, projective forward,
                        hr_extent size, warp_function append_warp, const void *user, hr_error *err)
{
    group_transform warp = {
        WARP, {.after = size, .clip = true}, .append_warp = append_warp, .user = user};
    HR_PASS(get_group_extent(group, sample, &warp.geometry.before, err));
    const double *x = forward.m[0], *y = forward.m[1], *w = forward.m[2];
    if (w[0] == 0 && w[1] == 0 && w[2] == 1)
        warp.geometry.forward = (affine){x[0], x[1], x[2], y[0], y[1], y[2]};
    else
        warp.geometry.perspective = &forward;
    warp.swaps_pairs = get_determinant(&forward) < 0;
    return apply_to_group(group, sample, &warp, err);
}
