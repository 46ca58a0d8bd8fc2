#include "pipeline/value_stack.h"

/* It keeps its own count, since a later stage may give the value another shape. */
typedef struct value_stack {
    const hr_value *items;
    int64_t count;
} value_stack;

static hr_status write_stack(const hr_value *value, void *out, hr_worker *w, hr_error *err)
{
    const value_stack *stack = value->data;
    const size_t item_size = hr_value_size(stack->items);
    for (int64_t i = 0; i < stack->count; i++)
        HR_PASS(w->write(w, &stack->items[i], (char *)out + (size_t)i * item_size, err));
    return HR_OK;
}

/* A device takes each item for one frame. */
static bool export_item(const hr_value *value, int64_t index, hr_image_builder *builder,
                        hr_image_view *result)
{
    const value_stack *stack = value->data;
    if (value->shape.rank != 4 || stack->items->shape.rank != 3 ||
        value->shape.dims[0] != stack->count)
        return false;
    const hr_value *item = &stack->items[index];
    const hr_deferred *deferred = item->deferred;
    return deferred && deferred->struct_size > offsetof(hr_deferred, export_frame) &&
           deferred->export_frame && deferred->export_frame(item, 0, builder, result);
}

hr_status stack_values(const hr_value *items, int64_t count, hr_value *result, hr_worker *w,
                       hr_error *err)
{
    static const hr_deferred deferred = {sizeof(hr_deferred), write_stack, export_item};
    value_stack *stack = w->alloc(w, sizeof *stack);
    HR_NEED(stack, err);
    *stack = (value_stack){items, count};
    *result = (hr_value){items->dtype, {items->shape.rank + 1, {count}}, stack, &deferred};
    memcpy(result->shape.dims + 1, items->shape.dims, (size_t)items->shape.rank * sizeof(int64_t));
    return items->dtype == HR_BYTES ? hr_value_realize(result, w, err) : HR_OK;
}
