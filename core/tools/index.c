/* Building all indexes and record metadata ahead of time. */
#include "base/text.h"
#include "loader/sources.h"
#include "sampling/select.h"
#include "source/record_metadata.h"

typedef struct index_totals {
    json_int_t files, records, samples, data_bytes, index_bytes, note_bytes;
} index_totals;

static hr_status add_entry(const sources *all, const cache_entry *entry, json_int_t *bytes,
                           hr_error *err)
{
    *bytes += (json_int_t)(entry->data_size + entry->table.size);
    if (entry->is_in_memory && !all->context.settings.published)
        return hr_fail(
            err, HR_ERR_IO,
            "cannot write to \"%s\"; set `index` or HEADRACE_CACHE to a directory with free space",
            all->context.settings.index);
    return HR_OK;
}

static hr_status index_source(sources *all, source *s, index_totals *totals, hr_error *err)
{
    const dataset *d = &s->dataset;
    if (all->context.settings.on_error == ON_ERROR_STOP)
        HR_PASS(dataset_check_intact(d, err));
    for (size_t k = 0; k < d->shard_count; k++) {
        totals->data_bytes += (json_int_t)d->shards[k].api.decoded_size;
        HR_PASS(add_entry(all, &d->shards[k].index, &totals->index_bytes, err));
    }
    HR_PASS(dataset_publish(d, &all->context.arena, err));
    HR_PASS(source_count(s, err));
    HR_PASS(select_samples(s, all->batch_size, err));
    /* Record metadata is a few percent of the data: too much for every machine to fetch. */
    if (!all->context.settings.published)
        HR_PASS(build_record_metadata(s, err));
    for (size_t i = 0; i < s->graph.stages.count; i++)
        for (size_t k = 0; s->graph.stages.items[i].metadata && k < d->shard_count; k++)
            HR_PASS(
                add_entry(all, &s->graph.stages.items[i].metadata[k], &totals->note_bytes, err));
    totals->files += (json_int_t)d->shard_count;
    totals->records += d->record_count;
    totals->samples += source_get_epoch_length(s);
    return HR_OK;
}

hr_status hr_index(const hr_config *config, char **json, hr_error *err)
{
    SCOPED(sources_close)
    sources all = {.context = {.allows_mixed_splits = true, .publishes = true}};
    const settings *s = &all.context.settings;
    index_totals t = {};
    HR_PASS(sources_open_indexed(&all, config, MODE_TRAIN, err));
    for (size_t i = 0; i < all.count; i++)
        HR_PASS(index_source(&all, &all.items[i], &t, err));
    return json_serialize(json_pack("{sI,sI,sI,sI,sI,sI,so}", "files", t.files, "records",
                                    t.records, "samples", t.samples, "data_bytes", t.data_bytes,
                                    "index_bytes", t.index_bytes, "note_bytes", t.note_bytes,
                                    "folder", json_text(s->published ? s->published : s->index)),
                          json, err);
}
