/* Stages that make a sample of each entry of a record's lists: unbatch and window. */
#include "stages.h"

/* Lists from which each sample takes the entry at its own index. */
typedef struct {
    field_list fields;
    hr_slot *row_lengths; /* for each field, the slot of its row lengths, or HR_NO_SLOT */
} entry_selection;

static bool are_row_lengths_of(const hr_field *lengths, const hr_field *rows)
{
    return lengths->dtype == HR_INT64 && lengths->shape.rank == 1 && rows->shape.rank > 1 &&
           rows->shape.dims[1] < 0;
}

static hr_status bind_entry_selection(entry_selection *selection, hr_binder *binder, hr_error *err)
{
    HR_NEED(selection->row_lengths =
                binder->alloc(binder, (selection->fields.count + 1) * sizeof(hr_slot)),
            err);
    for (size_t i = 0; i < selection->fields.count; i++) {
        const hr_field *field = &selection->fields.items[i].field;
        const char *name = make_row_lengths_name(binder, field->name);
        HR_NEED(name, err);
        hr_slot slot = binder->find(binder, name);
        bool has_lengths = is_listed(selection->fields, slot) &&
                           are_row_lengths_of(binder->field(binder, slot), field);
        selection->row_lengths[i] = has_lengths ? slot : HR_NO_SLOT;
    }
    for (size_t i = 0; i < selection->fields.count; i++) {
        hr_field field = selection->fields.items[i].field;
        field.shape = get_entry_shape(field.shape);
        field.flags &= ~(uint32_t)HR_FIELD_NO_LENGTHS;
        HR_PASS(binder->output(binder, &field, &selection->fields.items[i].slot, err));
    }
    for (size_t i = 0; i < selection->fields.count; i++)
        binder->drop(binder, selection->row_lengths[i]);
    return HR_OK;
}

static hr_status select_entries(const entry_selection *selection, hr_sample *sample, hr_error *err)
{
    for (size_t i = 0; i < selection->fields.count; i++) {
        hr_value *value = &sample->values[selection->fields.items[i].slot];
        size_t start = (size_t)sample->part * get_entry_size(value);
        if (start > 0)
            value->data = (const uint8_t *)value->data + start;
        value->shape = get_entry_shape(value->shape);
    }
    for (size_t i = 0; i < selection->fields.count; i++) {
        if (selection->row_lengths[i] == HR_NO_SLOT)
            continue;
        int64_t length = *(const int64_t *)sample->values[selection->row_lengths[i]].data;
        hr_shape *shape = &sample->values[selection->fields.items[i].slot].shape;
        if (length < 0 || length > shape->dims[0])
            return hr_fail(err, HR_ERR_DATA, "%s: its row lengths do not fit it",
                           selection->fields.items[i].field.name);
        shape->dims[0] = length;
    }
    return HR_OK;
}

/* A cached sample count may exceed the length after a random stage. */
static hr_status get_checked_length(field_list fields, const hr_sample *sample, int64_t *length,
                                    hr_error *err)
{
    HR_PASS(get_common_length(fields, sample, length, err));
    if (sample->part < *length)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " entries, so no entry %" PRId64,
                   fields.items[0].field.name, *length, sample->part);
}

/* ---- unbatch ---- */

typedef struct {
    hr_texts field;
    entry_selection selection;
} unbatch;

static const hr_param unbatch_params[] = {
    HR_PARAM(unbatch, field, nullptr,
             "Names or patterns of lists that are equally long. Other fields repeat.",
             .flags = HR_REQUIRED),
};

static hr_status unbatch_bind(void *state, hr_binder *binder, hr_error *err)
{
    unbatch *self = state;
    HR_PASS(bind_lists(binder, self->field, &self->selection.fields, err));
    return bind_entry_selection(&self->selection, binder, err);
}

static hr_status unbatch_count(const void *state, hr_sample *sample, int64_t *count, hr_error *err)
{
    return get_common_length(((const unbatch *)state)->selection.fields, sample, count, err);
}

static hr_status unbatch_process(const void *state, hr_sample *sample, hr_error *err)
{
    const unbatch *self = state;
    int64_t length;
    HR_PASS(get_checked_length(self->selection.fields, sample, &length, err));
    return select_entries(&self->selection, sample, err);
}

HR_DEFINE_STAGE(unbatch, HR_STAGE_EXTRACT, "Makes a sample of each entry of some lists.",
                .count = unbatch_count);

/* ---- window ---- */

/* Lists from which each sample takes a range of entries. */
typedef struct {
    field_list fields;
    int64_t first, length; /* relative to the sample's step */
    hr_slot mask;
} entry_range;

typedef struct {
    hr_texts field, past, future;
    int64_t history, horizon;
    field_list all;
    entry_selection selection;
    entry_range ranges[2];
    hr_slot step;
} window;

