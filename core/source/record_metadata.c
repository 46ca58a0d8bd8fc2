#include "source/record_metadata.h"

#include "base/hash.h"
#include "pipeline/stored_metadata.h"
#include "plugins/build_hash.h"
#include "source/record_pass.h"

/* Returns a hash that is equal for datasets in which each record number has the same metadata. */
static uint64_t hash_records(const dataset *d, const cache_entry *entries)
{
    uint64_t hash = 0;
    for (const segment *s = d->segments; s < d->segments + d->segment_count; s++) {
        hash = hash_number(hash, entries[s->shard->position].identity);
        hash = hash_number(hash_number(hash, (uint64_t)s->skip), (uint64_t)s->take);
    }
    return hash;
}

hr_status open_record_metadata(source *s, hr_error *err)
{
    context *c = s->context;
    const dataset *d = &s->dataset;
    for (size_t i = 0; i < s->graph.stages.count; i++) {
        bound_stage *stage = &s->graph.stages.items[i];
        if (!stage->metadata_inputs)
            continue;
        uint64_t inputs = hash_number(hash_text(stage->metadata_inputs, d->container->index_suffix),
                                      compute_build_hash(stage->entry->plugin->identity));
        cache_entry *entries = ARENA_NEW(&c->arena, cache_entry, d->shard_count);
        HR_NEED(entries, err);
        for (size_t k = 0; k < d->shard_count; k++)
            HR_PASS(cache_init(&entries[k], &c->arena, (cache_location){c->settings.index},
                               &d->shards[k].file, "notes1", inputs, err));
        metadata_cache *cache = ARENA_NEW(&c->arena, metadata_cache, 1);
        HR_NEED(cache, err);
        HR_PASS(metadata_cache_init(cache, &c->arena, c->settings.index, hash_records(d, entries),
                                    c->settings.max_metadata_bytes, err));
        stage->metadata = entries;
        stage->metadata_cache = cache;
        for (size_t k = 0; k < d->shard_count; k++)
            cache_load(&entries[k]);
    }
    return HR_OK;
}

typedef struct annotating_pass {
    record_pass pass;
    const bound_stage *stage;
    int64_t first;        /* the record of results[0] */
    byte_buffer *results; /* all are empty between chunks */
    byte_buffer ends;     /* the table of the entry that is being built */
} annotating_pass;

/* A bad record has no metadata. */
static hr_status annotate_record(record_pass *pass, sample *record, hr_status status, hr_error *err)
{
    const annotating_pass *self = (annotating_pass *)pass;
    const bound_stage *stage = self->stage;
    hr_bytes metadata = {};
    record->key.position = record->location.number;
    if (status == HR_OK)
        status = sample_enter(record, stage, err);
    if (status == HR_OK)
        status = stage->entry->stage.annotate(stage->self, &record->api, &metadata, err);
    if (status != HR_OK)
        return status == HR_ERR_DATA ? HR_OK : status;
    return encode_metadata(metadata, record->checksum,
                           &self->results[record->location.number - self->first], err);
}

static hr_status annotate_shard(record_pass *pass, size_t index, hr_error *err)
{
    constexpr int64_t chunk_length = 1 << 14; /* records whose results are in memory at once */
    annotating_pass *self = (annotating_pass *)pass;
    shard *s = &pass->source->dataset.shards[index];
    cache_entry *entry = &self->stage->metadata[index];
    SCOPED(arena_free) arena scratch = {};
    HR_NEED(self->results = ARENA_NEW(&scratch, byte_buffer, HR_MIN(chunk_length, s->record_count)),
            err);
    for (self->first = 0; self->first < s->record_count; self->first += chunk_length) {
        int64_t count = HR_MIN(chunk_length, s->record_count - self->first);
        hr_status status = for_each_record(pass, (record_location){s, self->first}, count, err);
        for (byte_buffer *result = self->results; result < self->results + count; result++) {
            if (status == HR_OK)
                status = cache_append(entry, result->data, result->size, err);
            if (status == HR_OK)
                status =
                    buffer_append(&self->ends, &entry->data_size, sizeof entry->data_size, err);
            buffer_free(result);
        }
        HR_PASS(status);
    }
    return cache_finish(entry, &self->ends, err);
}

hr_status build_record_metadata(source *s, hr_error *err)
{
    const size_t count = s->dataset.shard_count;
    cache_entry **entries = ARENA_NEW(&s->context->arena, cache_entry *, count);
    HR_NEED(entries, err);
    for (size_t i = 0; i < s->graph.stages.count; i++) {
        const bound_stage *stage = &s->graph.stages.items[i];
        if (!stage->metadata)
            continue;
        for (size_t k = 0; k < count; k++)
            entries[k] = &stage->metadata[k];
        annotating_pass self = {make_record_pass(s, "indexing records", annotate_record), stage};
        hr_status status = complete_entries(&self.pass, entries, count, annotate_shard, err);
        buffer_free(&self.ends);
        record_pass_close(&self.pass);
        HR_PASS(status);
    }
    return HR_OK;
}

void close_record_metadata(source *s)
{
    for (size_t i = 0; i < s->graph.stages.count; i++) {
        const bound_stage *stage = &s->graph.stages.items[i];
        if (!stage->metadata)
            continue;
        metadata_cache_close(stage->metadata_cache);
        for (size_t k = 0; k < s->dataset.shard_count; k++)
            cache_close(&stage->metadata[k]);
    }
}

void prefetch_record_metadata(const source *s, record_location location)
{
    for (size_t i = 0; i < s->graph.stages.count; i++) {
        const cache_entry *entries = s->graph.stages.items[i].metadata;
        if (entries)
            prefetch_metadata(&entries[location.shard->position], location.number);
    }
}
