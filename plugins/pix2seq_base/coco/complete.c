/* Stages that complete a record's objects: look_up_classes and complete_objects. */
#include "objects.h"

#include <headrace/text.h>
#include <headrace/vision.h>

#include <stdckdint.h>
#include <stdlib.h>

/* ---- look_up_classes ---- */

typedef struct {
    hr_bytes name;
    int64_t id;
} named_class;

typedef struct {
    const char *from, *labels;
    hr_texts names;
    hr_ints ids;
    bool replace;
    hr_slot class_texts, label_slot;
    named_class *classes;
} look_up_classes;

static const hr_param look_up_classes_params[] = {
    HR_PARAM(look_up_classes, from, "class_text", "bytes [objects], which is dropped."),
    HR_PARAM(look_up_classes, labels, "label",
             "int64 [objects], to set where the record has texts."),
    HR_PARAM(look_up_classes, names, nullptr, "The classes' names. Any other text is a bad record.",
             .flags = HR_REQUIRED),
    HR_PARAM(look_up_classes, ids, nullptr, "Their labels.", .flags = HR_REQUIRED),
    HR_PARAM(look_up_classes, replace, "true", "Use the texts even if the record has labels."),
};

static int compare_names(const void *a, const void *b)
{
    const hr_bytes *left = a, *right = b;
    if (left->size != right->size)
        return left->size < right->size ? -1 : 1;
    return left->size ? memcmp(left->data, right->data, left->size) : 0;
}

static hr_status look_up_classes_bind(void *state, hr_binder *binder, hr_error *err)
{
    look_up_classes *self = state;
    size_t count = self->names.count;
    if (self->ids.count != count)
        return hr_fail(err, HR_ERR_CONFIG, "has %zu names, but %zu ids", count, self->ids.count);
    HR_NEED(self->classes = binder->alloc(binder, (count + 1) * sizeof(named_class)), err);
    for (size_t i = 0; i < count; i++)
        self->classes[i] = (named_class){hr_bytes_of(self->names.items[i]), self->ids.items[i]};
    qsort(self->classes, count, sizeof(named_class), compare_names);
    for (size_t i = 1; i < count; i++) /* a name that two classes have is ambiguous */
        if (compare_names(&self->classes[i - 1], &self->classes[i]) == 0 &&
            self->classes[i - 1].id != self->classes[i].id)
            for (size_t k = i + 1;
                 k-- > 0 && compare_names(&self->classes[k], &self->classes[i]) == 0;)
                self->classes[k].id = HR_UNSET;

    HR_PASS(binder->input(binder, self->from, HR_BYTES, 1, &self->class_texts, err));
    HR_PASS(binder->input(binder, self->labels, HR_INT64, 1, &self->label_slot, err));
    hr_field labels = *binder->field(binder, self->label_slot);
    labels.shape.dims[0] = -1;
    binder->drop(binder, self->class_texts);
    return binder->output(binder, &labels, &self->label_slot, err);
}

static hr_status look_up_classes_process(const void *state, hr_sample *sample, hr_error *err)
{
    const look_up_classes *self = state;
    const hr_value class_texts = sample->values[self->class_texts];
    if (class_texts.shape.dims[0] == 0 ||
        (!self->replace && sample->values[self->label_slot].shape.dims[0] > 0))
        return HR_OK;
    int64_t *labels = hr_emit(sample, self->label_slot, HR_INT64, class_texts.shape);
    HR_NEED(labels, err);
    for (int64_t i = 0; i < class_texts.shape.dims[0]; i++) {
        const hr_bytes *text = (const hr_bytes *)class_texts.data + i;
        const named_class *found =
            bsearch(text, self->classes, self->names.count, sizeof *found, compare_names);
        if (!found || found->id == HR_UNSET)
            return hr_fail(err, HR_ERR_DATA, "%s: the label map has %s \"%.*s\"", self->from,
                           found ? "several classes" : "no class", (int)HR_MIN(text->size, 100),
                           text->size ? (const char *)text->data : "");
        labels[i] = found->id;
    }
    return HR_OK;
}

HR_DEFINE_STAGE(look_up_classes, HR_STAGE_EXTRACT,
                "Turns the names of objects' classes into labels.");

/* ---- complete_objects ---- */

typedef struct {
    object_fields objects;
    hr_texts optional;
    const char *area;
    int64_t label_shift, max_label;
    bool check_unit;
    hr_slot image, areas, *optionals;
    bool in_pixels;
} complete_objects;

static const hr_param complete_objects_params[] = {
    HR_PARAM_INCLUDE(complete_objects, objects, objects_params, nullptr),
    HR_PARAM(complete_objects, optional, nullptr,
             "Fields of `also` that are all zeros if a record lacks them."),
    HR_PARAM(complete_objects, area, nullptr,
             "A field of `also` that is each box's area in pixels if a record lacks it."),
    HR_PARAM(complete_objects, label_shift, "0", "Added to each label.", .min = INT32_MIN,
             .max = INT32_MAX),
    HR_PARAM(complete_objects, max_label, nullptr,
             "If set, a label outside 1 to this makes the record bad."),
    HR_PARAM(complete_objects, check_unit, "true",
             "A record is bad if its pixels are all below 2, or if a fraction is 2 or more."),
};