static const hr_param window_params[] = {
    HR_PARAM(window, field, nullptr, "Names or patterns of all lists with an entry for each step.",
             .flags = HR_REQUIRED),
    HR_PARAM(window, past, nullptr, "Those of which a sample has the last `history` entries."),
    HR_PARAM(window, future, nullptr, "Those of which it has the next `horizon` entries."),
    HR_PARAM(window, history, "1", "Steps up to the sample's own, which is the last.", .min = 1,
             .max = 1 << 16),
    HR_PARAM(window, horizon, "1", "Steps from the sample's own, which is the first.", .min = 1,
             .max = 1 << 16),
};

static hr_status bind_range(window *self, entry_range *range, const char *mask, hr_binder *binder,
                            hr_error *err)
{
    for (size_t i = 0; i < range->fields.count; i++) {
        hr_field field = range->fields.items[i].field;
        if (!is_listed(self->all, range->fields.items[i].slot) ||
            (range != self->ranges &&
             is_listed(self->ranges[0].fields, range->fields.items[i].slot)))
            return hr_fail(err, HR_ERR_CONFIG,
                           "'%s' must be in `field`, and in only one of `past` and `future`; "
                           "rename can copy it",
                           field.name);
        field.shape.dims[0] = range->length;
        HR_PASS(binder->output(binder, &field, &range->fields.items[i].slot, err));
    }
    return hr_declare(binder, mask, HR_BOOL, HR_SHAPE(range->length), &range->mask, err);
}

static hr_status window_bind(void *state, hr_binder *binder, hr_error *err)
{
    window *self = state;
    entry_range *past = &self->ranges[0], *future = &self->ranges[1];
    *past = (entry_range){.first = 1 - self->history, .length = self->history};
    *future = (entry_range){.length = self->horizon};
    HR_PASS(bind_lists(binder, self->field, &self->all, err));
    HR_PASS(match_with_row_lengths(binder, self->past, &past->fields, err));
    HR_PASS(match_with_row_lengths(binder, self->future, &future->fields, err));
    field_list *selection = &self->selection.fields;
    HR_NEED(selection->items = binder->alloc(binder, self->all.count * sizeof *selection->items),
            err);
    for (size_t i = 0; i < self->all.count; i++)
        if (!is_listed(past->fields, self->all.items[i].slot) &&
            !is_listed(future->fields, self->all.items[i].slot))
            selection->items[selection->count++] = self->all.items[i];
    HR_PASS(bind_entry_selection(&self->selection, binder, err));

    static const char *const output_names[] = {"history_mask", "horizon_mask", "step"};
    for (size_t i = 0; i < HR_COUNT(output_names); i++)
        if (binder->find(binder, output_names[i]) != HR_NO_SLOT)
            return hr_fail(err, HR_ERR_CONFIG, "there is a field '%s' already; rename it first",
                           output_names[i]);
    HR_PASS(bind_range(self, past, output_names[0], binder, err));
    HR_PASS(bind_range(self, future, output_names[1], binder, err));
    return hr_declare(binder, output_names[2], HR_INT64, HR_SCALAR, &self->step, err);
}

static hr_status window_count(const void *state, hr_sample *sample, int64_t *count, hr_error *err)
{
    return get_common_length(((const window *)state)->all, sample, count, err);
}

/* Beyond either end, the nearest step repeats. */
static hr_status select_range(const entry_range *range, int64_t steps, hr_sample *sample,
                              hr_error *err)
{
    int64_t first = sample->part + range->first;
    bool *mask = hr_emit(sample, range->mask, HR_BOOL, HR_SHAPE(range->length));
    HR_NEED(mask, err);
    for (int64_t i = 0; i < range->length; i++)
        mask[i] = first + i >= 0 && first + i < steps;
    for (size_t f = 0; f < range->fields.count; f++) {
        hr_value *value = &sample->values[range->fields.items[f].slot];
        const uint8_t *in = value->data;
        size_t size = get_entry_size(value);
        value->shape.dims[0] = range->length;
        uint8_t *out = hr_value_new(value, value->dtype, value->shape, sample->worker);
        HR_NEED(out, err);
        for (int64_t i = 0; i < range->length && size > 0; i++)
            out = mempcpy(out, in + (size_t)HR_MIN(HR_MAX(first + i, 0), steps - 1) * size, size);
    }
    return HR_OK;
}

static hr_status window_process(const void *state, hr_sample *sample, hr_error *err)
{
    const window *self = state;
    int64_t steps;
    HR_PASS(get_checked_length(self->all, sample, &steps, err));
    HR_PASS(select_entries(&self->selection, sample, err));
    for (size_t i = 0; i < HR_COUNT(self->ranges); i++)
        HR_PASS(select_range(&self->ranges[i], steps, sample, err));
    return emit_integer(sample, self->step, sample->part, err);
}

HR_DEFINE_STAGE(window, HR_STAGE_EXTRACT,
                "Makes a sample of each step of an episode, with steps before and after it.",
                .count = window_count);
