/* Joins the geometry groups of several samples into one. */
#include "../plan/tiles.h"

#include "members.h"

static bool is_mask_stack(const member *each)
{
    return each->role == MASK && each->field->shape.rank == 4;
}

hr_status bind_group_concatenation(hr_binder *binder, const hr_scene *group, hr_error *err)
{
    geometry_group *self = (geometry_group *)group;
    HR_PASS(require_mask_fill(group, err));
    for (size_t i = 0; i < self->count; i++) {
        const member *each = &self->members[i];
        const int32_t rank = each->field->shape.rank;
        if (each->role == PAIRED_IMAGE && rank == 4)
            return hr_fail(err, HR_ERR_CONFIG, "'%s' is a clip, but tiles must be images",
                           each->field->name);
        if (each->role == KEYPOINTS && rank < 3)
            return hr_fail(err, HR_ERR_CONFIG,
                           "'%s' has shape %s, but the keypoints of tiles must be [objects, "
                           "keypoints, 3]",
                           each->field->name, hr_shape_format(&each->field->shape).text);
        if (each->role == BOXES)
            HR_PASS(add_object_fields(binder, each->slot, &self->objects, err));
    }
    for (const member *each = self->members; each < self->members + self->count; each++)
        if (each->role == KEYPOINTS || is_mask_stack(each))
            HR_PASS(add_object_field(binder, each->slot, each->slot, &self->objects, err));
    return HR_OK;
}

typedef struct {
    const geometry_group *group;
    const group_tile *tiles;
    size_t tile_count;
    hr_extent size;
    hr_reals fill;
    hr_worker *worker;
} canvas;

static hr_extent get_tile_size(const canvas *self, const group_tile *tile)
{
    return hr_image_extent(&tile->values[self->group->group.image].shape);
}

static hr_status get_tile_plan(const canvas *self, const member *image, const group_tile *tile,
                               image_tile *result, hr_error *err)
{
    const hr_value *value = &tile->values[image->slot];
    HR_PASS(require_equal_size(image->field->name, hr_image_extent(&value->shape),
                               get_image_name(&self->group->group), get_tile_size(self, tile),
                               err));
    *result = (image_tile){.x = tile->x, .y = tile->y};
    HR_TRY(get_plan(value, &result->plan, self->worker, err), err, "%s", image->field->name);
    return HR_OK;
}

static hr_status join_images(const canvas *self, const member *image, hr_value *result,
                             hr_error *err)
{
    image_tile *tiles = self->worker->alloc(self->worker, self->tile_count * sizeof *tiles);
    HR_NEED(tiles, err);
    for (size_t i = 0; i < self->tile_count; i++)
        HR_PASS(get_tile_plan(self, image, &self->tiles[i], &tiles[i], err));
    const hr_reals fill = image->role == MASK ? (hr_reals){&image->mask_fill, 1} : self->fill;
    *result = self->tiles[0].values[image->slot];
    return set_plan(result,
                    create_tiled_op(tiles, self->tile_count, self->size, fill, self->worker), err);
}

static hr_status join_mask_stacks(const canvas *self, const member *masks, hr_value *result,
                                  hr_error *err)
{
    hr_worker *worker = self->worker;
    image_tile *tiles = worker->alloc(worker, self->tile_count * sizeof *tiles);
    const image_op **stacks = worker->alloc(worker, self->tile_count * sizeof(image_op *));
    HR_NEED(tiles && stacks, err);
    size_t stack_count = 0;
    for (size_t i = 0; i < self->tile_count; i++) {
        if (self->tiles[i].values[masks->slot].shape.dims[0] == 0)
            continue;
        HR_PASS(get_tile_plan(self, masks, &self->tiles[i], &tiles[i], err));
        HR_NEED(stacks[stack_count++] = create_tiled_op(&tiles[i], 1, self->size,
                                                        (hr_reals){&masks->mask_fill, 1}, worker),
                err);
    }
    const hr_shape shape =
        HR_SHAPE(0, self->size.height, self->size.width, masks->field->shape.dims[3]);
    HR_NEED(hr_value_new(result, masks->field->dtype, shape, worker), err);
    return stack_count == 0
               ? HR_OK
               : set_plan(result, create_frame_concatenation_op(stacks, stack_count, worker), err);
}

