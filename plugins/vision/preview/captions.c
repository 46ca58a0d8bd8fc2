/* A sample's caption: its classes first, then any other values that are short enough to display. */
#include "layers.h"

#include <headrace/numbers.h>
#include <headrace/vision.h>

constexpr int MAX_TEXT = 200;
constexpr int MAX_ELEMENTS = 6;
constexpr int MAX_MIXED = 3;

const char *get_class_name(sample_preview *self, const hr_field *labels, int64_t label)
{
    const char *name = label < 0 ? nullptr : hr_field_tag(labels, HR_TAG_CLASS_NAMES);
    for (int64_t i = 0; name && i < label; i++) {
        name = strchr(name, '\n');
        name = name ? name + 1 : nullptr;
    }
    int length = name ? (int)strcspn(name, "\n") : 0;
    return length ? format_text(self, "%.*s", length, name) : format_text(self, "%" PRId64, label);
}

static const hr_field *find_tagged_field(const sample_preview *self, const char *key,
                                         const char *name, hr_value *value)
{
    for (size_t i = 0; i < self->count; i++) {
        const char *tag = hr_field_tag(self->arrays[i].field, key);
        if (tag && strcmp(tag, name) == 0 && self->values[i].dtype != HR_BYTES) {
            *value = self->values[i];
            return self->arrays[i].field;
        }
    }
    return nullptr;
}

const hr_field *find_labels(const sample_preview *self, const char *name, hr_value *labels)
{
    return find_tagged_field(self, HR_TAG_LABELS, name, labels);
}

static bool is_text(hr_bytes bytes)
{
    for (size_t i = 0; i < bytes.size && i < MAX_TEXT; i++)
        if (bytes.data[i] < ' ' && bytes.data[i] != '\n' && bytes.data[i] != '\t')
            return false;
    return true;
}

static const char *format_element(sample_preview *self, const hr_field *field,
                                  const hr_value *value, size_t i)
{
    if (value->dtype == HR_BYTES) {
        hr_bytes bytes = ((const hr_bytes *)value->data)[i];
        if (!is_text(bytes))
            return format_text(self, "%zu bytes", bytes.size);
        return format_text(self, "%.*s", (int)HR_MIN(bytes.size, MAX_TEXT),
                           bytes.size ? (const char *)bytes.data : "");
    }
    if (value->dtype == HR_INT64)
        return get_class_name(self, field, ((const int64_t *)value->data)[i]);
    double number = hr_number_at(value->dtype, value->data, i);
    return value->dtype < HR_INT64 && number < 0x1p63 ? get_class_name(self, field, (int64_t)number)
                                                      : format_text(self, "%.4g", number);
}

static void add_value(sample_preview *self, const hr_field *field, const hr_value *value)
{
    int64_t count = hr_shape_count(&value->shape);
    const char *text = field->name;
    for (int64_t i = 0; text && i < HR_MIN(count, MAX_ELEMENTS); i++) {
        const char *element = format_element(self, field, value, (size_t)i);
        text = element ? format_text(self, "%s%s%s", text, i ? ", " : " ", element) : nullptr;
    }
    if (text)
        self->api.caption(&self->api, "%s%s", text, count > MAX_ELEMENTS ? ", …" : "");
}

