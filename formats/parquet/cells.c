#include "cells.h"

#include <math.h>
#include <stdlib.h>

constexpr size_t MAX_BUFFER_SIZE = 384 << 20;

static void free_worker_buffers(void *state)
{
    worker_buffers *buffers = state;
    free(buffers->cells.data);
    free(buffers->page_groups.data);
}

worker_buffers *get_worker_buffers(hr_worker *worker)
{
    static const hr_local key = {sizeof(worker_buffers), free_worker_buffers};
    return worker->local(worker, &key);
}

static hr_status grow_buffer(byte_buffer *buffer, size_t added_size, hr_error *err)
{
    if (added_size > MAX_BUFFER_SIZE - buffer->size)
        return hr_fail(err, HR_ERR_MEMORY,
                       "rows that are decoded together exceed the limit of %zu bytes",
                       MAX_BUFFER_SIZE);
    size_t capacity = HR_MIN(2 * (buffer->size + added_size), MAX_BUFFER_SIZE);
    uint8_t *data = realloc(buffer->data, capacity);
    HR_NEED(data, err);
    *buffer = (byte_buffer){data, buffer->size, capacity};
    return HR_OK;
}

hr_status extend_buffer(byte_buffer *buffer, size_t size, uint8_t **data, hr_error *err)
{
    if (size > buffer->capacity - buffer->size)
        HR_PASS(grow_buffer(buffer, size, err));
    *data = buffer->data + buffer->size;
    buffer->size += size;
    return HR_OK;
}

/* Writes the header, and zeros where the padding may be. Returns the end of the header. */
static uint8_t *begin_cell(uint8_t *cell, size_t size, cell_header header)
{
    memset(cell + size - 8, 0, 8);
    return mempcpy(cell, &header, sizeof header);
}

