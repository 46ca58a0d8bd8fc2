/* The client's access to records with no schema. */
#include "dataset/dataset.h"
#include "dataset/file_list.h"
#include "pipeline/setup.h"

#include <stdlib.h>

struct hr_records {
    context context;
    dataset dataset;
    worker worker;
    read_options reading;
    sequential_reader reader;
    int64_t next_number; /* a caller that asks for this one reads in order */
    hr_record record;
};

static hr_status open_files(hr_records *r, const hr_config *config, hr_error *err)
{
    context *c = &r->context;
    hr_segment *segments;
    size_t count;
    HR_PASS(context_open(c, config, err));
    HR_PASS(context_get_read_options(c, &c->settings.top, &r->reading, err));
    HR_PASS(
        list_segments(&r->reading, &c->arena, c->settings.top.files, true, &segments, &count, err));
    HR_PASS(dataset_open(&r->dataset, &c->arena, &r->reading, segments, count, err));
    HR_PASS(dataset_index(&r->dataset, &c->reporter, err));
    return c->settings.on_error == ON_ERROR_SKIP ? HR_OK : dataset_check_intact(&r->dataset, err);
}

hr_status hr_records_open(const hr_config *config, hr_records **records, hr_error *err)
{
    hr_records *r = calloc(1, sizeof *r);
    HR_NEED(r, err);
    r->worker = make_worker(nullptr);
    hr_status status = open_files(r, config, err);
    if (status != HR_OK)
        hr_records_close(r);
    *records = status == HR_OK ? r : nullptr;
    return status;
}

int64_t hr_records_count(const hr_records *r)
{
    return r->dataset.record_count;
}

hr_status hr_records_get(hr_records *r, int64_t number, const hr_record **record, hr_error *err)
{
    if (number < 0 || number >= r->dataset.record_count)
        return hr_fail(err, HR_ERR_USAGE, "there is no record %" PRId64 " among %" PRId64, number,
                       r->dataset.record_count);
    arena_reset(&r->worker.scratch);
    record_location location = dataset_locate_record(&r->dataset, number);
    int64_t end = number == r->next_number ? location.shard->record_count : location.number + 1;
    hr_bytes bytes;
    HR_PASS(read_next_record(&r->reader, location, end, &r->worker, &bytes, err));
    r->next_number = number + 1;
    *record = &r->record;
    hr_status status = shard_verify_record(location, &bytes, &(uint32_t){}, err);
    if (status == HR_OK)
        status = shard_list_entries(location, bytes, &r->worker, &r->record, err);
    if (status != HR_OK)
        add_record_context(location, err);
    return status;
}

void hr_records_close(hr_records *r)
{
    if (!r)
        return;
    dataset_close(&r->dataset);
    worker_free(&r->worker);
    arena_free(&r->reader.memory.arena);
    context_close(&r->context);
    free(r);
}
