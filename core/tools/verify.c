/* Checking every record. */
#include "base/text.h"
#include "loader/sources.h"
#include "source/record_pass.h"

#include <stdlib.h>

typedef struct bad_record {
    int64_t order;
    record_location location;
    const char *error;
} bad_record;

typedef struct verifier {
    record_pass pass;
    int64_t earlier; /* the records of earlier sources */
    pthread_mutex_t lock;
    arena memory;
    LIST(bad_record) bad;
} verifier;

/* Each decoded value is computed completely, so that damage outside a crop shows too. */
static hr_status run_stages(sample *s, size_t first, size_t end, hr_error *err)
{
    for (size_t i = first; i < end && !s->api.rejected; i++) {
        HR_PASS(sample_run(s, i, i + 1, err));
        if (s->graph->stages.items[i].entry->stage.kind == HR_STAGE_DECODE)
            HR_PASS(sample_realize(s, err));
    }
    return HR_OK;
}

static hr_status check_samples(sample *record, hr_error *err)
{
    const graph *g = record->graph;
    size_t split = g->counting ? (size_t)(g->counting - g->stages.items) : 0;
    int64_t count = 1;
    HR_PASS(run_stages(record, 0, split, err));
    if (g->counting && !record->api.rejected)
        HR_PASS(sample_count_parts(record, &count, err));
    for (int64_t part = 0; part < count; part++) {
        ARENA_SCOPE(&get_worker(record->api.worker)->scratch);
        sample s = *record;
        s.api.part = part;
        HR_PASS(sample_copy_values(&s, record->api.values, err));
        HR_PASS(run_stages(&s, split, g->phases.items[0].end, err));
        HR_PASS(sample_realize(&s, err));
    }
    return HR_OK;
}

static hr_status add_bad_record(verifier *v, bad_record bad, hr_error *err)
{
    HR_NEED(bad.error = arena_strdup(&v->memory, err->message), err);
    LIST_PUSH(&v->memory, v->bad, bad, err);
    return HR_OK;
}

static hr_status verify_record(record_pass *pass, sample *s, hr_status status, hr_error *err)
{
    verifier *v = (verifier *)pass;
    int64_t record = pass->record_offset + s->location.number;
    s->key.position = record;
    if (status == HR_OK)
        status = check_samples(s, err);
    if (status != HR_ERR_DATA)
        return status;
    pthread_mutex_lock(&v->lock);
    status = add_bad_record(v, (bad_record){v->earlier + record, s->location}, err);
    pthread_mutex_unlock(&v->lock);
    return status;
}

static int compare_bad_records(const void *a, const void *b)
{
    return ((const bad_record *)a)->order < ((const bad_record *)b)->order ? -1 : 1;
}

static void close_verifier(verifier *v)
{
    record_pass_close(&v->pass);
    arena_free(&v->memory);
}

static hr_status verify_all(sources *all, verifier *v, char **json, hr_error *err)
{
    record_pass *pass = &v->pass;
    json_int_t files = 0, bytes = 0;
    HR_PASS(pool_open(all->context.settings.threads, &pass->pool, err));
    pool_reject_damage(pass->pool);
    for (size_t i = 0; i < all->count; i++)
        pass->task.total += all->items[i].dataset.record_count;
    for (pass->source = all->items; pass->source < all->items + all->count; pass->source++) {
        const dataset *d = &pass->source->dataset;
        for (const segment *s = d->segments; s < d->segments + d->segment_count; s++) {
            pass->record_offset = s->first - s->skip;
            HR_PASS(for_each_record(pass, (record_location){s->shard, s->skip},
                                    s[1].first - s->first, err));
        }
        for (size_t k = 0; k < d->shard_count; k++, files++)
            bytes += (json_int_t)d->shards[k].file.size;
        v->earlier += d->record_count;
    }
    json_t *list = json_array();
    if (v->bad.count > 0)
        qsort(v->bad.items, v->bad.count, sizeof *v->bad.items, compare_bad_records);
    for (size_t i = 0; i < v->bad.count; i++) {
        const bad_record *bad = &v->bad.items[i];
        list = json_append(list, json_pack("{so,sI,so}", "file",
                                           json_text(bad->location.shard->file.name), "record",
                                           (json_int_t)bad->location.number, "error",
                                           json_text(bad->error)));
    }
    return json_serialize(json_pack("{sI,sI,sI,so}", "files", files, "records",
                                    (json_int_t)v->earlier, "bytes", bytes, "bad", list),
                          json, err);
}

hr_status hr_verify(const hr_config *config, char **json, hr_error *err)
{
    /* A cached index vouches for framing and trailers that may have rotted since it was made. */
    SCOPED(config_release) hr_config *fresh = hr_config_copy(config);
    HR_NEED(fresh, err);
    HR_PASS(hr_config_set(fresh, "index", "''", err));
    SCOPED(sources_close) sources all = {.context.allows_mixed_splits = true};
    HR_PASS(sources_open_indexed(&all, fresh, MODE_EVAL, err));
    SCOPED(close_verifier)
    verifier v = {
        {.visit = verify_record, .task = {"verifying", .reporter = &all.context.reporter}},
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return verify_all(&all, &v, json, err);
}
