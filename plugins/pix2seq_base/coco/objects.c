/* Operations on all per-object fields, and the stages drop_objects and order_objects. */
#include "objects.h"

#include <headrace/annotations.h>
#include <headrace/vision.h>

#include <stdlib.h>

const hr_param objects_params[3] = {
    HR_PARAM(object_fields, boxes, "bbox", "float32 [objects, 4]: ymin, xmin, ymax, xmax."),
    HR_PARAM(object_fields, labels, "label", "int64 [objects]."),
    HR_PARAM(object_fields, also, nullptr, "Other fields with an entry for each object."),
};

hr_status bind_boxes(hr_binder *binder, const char *name, bool require_fractions, hr_slot *slot,
                     hr_error *err)
{
    HR_PASS(binder->input(binder, name, HR_FLOAT32, 2, slot, err));
    const hr_field *boxes = binder->field(binder, *slot);
    const char *format = hr_field_tag(boxes, HR_TAG_BOX_FORMAT),
               *unit = hr_field_tag(boxes, HR_TAG_BOX_UNIT);
    if (boxes->shape.dims[1] != 4)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has shape %s, but boxes are [objects, 4]", name,
                       hr_shape_format(&boxes->shape).text);
    if ((format && strcmp(format, "yxyx") != 0) ||
        (require_fractions && unit && strcmp(unit, "fraction") != 0))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' must be yxyx%s: put convert_boxes first", name,
                       require_fractions ? " in fractions" : "");
    return HR_OK;
}

/* Sets `names` to the boxes, the labels, `also`, and the other fields that are linked to the boxes.
 */
static void list_columns(object_fields *fields, const hr_binder *binder)
{
    fields->names[BOXES_COLUMN] = fields->boxes;
    fields->names[LABELS_COLUMN] = fields->labels;
    fields->count = 2;
    for (size_t i = 0; i < fields->also.count; i++)
        fields->names[fields->count++] = fields->also.items[i];
    for (hr_slot slot = 0; slot < binder->slot_count(binder); slot++) {
        const hr_field *field = binder->field(binder, slot);
        bool is_added = field && hr_field_has_tag(field, HR_TAG_PER_OBJECT, fields->boxes);
        for (size_t i = 0; is_added && i < fields->count; i++)
            is_added = strcmp(fields->names[i], field->name) != 0;
        if (is_added)
            fields->names[fields->count++] = field->name;
    }
}

hr_status bind_objects(object_fields *fields, hr_binder *binder, hr_error *err)
{
    const size_t capacity = fields->also.count + 2 + (size_t)binder->slot_count(binder);
    fields->names = binder->alloc(binder, capacity * sizeof *fields->names);
    fields->slots = binder->alloc(binder, capacity * sizeof *fields->slots);
    HR_NEED(fields->names && fields->slots, err);
    list_columns(fields, binder);
    HR_PASS(bind_boxes(binder, fields->boxes, false, &fields->slots[BOXES_COLUMN], err));
    HR_PASS(binder->input(binder, fields->labels, HR_INT64, 1, &fields->slots[LABELS_COLUMN], err));
    for (size_t i = 0; i < fields->count; i++) {
        HR_PASS(binder->input(binder, fields->names[i], HR_ANY, HR_ANY, &fields->slots[i], err));
        hr_field field = *binder->field(binder, fields->slots[i]);
        if (field.shape.rank == 0)
            return hr_fail(err, HR_ERR_CONFIG,
                           "'%s' is a scalar, but must have an entry for each object", field.name);
        for (size_t previous = 0; previous < i; previous++)
            if (fields->slots[previous] == fields->slots[i])
                return hr_fail(err, HR_ERR_CONFIG, "'%s' is named twice", field.name);
        field.shape.dims[0] = -1;
        HR_PASS(binder->output(binder, &field, &fields->slots[i], err));
    }
    return HR_OK;
}

hr_status find_column(const object_fields *fields, hr_binder *binder, const char *name,
                      hr_dtype dtype, hr_slot *slot, hr_error *err)
{
    HR_PASS(binder->input(binder, name, dtype, 1, slot, err));
    for (size_t i = 0; i < fields->count; i++)
        if (fields->slots[i] == *slot)
            return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG, "'%s' must be among `also`", name);
}

hr_status count_objects(const object_fields *fields, const hr_sample *sample, int64_t *count,
                        hr_error *err)
{
    *count = sample->values[fields->slots[BOXES_COLUMN]].shape.dims[0];
    for (size_t i = 0; i < fields->count; i++)
        if (sample->values[fields->slots[i]].shape.dims[0] != *count)
            return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " entries for %" PRId64 " boxes",
                           fields->names[i], sample->values[fields->slots[i]].shape.dims[0],
                           *count);
    return HR_OK;
}

hr_status gather_column(hr_value *column, hr_worker *worker, const int64_t *indices, int64_t count,
                        hr_error *err)
{
    const uint8_t *in = column->data;
    column->shape.dims[0] = 1;
    size_t size = hr_value_size(column);
    column->shape.dims[0] = count;
    uint8_t *out = hr_value_new(column, column->dtype, column->shape, worker);
    HR_NEED(out, err);
    for (int64_t i = 0; i < count && size > 0; i++, out += size)
        if (indices && indices[i] >= 0)
            memcpy(out, in + (size_t)indices[i] * size, size);
        else
            memset(out, 0, size);
    return HR_OK;
}

