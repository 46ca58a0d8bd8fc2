/* The stage `anchor_targets`. Few anchors are matched, so a sample stores only the matches, and
 * each level's targets are deferred values that are written directly into the batch. */
#include "anchors.h"
#include "detection.h"

#include <headrace/preview.h>

/* Larger than any image, and small enough that no area overflows float32. */
constexpr float MAX_COORDINATE = 1e9f;

typedef struct {
    const char *boxes, *classes;
    int64_t label_offset;
    anchor_options anchors;

    object_binding objects;
    anchor_grid grid;
    hr_slot cls_targets[MAX_LEVEL + 1], box_targets[MAX_LEVEL + 1], num_positives;
} anchor_targets;

static const hr_param anchor_targets_params[] = {
    HR_PARAM(anchor_targets, boxes, "boxes", "Boxes that are attached to an image or a clip."),
    HR_PARAM(anchor_targets, classes, "classes", "An integer for each box."),
    HR_PARAM(anchor_targets, label_offset, "0",
             "Number of the first class. A box with a lower one, or with no area, is ignored.",
             .min = INT32_MIN, .max = INT32_MAX),
    HR_PARAM_INCLUDE(anchor_targets, anchors, anchor_params, nullptr),
};

/* ---- Binding ---- */

static hr_shape get_level_shape(const anchor_targets *self, int64_t frames, int64_t index,
                                int64_t values)
{
    const anchor_level *level = &self->grid.levels[index];
    return prepend_frame_axis(
        &self->objects, frames,
        HR_SHAPE(level->rows, level->columns, self->grid.shape_count * values));
}

static hr_status tag_for_previews(const anchor_targets *self, hr_binder *binder, int64_t index,
                                  hr_error *err)
{
    const anchor_grid *grid = &self->grid;
    const double stride = grid->levels[index].stride;
    char sizes[HR_COUNT(grid->shapes) * 24];
    int length = snprintf(sizes, sizeof sizes, "%.0f", stride);
    for (int64_t i = 0; i < grid->shape_count; i++)
        length += snprintf(sizes + length, sizeof sizes - (size_t)length, " %.0f %.0f",
                           grid->shapes[i].height * stride, grid->shapes[i].width * stride);
    const hr_slot slot = self->cls_targets[index];
    HR_PASS(binder->tag(binder, slot, TAG_ANCHOR_SIZES, sizes, err));
    HR_PASS(binder->tag(binder, slot, TAG_ANCHOR_IMAGE,
                        binder->field(binder, self->objects.image)->name, err));
    return binder->tag(binder, slot, HR_TAG_PREVIEW, anchor_previewer.id, err);
}

static hr_status declare_level(anchor_targets *self, hr_binder *binder, int64_t frames,
                               int64_t index, hr_error *err)
{
    char name[40];
    snprintf(name, sizeof name, "cls_targets/%" PRId64, self->anchors.min_level + index);
    hr_field classes = {name, HR_INT32, 0, get_level_shape(self, frames, index, 1), .padding = -1};
    HR_PASS(binder->output(binder, &classes, &self->cls_targets[index], err));
    HR_PASS(tag_for_previews(self, binder, index, err));
    snprintf(name, sizeof name, "box_targets/%" PRId64, self->anchors.min_level + index);
    return hr_declare(binder, name, HR_FLOAT32, get_level_shape(self, frames, index, 4),
                      &self->box_targets[index], err);
}

static hr_status anchor_targets_bind(void *state, hr_binder *binder, hr_error *err)
{
    anchor_targets *self = state;
    const object_binding *binding = &self->objects;
    HR_PASS(bind_objects(binder, self->boxes, self->classes, &self->objects, err));
    const int64_t *dims = get_image_dims(binding, &binder->field(binder, binding->image)->shape);
    HR_PASS(make_anchor_grid(&self->anchors, dims[0], dims[1], &self->grid, err));
    const int64_t frames = binding->boxes_field->shape.dims[0];
    for (int64_t i = 0; i < self->grid.level_count; i++)
        HR_PASS(declare_level(self, binder, frames, i, err));
    return hr_declare(binder, "num_positives", HR_FLOAT32,
                      prepend_frame_axis(binding, frames, HR_SCALAR), &self->num_positives, err);
}

/* ---- Writing ---- */

typedef struct {
    int32_t anchor, class;
    float offsets[4];
} anchor_match;

typedef struct {
    anchor_match *items;
    int64_t count;
} frame_matches;

typedef struct {
    const anchor_level *level;
    const frame_matches *frames;
    int64_t frame_count;
} level_targets;

static hr_status write_targets(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    const level_targets *self = value->data;
    const anchor_level *level = self->level;
    const bool classes = value->dtype == HR_INT32;
    memset(out, classes ? 0xff : 0, hr_value_size(value));
    for (int64_t frame = 0; frame < self->frame_count; frame++) {
        const frame_matches *result = &self->frames[frame];
        for (const anchor_match *match = result->items; match < result->items + result->count;
             match++) {
            if (match->anchor < level->first || match->anchor >= level->end)
                continue;
            int64_t index = frame * (level->end - level->first) + match->anchor - level->first;
            if (classes)
                ((int32_t *)out)[index] = match->class;
            else
                memcpy((float *)out + 4 * index, match->offsets, sizeof match->offsets);
        }
    }
    return HR_OK;
}

