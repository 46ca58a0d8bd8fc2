#include "keypoints.h"

#include "tags.h"

#include <headrace/annotations.h>

#include <stdlib.h>

static hr_status read_flip_indices(hr_binder *binder, const hr_field *keypoints, const char *text,
                                   keypoint_style *style, hr_error *err)
{
    int64_t *indices = binder->alloc(binder, (size_t)style->count * sizeof *indices);
    HR_NEED(style->flip_indices = indices, err);
    for (int64_t i = 0; i < style->count; i++) {
        char *end;
        indices[i] = strtoll(text, &end, 10);
        if (end == text || *end != (i + 1 < style->count ? ',' : 0) || indices[i] < 0 ||
            indices[i] >= style->count)
            return hr_fail(err, HR_ERR_CONFIG,
                           "the tag %s of '%s' must hold an index for each of its %" PRId64
                           " keypoints",
                           HR_TAG_FLIP_INDICES, keypoints->name, style->count);
        text = end + 1;
    }
    return HR_OK;
}

hr_status read_keypoint_style(hr_binder *binder, const hr_field *keypoints, keypoint_style *style,
                              hr_error *err)
{
    const hr_shape *shape = &keypoints->shape;
    if (keypoints->dtype != HR_FLOAT32 || shape->rank < 2 || shape->dims[shape->rank - 1] != 3 ||
        shape->dims[shape->rank - 2] < 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is %s %s, but keypoints are float32 [..., keypoints, 3], with a fixed "
                       "number of keypoints",
                       keypoints->name, hr_dtype_name(keypoints->dtype),
                       hr_shape_format(shape).text);
    *style = (keypoint_style){.count = shape->dims[shape->rank - 2]};
    HR_PASS(read_choice_tag(keypoints, HR_TAG_KEYPOINT_UNIT, HR_BOX_UNITS, &style->unit, err));
    const char *indices = hr_field_tag(keypoints, HR_TAG_FLIP_INDICES);
    return indices ? read_flip_indices(binder, keypoints, indices, style, err) : HR_OK;
}

static void transform_keypoint(const float *in, float *out, bool is_fraction,
                               const box_transform *transform, const projective *map)
{
    const double width = (double)transform->after.width, height = (double)transform->after.height;
    double x = in[0] * (is_fraction ? (double)transform->before.width : 1);
    double y = in[1] * (is_fraction ? (double)transform->before.height : 1);
    project_point(map, &x, &y);
    const bool is_inside = x >= 0 && x <= width && y >= 0 && y <= height;
    const bool is_visible = in[2] > 0 && (is_inside || !transform->clip);
    out[0] = is_visible ? (float)(x / (is_fraction ? width : 1)) : 0;
    out[1] = is_visible ? (float)(y / (is_fraction ? height : 1)) : 0;
    out[2] = is_visible ? in[2] : 0;
}

hr_status transform_keypoints(hr_value *keypoints, const keypoint_style *style,
                              const box_transform *transform, bool swaps_pairs, hr_worker *worker,
                              hr_error *err)
{
    const float *in = keypoints->data;
    float *out = hr_value_new(keypoints, HR_FLOAT32, keypoints->shape, worker);
    HR_NEED(out, err);
    const projective map =
        transform->perspective ? *transform->perspective : make_projective(transform->forward);
    const int64_t keypoint_count = hr_shape_count(&keypoints->shape) / 3;
    for (int64_t first = 0; first < keypoint_count; first += style->count)
        for (int64_t i = 0; i < style->count; i++)
            transform_keypoint(in + 3 * (first + (swaps_pairs ? style->flip_indices[i] : i)),
                               out + 3 * (first + i), style->unit == BOX_FRACTION, transform, &map);
    return HR_OK;
}