hr_status gather_objects(const object_fields *fields, hr_sample *sample, const int64_t *indices,
                         int64_t count, hr_error *err)
{
    for (size_t i = 0; i < fields->count; i++)
        HR_PASS(
            gather_column(&sample->values[fields->slots[i]], sample->worker, indices, count, err));
    return HR_OK;
}

/* ---- drop_objects ---- */

typedef struct {
    object_fields objects;
    const char *flag;
    hr_slot flags;
    int32_t dropped_counter;
} drop_objects;

static const hr_param drop_objects_params[] = {
    HR_PARAM_INCLUDE(drop_objects, objects, objects_params, nullptr),
    HR_PARAM(drop_objects, flag, nullptr,
             "A bool field of `also`: drop the objects that have it set, too."),
};

static hr_status drop_objects_bind(void *state, hr_binder *binder, hr_error *err)
{
    drop_objects *self = state;
    HR_PASS(bind_objects(&self->objects, binder, err));
    if (self->flag)
        HR_PASS(find_column(&self->objects, binder, self->flag, HR_BOOL, &self->flags, err));
    return binder->counter(binder, "dropped_objects", &self->dropped_counter, err);
}

static hr_status drop_objects_process(const void *state, hr_sample *sample, hr_error *err)
{
    const drop_objects *self = state;
    int64_t count, kept_count = 0;
    HR_PASS(count_objects(&self->objects, sample, &count, err));
    int64_t *indices = NEW_ARRAY(sample, int64_t, count);
    HR_NEED(indices, err);
    const float *box = sample->values[self->objects.slots[BOXES_COLUMN]].data;
    const bool *flags = self->flag ? sample->values[self->flags].data : nullptr;
    for (int64_t i = 0; i < count; i++, box += 4)
        if (box[YMAX] > box[YMIN] && box[XMAX] > box[XMIN] && !(flags && flags[i]))
            indices[kept_count++] = i;
    sample->tally(sample, self->dropped_counter, count - kept_count);
    return gather_objects(&self->objects, sample, indices, kept_count, err);
}

HR_DEFINE_STAGE(drop_objects, HR_STAGE_EXTRACT,
                "Drops objects whose boxes have no area, and flagged ones.");

/* ---- order_objects ---- */

enum { BY_RANDOM, BY_RECORD, BY_AREA, BY_CORNER, BY_SCORE };

typedef struct {
    object_fields objects;
    hr_choice by;
    const char *scores;
    hr_slot score;
} order_objects;

static const hr_param order_objects_params[] = {
    HR_PARAM_INCLUDE(order_objects, objects, objects_params, nullptr),
    HR_PARAM(order_objects, by, "random",
             "The order: random, as stored, or by descending area, distance from the top left, or "
             "descending score.",
             .choices = ORDER_CHOICES),
    HR_PARAM(order_objects, scores, "score",
             "The float32 field of `also` that `by: scores` reads."),
};

static hr_status order_objects_bind(void *state, hr_binder *binder, hr_error *err)
{
    order_objects *self = state;
    HR_PASS(bind_objects(&self->objects, binder, err));
    return self->by == BY_SCORE
               ? find_column(&self->objects, binder, self->scores, HR_FLOAT32, &self->score, err)
               : HR_OK;
}

static int compare_sort_keys(const void *a, const void *b, void *sort_keys)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    float x = ((const float *)sort_keys)[left], y = ((const float *)sort_keys)[right];
    return x != y ? (x > y) - (x < y) : (left > right) - (left < right);
}

static float get_sort_key(const order_objects *self, const hr_sample *sample, int64_t i)
{
    const float *box =
        (const float *)sample->values[self->objects.slots[BOXES_COLUMN]].data + 4 * i;
    float key = self->by == BY_AREA     ? -(box[YMAX] - box[YMIN]) * (box[XMAX] - box[XMIN])
                : self->by == BY_CORNER ? box[YMIN] * box[YMIN] + box[XMIN] * box[XMIN]
                : self->by == BY_SCORE  ? -((const float *)sample->values[self->score].data)[i]
                                        : 0;
    return isnan(key) ? INFINITY : key;
}

static hr_status order_objects_process(const void *state, hr_sample *sample, hr_error *err)
{
    const order_objects *self = state;
    int64_t count;
    HR_PASS(count_objects(&self->objects, sample, &count, err));
    int64_t *indices = NEW_ARRAY(sample, int64_t, count);
    float *sort_keys = NEW_ARRAY(sample, float, count);
    HR_NEED(indices && sort_keys, err);
    for (int64_t i = 0; i < count; i++) {
        indices[i] = i;
        sort_keys[i] = get_sort_key(self, sample, i);
    }
    hr_rng rng = sample->rng(sample);
    if (self->by == BY_RANDOM)
        hr_shuffle(&rng, indices, count);
    else
        qsort_r(indices, (size_t)count, sizeof *indices, compare_sort_keys, sort_keys);
    return gather_objects(&self->objects, sample, indices, count, err);
}

HR_DEFINE_STAGE(order_objects, HR_STAGE_AUGMENT, "Shuffles or sorts an image's objects.");
