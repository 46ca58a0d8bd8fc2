/* Writes a pack's records to shards. */
#include "service.h"

hr_status open_pack_writer(const hr_pack *pack, int64_t shards, int64_t records, hr_writer **writer,
                           hr_error *err)
{
    hr_writer_options options = {sizeof options, .shards = shards, .records = records,
                                 .overwrite = pack->overwrite, .metadata = pack->metadata};
    return pack->call->client->writer_open(pack->out, &options, writer, err);
}

typedef struct {
    const hr_pack_records *records;
    hr_writer *writer;
    int64_t next;
} write_job;

static hr_status add_next_record(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    const write_job *job_state = job;
    const hr_pack_records *records = job_state->records;
    (void)part;
    return records->add(records->state, job_state->next, job_state->writer, worker, err);
}

static hr_status add_all_records(const hr_pack *pack, write_job *job_state, hr_error *err)
{
    hr_call *call = pack->call;
    const hr_pack_records *records = job_state->records;
    while (job_state->next < records->count) {
        HR_PASS(call->worker->parallel(call->worker, 1, add_next_record, job_state, err));
        HR_PASS(call->progress(call, "packing", ++job_state->next, records->count, err));
    }
    if (records->finish)
        HR_PASS(records->finish(records->state, err));
    int64_t shards;
    HR_PASS(call->client->writer_finish(job_state->writer, &shards, err));
    const char *files = hr_format(call->worker, "%s@%" PRId64, pack->out, shards);
    HR_NEED(files, err);
    call->report(call, HR_ARG("files", files));
    call->report(call, HR_ARG("records", records->count));
    return HR_OK;
}

hr_status write_records(const hr_pack *pack, const hr_pack_records *records, hr_error *err)
{
    int64_t shards = pack->shards > 0 ? pack->shards : records->bytes / (128 << 20) + 1;
    write_job job_state = {records, nullptr, 0};
    HR_PASS(open_pack_writer(pack, HR_MIN(shards, records->count), records->count,
                             &job_state.writer, err));
    hr_status status = add_all_records(pack, &job_state, err);
    pack->call->client->writer_close(job_state.writer);
    return status;
}
