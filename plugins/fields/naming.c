/* Stages that change no value: rename, select and tag. */
#include "stages.h"

#include <headrace/annotations.h>
#include <headrace/preview.h>
#include <headrace/vision.h>

/* ---- rename ---- */

typedef struct {
    hr_slot from, to;
    hr_field field; /* under its new name */
    const char *old_name;
} renaming;

typedef struct {
    hr_texts from, to;
    bool copy;
    renaming *all;
    size_t count;
} rename_fields;

static const hr_param rename_fields_params[] = {
    HR_PARAM(rename_fields, from, nullptr, "One field, or several.", .flags = HR_REQUIRED),
    HR_PARAM(rename_fields, to, nullptr, "Their new names.", .flags = HR_REQUIRED),
    HR_PARAM(rename_fields, copy, "false", "Keep them under their old names too."),
};

static hr_status add_renaming(rename_fields *self, hr_binder *binder, const char *from,
                              const char *to, hr_error *err)
{
    renaming *added = &self->all[self->count++];
    HR_PASS(binder->lazy_input(binder, from, HR_ANY, HR_ANY, &added->from, err));
    added->field = *binder->field(binder, added->from);
    added->field.name = to;
    added->old_name = from;
    if (!self->copy)
        binder->drop(binder, added->from);
    return HR_OK;
}

/* Updates the tags of `slot` that refer to a renamed field. */
static hr_status update_link_tags(const rename_fields *self, hr_binder *binder, hr_slot slot,
                                  hr_error *err)
{
    static const char *const link_tags[] = {
        HR_TAG_TWIN,    HR_TAG_MASK,      HR_TAG_BOXES,      HR_TAG_TO_SOURCE,       HR_TAG_LABELS,
        HR_TAG_TARGETS, HR_TAG_KEYPOINTS, HR_TAG_PER_OBJECT, HR_TAG_VISIBLE_FRACTION};
    const hr_field *field = binder->field(binder, slot);
    for (size_t tag_index = 0; field && tag_index < HR_COUNT(link_tags); tag_index++) {
        const char *name = hr_field_tag(field, link_tags[tag_index]);
        for (size_t i = 0; name && i < self->count; i++)
            if (strcmp(name, self->all[i].old_name) == 0)
                HR_PASS(
                    binder->tag(binder, slot, link_tags[tag_index], self->all[i].field.name, err));
    }
    return HR_OK;
}

static hr_status rename_fields_bind(void *state, hr_binder *binder, hr_error *err)
{
    rename_fields *self = state;
    if (self->from.count != self->to.count)
        return hr_fail(err, HR_ERR_CONFIG, "from has %zu names, but to has %zu", self->from.count,
                       self->to.count);
    HR_NEED(self->all = binder->alloc(binder, 2 * self->from.count * sizeof(renaming)), err);
    for (size_t i = 0; i < self->from.count; i++)
        HR_PASS(add_renaming(self, binder, self->from.items[i], self->to.items[i], err));
    for (size_t i = 0; i < self->from.count; i++) {
        const char *from = make_row_lengths_name(binder, self->from.items[i]);
        const char *to = make_row_lengths_name(binder, self->to.items[i]);
        HR_NEED(from && to, err);
        if (binder->find(binder, from) != HR_NO_SLOT)
            HR_PASS(add_renaming(self, binder, from, to, err));
    }
    for (renaming *each = self->all; each < self->all + self->count; each++) {
        if (binder->find(binder, each->field.name) != HR_NO_SLOT)
            return hr_fail(err, HR_ERR_CONFIG, "there is a field '%s' already; drop it first",
                           each->field.name);
        HR_PASS(binder->output(binder, &each->field, &each->to, err));
    }
    for (hr_slot slot = 0; !self->copy && slot < binder->slot_count(binder); slot++)
        HR_PASS(update_link_tags(self, binder, slot, err));
    return HR_OK;
}

static hr_status rename_fields_process(const void *state, hr_sample *sample, hr_error *err)
{
    const rename_fields *self = state;
    for (size_t i = 0; i < self->count; i++)
        sample->values[self->all[i].to] = sample->values[self->all[i].from];
    return HR_OK;
}

const hr_stage rename_fields_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "rename",
    .help = "Gives fields new names, or second ones.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(rename_fields),
    .params = HR_PARAMS(rename_fields_params),
    .bind = rename_fields_bind,
    .process = rename_fields_process,
};

/* ---- select ---- */

typedef struct {
    hr_texts keep, drop;
} select_fields;

static const hr_param select_fields_params[] = {
    HR_PARAM(select_fields, keep, nullptr,
             "Names or patterns of the fields to keep. By default all."),
    HR_PARAM(select_fields, drop, nullptr, "Names or patterns of the fields to leave out."),
};

static hr_status select_fields_bind(void *state, hr_binder *binder, hr_error *err)
{
    const select_fields *self = state;
    if (self->keep.count + self->drop.count == 0)
        return hr_fail(err, HR_ERR_CONFIG, "needs `keep` or `drop`");
    field_list kept, dropped;
    HR_PASS(match_with_row_lengths(binder, self->keep, &kept, err));
    HR_PASS(match_with_row_lengths(binder, self->drop, &dropped, err));
    for (hr_slot slot = 0; slot < binder->slot_count(binder); slot++)
        if ((kept.count && !is_listed(kept, slot)) || is_listed(dropped, slot))
            binder->drop(binder, slot);
    return HR_OK;
}

const hr_stage select_fields_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "select",
    .help = "Leaves fields out. An image that is left out is never decoded.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(select_fields),
    .params = HR_PARAMS(select_fields_params),
    .bind = select_fields_bind,
};

/* ---- tag ---- */

typedef struct {
    const char *field, *key;
    hr_texts value;
} tag;

static const hr_param tag_params[] = {
    HR_PARAM(tag, field, nullptr, "Field to tag.", .flags = HR_REQUIRED),
    HR_PARAM(tag, key, nullptr, "Name of the tag, such as class_names.", .flags = HR_REQUIRED),
    HR_PARAM(tag, value, nullptr,
             "Its text, or a list of its lines. With none the tag is removed."),
};

static hr_status tag_bind(void *state, hr_binder *binder, hr_error *err)
{
    const tag *self = state;
    hr_slot slot;
    HR_PASS(binder->lazy_input(binder, self->field, HR_ANY, HR_ANY, &slot, err));
    size_t size = 1;
    for (size_t i = 0; i < self->value.count; i++)
        size += strlen(self->value.items[i]) + 1;
    char *lines = binder->alloc(binder, size), *end = lines;
    HR_NEED(lines, err);
    for (size_t i = 0; i < self->value.count; i++)
        end = stpcpy(stpcpy(end, i ? "\n" : ""), self->value.items[i]);
    return binder->tag(binder, slot, self->key, self->value.count ? lines : nullptr, err);
}

const hr_stage tag_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "tag",
    .help = "Says what a field means, to later stages and to previews.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(tag),
    .params = HR_PARAMS(tag_params),
    .bind = tag_bind,
};
