#include "source/sample_counts.h"

#include "base/hash.h"
#include "source/record_pass.h"
#include "source/work_hash.h"

constexpr int64_t MAX_SAMPLES_PER_RECORD = 1 << 30;

/* Runs the stages before `end`. A filter whose decision may differ between epochs rejects nothing
 * here, unless it has outputs, which the later stages would then lack. */
static hr_status run_preceding_stages(sample *record, size_t end, hr_error *err)
{
    for (size_t i = 0; i < end && !record->api.rejected; i++) {
        const bound_stage *stage = &record->graph->stages.items[i];
        const hr_stage *def = &stage->entry->stage;
        const bool may_vary =
            def->kind == HR_STAGE_FILTER && (!def->is_deterministic || record->has_used_rng);
        if (!may_vary || stage->outputs.count > 0)
            HR_PASS(sample_run(record, i, i + 1, err));
    }
    return HR_OK;
}

typedef struct counting_pass {
    record_pass pass;
    cache_entry **entries; /* by segment; each has a count for every record of the shard */
    int64_t *counts;       /* of the entry that is being built */
} counting_pass;

static hr_status count_record(record_pass *pass, sample *record, hr_status status, hr_error *err)
{
    const graph *g = record->graph;
    int64_t *count = &((counting_pass *)pass)->counts[record->location.number];
    record->key.position = record->location.number;
    if (status == HR_OK)
        status = run_preceding_stages(record, (size_t)(g->counting - g->stages.items), err);
    if (status == HR_OK && !record->api.rejected)
        status = sample_count_parts(record, count, err);
    if (status == HR_OK && (*count < 0 || *count > MAX_SAMPLES_PER_RECORD))
        return hr_fail(err, HR_ERR_PLUGIN, "stage %s counts %" PRId64 " samples",
                       g->counting->entry->name, *count);
    if (status != HR_ERR_DATA)
        return status;
    *count = 1; /* so that the run reaches the bad record, and reports it */
    return HR_OK;
}

static bool validate_counts(void *argument, hr_bytes table)
{
    const shard *s = argument;
    const uint64_t *counts = (const uint64_t *)table.data;
    bool is_valid = table.size == (size_t)s->record_count * sizeof *counts;
    for (int64_t i = 0; is_valid && i < s->record_count; i++)
        is_valid = counts[i] <= MAX_SAMPLES_PER_RECORD;
    return is_valid;
}

bool has_varying_record_filter(const graph *g)
{
    for (size_t i = 0; i < g->record_stage_count; i++) {
        const hr_stage *def = &g->stages.items[i].entry->stage;
        if (def->kind == HR_STAGE_AUGMENT || is_undeclared_filter(def))
            return true;
    }
    return false;
}

static hr_status hash_count_inputs(const source *s, work_hash *hash, hr_error *err)
{
    const graph *g = &s->graph;
    const size_t index = (size_t)(g->counting - g->stages.items);
    HR_PASS(hash_work(s, &(work_description){index + 1, nullptr, index, s->recipe.api.training},
                      hash, err));
    /* Release 0.1 applied such filters to the counts, so its entries for them are not valid. */
    if (has_varying_record_filter(g))
        hash->value = hash_mix(hash->value);
    return HR_OK;
}

static int64_t get_record_offset(const source *s, const segment *seg)
{
    return s->graph.counts_by_record ? seg->first - seg->skip : 0;
}

static hr_status count_segment(record_pass *pass, size_t index, hr_error *err)
{
    counting_pass *self = (counting_pass *)pass;
    const segment *seg = &pass->source->dataset.segments[index];
    const size_t size = (size_t)seg->shard->record_count * sizeof *self->counts;
    SCOPED(buffer_free) byte_buffer table = {calloc(1, size + 1), size, size};
    HR_NEED(self->counts = (int64_t *)table.data, err);
    pass->record_offset = get_record_offset(pass->source, seg);
    HR_PASS(for_each_record(pass, (record_location){seg->shard}, seg->shard->record_count, err));
    return cache_finish(self->entries[index], &table, err);
}

static void accumulate_counts(source *s, const segment *seg, const int64_t *counts)
{
    for (int64_t i = seg->first; i < HR_MIN(seg[1].first, s->dataset.record_count); i++) {
        int64_t number = seg->skip + i - seg->first;
        /* Metadata may declare records beyond a file's truncation. Each of those is bad. */
        s->first_samples[i + 1] =
            s->first_samples[i] + (number < seg->shard->record_count ? counts[number] : 1);
    }
}

/* Opens an entry for each segment, which the caller closes. */
static hr_status count_segments(source *s, cache_entry **entries, hr_error *err)
{
    arena *a = &s->context->arena;
    const dataset *d = &s->dataset;
    work_hash inputs;
    HR_PASS(hash_count_inputs(s, &inputs, err));
    for (size_t i = 0; i < d->segment_count; i++) {
        const segment *seg = &d->segments[i];
        HR_NEED(entries[i] = ARENA_NEW(a, cache_entry, 1), err);
        HR_PASS(cache_init(entries[i], a, get_result_location(s, inputs.is_cacheable),
                           &seg->shard->file, "counts1",
                           hash_number(inputs.value, (uint64_t)get_record_offset(s, seg)), err));
        entries[i]->validator = (cache_validator){validate_counts, seg->shard};
    }
    counting_pass self = {make_record_pass(s, "counting samples", count_record), entries};
    hr_status status = complete_entries(&self.pass, entries, d->segment_count, count_segment, err);
    record_pass_close(&self.pass);
    for (size_t i = 0; status == HR_OK && i < d->segment_count; i++)
        accumulate_counts(s, &d->segments[i], (const int64_t *)entries[i]->table.data);
    return status;
}

hr_status count_samples(source *s, hr_error *err)
{
    dataset *d = &s->dataset;
    HR_PASS(dataset_index(d, &s->context->reporter, err));
    HR_NEED(s->first_samples = calloc((size_t)d->record_count + 1, sizeof(int64_t)), err);
    cache_entry **entries = ARENA_NEW(&s->context->arena, cache_entry *, d->segment_count);
    HR_NEED(entries, err);
    hr_status status = count_segments(s, entries, err);
    for (size_t i = 0; i < d->segment_count && entries[i]; i++)
        cache_close(entries[i]);
    return status;
}
