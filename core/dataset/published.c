#include "dataset/published.h"

/* An absent, stale or damaged object is no failure. */
static hr_status download_entry(cache_entry *entry, worker *w, bool *is_loaded, hr_error *err)
{
    ARENA_SCOPE(&w->scratch);
    file f;
    hr_bytes content = {};
    HR_PASS(file_find(&f, entry->storage, &w->scratch, entry->url, w, err));
    if (f.exists)
        HR_PASS(file_read_all(&f, &w->scratch, w, &content, err));
    return cache_import(entry, content, is_loaded, err);
}

hr_status published_load_or_begin(cache_entry *entry, worker *w, bool *is_loaded, hr_error *err)
{
    HR_PASS(cache_load_or_begin(entry, w, &(task){}, is_loaded, err));
    hr_status status = *is_loaded || !entry->url ? HR_OK : download_entry(entry, w, is_loaded, err);
    if (status != HR_OK)
        cache_abandon(entry);
    return status;
}

typedef struct transfer_job {
    cache_entry *const *entries;
    task task;
} transfer_job;

static hr_status load_entry(void *context, int64_t index, hr_worker *w, hr_error *err)
{
    transfer_job *self = context;
    bool is_loaded;
    HR_PASS(published_load_or_begin(self->entries[index], get_worker(w), &is_loaded, err));
    if (!is_loaded)
        cache_abandon(self->entries[index]);
    self->task.done++;
    return HR_OK;
}

static hr_status publish_entry(void *context, int64_t index, hr_worker *w, hr_error *err)
{
    transfer_job *self = context;
    cache_entry *entry = self->entries[index];
    hr_bytes content;
    HR_PASS(cache_export(entry, &get_worker(w)->scratch, &content, err));
    HR_PASS(remote_write(&entry->storage->remote, entry->url, content, get_worker(w), err));
    self->task.done++;
    return HR_OK;
}

static hr_status transfer_entries(const char *task_name, hr_part run, cache_entry *const *entries,
                                  size_t count, hr_error *err)
{
    if (count == 0 || !entries[0]->url)
        return HR_OK;
    storage *s = entries[0]->storage;
    transfer_job self = {entries,
                         {task_name, .total = (int64_t)count, .reporter = s->remote.reporter}};
    HR_PASS(storage_start_readers(s, true, err));
    return pool_run(s->io_pool, &(job){run, &self, (int64_t)count}, &self.task, err);
}

hr_status published_load_all(cache_entry *const *entries, size_t count, hr_error *err)
{
    return transfer_entries("fetching the index", load_entry, entries, count, err);
}

hr_status publish_all(cache_entry *const *entries, size_t count, hr_error *err)
{
    return transfer_entries("publishing the index", publish_entry, entries, count, err);
}
