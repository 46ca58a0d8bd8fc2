#include "index.h"

#include "class_names.h"
#include "page_groups.h"
#include "pages.h"
#include "value_ranges.h"

/* Beside large values, the other columns are copied into the table so that a record takes one read.
 * Numbers always are. Other cells are copied until they reach the greater of these, for each row.
 */
constexpr uint64_t NUMBER_CELL_SIZE = 16;
constexpr uint64_t MIN_CELL_BUDGET = 512;
constexpr uint64_t VALUE_BYTES_PER_CELL_BYTE = 32;

typedef struct index_builder {
    hr_indexer *indexer;
    worker_buffers *buffers;
    file_footer footer;
    uint64_t table_size;
    table_trailer trailer;
    chunk_descriptor *chunks;
    int64_t *first_rows;

    /* The current row group. */
    chunk_metadata *metadata;
    uint64_t row_count;
    uint64_t decoded_size; /* of its columns so far */
    uint64_t cell_budget;
    bool has_value_ranges;
} index_builder;

/* Appends an array to the table, with padding, and returns its offset. */
static hr_status append_array(index_builder *builder, const void *data, size_t size,
                              uint64_t *offset, hr_error *err)
{
    static const uint8_t padding[8];
    hr_indexer *indexer = builder->indexer;
    *offset = builder->table_size;
    builder->table_size += align_size(size);
    if (size > 0)
        HR_PASS(indexer->append_table(indexer, data, size, err));
    return indexer->append_table(indexer, padding, align_size(size) - size, err);
}

static chunk_descriptor *get_chunk(const index_builder *builder, size_t column)
{
    return &builder->chunks[builder->trailer.row_group_count * builder->footer.schema.column_count +
                            column];
}

/* Leaves the chunk at ACCESS_PAGES if its values are small or cannot be located. */
static hr_status index_large_values(index_builder *builder, size_t index, hr_worker *worker,
                                    hr_error *err)
{
    const column_descriptor *column = &builder->footer.schema.columns[index];
    const chunk_metadata *metadata = &builder->metadata[index];
    chunk_descriptor *chunk = get_chunk(builder, index);
    size_t row_count = builder->row_count;
    *chunk = (chunk_descriptor){ACCESS_PAGES};
    if (!has_large_values(column, metadata, row_count))
        return HR_OK;
    value_range *ranges = ALLOCATE_ARRAY(worker, value_range, row_count);
    HR_NEED(ranges, err);
    hr_status status = find_value_ranges(builder->indexer->reader, column, metadata, row_count,
                                         ranges, worker, err);
    if (status != HR_OK)
        return status == HR_ERR_DATA ? HR_OK : status;
    for (const value_range *range = ranges; range < ranges + row_count; range++) {
        uint32_t size = range->size == NULL_VALUE_SIZE ? 0 : range->size;
        if (size > builder->indexer->max_record_size)
            return hr_fail(err, HR_ERR_CONFIG,
                           "it has a value of %" PRIu32
                           " bytes, more than max_record_size, which is %" PRId64,
                           size, builder->indexer->max_record_size);
        builder->decoded_size += get_string_cell_size(size);
    }
    chunk->access = ACCESS_RANGES;
    builder->has_value_ranges = true;
    return append_array(builder, ranges, row_count * sizeof *ranges, &chunk->offset, err);
}

static hr_status copy_cells(index_builder *builder, size_t index, hr_worker *worker, hr_error *err)
{
    const file_schema *schema = &builder->footer.schema;
    chunk_descriptor *chunk = get_chunk(builder, index);
    byte_buffer *cells = &builder->buffers->cells;
    uint32_t *offsets = ALLOCATE_ARRAY(worker, uint32_t, builder->row_count + 1);
    HR_NEED(offsets, err);
    cells->size = offsets[0] = 0;
    chunk_request request = {builder->indexer->reader,
                             chunk,
                             (const page_group *)builder->buffers->page_groups.data,
                             0,
                             builder->row_count,
                             {&schema->columns[index], (uint16_t)index, schema->keys[index],
                              builder->indexer->max_record_size, cells, offsets + 1}};
    HR_PASS(decode_chunk_rows(&request, worker, err));
    *chunk = (chunk_descriptor){ACCESS_CELLS};
    HR_PASS(append_array(builder, offsets, (builder->row_count + 1) * sizeof *offsets,
                         &chunk->offset, err));
    return append_array(builder, cells->data, cells->size, &(uint64_t){}, err);
}