static hr_status complete_objects_bind(void *state, hr_binder *binder, hr_error *err)
{
    complete_objects *self = state;
    HR_PASS(bind_objects(&self->objects, binder, err));
    const hr_field *boxes = binder->field(binder, self->objects.slots[BOXES_COLUMN]);
    const char *image = hr_field_tag(boxes, HR_TAG_BOXES);
    self->in_pixels = hr_field_has_tag(boxes, HR_TAG_BOX_UNIT, "pixel");
    if (!image)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is not attached to an image: put attach_boxes first", boxes->name);
    HR_PASS(binder->lazy_input(binder, image, HR_ANY, 3, &self->image, err));
    if (hr_field_tag(binder->field(binder, self->image), HR_TAG_LAYOUT))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' must have its channels last", image);
    HR_NEED(self->optionals = binder->alloc(binder, (self->optional.count + 1) * sizeof(hr_slot)),
            err);
    for (size_t i = 0; i < self->optional.count; i++)
        HR_PASS(find_column(&self->objects, binder, self->optional.items[i], HR_ANY,
                            &self->optionals[i], err));
    return self->area
               ? find_column(&self->objects, binder, self->area, HR_FLOAT32, &self->areas, err)
               : HR_OK;
}

static hr_status check_boxes(const complete_objects *self, const float *coordinates, int64_t count,
                             hr_error *err)
{
    const char *name = self->objects.boxes;
    float max_coordinate = -INFINITY;
    for (int64_t i = 0; i < 4 * count; i++) {
        if (!isfinite(coordinates[i]))
            return hr_fail(err, HR_ERR_DATA, "%s: box %" PRId64 " has the coordinate %g", name,
                           i / 4, coordinates[i]);
        max_coordinate = fmaxf(max_coordinate, coordinates[i]);
    }
    if (!self->check_unit || count == 0 || self->in_pixels == (max_coordinate >= 2))
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "%s: the highest coordinate is %g, so these look like %s, not %s; set "
                   "`box_unit` to fraction or pixel",
                   name, max_coordinate, self->in_pixels ? "fractions" : "pixels",
                   self->in_pixels ? "pixels" : "fractions");
}

static hr_status compute_areas(const complete_objects *self, hr_sample *sample, const float *box,
                               int64_t count, hr_error *err)
{
    hr_extent size = hr_image_extent(&sample->values[self->image].shape);
    float unit = self->in_pixels ? 1 : (float)(size.height * size.width);
    float *areas = hr_emit(sample, self->areas, HR_FLOAT32, HR_SHAPE(count));
    HR_NEED(areas, err);
    for (int64_t i = 0; i < count; i++, box += 4)
        areas[i] = (box[YMAX] - box[YMIN]) * (box[XMAX] - box[XMIN]) * unit;
    return HR_OK;
}

static hr_status shift_labels(const complete_objects *self, hr_sample *sample, int64_t count,
                              hr_error *err)
{
    hr_slot slot = self->objects.slots[LABELS_COLUMN];
    const int64_t *stored = sample->values[slot].data;
    int64_t *labels = hr_emit(sample, slot, HR_INT64, HR_SHAPE(count));
    HR_NEED(labels, err);
    for (int64_t i = 0; i < count; i++) {
        if (ckd_add(&labels[i], stored[i], self->label_shift))
            return hr_fail(err, HR_ERR_DATA, "%s: %" PRId64 " plus label_shift overflows",
                           self->objects.labels, stored[i]);
        if (self->max_label != HR_UNSET && (labels[i] < 1 || labels[i] > self->max_label))
            return hr_fail(err, HR_ERR_DATA,
                           "%s: %" PRId64 " is outside 1 to %" PRId64
                           ", and 0 is for padding; see `label_shift`",
                           self->objects.labels, labels[i], self->max_label);
    }
    return HR_OK;
}

static hr_status complete_objects_process(const void *state, hr_sample *sample, hr_error *err)
{
    const complete_objects *self = state;
    const hr_value boxes = sample->values[self->objects.slots[BOXES_COLUMN]];
    int64_t count = boxes.shape.dims[0];
    HR_PASS(check_boxes(self, boxes.data, count, err));
    for (size_t i = 0; i < self->optional.count; i++)
        if (sample->values[self->optionals[i]].shape.dims[0] == 0)
            HR_PASS(gather_column(&sample->values[self->optionals[i]], sample->worker, nullptr,
                                  count, err));
    if (self->area && sample->values[self->areas].shape.dims[0] == 0)
        HR_PASS(compute_areas(self, sample, boxes.data, count, err));
    HR_PASS(count_objects(&self->objects, sample, &count, err));
    return shift_labels(self, sample, count, err);
}

HR_DEFINE_STAGE(complete_objects, HR_STAGE_EXTRACT,
                "Checks a record's boxes and labels, and fills in the fields that it lacks.");
