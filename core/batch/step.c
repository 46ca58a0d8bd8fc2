#include "batch/step.h"

#include "base/system.h"
#include "batch/drawn_samples.h"

#include <stdlib.h>

/* A worker takes tiny records many at a time, and a small batch is gathered by one worker. */
constexpr int MAX_GRAIN = 256;
constexpr int GRAIN_BYTES = 192 << 10;
constexpr int SHARED_GATHER_BYTES = 256 << 10;

static hr_status begin_sample(step *st, const step_part *from, int64_t part, worker *w, sample *s,
                              hr_error *err)
{
    const slice *rank_slice = st->slice;
    HR_PASS(sample_begin(s, &from->planner->source->graph, w, err));
    s->api.epoch = rank_slice->epoch;
    s->api.step = rank_slice->step;
    s->api.bucket_height = st->bucket_height;
    s->api.bucket_width = st->bucket_width;
    s->batch_epoch = rank_slice->batch_epoch;
    s->batch_position = rank_slice->batch_position;
    s->counter_values = from->counter_values;
    /* One sample in each chunk is timed, a different one each step: the first is the coldest. */
    s->weight = (part + rank_slice->step) % st->job.grain == 0 ? st->job.grain : 0;
    sample_record_time(s, nullptr);
    return HR_OK;
}

/* The parts of one chunk share an arena, so it needs no lock. */
static arena *get_staging_arena(const step *st, int64_t part)
{
    return &st->staging[part / st->job.grain];
}

/* ---- The first phase: from a record to its rows ---- */

static int64_t get_first_row(const step *st, int64_t index)
{
    return (st->batch_indices ? st->batch_indices[index] : index) * st->assembly.graph->copies;
}

/* Moves a sample of a mix to the slots of the batch's graph, and puts it into a row. */
static hr_status put_mixed_sample(step *st, const source *src, int64_t index, const sample *s,
                                  hr_error *err)
{
    sample moved = *s;
    graph *g = moved.graph = st->assembly.graph;
    moved.api.values = ARENA_NEW(&get_worker(s->api.worker)->scratch, hr_value, g->slots.count);
    HR_NEED(moved.api.values, err);
    for (size_t i = 0; i < g->phases.items[0].live.count; i++) {
        const hr_slot live = g->phases.items[0].live.items[i];
        moved.api.values[live] = s->api.values[src->mix_slots[live]];
    }
    return assembly_put(&st->assembly, get_first_row(st, index) + s->key.copy, 0, &moved,
                        get_staging_arena(st, index), err);
}

static hr_status make_copies(step *st, const source *src, int64_t index, int64_t record, sample *s,
                             hr_error *err)
{
    const graph *g = s->graph;
    arena *scratch = &get_worker(s->api.worker)->scratch;
    HR_PASS(sample_run(s, 0, g->first_copied_stage, err));
    hr_value *shared = s->api.values;
    const struct drawn_sample *shared_draws = s->drawn;
    arena_mark mark = arena_get_mark(scratch);
    for (; s->key.copy < g->copies && !s->api.rejected; s->key.copy++) {
        int64_t row_index = get_first_row(st, index) + s->key.copy;
        arena_rewind(scratch, mark);
        s->drawn = shared_draws;
        if (g->copies > 1)
            HR_PASS(sample_copy_values(s, shared, err));
        HR_PASS(sample_run(s, g->first_copied_stage, g->phases.items[0].end, err));
        if (!s->api.rejected && src->mix_slots)
            HR_PASS(put_mixed_sample(st, src, index, s, err));
        else if (!s->api.rejected)
            HR_PASS(
                assembly_put(&st->assembly, row_index, 0, s, get_staging_arena(st, index), err));
        st->assembly.rows[row_index].record = record;
        st->assembly.rows[row_index].key = s->key;
    }
    return HR_OK;
}

