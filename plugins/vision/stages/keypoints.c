/* The stage attach_keypoints. */
#include "../keypoints.h"

#include "../object_fields.h"
#include "../tags.h"
#include "stages.h"

#include <headrace/annotations.h>
#include <headrace/numbers.h>

#include <stdlib.h>

/* COCO's value for a keypoint that is labelled and visible. */
constexpr float VISIBLE = 2;

typedef struct {
    hr_texts from;
    const char *to, *image, *boxes;
    int64_t count;
    hr_choice unit, output_unit;
    const hr_node *flip_pairs;

    hr_slot inputs[3], keypoints, image_slot, box_slot;
    int64_t input_stride; /* the numbers of one keypoint in each input */
    hr_shape shape;
    bool is_flat;
} attach_keypoints;

static const hr_param attach_keypoints_params[] = {
    HR_PARAM(attach_keypoints, from, "keypoints",
             "One numeric field [..., keypoints, 2 or 3], or fields [..., keypoints] of x, y and "
             "optionally the visibility.",
             .min_count = 1, .max_count = 3),
    HR_PARAM(attach_keypoints, to, nullptr,
             "Field to make: float32 [..., keypoints, 3]. By default the one field's name, or "
             "\"keypoints\"."),
    HR_PARAM(attach_keypoints, image, "image", "Image or clip that the keypoints lie on."),
    HR_PARAM(attach_keypoints, count, nullptr,
             "Keypoints of each object, if `from` holds flat lists. One such list has x, y and the "
             "visibility in turn, as in COCO.",
             .min = 1, .max = MAX_KEYPOINT_COUNT),
    HR_PARAM(attach_keypoints, unit, "pixel", "Fractions of the image's sides, or pixels.",
             .choices = HR_BOX_UNITS),
    HR_PARAM(attach_keypoints, output_unit, nullptr, "Unit of the result. By default `unit`.",
             .choices = HR_BOX_UNITS),
    HR_PARAM(attach_keypoints, flip_pairs, nullptr,
             "Indices of the keypoints that a flip swaps, such as [[1, 2], [3, 4]], or [] if none "
             "do. A later flip needs it."),
    HR_PARAM(attach_keypoints, boxes, nullptr,
             "Boxes with one row for each object, with which its keypoints are dropped."),
};

/* Sets `shape` from the first input. */
static hr_status infer_shape(attach_keypoints *self, const hr_field *first, hr_error *err)
{
    hr_shape shape = first->shape;
    const bool is_interleaved = self->from.count == 1;
    self->is_flat = self->count != HR_UNSET && shape.rank == 1;
    self->input_stride = is_interleaved ? 3 : 1;
    if (self->is_flat) {
        self->shape = HR_SHAPE(-1, self->count, 3);
        return HR_OK;
    }
    if (is_interleaved && shape.rank > 0)
        self->input_stride = shape.dims[--shape.rank];
    const int64_t count = shape.rank > 0 ? shape.dims[shape.rank - 1] : 0;
    if (count < 1 || count > MAX_KEYPOINT_COUNT ||
        (self->count != HR_UNSET && count != self->count) ||
        (is_interleaved && self->input_stride != 2 && self->input_stride != 3))
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' has shape %s, but must be [..., keypoints%s] with a fixed number of "
                       "keypoints, up to %" PRId64 ", or a flat list with `count`",
                       first->name, hr_shape_format(&first->shape).text,
                       is_interleaved ? ", 2 or 3" : "", MAX_KEYPOINT_COUNT);
    shape.dims[shape.rank++] = 3;
    self->shape = shape;
    return HR_OK;
}

static hr_status read_pair_index(const hr_node *node, const int64_t *indices, int64_t count,
                                 int64_t *index, hr_error *err)
{
    const char *text = node->kind == HR_NODE_TEXT ? node->text : "";
    char *end;
    *index = strtoll(text, &end, 10);
    if (end == text || *end || *index < 0 || *index >= count)
        return hr_fail(err, HR_ERR_CONFIG, "\"%s\" is not an index from 0 to %" PRId64, text,
                       count - 1);
    return indices[*index] == *index
               ? HR_OK
               : hr_fail(err, HR_ERR_CONFIG, "the index %" PRId64 " is in two pairs", *index);
}

/* `pairs` is a list of pairs, or a flat list of their indices. */
static hr_status swap_pairs(const hr_node *pairs, int64_t *indices, int64_t count, hr_error *err)
{
    if (pairs->kind != HR_NODE_LIST)
        return hr_fail(err, HR_ERR_CONFIG, "must be a list, such as [[1, 2], [3, 4]]");
    for (size_t i = 0; i < pairs->count;) {
        const hr_node *pair = &pairs->items[i];
        const bool is_nested = pair->kind == HR_NODE_LIST;
        if (is_nested ? pair->count != 2 : i + 2 > pairs->count)
            return hr_fail(err, HR_ERR_CONFIG, "each pair must have two indices");
        pair = is_nested ? pair->items : pair;
        i += is_nested ? 1 : 2;
        int64_t first, second;
        HR_PASS(read_pair_index(&pair[0], indices, count, &first, err));
        HR_PASS(read_pair_index(&pair[1], indices, count, &second, err));
        indices[first] = second;
        indices[second] = first;
    }
    return HR_OK;
}