/* Lists the classes of a mixed target with their percentages, after removing label smoothing. */
static void add_mixture(sample_preview *self, const hr_field *labels, double label,
                        const hr_value *target)
{
    size_t count = (size_t)hr_shape_count(&target->shape), found = 0;
    double min_weight = count > 2 ? INFINITY : 0, sum = 0; /* of two classes, both may be mixed */
    for (size_t i = 0; i < count; i++)
        min_weight = fmin(min_weight, hr_number_at(target->dtype, target->data, i));
    for (size_t i = 0; i < count; i++)
        sum += hr_number_at(target->dtype, target->data, i) - min_weight;
    bool mixed = false;
    const char *text = "", *prefix = hr_field_tag(labels, HR_TAG_CLASS_NAMES) ? "" : "class ";
    for (size_t i = 0; text && i < count && found < MAX_MIXED; i++) {
        double percent = 100 * (hr_number_at(target->dtype, target->data, i) - min_weight) / sum;
        const char *name = percent > 0.5 ? get_class_name(self, labels, (int64_t)i) : nullptr;
        mixed |= name && (double)i != label;
        if (name)
            text = format_text(self, "%s%s%.0f%% %s%s", text, found++ ? " + " : "", percent, prefix,
                               name);
    }
    if (text && mixed)
        self->api.caption(&self->api, "%s", text);
}

static void add_frame_badges(sample_preview *self)
{
    for (tile *t = self->tiles; t; t = t->next) {
        if (t->frame < 0)
            continue;
        hr_value labels;
        const hr_field *field = find_labels(self, t->name, &labels);
        const char *label = field && labels.shape.rank == 1 && t->frame < labels.shape.dims[0]
                                ? format_element(self, field, &labels, (size_t)t->frame)
                                : nullptr;
        t->badge =
            format_text(self, "#%" PRId64 "%s%s", t->frame, label ? ": " : "", label ? label : "");
    }
}

enum { HIDDEN, LABEL, TEXT, NUMBER };

/* Returns how a field appears in the caption of a sample with images. */
static int get_caption_role(const sample_preview *self, const hr_field *field,
                            const hr_value *value)
{
    hr_value target;
    if (value->shape.rank != 0 || strstr(field->name, "/lengths") || field->dtype == HR_BOOL)
        return HIDDEN;
    if (value->dtype == HR_BYTES) {
        hr_bytes bytes = *(const hr_bytes *)value->data;
        return bytes.size && is_text(bytes) ? TEXT : HIDDEN;
    }
    bool is_label = hr_field_tag(field, HR_TAG_LABELS) || hr_field_tag(field, HR_TAG_CLASS_NAMES) ||
                    find_tagged_field(self, HR_TAG_TARGETS, field->name, &target);
    return is_label ? LABEL : NUMBER;
}

/* Adds up to `max_count` fields that have `role`, from index `first` on, and returns the next
 * index. */
static size_t add_fields_with_role(sample_preview *self, int role, size_t first, size_t max_count)
{
    size_t i = first;
    for (; i < self->count && max_count > 0; i++) {
        const hr_field *field = self->arrays[i].field;
        if (get_caption_role(self, field, &self->values[i]) != role)
            continue;
        max_count--;
        const char *text =
            role == TEXT ? format_element(self, field, &self->values[i], 0) : nullptr;
        if (text)
            self->api.caption(&self->api, "%s", text);
        else
            add_value(self, field, &self->values[i]);
    }
    return i;
}

void add_captions(sample_preview *self)
{
    if (!self->tiles) {
        for (size_t i = 0; i < self->count; i++)
            if (!strstr(self->arrays[i].field->name, "/lengths"))
                add_value(self, self->arrays[i].field, &self->values[i]);
        return;
    }
    add_frame_badges(self);
    add_fields_with_role(self, LABEL, 0, MAX_PHRASES);
    size_t other_texts = add_fields_with_role(self, TEXT, 0, 1);
    self->heading_count = self->phrase_count;
    for (size_t i = 0; i < self->count; i++) {
        const hr_field *field = self->arrays[i].field;
        const hr_value *label = &self->values[i];
        hr_value target;
        if (get_caption_role(self, field, label) == LABEL &&
            find_tagged_field(self, HR_TAG_TARGETS, field->name, &target) && target.shape.rank == 1)
            add_mixture(self, field, hr_number_at(label->dtype, label->data, 0), &target);
    }
    add_fields_with_role(self, TEXT, other_texts, MAX_PHRASES);
    add_fields_with_role(self, NUMBER, 0, MAX_PHRASES);
}