static hr_status try_sample(step *st, const step_part *from, int64_t index, int64_t attempt,
                            const planned_sample *planned, worker *w, bool *kept, hr_error *err)
{
    source *src = from->planner->source;
    const epoch_position own = slice_get_position(&from->plan->slice, index - from->first);
    record_location location = dataset_locate_record(&src->dataset, planned->record);
    sample_drawer drawer = {from->planner, from->plan, index - from->first};
    for (;;) {
        sample s;
        HR_PASS(begin_sample(st, from, index, w, &s, err));
        s.api.part = src->first_samples ? planned->sample - src->first_samples[planned->record] : 0;
        s.key = src->recipe.api.training ? (rng_key){own.epoch, own.position, attempt}
                                         : (rng_key){.position = planned->sample};
        s.may_read_metadata = true;
        s.api.draw_sample = draw_sample;
        s.drawer = &drawer;

        hr_status status = sample_load(&s, location, planned->bytes, planned->record, err);
        sample_record_time(&s, &src->graph.parse_ns);
        if (status == HR_OK)
            status = make_copies(st, src, index, planned->record, &s, err);
        *kept = status == HR_OK && !s.api.rejected;
        bool should_retry = false;
        if (status == HR_ERR_DATA)
            HR_PASS(check_drawn_samples(&s, &should_retry, err));
        if (should_retry)
            continue;
        if (status != HR_OK)
            add_record_context(location, err);
        return status;
    }
}

static bool is_skipped(const source *s, hr_status status)
{
    return status == HR_ERR_DATA && s->context->settings.on_error == ON_ERROR_SKIP;
}

/* Tries other samples until one passes. */
static hr_status refill_position(step *st, const step_part *from, int64_t index, worker *w,
                                 hr_error *err)
{
    const step_plan *p = from->plan;
    const source *src = from->planner->source;
    const epoch_position own = slice_get_position(&p->slice, index - from->first);
    arena_mark unstaged = arena_get_mark(get_staging_arena(st, index));
    int64_t bad = 0; /* distinct records */
    hr_error last_bad;
    for (int64_t attempt = 1; !worker_is_cancelled(w); attempt++) {
        order_refill candidate = sampler_get_refill(from->planner->sampler, own.epoch,
                                                    p->slice.bucket, own.position, attempt);
        if (candidate.position.sample < 0)
            return bad ? hr_fail(err, HR_ERR_DATA,
                                 "no record can be used; one of the bad ones: %.900s",
                                 last_bad.message)
                       : hr_fail(err, HR_ERR_CONFIG, "the pipeline's filters reject every record");
        arena_reset(&w->scratch);
        arena_rewind(get_staging_arena(st, index), unstaged);
        planned_sample loaded;
        bool kept = false;
        HR_PASS(
            plan_load_refill(from->planner, p, index - from->first, &candidate, w, &loaded, err));
        hr_status status = try_sample(st, from, index, attempt, &loaded, w, &kept, err);
        if (kept || (status != HR_OK && !is_skipped(src, status)))
            return status;
        st->outcomes[index].filtered += status == HR_OK;
        if (status != HR_OK && !candidate.may_repeat) {
            last_bad = *err;
            if (++bad > get_skip_limit(src))
                return fail_too_many_skips(src, err);
        }
    }
    return fail_interrupted(err);
}

static hr_status fill_position(void *argument, int64_t index, hr_worker *api, hr_error *err)
{
    step *st = argument;
    const step_part *from = st->parts;
    while (index >= from->end)
        from++;
    source *src = from->planner->source;
    const int64_t chunk_offset = index % st->job.grain;
    if (chunk_offset == 0 || index == from->first) {
        int64_t start = get_time_ns();
        int64_t count = HR_MIN(st->job.grain - chunk_offset, from->end - index);
        HR_PASS(plan_load_records(from->planner, from->plan, index - from->first, count,
                                  get_worker(api), err));
        src->graph.read_ns += get_time_ns() - start;
    }
    bool kept = false;
    hr_status status = try_sample(st, from, index, 0, &from->plan->samples[index - from->first],
                                  get_worker(api), &kept, err);
    if (is_skipped(src, status))
        HR_NEED(st->outcomes[index].skipped = strdup(err->message), err);
    else if (status != HR_OK)
        return status;
    else
        st->outcomes[index].filtered += !kept;
    if (!kept && src->recipe.api.training) {
        HR_PASS(refill_position(st, from, index, get_worker(api), err));
        kept = true;
    }
    for (int64_t copy = 0; copy < src->graph.copies; copy++)
        st->assembly.rows[get_first_row(st, index) + copy].kept = kept;
    return HR_OK;
}

