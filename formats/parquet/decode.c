#include "decode.h"

#include "entries.h"
#include "pages.h"
#include "value_ranges.h"

static size_t find_row_group(const table_view *table, int64_t record)
{
    size_t group = 0;
    for (size_t count = table->trailer->row_group_count; count > 1; count -= count / 2)
        group += table->first_rows[group + count / 2] <= record ? count / 2 : 0;
    return group;
}

hr_byte_range locate_record(const hr_shard *shard, int64_t record)
{
    table_view table = get_table_view(shard);
    size_t group = find_row_group(&table, record), column_count = table.trailer->column_count;
    size_t row = (size_t)(record - table.first_rows[group]);
    /* The host sizes its reads by the result. Pages lie apart, so they are read one at a time. */
    hr_byte_range largest_page = {};
    for (size_t i = 0; i < column_count; i++) {
        const chunk_descriptor *chunk = &table.chunks[group * column_count + i];
        const void *array = table.data + chunk->offset;
        if (chunk->access == ACCESS_CELLS || !is_column_selected(shard, &table.columns[i]))
            continue;
        if (chunk->access == ACCESS_RANGES) {
            const value_range *range = (const value_range *)array + row;
            return (hr_byte_range){range->offset, range->stored_size};
        }
        uint64_t size = find_page_group(array, chunk->page_group_count, row)->range.size;
        largest_page.size = HR_MAX(largest_page.size, HR_MAX(size, chunk->dictionary.size));
    }
    return largest_page;
}

uint64_t get_block_size(const hr_shard *shard)
{
    table_view table = get_table_view(shard);
    size_t column_count = table.trailer->column_count;
    uint64_t weighted_size = 0;
    for (size_t i = 0; i < column_count; i++)
        if (is_column_selected(shard, &table.columns[i]))
            for (size_t group = 0; group < table.trailer->row_group_count; group++)
                weighted_size += table.chunks[group * column_count + i].block_size *
                                 (uint64_t)(table.first_rows[group + 1] - table.first_rows[group]);
    return weighted_size / (uint64_t)HR_MAX(shard->record_count, 1);
}

/* The requested rows of one selected column: either cells, or ranges that remain to be read. */
typedef struct column_slice {
    uint16_t index;
    bool is_in_buffer; /* the buffer may still move, so `cells` is set once all are loaded */
    const uint8_t *cells;
    const uint32_t *cell_offsets;
    const value_range *ranges;
    uint8_t **strings; /* where the values of `ranges` go, or nullptr for none */
} column_slice;

/* The requested rows of one row group. */
typedef struct row_slice {
    const hr_shard *shard;
    hr_decode_request *request;
    table_view table;
    size_t group;
    int64_t first_record;
    size_t row_count;
    column_slice *columns;
    size_t column_count;
} row_slice;

static hr_status load_column(const row_slice *rows, column_slice *column, byte_buffer *buffer,
                             hr_worker *worker, hr_error *err)
{
    const table_view *table = &rows->table;
    const int64_t *first_rows = &table->first_rows[rows->group];
    const chunk_descriptor *chunk =
        &table->chunks[rows->group * table->trailer->column_count + column->index];
    const uint8_t *array = table->data + chunk->offset;
    size_t first_row = (size_t)(rows->first_record - first_rows[0]);
    *column = (column_slice){column->index, .cells = array};
    if (chunk->access == ACCESS_RANGES) {
        column->ranges = (const value_range *)array + first_row;
        HR_NEED(column->strings = ALLOCATE_ARRAY(worker, uint8_t *, rows->row_count), err);
        memset((void *)column->strings, 0, rows->row_count * sizeof *column->strings);
        return HR_OK;
    }
    if (chunk->access == ACCESS_CELLS) {
        column->cell_offsets = (const uint32_t *)array + first_row;
        column->cells += get_cell_offsets_size((size_t)(first_rows[1] - first_rows[0]));
        return HR_OK;
    }
    uint32_t *offsets = ALLOCATE_ARRAY(worker, uint32_t, rows->row_count + 1);
    HR_NEED(column->cell_offsets = offsets, err);
    offsets[0] = (uint32_t)buffer->size;
    column->is_in_buffer = true;
    chunk_request request = {rows->request->reader,
                             chunk,
                             (const page_group *)array,
                             first_row,
                             rows->row_count,
                             {&table->columns[column->index], column->index,
                              get_column_key(table, column->index), rows->shard->max_record_size,
                              buffer, offsets + 1}};
    return decode_chunk_rows(&request, worker, err);
}

