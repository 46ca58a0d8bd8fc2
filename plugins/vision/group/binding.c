/* Finds the members of a geometry group, and checks what a stage requires of them. */
#include "../tags.h"
#include "members.h"

#include <headrace/annotations.h>
#include <headrace/text.h>

static const char *const role_tags[ROLE_COUNT] = {HR_TAG_TWIN, HR_TAG_MASK, HR_TAG_BOXES,
                                                  HR_TAG_TO_SOURCE, HR_TAG_KEYPOINTS};

/* Returns ROLE_COUNT if `field` is not linked to `image`. */
static role get_link_role(const hr_field *field, const char *image)
{
    role found = PAIRED_IMAGE;
    while (found < ROLE_COUNT && !(field && hr_field_has_tag(field, role_tags[found], image)))
        found++;
    return found;
}

static hr_status read_mask_fill(const hr_field *mask, double *fill, hr_error *err)
{
    const char *text = hr_field_tag(mask, HR_TAG_MASK_FILL);
    if (!text || strcmp(text, HR_MASK_FILL_UNSET) == 0) {
        *fill = text ? NAN : 0;
        return HR_OK;
    }
    char *end;
    *fill = hr_strtod(text, &end);
    if (end == text || *end)
        return hr_fail(err, HR_ERR_CONFIG, "the tag %s of '%s' is '%s', not a number",
                       HR_TAG_MASK_FILL, mask->name, text);
    return require_fill(mask, (hr_reals){fill, 1}, err);
}

static hr_status bind_visible_fractions(hr_binder *binder, const char *boxes, hr_slot *slot,
                                        hr_error *err)
{
    *slot = find_visible_fractions(binder, boxes);
    if (*slot == HR_NO_SLOT)
        return HR_OK;
    const hr_field *fractions = binder->field(binder, *slot);
    HR_PASS(binder->input(binder, fractions->name, HR_FLOAT32, 1, slot, err));
    return binder->output(binder, fractions, slot, err);
}

static hr_status bind_member(hr_binder *binder, const char *name, bool is_clip, hr_extent result,
                             member *self, hr_error *err)
{
    bool is_image = self->role <= MASK;
    HR_PASS(is_image ? bind_image(binder, name, &self->slot, err)
                     : binder->input(binder, name, HR_FLOAT32, HR_ANY, &self->slot, err));
    hr_field field = *binder->field(binder, self->slot);
    int64_t *dims = field.shape.dims;
    int32_t rank = field.shape.rank;
    if (self->role == BOXES) {
        HR_PASS(read_box_style(&field, &self->style, err));
        HR_PASS(bind_visible_fractions(binder, name, &self->visible_fractions, err));
    }
    if (self->role == KEYPOINTS)
        HR_PASS(read_keypoint_style(binder, &field, &self->keypoints, err));
    if (self->role == MASK)
        HR_PASS(read_mask_fill(&field, &self->mask_fill, err));
    if (self->role == TO_SOURCE && (rank != 2 || dims[0] != 2 || dims[1] != 3))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' maps to the source, so its shape must be [2, 3]",
                       name);

    self->has_frames =
        is_clip && (self->role == KEYPOINTS ? rank >= 3 : rank == (is_image ? 4 : 3));
    if (self->has_frames && result.frames)
        dims[0] = result.frames;
    if (is_image && result.height)
        dims[rank - 3] = result.height;
    if (is_image && result.width)
        dims[rank - 2] = result.width;
    HR_PASS(binder->output(binder, &field, &self->slot, err));
    self->field = binder->field(binder, self->slot);
    return HR_OK;
}

/* Links are not transitive, so a field that is linked to a linked field would silently keep its
 * geometry. */
static hr_status reject_nested_links(const hr_binder *binder, const char *linked_field,
                                     const char *image, hr_error *err)
{
    for (hr_slot slot = 0; slot < binder->slot_count(binder); slot++)
        if (get_link_role(binder->field(binder, slot), linked_field) != ROLE_COUNT)
            return hr_fail(err, HR_ERR_CONFIG,
                           "'%s' follows '%s', which follows '%s': attach it to that instead",
                           binder->field(binder, slot)->name, linked_field, image);
    return HR_OK;
}

hr_status bind_geometry_group(hr_binder *binder, const char *image, hr_extent result,
                              const hr_scene **group, hr_error *err)
{
    const hr_slot slots = binder->slot_count(binder);
    geometry_group *self =
        binder->alloc(binder, sizeof *self + (size_t)(slots + 1) * sizeof(member));
    HR_NEED(self, err);
    member *first = &self->members[self->count++];
    HR_PASS(bind_member(binder, image, true, result, first, err));
    if (result.frames && !first->has_frames)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is one image, and has no frames", image);

    for (hr_slot slot = 0; slot < slots; slot++) {
        const hr_field *field = binder->field(binder, slot);
        if (slot == first->slot || get_link_role(field, image) == ROLE_COUNT)
            continue;
        member *next = &self->members[self->count++];
        next->role = get_link_role(field, image);
        HR_PASS(reject_nested_links(binder, field->name, image, err));
        HR_PASS(bind_member(binder, field->name, first->has_frames, result, next, err));
    }
    self->group.image = first->slot;
    *group = &self->group;
    return HR_OK;
}

hr_status require_resizable(const hr_scene *group, hr_filter filter, hr_error *err)
{
    const geometry_group *self = (const geometry_group *)group;
    for (size_t i = 0; i < self->count && filter != HR_FILTER_NEAREST; i++)
        if (self->members[i].role == PAIRED_IMAGE)
            HR_PASS(require_computable(self->members[i].field, err));
    return HR_OK;
}

hr_status require_member_fill(const member *mask, hr_error *err)
{
    if (!isnan(mask->mask_fill))
        return HR_OK;
    return hr_fail(
        err, HR_ERR_CONFIG,
        "can pad the mask '%s', which has no fill value: give attach_mask a `fill`, such "
        "as the class that the loss ignores",
        mask->field->name);
}

hr_status require_mask_fill(const hr_scene *group, hr_error *err)
{
    const geometry_group *self = (const geometry_group *)group;
    for (size_t i = 0; i < self->count; i++)
        HR_PASS(require_member_fill(&self->members[i], err));
    return HR_OK;
}

hr_status require_member_flip_pairs(const member *keypoints, hr_error *err)
{
    if (keypoints->role != KEYPOINTS || keypoints->keypoints.flip_indices)
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG,
                   "can mirror the keypoints '%s', which have no flip pairs: set `flip_pairs` to "
                   "the indices that swap, such as [[1, 2], [3, 4]], or to [] if none do",
                   keypoints->field->name);
}

hr_status require_flip_pairs(const hr_scene *group, hr_error *err)
{
    const geometry_group *self = (const geometry_group *)group;
    for (size_t i = 0; i < self->count; i++)
        HR_PASS(require_member_flip_pairs(&self->members[i], err));
    return HR_OK;
}

hr_status require_equal_size(const char *name, hr_extent size, const char *image,
                             hr_extent image_size, hr_error *err)
{
    if (size.height == image_size.height && size.width == image_size.width)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "%s: is %" PRId64 " wide and %" PRId64
                   " high, but follows '%s', which is %" PRId64 " wide and %" PRId64 " high",
                   name, size.width, size.height, image, image_size.width, image_size.height);
}
