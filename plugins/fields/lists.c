/* Helpers for stages that work on several fields, or along the first axis. */
#include "stages.h"

#include <fnmatch.h>

bool is_listed(field_list list, hr_slot slot)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].slot == slot)
            return true;
    return false;
}

hr_status match_fields(hr_binder *binder, hr_texts patterns, field_list *list, hr_error *err)
{
    hr_slot slots = binder->slot_count(binder);
    *list = (field_list){binder->alloc(binder, (size_t)slots * sizeof *list->items)};
    HR_NEED(list->items, err);
    for (size_t i = 0; i < patterns.count; i++) {
        const char *pattern = patterns.items[i];
        hr_slot named = binder->find(binder, pattern);
        bool has_match = false;
        for (hr_slot slot = 0; slot < slots; slot++) {
            const hr_field *field = binder->field(binder, slot);
            if (!field ||
                (named == HR_NO_SLOT ? fnmatch(pattern, field->name, 0) != 0 : slot != named))
                continue;
            has_match = true;
            if (!is_listed(*list, slot))
                list->items[list->count++] = (struct listed_field){slot, *field};
        }
        if (!has_match) /* fails with the host's message, which suggests the nearest name */
            HR_PASS(binder->lazy_input(binder, pattern, HR_ANY, HR_ANY, &named, err));
    }
    return HR_OK;
}

hr_status match_with_row_lengths(hr_binder *binder, hr_texts patterns, field_list *list,
                                 hr_error *err)
{
    HR_PASS(match_fields(binder, patterns, list, err));
    for (size_t i = 0; i < list->count; i++) {
        const char *name = make_row_lengths_name(binder, list->items[i].field.name);
        HR_NEED(name, err);
        hr_slot slot = binder->find(binder, name);
        if (slot != HR_NO_SLOT && !is_listed(*list, slot))
            list->items[list->count++] = (struct listed_field){slot, *binder->field(binder, slot)};
    }
    return HR_OK;
}

hr_status bind_lists(hr_binder *binder, hr_texts patterns, field_list *list, hr_error *err)
{
    HR_PASS(match_with_row_lengths(binder, patterns, list, err));
    if (list->count == 0)
        return hr_fail(err, HR_ERR_CONFIG, "names no field");
    for (struct listed_field *each = list->items; each < list->items + list->count; each++) {
        if (each->field.shape.rank == 0)
            return hr_fail(err, HR_ERR_CONFIG, "'%s' is one value, not a list", each->field.name);
        HR_PASS(binder->input(binder, each->field.name, HR_ANY, HR_ANY, &each->slot, err));
    }
    return HR_OK;
}

const char *make_row_lengths_name(hr_binder *binder, const char *name)
{
    size_t size = strlen(name) + sizeof "/row_lengths";
    char *joined = binder->alloc(binder, size);
    if (joined)
        snprintf(joined, size, "%s/row_lengths", name);
    return joined;
}

hr_shape get_entry_shape(hr_shape shape)
{
    memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof(int64_t));
    return shape;
}

size_t get_entry_size(const hr_value *value)
{
    return hr_value_size(&(hr_value){value->dtype, get_entry_shape(value->shape)});
}

void fill_padding(const hr_field *field, void *out, size_t size)
{
    size_t count = size / hr_dtype_size(field->dtype);
    if (field->dtype == HR_BYTES)
        for (size_t i = 0; i < count; i++)
            ((hr_bytes *)out)[i] = (hr_bytes){(const uint8_t *)"", 0};
    else if (field->padding == 0)
        memset(out, 0, size);
    else
        for (size_t i = 0; i < count; i++)
            hr_number_put(field->dtype, out, i, field->padding);
}

hr_status get_common_length(field_list list, const hr_sample *sample, int64_t *length,
                            hr_error *err)
{
    *length = sample->values[list.items[0].slot].shape.dims[0];
    for (size_t i = 1; i < list.count; i++) {
        int64_t field_length = sample->values[list.items[i].slot].shape.dims[0];
        if (field_length != *length)
            return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " entries, but '%s' has %" PRId64,
                           list.items[i].field.name, field_length, list.items[0].field.name,
                           *length);
    }
    return HR_OK;
}

hr_status emit_integer(hr_sample *sample, hr_slot slot, int64_t value, hr_error *err)
{
    int64_t *out = hr_emit(sample, slot, HR_INT64, HR_SCALAR);
    HR_NEED(out, err);
    *out = value;
    return HR_OK;
}
