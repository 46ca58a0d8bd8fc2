#include "batch/assembly.h"

static size_t multiply_saturating(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX / 2 : HR_MIN(product, SIZE_MAX / 2);
}

hr_status assembly_begin(assembly *a, buffer_pool *buffers, hr_error *err)
{
    arena_reset(&a->memory);
    HR_NEED(a->rows = arena_alloc(&a->memory, (size_t)a->capacity * sizeof *a->rows), err);
    HR_PASS(batch_create(buffers, &a->batch, err));
    for (size_t i = 0; i < a->graph->outputs.count; i++) {
        const output *out = &a->graph->outputs.items[i];
        if (out->kind != OUTPUT_STAGED)
            HR_PASS(batch_reserve(a->batch, i,
                                  multiply_saturating(out->row_size, (size_t)a->capacity), err));
    }
    return HR_OK;
}

/* ---- Writing a sample to its row ---- */

static hr_status write_deferred(sample *s, hr_slot slot_index, void *to, hr_error *err)
{
    slot *info = &s->graph->slots.items[slot_index];
    HR_TRY(s->api.worker->write(s->api.worker, &s->api.values[slot_index], to, err), err, "%s",
           info->field->name);
    sample_record_time(s, &info->write_ns);
    return HR_OK;
}

static inline hr_status write_value(sample *s, hr_slot slot_index, void *to, size_t size,
                                    hr_error *err)
{
    if (s->api.values[slot_index].deferred)
        return write_deferred(s, slot_index, to, err);
    copy_bytes(to, s->api.values[slot_index].data, size);
    return HR_OK;
}

static hr_status stage_value(sample *s, hr_slot slot_index, const hr_value *previous,
                             arena *staging, hr_value *staged, hr_error *err)
{
    const hr_value *value = &s->api.values[slot_index];
    *staged = *value;
    staged->deferred = nullptr;
    if (previous && !value->deferred && value->data == previous[slot_index].data)
        return HR_OK; /* an earlier phase staged it */
    size_t size = hr_value_size(value);
    void *data = arena_alloc(staging, size);
    HR_NEED(staged->data = data, err);
    HR_PASS(write_value(s, slot_index, data, size, err));
    hr_bytes *strings = data;
    for (size_t i = 0; value->dtype == HR_BYTES && i < size / sizeof *strings; i++)
        HR_NEED(strings[i].data = arena_copy(staging, strings[i].data, strings[i].size), err);
    return HR_OK;
}

/* A batch of one row takes that row's shape, so that a whole video is not copied twice. */
static hr_status write_single_row(assembly *a, size_t output_index, sample *s, hr_value *staged,
                                  hr_error *err)
{
    hr_slot slot_index = a->graph->outputs.items[output_index].slot;
    const hr_value *value = &s->api.values[slot_index];
    HR_PASS(batch_reserve(a->batch, output_index, hr_value_size(value), err));
    *staged = (hr_value){value->dtype, value->shape, a->batch->arrays[output_index].data};
    return write_value(s, slot_index, a->batch->arrays[output_index].data, hr_value_size(value),
                       err);
}

/* Returns whether `value` was replaced by one that the device computes. */
static bool record_value(transfer *t, hr_value *value, bool is_retained, hr_worker *w)
{
    if (!(is_retained ? t->is_retaining : t->is_computing) ||
        !t->target->backend->record_value(t->job, value, is_retained, w))
        return false;
    t->has_recorded_values = true;
    return true;
}

/* Sets `is_recorded` if the device takes over a deferred output. */
static hr_status record_output(assembly *a, int64_t row_index, size_t output_index, sample *s,
                               arena *staging, bool *is_recorded, hr_error *err)
{
    const output *out = &a->graph->outputs.items[output_index];
    if (out->kind != OUTPUT_DIRECT && out->kind != OUTPUT_STAGED)
        return HR_OK;
    hr_value value = s->api.values[out->slot];
    *is_recorded = value.deferred && record_value(&a->transfer, &value, false, s->api.worker);
    if (!*is_recorded)
        return HR_OK;
    row *r = &a->rows[row_index];
    if (!r->recorded)
        HR_NEED(r->recorded = ARENA_NEW(staging, hr_value, a->graph->outputs.count), err);
    r->recorded[output_index] = value;
    sample_record_time(s, &s->graph->slots.items[out->slot].write_ns);
    return HR_OK;
}

static hr_status put_outputs(assembly *a, int64_t row_index, sample *s, const hr_value *previous,
                             arena *staging, hr_value *staged, hr_error *err)
{
    const output *outputs = a->graph->outputs.items;
    const hr_array *arrays = a->batch->arrays;
    for (size_t i = 0, count = a->graph->outputs.count; i < count; i++) {
        const output *out = &outputs[i];
        bool is_recorded = false;
        if (a->transfer.is_computing)
            HR_PASS(record_output(a, row_index, i, s, staging, &is_recorded, err));
        if (is_recorded && out->kind == OUTPUT_STAGED)
            staged[out->staged_index] = a->rows[row_index].recorded[i];
        else if (!is_recorded && out->kind == OUTPUT_DIRECT)
            HR_PASS(write_value(s, out->slot,
                                (char *)arrays[i].data + (size_t)row_index * out->row_size,
                                out->row_size, err));
        else if (out->kind == OUTPUT_STAGED)
            HR_PASS(a->capacity == 1 && out->field.dtype != HR_BYTES
                        ? write_single_row(a, i, s, &staged[out->staged_index], err)
                        : stage_value(s, out->slot, previous, staging, &staged[out->staged_index],
                                      err));
    }
    return HR_OK;
}

