#include "source/record_pass.h"

#include "base/system.h"
#include "dataset/published.h"

record_pass make_record_pass(source *s, const char *task_name, record_visitor visit)
{
    record_pass pass = {s, visit, {task_name, .reporter = &s->context->reporter}};
    for (size_t i = 0; i < s->dataset.shard_count; i++)
        pass.task.total += s->dataset.shards[i].record_count;
    return pass;
}

void record_pass_close(record_pass *pass)
{
    pool_close(pass->pool);
}

/* ---- Visiting records ---- */

typedef struct pass_job {
    record_pass *pass;
    record_location first;
    int64_t count, read_length;
} pass_job;

static void free_reader(void *reader)
{
    arena_free(&((sequential_reader *)reader)->memory.arena);
}

static hr_status visit_record(record_pass *pass, record_location location, hr_bytes bytes,
                              worker *w, hr_error *err)
{
    sample record;
    if (worker_is_cancelled(w))
        return fail_interrupted(err);
    HR_PASS(sample_begin(&record, &pass->source->graph, w, err));
    hr_status status =
        sample_load(&record, location, bytes, pass->record_offset + location.number, err);
    if (status == HR_OK || status == HR_ERR_DATA)
        status = pass->visit(pass, &record, status, err);
    if (status != HR_OK)
        add_record_context(location, err);
    return status;
}

static hr_status visit_part(void *argument, int64_t part, hr_worker *api, hr_error *err)
{
    static const hr_local reader_local = {sizeof(sequential_reader), free_reader};
    const pass_job *self = argument;
    worker *w = get_worker(api);
    sequential_reader *reader = api->local(api, &reader_local);
    HR_NEED(reader, err);
    record_location location = {self->first.shard, self->first.number + part * self->read_length};
    int64_t count = HR_MIN(self->read_length, self->count - part * self->read_length);
    for (int64_t end = location.number + count; location.number < end; location.number++) {
        hr_bytes bytes;
        arena_reset(&w->scratch);
        HR_PASS(read_next_record(reader, location, end, w, &bytes, err));
        HR_PASS(visit_record(self->pass, location, bytes, w, err));
    }
    self->pass->task.done += count;
    return HR_OK;
}

hr_status for_each_record(record_pass *pass, record_location first, int64_t count, hr_error *err)
{
    pass_job self = {pass, first, count, get_sequential_read_length(first.shard)};
    job parts = {.run = visit_part, .context = &self, .count = divide_up(count, self.read_length)};
    if (!pass->pool)
        HR_PASS(pool_open(pass->source->context->settings.threads, &pass->pool, err));
    return pool_run(pass->pool, &parts, &pass->task, err);
}

/* ---- Caching the results ---- */

cache_location get_result_location(const source *s, bool is_cacheable)
{
    return is_cacheable ? s->context->reading.cache : (cache_location){""};
}

hr_status complete_entries(record_pass *pass, cache_entry *const *entries, size_t count,
                           hr_status (*build)(record_pass *pass, size_t index, hr_error *err),
                           hr_error *err)
{
    HR_PASS(published_load_all(entries, count, err));
    for (size_t i = 0; i < count; i++) {
        bool is_loaded = entries[i]->table.data;
        if (!is_loaded)
            HR_PASS(cache_load_or_begin(entries[i], nullptr, &pass->task, &is_loaded, err));
        if (is_loaded)
            pass->task.done +=
                (pass->task.total - pass->task.done) / (int64_t)(count - i); /* an equal share */
        else
            HR_PASS(build(pass, i, err));
    }
    return pass->source->context->publishes ? publish_all(entries, count, err) : HR_OK;
}
