/* The rows of a Parquet manifest. The container `parquet` decodes them, from memory. */
#include "row_parsers.h"

#include <headrace/text.h>

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

constexpr int64_t RUN_ROW_COUNT = 8192;

typedef struct memory_reader {
    hr_reader api;
    const uint8_t *data;
} memory_reader;

static hr_status read_memory(hr_reader *api, uint64_t offset, void *out, size_t size, hr_error *err)
{
    if (offset > api->file_size || size > api->file_size - offset)
        return hr_fail(err, HR_ERR_DATA, "is truncated");
    memcpy(out, ((memory_reader *)api)->data + offset, size);
    return HR_OK;
}

/* ---- The index ---- */

typedef struct memory_indexer {
    hr_indexer api;
    uint8_t *table;
    size_t table_size;
} memory_indexer;

static hr_status append_table(hr_indexer *api, const void *data, size_t size, hr_error *err)
{
    memory_indexer *self = (memory_indexer *)api;
    uint8_t *table = realloc(self->table, self->table_size + size + 1);
    HR_NEED(table, err);
    self->table = table;
    memcpy(table + self->table_size, data, size);
    self->table_size += size;
    return HR_OK;
}

static void count_record(hr_indexer *api, uint64_t, uint64_t)
{
    api->record_count++;
}

static bool exceeds_row_limit(hr_indexer *api)
{
    return (size_t)api->record_count > MAX_LINES;
}

/* ---- Rows ---- */

typedef struct row_decoder {
    hr_decode_request request;
    const hr_container *container;
    hr_shard shard;
    row_visitor *visitor;
    hr_bytes *payloads;    /* of the requested rows */
    uint64_t decoded_size; /* of all rows so far */
} row_decoder;

static void *allocate_record(hr_decode_request *request, int64_t record, size_t size)
{
    row_decoder *self = (row_decoder *)request;
    self->decoded_size += size;
    uint8_t *data = self->decoded_size > MAX_TABLE_SIZE ? nullptr : malloc(size + 1);
    self->payloads[record - request->first_record] = (hr_bytes){data, size};
    return data;
}

/* Unlike printf, Jansson writes a decimal point in every locale. */
static const char *format_float(hr_worker *worker, float value)
{
    if (!isfinite(value))
        return isnan(value) ? "+nan" : value > 0 ? "+inf" : "-inf";
    char text[40] = "";
    json_auto_t *json = json_real(value);
    json_dumpb(json, text, sizeof text - 1, JSON_ENCODE_ANY);
    return json ? hr_format(worker, "%s", text) : nullptr;
}

static hr_status format_value(const hr_entry *entry, size_t index, hr_worker *worker,
                              const char **text, hr_error *err)
{
    if (entry->dtype == HR_INT64) {
        *text = hr_format(worker, "%" PRId64, ((const int64_t *)entry->values)[index]);
    } else if (entry->dtype == HR_FLOAT32) {
        *text = format_float(worker, ((const float *)entry->values)[index]);
    } else {
        hr_bytes bytes = ((const hr_bytes *)entry->values)[index];
        if (memchr(bytes.data, 0, bytes.size))
            return hr_fail(err, HR_ERR_CONFIG,
                           "the column %s holds binary data, which a manifest cannot; set "
                           "`format: parquet` to read the columns as they are",
                           entry->key);
        char *copy = worker->alloc(worker, bytes.size + 1);
        HR_NEED(*text = copy, err);
        *(char *)mempcpy(copy, bytes.data, bytes.size) = 0;
    }
    HR_NEED(*text, err);
    return HR_OK;
}

static hr_status visit_row(row_decoder *self, hr_record *record, hr_worker *worker, hr_error *err)
{
    row_visitor *visitor = self->visitor;
    hr_error cause;
    if (self->container->verify_record(&self->shard, record->number, &record->payload,
                                       &(uint32_t){}, &cause) != HR_OK)
        return visitor->end_row(visitor, cause.message, err);
    HR_PASS(self->container->list_entries(&self->shard, record, worker, err));
    for (size_t i = 0; i < record->entry_count; i++) {
        const hr_entry *entry = &record->entries[i];
        value_kind kind = entry->dtype == HR_INT64     ? VALUE_INTEGER
                          : entry->dtype == HR_FLOAT32 ? VALUE_FLOAT
                                                       : VALUE_TEXT;
        for (size_t k = 0; k < entry->count; k++) {
            const char *text = "";
            HR_PASS(format_value(entry, k, worker, &text, err));
            HR_PASS(visitor->add_value(visitor, entry->key, text, kind, err));
        }
    }
    return visitor->end_row(visitor, nullptr, err);
}

static hr_status visit_run(void *job, int64_t, hr_worker *worker, hr_error *err)
{
    row_decoder *self = job;
    hr_decode_request *request = &self->request;
    const size_t count = (size_t)request->record_count;
    request->worker = worker;
    HR_NEED(self->payloads = calloc(count, sizeof *self->payloads), err);
    hr_status status = self->container->decode_records(&self->shard, request, err);
    if (self->decoded_size > MAX_TABLE_SIZE)
        status = hr_fail(err, HR_ERR_CONFIG,
                         "its rows take more than the limit of %" PRIu64
                         " bytes; split it into several files",
                         MAX_TABLE_SIZE);
    for (size_t i = 0; i < count; i++) {
        hr_record record = {.number = request->first_record + (int64_t)i,
                            .payload = self->payloads[i]};
        if (status == HR_OK && !self->visitor->is_stopped)
            status = visit_row(self, &record, worker, err);
        free((void *)self->payloads[i].data);
    }
    free(self->payloads);
    return status;
}

static hr_status visit_rows(const hr_container *container, memory_indexer *indexer,
                            row_visitor *visitor, hr_error *err)
{
    hr_indexer *api = &indexer->api;
    HR_PASS(container->build_index(api, err));
    if (exceeds_row_limit(api))
        return hr_fail(err, HR_ERR_DATA, "has more than %zu rows; split it into several files",
                       MAX_LINES);
    row_decoder decoder = {
        {sizeof(hr_decode_request), .reader = api->reader, .allocate_record = allocate_record},
        container,
        {sizeof(hr_shard), api->compression, api->reader->file_size, api->max_record_size,
         api->record_count, .table = {indexer->table, indexer->table_size}},
        visitor};
    hr_decode_request *request = &decoder.request;
    for (; request->first_record < api->record_count && !visitor->is_stopped;
         request->first_record += RUN_ROW_COUNT) {
        request->record_count = HR_MIN(RUN_ROW_COUNT, api->record_count - request->first_record);
        /* A part's memory is released when it returns. */
        HR_PASS(api->worker->parallel(api->worker, 1, visit_run, &decoder, err));
    }
    return HR_OK;
}

hr_status parse_parquet(const table_file *file, row_visitor *visitor, hr_error *err)
{
    const hr_container *container = file->indexer->get_container(file->indexer, "parquet");
    if (!container)
        return hr_fail(err, HR_ERR_CONFIG, "needs the container parquet, which is not installed");
    memory_reader reader = {{sizeof(hr_reader), file->content.size, read_memory},
                            file->content.data};
    memory_indexer indexer = {{sizeof(hr_indexer), file->indexer->worker, &reader.api, MAX_ROW_SIZE,
                               .append_table = append_table, .add_record = count_record,
                               .request_stop = exceeds_row_limit}};
    hr_status status = visit_rows(container, &indexer, visitor, err);
    free(indexer.table);
    return status;
}
