/* Prepares a pack, and validates its source before anything is written. */
#include "service.h"

hr_status begin_pack(hr_pack *pack, hr_call *call, hr_error *err)
{
    pack->call = call;
    size_t length = strlen(pack->source);
    while (length > 1 && pack->source[length - 1] == '/')
        length--;
    HR_NEED(pack->source = hr_format(call->worker, "%.*s", (int)length, pack->source), err);
    if (hr_path_name(pack->source)[0] == '.') {
        char *real = realpath(pack->source, nullptr);
        if (real)
            pack->source = hr_format(call->worker, "%s", real);
        free(real);
        HR_NEED(pack->source, err);
    }
    bool ends_in_slash = !*hr_path_name(pack->out);
    if (ends_in_slash || hr_is_folder(pack->out))
        pack->out = hr_format(call->worker, "%s%s%s", pack->out, ends_in_slash ? "" : "/",
                              hr_path_name(pack->source));
    HR_NEED(pack->out, err);
    return HR_OK;
}

void record_error(hr_pack *pack, const hr_error *error)
{
    if (pack->faults == 0)
        pack->first_fault = *error;
    if (pack->faults < HR_PACK_MAX_NOTES && (pack->faults || pack->on_error == HR_PACK_SKIP))
        pack->call->note(pack->call, "%s", error->message);
    pack->faults++;
}

hr_status check_error_count(const hr_pack *pack, hr_error *err)
{
    if (pack->faults == 0 || pack->on_error == HR_PACK_SKIP)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "%s (%" PRId64 " bad in all; on_error=skip packs the others)",
                   pack->first_fault.message, pack->faults);
}

typedef struct {
    hr_pack_checker check;
    void *state;
    int64_t first, *sizes;
    hr_error errors[64];
} check_batch;

static hr_status check_item(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    check_batch *batch = job;
    int64_t item = batch->first + part;
    batch->sizes[item] = 0;
    hr_status status = batch->check(batch->state, item, &batch->sizes[item], worker, err);
    if (status != HR_ERR_DATA)
        return status;
    batch->sizes[item] = HR_PACK_BAD;
    batch->errors[part] = *err;
    return HR_OK;
}

hr_status check_items(hr_pack *pack, int64_t count, hr_pack_checker check, void *state,
                      const int64_t **sizes, hr_error *err)
{
    hr_call *call = pack->call;
    hr_writer *probe_writer;
    HR_PASS(open_pack_writer(pack, 1, 1, &probe_writer, err));
    call->client->writer_close(probe_writer);

    check_batch *batch = call->worker->alloc(call->worker, sizeof *batch);
    int64_t *found = call->worker->alloc(call->worker, (size_t)count * sizeof *found);
    HR_NEED(batch && found, err);
    *batch = (check_batch){.check = check, .state = state, .sizes = found};
    *sizes = found;
    while (batch->first < count) {
        int64_t parts = HR_MIN((int64_t)HR_COUNT(batch->errors), count - batch->first);
        HR_PASS(call->worker->parallel(call->worker, parts, check_item, batch, err));
        for (int64_t part = 0; part < parts; part++)
            if (found[batch->first + part] == HR_PACK_BAD)
                record_error(pack, &batch->errors[part]);
        batch->first += parts;
        HR_PASS(call->progress(call, "checking", batch->first, count, err));
    }
    return HR_OK;
}