/* Stages the live values for the batch stage that starts the next phase. */
static hr_status put_live_values(assembly *a, const phase *p, sample *s, const hr_value *previous,
                                 arena *staging, hr_value *staged, hr_error *err)
{
    const bool may_defer = a->graph->stages.items[p->end].entry->stage.accepts_deferred_rows;
    for (size_t i = 0; i < p->live.count; i++) {
        const hr_slot slot_index = p->live.items[i];
        hr_value *value = &s->api.values[slot_index];
        if (may_defer && value->deferred && record_value(&a->transfer, value, true, s->api.worker))
            staged[slot_index] = *value;
        else
            HR_PASS(stage_value(s, slot_index, previous, staging, &staged[slot_index], err));
    }
    return HR_OK;
}

hr_status assembly_put(assembly *a, int64_t row_index, size_t phase_index, sample *s,
                       arena *staging, hr_error *err)
{
    const graph *g = a->graph;
    const phase *p = &g->phases.items[phase_index];
    const hr_value *previous = phase_index > 0 ? a->rows[row_index].staged : nullptr;
    bool is_last_phase = phase_index + 1 == g->phases.count;
    hr_value *staged = is_last_phase ? arena_alloc(staging, g->staged_outputs * sizeof *staged)
                                     : ARENA_NEW(staging, hr_value, g->slots.count);
    HR_NEED(a->rows[row_index].staged = staged, err);
    a->rows[row_index].recorded = nullptr;
    HR_PASS(is_last_phase ? put_outputs(a, row_index, s, previous, staging, staged, err)
                          : put_live_values(a, p, s, previous, staging, staged, err));
    sample_record_time(s, &a->graph->batch_ns);
    return HR_OK;
}

void assembly_compact(assembly *a, int64_t count)
{
    const graph *g = a->graph;
    a->row_count = 0;
    for (int64_t from = 0; from < count; from++) {
        if (!a->rows[from].kept)
            continue;
        int64_t to = a->row_count++;
        if (to == from)
            continue;
        a->rows[to] = a->rows[from];
        for (size_t i = 0; g->phases.count == 1 && i < g->outputs.count; i++) {
            size_t size = g->outputs.items[i].row_size;
            char *data = a->batch->arrays[i].data;
            if (g->outputs.items[i].kind == OUTPUT_DIRECT && !assembly_get_recorded_value(a, to, i))
                memcpy(data + (size_t)to * size, data + (size_t)from * size, size);
        }
    }
}

/* ---- Sizing the arrays ---- */

/* An output's characters follow its table of hr_bytes, row by row. */
static hr_status assign_string_offsets(assembly *a, size_t output_index, size_t *size,
                                       hr_error *err)
{
    size_t *offsets = a->string_offsets[output_index] = ARENA_NEW(&a->memory, size_t, a->row_count);
    HR_NEED(offsets, err);
    for (int64_t row_index = 0; row_index < a->row_count; row_index++) {
        const hr_value *value =
            &a->rows[row_index].staged[a->graph->outputs.items[output_index].staged_index];
        offsets[row_index] = *size;
        for (int64_t i = hr_shape_count(&value->shape); i-- > 0;)
            *size += ((const hr_bytes *)value->data)[i].size;
    }
    return HR_OK;
}

static hr_status measure_staged(assembly *a, size_t output_index, size_t *size, hr_error *err)
{
    const output *out = &a->graph->outputs.items[output_index];
    hr_shape *shape = &a->batch->arrays[output_index].shape;
    for (int32_t axis = 0; axis < out->field.shape.rank; axis++)
        for (int64_t row_index = 0; out->field.shape.dims[axis] < 0 && row_index < a->row_count;
             row_index++) {
            int64_t size_on_axis = a->rows[row_index].staged[out->staged_index].shape.dims[axis];
            shape->dims[axis + 1] = HR_MAX(shape->dims[axis + 1], size_on_axis);
        }
    *size = multiply_saturating(hr_value_size(&(hr_value){out->field.dtype, *shape}), 1);
    if (out->field.dtype == HR_BYTES)
        HR_PASS(assign_string_offsets(a, output_index, size, err));
    return batch_reserve(a->batch, output_index, *size, err);
}