static inline size_t get_cell_size(const column_slice *column, size_t row)
{
    if (!column->ranges)
        return column->cell_offsets[row + 1] - column->cell_offsets[row];
    uint32_t size = column->ranges[row].size;
    return size == NULL_VALUE_SIZE ? sizeof(cell_header) : get_string_cell_size(size);
}

static hr_status assemble_record(const row_slice *rows, size_t row, hr_error *err)
{
    const column_slice *first = rows->columns, *end = first + rows->column_count;
    size_t record_size = 0;
    for (const column_slice *column = first; column < end; column++) {
        if (!column->ranges &&
            ((const cell_header *)(column->cells + column->cell_offsets[row]))->kind ==
                CELL_ERROR) {
            first = column;
            end = column + 1;
            record_size = 0;
        }
        record_size += get_cell_size(column, row);
    }
    uint8_t *out = rows->request->allocate_record(rows->request, rows->first_record + (int64_t)row,
                                                  record_size);
    HR_NEED(out, err);
    for (const column_slice *column = first; column < end; column++) {
        size_t size = get_cell_size(column, row);
        if (!column->ranges && size == 16) /* a constant size makes it a single move */
            memcpy(out, column->cells + column->cell_offsets[row], 16);
        else if (!column->ranges)
            memcpy(out, column->cells + column->cell_offsets[row], size);
        else if (column->ranges[row].size == NULL_VALUE_SIZE)
            *(cell_header *)out = (cell_header){0, column->index, CELL_NULL, HR_BYTES};
        else
            column->strings[row] =
                begin_string_cell(out, column->index, CELL_VALUES, column->ranges[row].size);
        out += size;
    }
    return HR_OK;
}

static hr_status read_values(const row_slice *rows, const column_slice *column, hr_worker *worker,
                             hr_error *err)
{
    size_t scratch_size = 0;
    for (size_t row = 0; row < rows->row_count; row++)
        scratch_size = HR_MAX(scratch_size, get_value_scratch_size(&column->ranges[row]));
    uint8_t *scratch = ALLOCATE_ARRAY(worker, uint8_t, scratch_size);
    HR_NEED(scratch, err);
    for (size_t row = 0; row < rows->row_count; row++)
        if (column->strings[row])
            HR_PASS(read_value(rows->request->reader, &column->ranges[row], scratch,
                               column->strings[row], err));
    return HR_OK;
}

static hr_status decode_row_slice(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    row_slice *rows = job;
    worker_buffers *buffers = get_worker_buffers(worker);
    HR_NEED(buffers, err);
    buffers->cells.size = 0;
    column_slice *end = rows->columns + rows->column_count;
    for (column_slice *column = rows->columns; column < end; column++)
        HR_PASS(load_column(rows, column, &buffers->cells, worker, err));
    for (column_slice *column = rows->columns; column < end; column++)
        if (column->is_in_buffer)
            column->cells = buffers->cells.data;
    for (size_t row = 0; row < rows->row_count; row++)
        HR_PASS(assemble_record(rows, row, err));
    /* Column by column, so that consecutive reads are adjacent. */
    for (const column_slice *column = rows->columns; column < end; column++)
        if (column->ranges)
            HR_PASS(read_values(rows, column, worker, err));
    return HR_OK;
}

hr_status decode_records(const hr_shard *shard, hr_decode_request *request, hr_error *err)
{
    hr_worker *worker = request->worker;
    table_view table = get_table_view(shard);
    row_slice rows = {shard, request, table, find_row_group(&table, request->first_record),
                      request->first_record};
    HR_NEED(rows.columns = ALLOCATE_ARRAY(worker, column_slice, table.trailer->column_count), err);
    for (size_t i = 0; i < table.trailer->column_count; i++)
        if (is_column_selected(shard, &table.columns[i]))
            rows.columns[rows.column_count++].index = (uint16_t)i;
    for (int64_t end = request->first_record + request->record_count; rows.first_record < end;
         rows.first_record = table.first_rows[++rows.group]) {
        rows.row_count =
            (size_t)(HR_MIN(end, table.first_rows[rows.group + 1]) - rows.first_record);
        /* A part's memory is released when it returns. */
        HR_PASS(worker->parallel(worker, 1, decode_row_slice, &rows, err));
    }
    return HR_OK;
}
