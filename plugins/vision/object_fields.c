#include "object_fields.h"

#include <headrace/annotations.h>
#include <headrace/vision.h>

hr_status add_object_field(hr_binder *binder, hr_slot slot, hr_slot boxes, object_fields *fields,
                           hr_error *err)
{
    if (!fields->items)
        fields->items =
            binder->alloc(binder, (size_t)binder->slot_count(binder) * sizeof(object_field));
    HR_NEED(fields->items, err);
    for (size_t i = 0; i < fields->count; i++)
        if (fields->items[i].slot == slot)
            return HR_OK;
    hr_field field = *binder->field(binder, slot);
    if (field.shape.rank == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' is a scalar, but must have an entry for each object", field.name);
    HR_PASS(binder->lazy_input(binder, field.name, HR_ANY, HR_ANY, &slot, err));
    field.shape.dims[0] = -1;
    HR_PASS(binder->output(binder, &field, &slot, err));
    fields->items[fields->count++] = (object_field){slot, binder->field(binder, slot), boxes};
    return HR_OK;
}

hr_status add_object_fields(hr_binder *binder, hr_slot boxes, object_fields *fields, hr_error *err)
{
    const hr_field *box_field = binder->field(binder, boxes);
    if (box_field->shape.rank != 2)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has shape %s, but must be [objects, 4]",
                       box_field->name, hr_shape_format(&box_field->shape).text);
    HR_PASS(add_object_field(binder, boxes, boxes, fields, err));
    for (hr_slot slot = 0; slot < binder->slot_count(binder); slot++) {
        const hr_field *field = binder->field(binder, slot);
        if (field && (hr_field_has_tag(field, HR_TAG_LABELS, box_field->name) ||
                      hr_field_has_tag(field, HR_TAG_PER_OBJECT, box_field->name)))
            HR_PASS(add_object_field(binder, slot, boxes, fields, err));
    }
    return HR_OK;
}

hr_status check_object_counts(object_fields fields, const hr_value *values, hr_error *err)
{
    for (size_t i = 0; i < fields.count; i++) {
        const object_field *each = &fields.items[i];
        const int64_t count = values[each->slot].shape.dims[0];
        const int64_t box_count = values[each->boxes].shape.dims[0];
        if (count != box_count)
            return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " entries for %" PRId64 " boxes",
                           each->field->name, count, box_count);
    }
    return HR_OK;
}

hr_slot find_visible_fractions(const hr_binder *binder, const char *boxes)
{
    for (hr_slot slot = 0; slot < binder->slot_count(binder); slot++) {
        const hr_field *field = binder->field(binder, slot);
        if (field && hr_field_has_tag(field, HR_TAG_VISIBLE_FRACTION, boxes))
            return slot;
    }
    return HR_NO_SLOT;
}

hr_status link_to_boxes(hr_binder *binder, hr_slot slot, const char *boxes, hr_error *err)
{
    hr_slot box_slot;
    HR_PASS(binder->lazy_input(binder, boxes, HR_FLOAT32, 2, &box_slot, err));
    if (!hr_field_tag(binder->field(binder, box_slot), HR_TAG_BOXES))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' lies on no image: put attach_boxes first", boxes);
    return binder->tag(binder, slot, HR_TAG_PER_OBJECT, boxes, err);
}