hr_status assembly_measure(assembly *a, size_t *gather_size, hr_error *err)
{
    const graph *g = a->graph;
    int64_t rows = a->batch->api.rows = a->pad ? a->capacity : a->row_count;
    HR_NEED(a->string_offsets = ARENA_NEW(&a->memory, size_t *, g->outputs.count), err);
    *gather_size = 0;
    for (size_t i = 0; i < g->outputs.count; i++) {
        const output *out = &g->outputs.items[i];
        hr_shape *shape = &a->batch->arrays[i].shape;
        *shape = (hr_shape){out->field.shape.rank + 1, {rows}};
        for (int32_t axis = 1; axis < shape->rank; axis++)
            shape->dims[axis] = HR_MAX(0, out->field.shape.dims[axis - 1]);
        size_t size =
            out->row_size * (size_t)(out->kind == OUTPUT_DIRECT ? rows - a->row_count : rows);
        if (out->kind == OUTPUT_STAGED)
            HR_PASS(measure_staged(a, i, &size, err));
        *gather_size += size;
    }
    return HR_OK;
}

/* ---- Gathering ---- */

static void fill_with_padding(char *to, size_t size, const hr_field *field)
{
    if (field->dtype != HR_BYTES && field->padding == 0) {
        memset(to, 0, size);
        return;
    }
    size_t width = hr_dtype_size(field->dtype);
    if (size > 0 && field->dtype == HR_BYTES)
        *(hr_bytes *)to = (hr_bytes){(const uint8_t *)"", 0};
    else if (size > 0)
        hr_number_put(field->dtype, to, 0, field->padding);
    for (size_t done = width; done < size; done *= 2)
        memcpy(to + done, to, HR_MIN(done, size - done));
}

/* Copies an array into the corner of a larger one, and pads the rest. Both sizes are in bytes. */
static void copy_padded(char *to, size_t to_size, const int64_t *to_dims, const char *from,
                        size_t from_size, const int64_t *from_dims, const hr_field *field)
{
    size_t copied = from_size;
    if (from_size > 0 && from_size != to_size) {
        size_t to_stride = to_size / (size_t)to_dims[0],
               from_stride = from_size / (size_t)from_dims[0];
        copied = to_stride * (size_t)from_dims[0];
        for (size_t i = 0; to_stride != from_stride && i < (size_t)from_dims[0]; i++)
            copy_padded(to + i * to_stride, to_stride, to_dims + 1, from + i * from_stride,
                        from_stride, from_dims + 1, field);
    }
    if (copied == from_size && from != to)
        memcpy(to, from, from_size);
    if (copied < to_size)
        fill_with_padding(to + copied, to_size - copied, field);
}

static void gather_staged(const assembly *a, size_t output_index, int64_t first, int64_t end)
{
    const output *out = &a->graph->outputs.items[output_index];
    const hr_array *array = &a->batch->arrays[output_index];
    size_t size = hr_dtype_size(out->field.dtype);
    for (int32_t axis = 1; axis < array->shape.rank; axis++)
        size *= (size_t)array->shape.dims[axis];
    for (int64_t row_index = first; row_index < end; row_index++) {
        char *to = (char *)array->data + (size_t)row_index * size;
        if (row_index >= a->row_count) {
            fill_with_padding(to, size, &out->field);
            continue;
        }
        const hr_value *value = &a->rows[row_index].staged[out->staged_index];
        if (value->deferred) { /* the device writes it, over the padding */
            if (hr_value_size(value) < size)
                fill_with_padding(to, size, &out->field);
            continue;
        }
        copy_padded(to, size, array->shape.dims + 1, value->data, hr_value_size(value),
                    value->shape.dims, &out->field);
        if (out->field.dtype != HR_BYTES)
            continue;
        uint8_t *characters = (uint8_t *)array->data + a->string_offsets[output_index][row_index];
        for (hr_bytes *string = (hr_bytes *)to; string < (hr_bytes *)(to + size); string++) {
            copy_bytes(characters, string->data, string->size);
            string->data = characters;
            characters += string->size;
        }
    }
}

static void gather_lengths(const assembly *a, const output *out, int64_t row_index,
                           int64_t *lengths)
{
    const hr_shape *declared_shape = &out[-1].field.shape;
    for (int32_t axis = 0; axis < declared_shape->rank; axis++)
        if (declared_shape->dims[axis] < 0)
            *lengths++ = a->rows[row_index].staged[out->staged_index].shape.dims[axis];
}

void assembly_gather(const assembly *a, int64_t first, int64_t end)
{
    for (size_t i = 0; i < a->graph->outputs.count; i++) {
        const output *out = &a->graph->outputs.items[i];
        if (out->kind == OUTPUT_STAGED) {
            gather_staged(a, i, first, end);
            continue;
        }
        for (int64_t row_index = out->kind == OUTPUT_DIRECT ? HR_MAX(first, a->row_count) : first;
             row_index < end; row_index++) {
            char *to = (char *)a->batch->arrays[i].data + (size_t)row_index * out->row_size;
            if (row_index >= a->row_count)
                fill_with_padding(to, out->row_size, &out->field);
            else if (out->kind == OUTPUT_LENGTHS)
                gather_lengths(a, out, row_index, (int64_t *)to);
            else
                *to = true;
        }
    }
}
