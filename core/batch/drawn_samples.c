#include "batch/drawn_samples.h"

/* A draw is keyed by its random bits alone, so it uses the refills of an epoch that never comes. */
constexpr int64_t DRAW_EPOCH = INT64_MAX;

/* A sample that was given to a stage. The list is in the worker's scratch memory, newest first. */
typedef struct drawn_sample {
    sample sample;
    int64_t record;
    const struct drawn_sample *previous;
} drawn_sample;

static void free_record_memory(void *memory)
{
    arena_free(&((record_memory *)memory)->arena);
}

static hr_status acquire_record_memory(sample_drawer *drawer, hr_worker *w, hr_error *err)
{
    static const hr_local memory_local = {sizeof(record_memory), free_record_memory};
    if (drawer->memory)
        return HR_OK;
    HR_NEED(drawer->memory = w->local(w, &memory_local), err);
    arena_reset(&drawer->memory->arena);
    return HR_OK;
}

static bool skips_bad_records(const sample_drawer *drawer)
{
    return drawer->planner->source->context->settings.on_error == ON_ERROR_SKIP;
}

static bool is_known_bad(const sample_drawer *drawer, int64_t record)
{
    for (size_t i = 0; i < drawer->bad_records.count; i++)
        if (drawer->bad_records.items[i] == record)
            return true;
    return false;
}

/* Reads `drawn->record`, and runs its sample `index` through the stages before that of `owner`. */
static hr_status run_drawn_sample(const sample *owner, int64_t index, rng_key key,
                                  drawn_sample *drawn, hr_error *err)
{
    sample_drawer *drawer = owner->drawer;
    const source *src = drawer->planner->source;
    const record_location location = dataset_locate_record(&src->dataset, drawn->record);
    worker *w = get_worker(owner->api.worker);
    hr_bytes bytes;
    HR_PASS(plan_read_record(drawer->planner, drawer->plan, drawer->index, drawn->record,
                             drawer->memory, w, &bytes, err));
    sample *s = &drawn->sample;
    *s = *owner;
    HR_NEED(s->api.values = ARENA_NEW(&w->scratch, hr_value, s->graph->slots.count), err);
    s->api.part = src->first_samples ? index - src->first_samples[drawn->record] : 0;
    s->key = key;
    s->counter_values = nullptr;
    s->weight = 0;
    hr_status status = sample_load(s, location, bytes, drawn->record, err);
    if (status == HR_OK)
        status = sample_run(s, 0, (size_t)(owner->stage - s->graph->stages.items), err);
    if (status == HR_OK && !s->api.rejected)
        status = sample_enter(s, owner->stage, err);
    if (status != HR_OK)
        add_record_context(location, err);
    return status;
}

hr_status draw_sample(hr_sample *api, hr_rng *rng, const hr_value **values, hr_error *err)
{
    sample *owner = (sample *)api;
    sample_drawer *drawer = owner->drawer;
    const source *src = drawer->planner->source;
    worker *w = get_worker(api->worker);
    HR_PASS(sample_check_draw(owner, err));
    HR_PASS(acquire_record_memory(drawer, api->worker, err));
    drawn_sample *drawn = ARENA_NEW(&w->scratch, drawn_sample, 1);
    HR_NEED(drawn, err);
    const arena_mark scratch_mark = arena_get_mark(&w->scratch);
    const arena_mark record_mark = arena_get_mark(&drawer->memory->arena);
    rng_key key = {owner->key.epoch, (int64_t)(rng->bits(rng) >> 1)};
    for (int64_t bad_count = 0; !worker_is_cancelled(w);) {
        const order_refill candidate =
            sampler_get_refill(drawer->planner->sampler, DRAW_EPOCH, drawer->plan->slice.bucket,
                               key.position, ++key.attempt);
        if (candidate.position.sample < 0)
            return hr_fail(err, HR_ERR_DATA, "no sample can be drawn: each is rejected or bad");
        drawn->record = source_find_record(src, candidate.position.sample);
        if (is_known_bad(drawer, drawn->record))
            continue;
        const hr_status status =
            run_drawn_sample(owner, candidate.position.sample, key, drawn, err);
        if (status == HR_OK && !drawn->sample.api.rejected) {
            drawn->previous = drawn->sample.drawn; /* which includes its own draws */
            owner->drawn = drawn;
            *values = drawn->sample.api.values;
            return HR_OK;
        }
        if (status != HR_OK && (status != HR_ERR_DATA || !skips_bad_records(drawer)))
            return status;
        if (status != HR_OK && !candidate.may_repeat && ++bad_count > get_skip_limit(src))
            return fail_too_many_skips(src, err);
        arena_rewind(&w->scratch, scratch_mark);
        arena_rewind(&drawer->memory->arena, record_mark);
    }
    return fail_interrupted(err);
}

/* Returns the oldest drawn sample that cannot be computed, with its error in `err`, or nullptr. A
 * sample's own draws are older than it. */
static const drawn_sample *find_bad_sample(const drawn_sample *newest, hr_error *err)
{
    const drawn_sample *bad = nullptr;
    for (const drawn_sample *drawn = newest; drawn; drawn = drawn->previous) {
        sample s = drawn->sample;
        hr_error cause;
        if (sample_realize(&s, &cause) == HR_ERR_DATA) {
            bad = drawn;
            *err = cause;
        }
    }
    return bad;
}

hr_status check_drawn_samples(const sample *s, bool *should_retry, hr_error *err)
{
    sample_drawer *drawer = s->drawer;
    const source *src = drawer->planner->source;
    const drawn_sample *bad = find_bad_sample(s->drawn, err);
    *should_retry = false;
    if (!bad) {
        for (const drawn_sample *drawn = s->drawn; drawn; drawn = drawn->previous)
            hr_error_append(err, "; drawn for it: %s, record %" PRId64,
                            drawn->sample.location.shard->file.name, drawn->sample.location.number);
        return HR_OK;
    }
    add_record_context(bad->sample.location, err);
    if (!skips_bad_records(drawer))
        return HR_ERR_DATA;
    if ((int64_t)drawer->bad_records.count >= get_skip_limit(src))
        return fail_too_many_skips(src, err);
    LIST_PUSH(&get_worker(s->api.worker)->scratch, drawer->bad_records, bad->record, err);
    *should_retry = true;
    return HR_OK;
}