static hr_status index_small_values(index_builder *builder, size_t index, hr_worker *worker,
                                    hr_error *err)
{
    chunk_descriptor *chunk = get_chunk(builder, index);
    byte_buffer *groups = &builder->buffers->page_groups;
    if (chunk->access == ACCESS_RANGES)
        return HR_OK;
    groups->size = 0;
    chunk_scan scan = {builder->indexer->reader,
                       &builder->footer.schema.columns[index],
                       &builder->metadata[index],
                       builder->row_count,
                       groups,
                       chunk};
    HR_PASS(find_page_groups(&scan, worker, err));
    builder->decoded_size += scan.cells_size;
    uint64_t cost = scan.cells_size <= NUMBER_CELL_SIZE * builder->row_count ? 0 : scan.cells_size;
    if (!builder->has_value_ranges || cost > builder->cell_budget)
        return append_array(builder, groups->data, groups->size, &chunk->offset, err);
    builder->cell_budget -= cost;
    return copy_cells(builder, index, worker, err);
}

static hr_status index_row_group(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    index_builder *builder = job;
    hr_indexer *indexer = builder->indexer;
    const file_schema *schema = &builder->footer.schema;
    HR_PASS(parse_row_group(&builder->footer, indexer->reader->file_size, &builder->row_count,
                            builder->metadata, err));
    uint64_t row_count = builder->row_count;
    if (row_count == 0)
        return HR_OK;
    if (row_count > (uint64_t)(MAX_ROW_COUNT - indexer->record_count))
        return hr_fail(err, HR_ERR_IO, "it has more rows than the limit of %" PRId64 " in a file",
                       MAX_ROW_COUNT);
    builder->decoded_size = 0;
    builder->has_value_ranges = false;
    for (size_t i = 0; i < schema->column_count; i++)
        HR_TRY(index_large_values(builder, i, worker, err), err, "column %s", schema->keys[i]);
    builder->cell_budget =
        HR_MAX(MIN_CELL_BUDGET * row_count, builder->decoded_size / VALUE_BYTES_PER_CELL_BYTE);
    for (size_t i = 0; i < schema->column_count; i++)
        HR_TRY(index_small_values(builder, i, worker, err), err, "column %s", schema->keys[i]);
    /* The footer has each chunk's size and statistics. */
    for (uint64_t i = 0; i < row_count; i++)
        indexer->add_record(indexer, builder->decoded_size / row_count, builder->footer.digest);
    builder->first_rows[++builder->trailer.row_group_count] = indexer->record_count;
    return HR_OK;
}

static hr_status index_row_groups(index_builder *builder, hr_error *err)
{
    hr_indexer *indexer = builder->indexer;
    hr_worker *worker = indexer->worker;
    file_footer footer;
    HR_PASS(read_footer(indexer->reader, worker, &footer, err));
    size_t column_count = footer.schema.column_count;
    builder->footer = footer;
    builder->buffers = get_worker_buffers(worker);
    builder->metadata = ALLOCATE_ARRAY(worker, chunk_metadata, column_count);
    builder->chunks =
        ALLOCATE_ARRAY(worker, chunk_descriptor, footer.row_group_count * column_count);
    builder->first_rows = ALLOCATE_ARRAY(worker, int64_t, footer.row_group_count + 1);
    HR_NEED(builder->buffers && builder->metadata && builder->chunks && builder->first_rows, err);
    builder->first_rows[0] = 0;
    /* A part's memory is released when it returns. */
    for (size_t i = 0; i < footer.row_group_count && !indexer->request_stop(indexer); i++)
        HR_PASS(worker->parallel(worker, 1, index_row_group, builder, err));
    return HR_OK;
}

static hr_status finish_table(index_builder *builder, hr_error *err)
{
    const file_schema *schema = &builder->footer.schema;
    table_trailer *trailer = &builder->trailer;
    size_t column_count = trailer->column_count = schema->column_count;
    size_t group_count = trailer->row_group_count;
    hr_bytes class_names = {};
    HR_PASS(parse_class_names(builder->footer.hugging_face_json, builder->indexer->worker,
                              &class_names, &trailer->class_count, err));
    HR_PASS(append_array(builder, class_names.data, class_names.size, &trailer->class_names_offset,
                         err));
    for (size_t i = 0; i < column_count; i++)
        HR_PASS(append_array(builder, schema->keys[i], strlen(schema->keys[i]) + 1,
                             &schema->columns[i].key_offset, err));
    HR_PASS(append_array(builder, schema->columns, column_count * sizeof(column_descriptor),
                         &trailer->columns_offset, err));
    HR_PASS(append_array(builder, builder->chunks,
                         group_count * column_count * sizeof(chunk_descriptor),
                         &trailer->chunks_offset, err));
    HR_PASS(append_array(builder, builder->first_rows, (group_count + 1) * sizeof(int64_t),
                         &trailer->first_rows_offset, err));
    return append_array(builder, trailer, sizeof *trailer, &(uint64_t){}, err);
}

hr_status build_index(hr_indexer *indexer, hr_error *err)
{
    index_builder builder = {indexer, .first_rows = &(int64_t){0}};
    hr_status status = index_row_groups(&builder, err);
    if (status == HR_OK || status == HR_ERR_DATA)
        HR_PASS(finish_table(&builder, err));
    /* It is set last, because no record can be read before the table has its trailer. */
    indexer->compression = COLUMNAR_COMPRESSION;
    return status;
}