/* ---- Later rounds ---- */

static hr_status continue_row(void *argument, int64_t row_index, hr_worker *api, hr_error *err)
{
    step *st = argument;
    const graph *g = st->assembly.graph;
    const row *r = &st->assembly.rows[row_index];
    sample s;
    HR_PASS(begin_sample(st, st->parts, row_index, get_worker(api), &s, err));
    memcpy(s.api.values, st->row_values[row_index], g->slots.count * sizeof(hr_value));
    /* The rows of a mix may have equal positions, each in its own source. */
    const int64_t part_index =
        st->part_count > 1 ? *(const int64_t *)s.api.values[SOURCE_SLOT].data : 0;
    s.key = r->key;
    s.key.copy += part_index * g->copies;
    s.api.row = row_index;
    s.api.rows = st->assembly.row_count;
    s.rows = st->row_values;
    const phase *p = &g->phases.items[st->phase];
    hr_status status = sample_run(&s, p->first, p->end, err);
    if (status == HR_OK)
        status = assembly_put(&st->assembly, row_index, st->phase, &s,
                              get_staging_arena(st, row_index), err);
    if (status != HR_OK)
        add_record_context(
            dataset_locate_record(&st->parts[part_index].planner->source->dataset, r->record), err);
    return status;
}

static hr_status gather_row(void *argument, int64_t row_index, hr_worker *api, hr_error *err)
{
    assembly_gather(&((step *)argument)->assembly, row_index, row_index + 1);
    return HR_OK;
}

static bool launch_transfer(job *j, hr_worker *w)
{
    j->status = transfer_launch(&((step *)j->context)->assembly, &j->error);
    return false;
}

static bool next_round(job *j, hr_worker *w)
{
    step *st = j->context;
    assembly *a = &st->assembly;
    if (st->phase == 0)
        assembly_compact(a, j->count * a->graph->copies);
    if (++st->phase < a->graph->phases.count) {
        for (int64_t row_index = 0; row_index < a->row_count; row_index++)
            st->row_values[row_index] = a->rows[row_index].staged;
        j->run = continue_row;
        j->count = a->row_count;
        return true;
    }
    int64_t start = get_time_ns();
    size_t work = 0;
    j->status = assembly_measure(a, &work, &j->error);
    if (j->status != HR_OK)
        return false;
    if (work > SHARED_GATHER_BYTES) {
        j->run = gather_row;
        j->count = a->batch->api.rows;
        j->then = launch_transfer;
        return true;
    }
    if (work > 0)
        assembly_gather(a, 0, a->batch->api.rows);
    a->graph->batch_ns += get_time_ns() - start;
    return launch_transfer(j, w);
}

/* ---- Setting up ---- */

static hr_status reset_staging(step *s, int64_t count, hr_error *err)
{
    if (count > s->staging_count) {
        arena *grown = realloc(s->staging, (size_t)count * sizeof *grown);
        HR_NEED(grown, err);
        memset(grown + s->staging_count, 0, (size_t)(count - s->staging_count) * sizeof *grown);
        s->staging = grown;
        s->staging_count = count;
    }
    for (int64_t i = 0; i < s->staging_count; i++)
        arena_reset(&s->staging[i]);
    return HR_OK;
}

int64_t estimate_sample_size(const source *s, int64_t record_size)
{
    const graph *g = &s->graph;
    int64_t bytes = record_size;
    for (const output *out = g->outputs.items; out < g->outputs.items + g->outputs.count; out++)
        bytes += out->row_size == SIZE_MAX ? record_size
                                           : (int64_t)HR_MIN(out->row_size, INT32_MAX) * g->copies;
    return bytes;
}

