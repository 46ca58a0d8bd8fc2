#include "table.h"

static bool contains_array(const hr_shard *shard, uint64_t offset, uint64_t count, size_t item_size)
{
    size_t size = shard->table.size;
    return offset % 8 == 0 && offset <= size && count <= (size - offset) / item_size;
}

static bool contains_strings(const hr_shard *shard, uint64_t offset, uint64_t count)
{
    for (const uint8_t *end; count > 0; count--, offset = (uint64_t)(end + 1 - shard->table.data))
        if (offset >= shard->table.size ||
            !(end = memchr(shard->table.data + offset, 0, shard->table.size - offset)))
            return false;
    return true;
}

static bool is_in_file(const hr_shard *shard, uint64_t offset, uint64_t size)
{
    return offset <= shard->file_size && size <= shard->file_size - offset;
}

static bool validate_page_groups(const hr_shard *shard, const chunk_descriptor *chunk,
                                 uint64_t row_count)
{
    if (!contains_array(shard, chunk->offset, chunk->page_group_count, sizeof(page_group)))
        return false;
    const page_group *groups = (const page_group *)(shard->table.data + chunk->offset);
    uint64_t row = 0;
    for (size_t i = 0; i < chunk->page_group_count; row += groups[i++].row_count)
        if (groups[i].first_row != row ||
            !is_in_file(shard, groups[i].range.offset, groups[i].range.size))
            return false;
    return row == row_count && is_in_file(shard, chunk->dictionary.offset, chunk->dictionary.size);
}

static bool validate_value_ranges(const hr_shard *shard, uint64_t offset, uint64_t row_count)
{
    if (!contains_array(shard, offset, row_count, sizeof(value_range)))
        return false;
    const value_range *ranges = (const value_range *)(shard->table.data + offset);
    for (const value_range *range = ranges; range < ranges + row_count; range++)
        if (!is_in_file(shard, range->offset, range->stored_size) ||
            (range->size != NULL_VALUE_SIZE &&
             (range->decoded_size ? (uint64_t)range->start + range->size > range->decoded_size
                                  : range->size != range->stored_size)))
            return false;
    return true;
}

static bool validate_cell(hr_bytes bytes, size_t column, uint8_t dtype)
{
    byte_cursor cursor = make_cursor(bytes);
    cell_view cell = read_cell(&cursor);
    if (cursor.has_failed || get_remaining_size(&cursor) > 0 || cell.header.column != column ||
        cell.header.kind > CELL_ERROR ||
        cell.header.dtype != (cell.header.kind == CELL_ERROR ? HR_BYTES : dtype))
        return false;
    uint64_t value_count = 0;
    for (size_t i = 0; i < cell.step_count; i++)
        value_count += HR_MIN((uint64_t)cell.step_lengths[i], UINT32_MAX);
    return cell.header.kind != CELL_STEPS || value_count == cell.header.value_count;
}

static bool validate_cells(const hr_shard *shard, uint64_t offset, uint64_t row_count,
                           size_t column, uint8_t dtype)
{
    size_t offsets_size = get_cell_offsets_size(row_count);
    if (!contains_array(shard, offset, offsets_size, 1))
        return false;
    const uint32_t *offsets = (const uint32_t *)(shard->table.data + offset);
    offset += offsets_size;
    for (size_t i = 0; i < row_count; i++) {
        uint32_t size = offsets[i + 1] - offsets[i];
        if (!contains_array(shard, offset + offsets[i], size, 1) ||
            !validate_cell((hr_bytes){shard->table.data + offset + offsets[i], size}, column,
                           dtype))
            return false;
    }
    return true;
}

static bool validate_chunk(const hr_shard *shard, const table_view *table, size_t row_group,
                           size_t column)
{
    const chunk_descriptor *chunk =
        &table->chunks[row_group * table->trailer->column_count + column];
    uint64_t row_count =
        (uint64_t)(table->first_rows[row_group + 1] - table->first_rows[row_group]);
    uint8_t dtype = table->columns[column].dtype;
    switch (chunk->access) {
    case ACCESS_PAGES: return validate_page_groups(shard, chunk, row_count);
    case ACCESS_RANGES:
        return dtype == HR_BYTES && validate_value_ranges(shard, chunk->offset, row_count);
    case ACCESS_CELLS: return validate_cells(shard, chunk->offset, row_count, column, dtype);
    default: return false;
    }
}

bool validate_table(const hr_shard *shard)
{
    if (shard->table.size % 8 != 0 || shard->table.size < sizeof(table_trailer) ||
        shard->compression != COLUMNAR_COMPRESSION || shard->record_count > MAX_ROW_COUNT)
        return false;
    const table_trailer *trailer =
        (const table_trailer *)(shard->table.data + shard->table.size) - 1;
    size_t column_count = trailer->column_count, group_count = trailer->row_group_count;
    if (column_count > MAX_COLUMN_COUNT || group_count > (uint64_t)MAX_ROW_COUNT ||
        (column_count == 0 && group_count > 0) ||
        !contains_array(shard, trailer->columns_offset, column_count, sizeof(column_descriptor)) ||
        !contains_array(shard, trailer->chunks_offset, group_count * column_count,
                        sizeof(chunk_descriptor)) ||
        !contains_array(shard, trailer->first_rows_offset, group_count + 1, sizeof(int64_t)) ||
        !contains_strings(shard, trailer->class_names_offset, trailer->class_count))
        return false;
    table_view table = get_table_view(shard);
    for (const column_descriptor *column = table.columns; column < table.columns + column_count;
         column++)
        if (get_decoded_dtype(column) != column->dtype ||
            column->inner_element_level > column->max_definition_level ||
            column->outer_element_level > column->inner_element_level ||
            !contains_strings(shard, column->key_offset, 1))
            return false;
    if (table.first_rows[0] != 0 || table.first_rows[group_count] != shard->record_count)
        return false;
    for (size_t group = 0; group < group_count; group++) {
        if (table.first_rows[group + 1] <= table.first_rows[group])
            return false;
        for (size_t column = 0; column < column_count; column++)
            if (!validate_chunk(shard, &table, group, column))
                return false;
    }
    return true;
}