uint8_t *begin_string_cell(uint8_t *cell, uint16_t column, uint8_t kind, size_t size)
{
    cell = begin_cell(cell, get_string_cell_size(size), (cell_header){1, column, kind, HR_BYTES});
    return mempcpy(cell, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
}

static inline hr_status append_cell(cell_writer *writer, size_t size, uint8_t **cell, hr_error *err)
{
    HR_PASS(extend_buffer(writer->buffer, size, cell, err));
    *writer->end_offsets++ = (uint32_t)writer->buffer->size;
    return HR_OK;
}

hr_status write_error_cells(cell_writer *writer, const char *message, size_t row_count,
                            hr_error *err)
{
    hr_error text;
    hr_error_set(&text, "column %s: %s", writer->key, message);
    size_t size = strlen(text.message);
    for (uint8_t *cell; row_count > 0; row_count--) {
        HR_PASS(append_cell(writer, get_string_cell_size(size), &cell, err));
        memcpy(begin_string_cell(cell, writer->column_index, CELL_ERROR, size), text.message, size);
    }
    return HR_OK;
}

/* ---- From levels to rows ---- */

/* Returns the number of levels in the first `row_count` rows of `data`. */
static inline size_t count_row_levels(const column_descriptor *column, column_data data,
                                      size_t row_count)
{
    if (column->max_repetition_level == 0)
        return row_count;
    size_t count = 0;
    while (row_count-- > 0) {
        const uint8_t *next_row =
            memchr(data.repetition_levels + count + 1, 0, data.level_count - count - 1);
        count = next_row ? (size_t)(next_row - data.repetition_levels) : data.level_count;
    }
    return count;
}

/* Removes `level_count` levels and their values from the start of `data`, and returns those. */
static inline column_data take_levels(const column_descriptor *column, column_data *data,
                                      size_t level_count, size_t *value_count)
{
    column_data taken = {data->definition_levels, data->repetition_levels, data->values,
                         level_count};
    *value_count =
        count_levels_from(data->definition_levels, level_count, column->max_definition_level);
    data->definition_levels += level_count;
    data->repetition_levels += level_count;
    data->values += *value_count * hr_dtype_size(column->dtype);
    data->level_count -= level_count;
    return taken;
}

/* Returns the number of elements of the outermost list, and their lengths if `lengths` is given. */
static size_t measure_steps(const column_descriptor *column, const column_data *row,
                            int64_t *lengths)
{
    size_t count = 0;
    for (size_t i = 0; i < row->level_count; i++) {
        if (row->definition_levels[i] < column->outer_element_level)
            continue;
        if (row->repetition_levels[i] <= 1 || count == 0) {
            if (lengths)
                lengths[count] = 0;
            count++;
        }
        if (lengths)
            lengths[count - 1] += row->definition_levels[i] >= column->inner_element_level;
    }
    return count;
}

static void write_floats_with_nulls(const column_descriptor *column, const column_data *row,
                                    uint8_t *out)
{
    static const float float_nan = NAN;
    static const double double_nan = NAN;
    size_t size = hr_dtype_size(column->dtype);
    const void *nan = size == sizeof(float) ? (const void *)&float_nan : &double_nan;
    const uint8_t *value = row->values;
    for (size_t i = 0; i < row->level_count; i++)
        if (row->definition_levels[i] == column->max_definition_level) {
            out = mempcpy(out, value, size);
            value += size;
        } else if (row->definition_levels[i] >= column->inner_element_level) {
            out = mempcpy(out, nan, size);
        }
}

static void write_strings(const hr_bytes *strings, size_t count, uint8_t *out)
{
    uint8_t *data = out + count * sizeof(uint32_t);
    for (size_t i = 0; i < count; i++) {
        ((uint32_t *)out)[i] = (uint32_t)strings[i].size;
        data = mempcpy(data, strings[i].data, strings[i].size);
    }
}

static hr_status write_null_cell(cell_writer *writer, hr_error *err)
{
    uint8_t *cell;
    HR_PASS(append_cell(writer, sizeof(cell_header), &cell, err));
    *(cell_header *)cell = (cell_header){0, writer->column_index, CELL_NULL, writer->column->dtype};
    return HR_OK;
}

static hr_status write_row(cell_writer *writer, const column_data *row, size_t value_count,
                           hr_error *err)
{
    const column_descriptor *column = writer->column;
    bool is_list = column->max_repetition_level > 0, has_steps = column->max_repetition_level > 1;
    bool is_float = column->dtype == HR_FLOAT32 || column->dtype == HR_FLOAT64;
    size_t count = value_count == row->level_count
                       ? value_count
                       : count_levels_from(row->definition_levels, row->level_count,
                                           column->inner_element_level);
    if (row->definition_levels[0] + 1 < column->outer_element_level ||
        (value_count == 0 && count > 0 && !(is_list && is_float)))
        return write_null_cell(writer, err);
    if (value_count < count && !is_float)
        return write_error_cells(writer,
                                 "null elements in a list of integers or strings are not "
                                 "supported; fill them, or leave the column out of `features`",
                                 1, err);

    size_t step_count = has_steps ? measure_steps(column, row, nullptr) : 0;
    size_t steps_size = has_steps ? (1 + step_count) * sizeof(int64_t) : 0;
    size_t values_size =
        count * (column->dtype == HR_BYTES ? sizeof(uint32_t) : hr_dtype_size(column->dtype));
    for (size_t i = 0; column->dtype == HR_BYTES && i < count; i++)
        values_size += ((const hr_bytes *)row->values)[i].size;
    if (values_size > (uint64_t)writer->max_record_size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "column %s has a value of %zu bytes, more than max_record_size, which is "
                       "%" PRId64,
                       writer->key, values_size, writer->max_record_size);
    size_t size = align_size(sizeof(cell_header) + steps_size + values_size);
    uint8_t *out;
    HR_PASS(append_cell(writer, size, &out, err));
    out = begin_cell(out, size,
                     (cell_header){(uint32_t)count, writer->column_index,
                                   has_steps ? CELL_STEPS : CELL_VALUES, column->dtype});
    if (has_steps)
        *(int64_t *)out = (int64_t)measure_steps(column, row, (int64_t *)out + 1);
    out += steps_size;
    if (column->dtype == HR_BYTES)
        write_strings((const hr_bytes *)row->values, count, out);
    else if (value_count < count)
        write_floats_with_nulls(column, row, out);
    else
        memcpy(out, row->values, values_size);
    return HR_OK;
}

/* The common case, in which each row has one number. */
static hr_status write_number_cells(cell_writer *writer, const uint8_t *values, size_t row_count,
                                    hr_error *err)
{
    struct number_cell {
        cell_header header;
        uint64_t value;
    } cell = {{1, writer->column_index, CELL_VALUES, writer->column->dtype}};
    size_t offset = writer->buffer->size;
    uint32_t *end_offsets = writer->end_offsets;
    uint8_t *out;
    HR_PASS(extend_buffer(writer->buffer, row_count * sizeof cell, &out, err));
    for (size_t i = 0; i < row_count; i++) {
        cell.value = cell.header.dtype == HR_FLOAT32 ? ((const uint32_t *)values)[i]
                                                     : ((const uint64_t *)values)[i];
        ((struct number_cell *)out)[i] = cell;
        end_offsets[i] = (uint32_t)(offset += sizeof cell);
    }
    writer->end_offsets += row_count;
    return HR_OK;
}

hr_status write_cells(cell_writer *writer, column_data data, size_t skipped_count, size_t row_count,
                      hr_error *err)
{
    const column_descriptor *column = writer->column;
    bool is_list = column->max_repetition_level > 0;
    size_t value_count;
    take_levels(column, &data, count_row_levels(column, data, skipped_count), &value_count);
    if (!is_list && column->dtype != HR_BYTES &&
        count_levels_from(data.definition_levels, row_count, column->max_definition_level) ==
            row_count)
        return write_number_cells(writer, data.values, row_count, err);
    /* Growing the buffer first rejects the expansion of a dictionary before it uses memory. */
    if (column->dtype == HR_BYTES) {
        column_data rest = data;
        size_t size = 0;
        take_levels(column, &rest, count_row_levels(column, data, row_count), &value_count);
        for (size_t i = 0; i < value_count; i++)
            size += ((const hr_bytes *)data.values)[i].size;
        if (size > writer->buffer->capacity - writer->buffer->size)
            HR_PASS(grow_buffer(writer->buffer, size, err));
    }
    while (row_count-- > 0) {
        column_data row =
            take_levels(column, &data, count_row_levels(column, data, 1), &value_count);
        HR_PASS(write_row(writer, &row, value_count, err));
    }
    return HR_OK;
}