/* Moves a tile's boxes or keypoints to the canvas. `each` is nullptr for any other field. */
static hr_status move_to_canvas(const canvas *self, const member *each, const group_tile *tile,
                                hr_value *value, hr_error *err)
{
    const box_transform shift = {
        get_tile_size(self, tile), self->size, {1, 0, (double)tile->x, 0, 1, (double)tile->y}};
    HR_PASS(hr_value_realize(value, self->worker, err));
    if (each && each->role == BOXES)
        return transform_boxes(value, each->style, each->style, &shift, self->worker, err);
    if (each && each->role == KEYPOINTS)
        return transform_keypoints(value, &each->keypoints, &shift, false, self->worker, err);
    return HR_OK;
}

static hr_status join_entries(const canvas *self, const object_field *field, const member *each,
                              hr_value *result, hr_error *err)
{
    hr_shape shape = self->tiles[0].values[field->slot].shape;
    for (size_t i = 1; i < self->tile_count; i++) {
        const hr_shape *other = &self->tiles[i].values[field->slot].shape;
        if (memcmp(other->dims + 1, shape.dims + 1, (size_t)(shape.rank - 1) * sizeof(int64_t)) !=
            0)
            return hr_fail(err, HR_ERR_DATA, "%s: cannot concatenate the shapes %s and %s",
                           field->field->name, hr_shape_format(&shape).text,
                           hr_shape_format(other).text);
        shape.dims[0] += other->dims[0];
    }
    uint8_t *out = hr_value_new(result, field->field->dtype, shape, self->worker);
    HR_NEED(out, err);
    for (size_t i = 0; i < self->tile_count; i++) {
        hr_value value = self->tiles[i].values[field->slot];
        HR_PASS(move_to_canvas(self, each, &self->tiles[i], &value, err));
        if (hr_value_size(&value) > 0)
            out = mempcpy(out, value.data, hr_value_size(&value));
    }
    return HR_OK;
}

static const member *find_member(const geometry_group *group, hr_slot slot)
{
    for (size_t i = 0; i < group->count; i++)
        if (group->members[i].slot == slot)
            return &group->members[i];
    return nullptr;
}

hr_status concatenate_groups(const hr_scene *group, hr_sample *sample, const group_tile *tiles,
                             size_t tile_count, hr_extent size, hr_reals fill, hr_error *err)
{
    static const float no_mapping[] = {NAN, NAN, NAN, NAN, NAN, NAN};
    const geometry_group *self = (const geometry_group *)group;
    const canvas joined = {self, tiles, tile_count, size, fill, sample->worker};
    for (size_t i = 0; i < tile_count; i++)
        HR_PASS(check_object_counts(self->objects, tiles[i].values, err));

    /* A tile's values may be the sample's, so each result is stored after it is complete, and the
     * image, which gives the tiles' sizes, last. */
    hr_value result;
    for (size_t i = 0; i < self->objects.count; i++) {
        const object_field *field = &self->objects.items[i];
        const member *each = find_member(self, field->slot);
        HR_PASS(each && is_mask_stack(each) ? join_mask_stacks(&joined, each, &result, err)
                                            : join_entries(&joined, field, each, &result, err));
        sample->values[field->slot] = result;
    }
    for (size_t i = self->count; i-- > 0;) {
        const member *each = &self->members[i];
        if (each->role == TO_SOURCE) {
            sample->values[each->slot] = (hr_value){HR_FLOAT32, HR_DIMS(2, 3), no_mapping};
        } else if (each->role <= MASK && !is_mask_stack(each)) {
            HR_PASS(join_images(&joined, each, &result, err));
            sample->values[each->slot] = result;
        }
    }
    return HR_OK;
}
