/* Selects frames of a geometry group, and entries of any field. */
#include "members.h"

#include <headrace/numbers.h>

bool group_has_frame_axis(const hr_scene *group, hr_slot slot)
{
    const geometry_group *self = (const geometry_group *)group;
    for (size_t i = 0; i < self->count; i++)
        if (self->members[i].slot == slot)
            return self->members[i].has_frames;
    return false;
}

static bool has_blank_frame(hr_ints frame_indices)
{
    for (size_t i = 0; i < frame_indices.count; i++)
        if (frame_indices.items[i] < 0)
            return true;
    return false;
}

hr_status select_entries(hr_value *value, const hr_field *field, hr_ints frame_indices,
                         int64_t frame_count, hr_worker *worker, hr_error *err)
{
    if (value->shape.dims[0] != frame_count)
        return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " entries for %" PRId64 " frames",
                       field->name, value->shape.dims[0], frame_count);
    bool is_image = value->shape.rank == 4 && value->dtype != HR_BYTES &&
                    !hr_field_has_tag(field, HR_TAG_LAYOUT, "CHW");
    /* A plan's blank frame holds zeros. */
    bool needs_mask_fill =
        field->padding != 0 && hr_field_tag(field, HR_TAG_MASK) && has_blank_frame(frame_indices);
    if (is_image && !needs_mask_fill &&
        (value->deferred || (field->padding == 0 && hr_value_size(value) > 0))) {
        const image_op *plan;
        HR_TRY(get_plan(value, &plan, worker, err), err, "%s", field->name);
        return set_plan(value, append_frame_selection_op(plan, frame_indices, worker), err);
    }

    HR_PASS(hr_value_realize(value, worker, err));
    const uint8_t *in = value->data;
    hr_shape shape = value->shape;
    shape.dims[0] = 1;
    size_t elements = (size_t)hr_shape_count(&shape), size = elements * hr_dtype_size(value->dtype);
    shape.dims[0] = (int64_t)frame_indices.count;
    uint8_t *out = hr_value_new(value, value->dtype, shape, worker);
    HR_NEED(out, err);
    for (size_t i = 0; i < frame_indices.count && size > 0; i++, out += size) {
        if (frame_indices.items[i] >= 0)
            memcpy(out, in + (size_t)frame_indices.items[i] * size, size);
        else if (value->dtype == HR_BYTES)
            memset(out, 0, size);
        else
            for (size_t k = 0; k < elements; k++)
                hr_number_put(value->dtype, out, k, field->padding);
    }
    return HR_OK;
}

hr_status select_group_frames(const hr_scene *group, hr_sample *sample, hr_ints frames,
                              hr_error *err)
{
    const geometry_group *self = (const geometry_group *)group;
    if (!self->members[0].has_frames)
        return hr_fail(err, HR_ERR_PLUGIN, "%s: is one image, and has no frames",
                       get_image_name(group));
    int64_t frame_count = sample->values[group->image].shape.dims[0];
    for (size_t i = 0; i < frames.count; i++)
        if (frames.items[i] < -1 || frames.items[i] >= frame_count)
            return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " frames, so no frame %" PRId64,
                           get_image_name(group), frame_count, frames.items[i]);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        if (!each->has_frames)
            continue;
        if (has_blank_frame(frames))
            HR_PASS(require_member_fill(each, err));
        HR_PASS(select_entries(&sample->values[each->slot], each->field, frames, frame_count,
                               sample->worker, err));
    }
    return HR_OK;
}