static const hr_deferred deferred_targets = {sizeof(hr_deferred), write_targets};

/* ---- Matching ---- */

static void encode_axis(float low, float high, float anchor_low, float anchor_high, float *shift,
                        float *scale)
{
    float size = high - low, anchor_size = anchor_high - anchor_low;
    float distance = (low + size / 2) - (anchor_low + anchor_size / 2);
    *shift = distance / (anchor_size + 1e-8f);
    *scale = logf((size + 1e-8f) / (anchor_size + 1e-8f));
}

static box get_pixel_box(const object_list *list, int64_t index)
{
    return scale_box(list->boxes[index], list->unit_y, list->unit_x);
}

static double get_class(const anchor_targets *self, const object_list *list, int64_t index)
{
    return get_object_label(list, index) - (double)self->label_offset;
}

static bool is_in_range(float coordinate)
{
    return fabsf(coordinate) <= MAX_COORDINATE;
}

static hr_status add_object(const anchor_targets *self, const object_list *list, int64_t index,
                            matcher *matches, hr_error *err)
{
    const double class = get_class(self, list, index);
    const box b = get_pixel_box(list, index);
    if (class < 0)
        return HR_OK;
    if (class != trunc(class) || class > INT32_MAX) {
        hr_error_set(err, "%g is not a valid class index", get_object_label(list, index));
        return add_object_context(self->objects.labels_field, list, index, err);
    }
    if (!is_in_range(b.y0) || !is_in_range(b.x0) || !is_in_range(b.y1) || !is_in_range(b.x1)) {
        hr_error_set(err, "(%g, %g, %g, %g) is not within %g pixels of the image", b.y0, b.x0, b.y1,
                     b.x1, MAX_COORDINATE);
        return add_object_context(self->objects.boxes_field, list, index, err);
    }
    if (box_has_area(b))
        match_box(matches, b, (int32_t)(index % list->count));
    return HR_OK;
}

static hr_status match_frame(const anchor_targets *self, const object_list *list, int64_t frame,
                             matcher *matches, frame_matches *result, hr_worker *worker,
                             hr_error *err)
{
    const int64_t first = frame * list->count;
    reset_matcher(matches);
    for (int64_t index = first; index < first + list->count; index++)
        HR_PASS(add_object(self, list, index, matches, err));
    *result = (frame_matches){worker->alloc(worker, (size_t)matches->count * sizeof(anchor_match)),
                              matches->count};
    HR_NEED(result->items, err);
    for (int64_t i = 0; i < result->count; i++) {
        anchor_match *match = &result->items[i];
        match->anchor = matches->matched[i];
        const int64_t index = first + matches->box_indices[match->anchor];
        const box b = get_pixel_box(list, index), anchor = get_anchor(&self->grid, match->anchor);
        match->class = (int32_t)get_class(self, list, index);
        encode_axis(b.y0, b.y1, anchor.y0, anchor.y1, &match->offsets[0], &match->offsets[2]);
        encode_axis(b.x0, b.x1, anchor.x0, anchor.x1, &match->offsets[1], &match->offsets[3]);
    }
    return HR_OK;
}

static hr_status anchor_targets_process(const void *state, hr_sample *sample, hr_error *err)
{
    const anchor_targets *self = state;
    hr_worker *worker = sample->worker;
    object_list list;
    matcher matches;
    HR_PASS(get_objects(&self->objects, sample, &list, err));
    HR_PASS(init_matcher(&self->grid, &matches, worker, err));
    frame_matches *frames = worker->alloc(worker, (size_t)list.frames * sizeof *frames);
    level_targets *levels = worker->alloc(worker, (size_t)self->grid.level_count * sizeof *levels);
    float *counts = hr_emit(sample, self->num_positives, HR_FLOAT32,
                            prepend_frame_axis(&self->objects, list.frames, HR_SCALAR));
    HR_NEED(frames && levels && counts, err);
    for (int64_t frame = 0; frame < list.frames; frame++) {
        HR_PASS(match_frame(self, &list, frame, &matches, &frames[frame], worker, err));
        counts[frame] = (float)frames[frame].count;
    }
    for (int64_t i = 0; i < self->grid.level_count; i++) {
        levels[i] = (level_targets){&self->grid.levels[i], frames, list.frames};
        sample->values[self->cls_targets[i]] = (hr_value){
            HR_INT32, get_level_shape(self, list.frames, i, 1), &levels[i], &deferred_targets};
        sample->values[self->box_targets[i]] = (hr_value){
            HR_FLOAT32, get_level_shape(self, list.frames, i, 4), &levels[i], &deferred_targets};
    }
    return HR_OK;
}

HR_DEFINE_STAGE(
    anchor_targets, HR_STAGE_EXTRACT,
    "Matches boxes to RetinaNet's anchors, and makes class and box targets for each level.");