/* Finds where each position of a step that mixes samples goes in the batch. */
static hr_status interleave_parts(step *s, const sources *all, hr_error *err)
{
    s->batch_indices = ARENA_NEW(&s->assembly.memory, int64_t, s->position_count);
    int64_t *counts = ARENA_NEW(&s->assembly.memory, int64_t, s->part_count);
    HR_NEED(s->batch_indices && counts, err);
    for (int64_t i = 0; i < s->position_count; i++) {
        size_t from = mixer_get_source(all, s->slice->batch_position + i);
        s->batch_indices[s->parts[from].first + counts[from]++] = i;
    }
    return HR_OK;
}

static hr_status create_parts(step *s, const sources *all, const planner *planners,
                              const step_plan *plans, hr_error *err)
{
    arena *memory = &s->assembly.memory;
    s->part_count = count_step_slices(all);
    s->position_count = 0;
    HR_NEED(s->parts = ARENA_NEW(memory, step_part, s->part_count), err);
    for (size_t i = 0; i < s->part_count; i++) {
        const planner *from = &planners[plans[i].slice.source];
        s->parts[i] = (step_part){
            from, &plans[i], s->position_count, s->position_count + plans[i].slice.count,
            ARENA_NEW(memory, _Atomic int64_t, from->source->graph.counters.count)};
        HR_NEED(s->parts[i].counter_values, err);
        s->position_count = s->parts[i].end;
    }
    return s->part_count > 1 ? interleave_parts(s, all, err) : HR_OK;
}

hr_status step_prepare(step *s, const sources *all, const planner *planners, const step_plan *plans,
                       buffer_pool *buffers, int64_t prefetch, bool may_use_device, hr_error *err)
{
    const settings *config = &all->context.settings;
    const int64_t batch_size = plans->slice.batch_size;
    const bucket b = get_bucket(all, plans->slice.source, plans->slice.bucket);
    assembly *a = &s->assembly;
    s->slice = &plans->slice;
    s->bucket_height = b.height;
    s->bucket_width = b.width;
    s->phase = 0;
    a->graph = &planners[plans->slice.source].source->graph;
    a->capacity = batch_size * a->graph->copies;
    a->pad = config->pad;
    HR_PASS(assembly_begin(a, buffers, err));
    HR_PASS(transfer_begin(&a->transfer, may_use_device, err));
    HR_PASS(create_parts(s, all, planners, plans, err));
    s->row_values = ARENA_NEW(&a->memory, const hr_value *, a->capacity);
    s->outcomes = ARENA_NEW(&a->memory, outcome, s->position_count);
    HR_NEED(s->row_values && s->outcomes, err);

    /* Large chunks stay in one worker's cache, but every worker needs a chunk. */
    int64_t grain = batch_size * HR_MAX(1, prefetch / 2) / config->threads;
    for (const step_part *p = s->parts; p < s->parts + s->part_count; p++) {
        int64_t sample_size = estimate_sample_size(p->planner->source, p->planner->record_size);
        grain = HR_MIN(grain, GRAIN_BYTES / sample_size);
    }
    grain = divide_up(batch_size, divide_up(batch_size, clamp(grain, 1, MAX_GRAIN)));
    s->job = (job){.run = fill_position,
                   .context = s,
                   .count = s->position_count,
                   .grain = grain,
                   .priority = s->slice->step,
                   .then = next_round};
    return reset_staging(s, divide_up(a->capacity, s->job.grain), err);
}

void step_clear(step *s)
{
    for (int64_t i = 0; s->outcomes && i < s->position_count; i++)
        free(s->outcomes[i].skipped);
    s->outcomes = nullptr;
    transfer_reset(&s->assembly.transfer);
    hr_batch_release((hr_batch *)s->assembly.batch);
    s->assembly.batch = nullptr;
}

void step_free(step *s)
{
    for (int64_t i = 0; i < s->staging_count; i++)
        arena_free(&s->staging[i]);
    free(s->staging);
    transfer_free(&s->assembly.transfer);
    arena_free(&s->assembly.memory);
}