static hr_status write_flip_indices(const attach_keypoints *self, hr_binder *binder, hr_error *err)
{
    constexpr size_t max_index_length = 8;
    const int64_t count = self->shape.dims[self->shape.rank - 2];
    int64_t *indices = binder->alloc(binder, (size_t)count * sizeof *indices);
    char *text = binder->alloc(binder, (size_t)count * max_index_length), *end = text;
    HR_NEED(indices && text, err);
    for (int64_t i = 0; i < count; i++)
        indices[i] = i;
    HR_TRY(swap_pairs(self->flip_pairs, indices, count, err), err, "flip_pairs of '%s'", self->to);
    for (int64_t i = 0; i < count; i++)
        end += snprintf(end, max_index_length, "%s%d", i ? "," : "", (int)indices[i]);
    return binder->tag(binder, self->keypoints, HR_TAG_FLIP_INDICES, text, err);
}

static hr_status attach_keypoints_bind(void *state, hr_binder *binder, hr_error *err)
{
    attach_keypoints *self = state;
    HR_PASS(bind_image(binder, self->image, &self->image_slot, err));
    if (self->output_unit < 0)
        self->output_unit = self->unit;
    for (size_t i = 0; i < self->from.count; i++) {
        HR_PASS(binder->input(binder, self->from.items[i], HR_ANY, HR_ANY, &self->inputs[i], err));
        if (binder->field(binder, self->inputs[i])->dtype == HR_BYTES)
            return hr_fail(err, HR_ERR_CONFIG, "'%s' is bytes, but keypoints are numbers",
                           self->from.items[i]);
    }
    HR_PASS(infer_shape(self, binder->field(binder, self->inputs[0]), err));
    if (!self->to)
        self->to = self->from.count == 1 ? self->from.items[0] : "keypoints";
    HR_PASS(hr_declare(binder, self->to, HR_FLOAT32, self->shape, &self->keypoints, err));
    for (size_t i = 0; i < self->from.count; i++)
        if (self->inputs[i] != self->keypoints)
            binder->drop(binder, self->inputs[i]);

    HR_PASS(binder->tag(binder, self->keypoints, HR_TAG_KEYPOINTS, self->image, err));
    HR_PASS(write_choice_tag(binder, self->keypoints, HR_TAG_KEYPOINT_UNIT, HR_BOX_UNITS,
                             self->output_unit, err));
    if (self->boxes)
        HR_PASS(link_to_boxes(binder, self->keypoints, self->boxes, err));
    self->box_slot = binder->find(binder, self->boxes);
    return self->flip_pairs && self->flip_pairs->kind != HR_NODE_NULL
               ? write_flip_indices(self, binder, err)
               : HR_OK;
}

static hr_status get_result_shape(const attach_keypoints *self, const hr_value *inputs,
                                  hr_shape *shape, hr_error *err)
{
    const int64_t number_count = hr_shape_count(&inputs[0].shape);
    for (size_t i = 1; i < self->from.count; i++)
        if (hr_shape_count(&inputs[i].shape) != number_count)
            return hr_fail(err, HR_ERR_DATA, "%s: has shape %s, but '%s' has %s",
                           self->from.items[i], hr_shape_format(&inputs[i].shape).text,
                           self->from.items[0], hr_shape_format(&inputs[0].shape).text);
    *shape = self->shape;
    if (!self->is_flat) {
        memcpy(shape->dims, inputs[0].shape.dims, (size_t)(shape->rank - 1) * sizeof(int64_t));
        return HR_OK;
    }
    const int64_t object_size = self->count * self->input_stride;
    shape->dims[0] = number_count / object_size;
    if (number_count % object_size == 0)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "%s: has %" PRId64 " numbers, but each object has %" PRId64 " for its %" PRId64
                   " keypoints",
                   self->from.items[0], number_count, object_size, self->count);
}

static float get_component(const attach_keypoints *self, const hr_value *inputs, int64_t keypoint,
                           int64_t component)
{
    const bool is_interleaved = self->from.count == 1;
    if (component >= (is_interleaved ? self->input_stride : (int64_t)self->from.count))
        return VISIBLE;
    const hr_value *input = &inputs[is_interleaved ? 0 : component];
    const int64_t index = keypoint * self->input_stride + (is_interleaved ? component : 0);
    return (float)hr_number_at(input->dtype, input->data, (size_t)index);
}

static float convert_unit(const attach_keypoints *self, float coordinate, int64_t side)
{
    if (self->unit == self->output_unit)
        return coordinate;
    return self->unit == BOX_FRACTION ? coordinate * (float)side : coordinate / (float)side;
}

static hr_status attach_keypoints_process(const void *state, hr_sample *sample, hr_error *err)
{
    const attach_keypoints *self = state;
    hr_value inputs[3] = {};
    for (size_t i = 0; i < self->from.count; i++)
        inputs[i] = sample->values[self->inputs[i]];
    hr_shape shape;
    HR_PASS(get_result_shape(self, inputs, &shape, err));
    if (self->boxes && shape.dims[0] != sample->values[self->box_slot].shape.dims[0])
        return hr_fail(err, HR_ERR_DATA,
                       "%s: has keypoints of %" PRId64 " objects for %" PRId64 " boxes", self->to,
                       shape.dims[0], sample->values[self->box_slot].shape.dims[0]);
    float *out = hr_emit(sample, self->keypoints, HR_FLOAT32, shape);
    HR_NEED(out, err);
    const hr_extent size = hr_image_extent(&sample->values[self->image_slot].shape);
    for (int64_t i = 0, count = hr_shape_count(&shape) / 3; i < count; i++, out += 3) {
        for (int64_t component = 0; component < 3; component++)
            out[component] = get_component(self, inputs, i, component);
        out[0] = convert_unit(self, out[0], size.width);
        out[1] = convert_unit(self, out[1], size.height);
        if (!(out[2] > 0) || !isfinite(out[0]) || !isfinite(out[1]))
            out[0] = out[1] = out[2] = 0;
    }
    return HR_OK;
}

HR_DEFINE_STAGE(attach_keypoints, HR_STAGE_EXTRACT, "Makes keypoints follow an image's geometry.");
