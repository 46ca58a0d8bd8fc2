#include "scheduler/planner.h"

#include "source/record_metadata.h"

void planner_init(planner *p, source *s, sampler *positions)
{
    *p = (planner){s, positions, dataset_get_record_size(&s->dataset), .window = -1};
    scheduler_init(&p->scheduler, &s->dataset, &s->context->storage);
}

void planner_select_policies(planner *p, int64_t batch_size, int64_t prefetch)
{
    const source *s = p->source;
    const settings *config = &s->context->settings;
    const dataset *d = &s->dataset;
    read_workload workload = {.shuffle = p->sampler->order.shuffle,
                              .run_length = p->sampler->order.geometry.run_length,
                              .window_length = sampler_get_window_length(p->sampler),
                              .record_size = p->record_size,
                              .block_size = dataset_get_block_size(d),
                              .file_count = (int64_t)d->shard_count,
                              .max_open_files = get_max_open_files(),
                              .is_compressed = dataset_is_compressed(d),
                              .is_remote = d->is_remote,
                              .is_subset = s->selection.samples,
                              .keeps_records = s->settings->cache,
                              .batch_size = batch_size,
                              .world_size = config->world_size,
                              .prefetch = prefetch,
                              .connections = config->connections};
    p->fast_policy = select_read_policy(&workload);
    workload.is_slow = true;
    p->slow_policy = select_read_policy(&workload);
}

static void drop_group(planner *p)
{
    group_release(p->group);
    p->group = nullptr;
}

void planner_close(planner *p)
{
    drop_group(p);
    scheduler_close(&p->scheduler);
}

void planner_reset(planner *p)
{
    if (p->fast_policy.grouping != GROUP_DATASET)
        drop_group(p);
}

const read_policy *planner_get_policy(const planner *p)
{
    return storage_is_slow(p->scheduler.storage) ? &p->slow_policy : &p->fast_policy;
}

bool planner_is_full(const planner *p)
{
    const read_policy *policy = planner_get_policy(p);
    bool reads_per_step = policy->grouping == GROUP_STEPS ||
                          policy->grouping == GROUP_SHUFFLE_WINDOW || policy->advises_kernel;
    return reads_per_step && p->planned_count >= policy->horizon;
}

/* ---- Assigning samples to groups ---- */

static hr_status begin_group(planner *p, hr_error *err)
{
    drop_group(p);
    p->is_group_submitted = false;
    return scheduler_create_group(&p->scheduler, &p->group, err);
}

static hr_status submit_group(planner *p, const read_policy *policy, hr_error *err)
{
    HR_PASS(group_submit(p->group, policy, err));
    p->is_group_submitted = true;
    return HR_OK;
}

static hr_status retain_group(step_plan *plan, read_group *group, hr_error *err)
{
    if (plan->groups.count > 0 && plan->groups.items[plan->groups.count - 1] == group)
        return HR_OK;
    LIST_PUSH(&plan->memory, plan->groups, group, err);
    group_retain(group);
    return HR_OK;
}

static record_span cover_samples(const source *s, sample_range samples)
{
    int64_t first = source_find_record(s, samples.first);
    int64_t last = source_find_record(s, samples.first + samples.count - 1);
    return (record_span){first, last - first + 1};
}

static hr_status submit_window(planner *p, const read_policy *policy, int64_t epoch, int64_t window,
                               int64_t priority, hr_error *err)
{
    HR_PASS(begin_group(p, err));
    for (int64_t run = 0; run < sampler_count_runs(p->sampler, epoch, window); run++) {
        record_span span =
            cover_samples(p->source, sampler_get_run(p->sampler, epoch, window, run));
        HR_PASS(group_add_span(p->group, span.first, span.count, &(uint32_t){}, err));
    }
    HR_PASS(submit_group(p, policy, err));
    p->window_epoch = epoch;
    p->window = window;
    return group_start_reading(p->group, policy, priority, err);
}

static hr_status prefetch_window(planner *p, int64_t epoch, int64_t window, hr_error *err)
{
    for (int64_t run = 0; run < sampler_count_runs(p->sampler, epoch, window); run++) {
        sample_range samples = sampler_get_run(p->sampler, epoch, window, run);
        HR_PASS(group_add_prefetch(p->group, cover_samples(p->source, samples), err));
    }
    p->window_epoch = epoch;
    p->window = window;
    return HR_OK;
}

static hr_status submit_dataset(planner *p, const read_policy *policy, hr_error *err)
{
    int64_t record_count = p->source->dataset.record_count, length = policy->max_span_length;
    HR_PASS(begin_group(p, err));
    for (int64_t first = 0; first < record_count; first += length)
        HR_PASS(group_add_span(p->group, first, HR_MIN(length, record_count - first), &(uint32_t){},
                               err));
    return submit_group(p, policy, err);
}

static hr_status assign_group(planner *p, const read_policy *policy, step_plan *plan, int64_t epoch,
                              order_position position, planned_sample *planned, hr_error *err)
{
    bool has_submitted_group = p->group && p->is_group_submitted;
    bool is_new_window = p->window_epoch != epoch || p->window != position.window;
    switch (policy->grouping) {
    case GROUP_NOTHING: return HR_OK;
    case GROUP_STEPS:
        if (!p->group || p->is_group_submitted)
            HR_PASS(begin_group(p, err));
        if (policy->prefetches_runs && is_new_window)
            HR_PASS(prefetch_window(p, epoch, position.window, err));
        HR_PASS(group_add_record(p->group, planned->record, policy, &planned->span, err));
        break;
    case GROUP_SHUFFLE_WINDOW:
        if (!has_submitted_group || is_new_window)
            HR_PASS(submit_window(p, policy, epoch, position.window, plan->slice.step, err));
        planned->span = (uint32_t)position.run;
        break;
    case GROUP_DATASET:
        if (!has_submitted_group)
            HR_PASS(submit_dataset(p, policy, err));
        planned->span = (uint32_t)(planned->record / policy->max_span_length);
        break;
    }
    planned->group = p->group;
    return retain_group(plan, p->group, err);
}

static void prefetch_from_disk(const planner *p, const read_policy *policy, int64_t record)
{
    record_location location = dataset_locate_record(&p->source->dataset, record);
    if (policy->advises_kernel)
        prefetch_record(location);
    prefetch_record_metadata(p->source, location);
}

hr_status planner_start_step(planner *p, const step_plan *plan, hr_error *err)
{
    if (plan->groups.count == 0 || plan->groups.items[0] != p->group || p->is_group_submitted)
        return HR_OK;
    const read_policy *policy = planner_get_policy(p);
    HR_PASS(submit_group(p, policy, err));
    return group_start_reading(p->group, policy, plan->slice.step, err);
}

void planner_begin_step(planner *p, step_plan *plan, const slice *rank_slice)
{
    plan->slice = *rank_slice;
    p->planned_count++;
}

hr_status planner_plan_step(planner *p, step_plan *plan, hr_error *err)
{
    const read_policy *policy = planner_get_policy(p);
    const slice *rank_slice = &plan->slice;
    plan->grouping = policy->grouping;
    plan->samples = arena_alloc(&plan->memory, (size_t)rank_slice->count * sizeof *plan->samples);
    HR_NEED(plan->samples, err);
    for (int64_t i = 0; i < rank_slice->count; i++) {
        const epoch_position next = slice_get_position(rank_slice, i);
        order_position position =
            sampler_get_position(p->sampler, next.epoch, rank_slice->bucket, next.position);
        planned_sample *planned = &plan->samples[i];
        *planned =
            (planned_sample){position.sample, source_find_record(p->source, position.sample)};
        HR_PASS(assign_group(p, policy, plan, next.epoch, position, planned, err));
        if (policy->is_latency_bound && policy->max_span_length == 1)
            prefetch_from_disk(p, policy, planned->record);
    }
    if (plan->groups.count == 0)
        return HR_OK;
    if (policy->grouping == GROUP_DATASET && policy->is_latency_bound)
        return group_start_reading(p->group, policy, INT64_MAX, err);
    bool is_group_complete = group_get_record_count(p->group) >= policy->group_record_count;
    return is_group_complete ? planner_start_step(p, plan, err) : HR_OK;
}

void planner_cancel_step(const step_plan *plan)
{
    for (size_t i = 0; plan->grouping != GROUP_DATASET && i < plan->groups.count; i++)
        group_cancel(plan->groups.items[i]);
}

void planner_release_step(planner *p, step_plan *plan)
{
    for (size_t i = 0; i < plan->groups.count; i++)
        group_release(plan->groups.items[i]);
    arena_free(&plan->memory);
    *plan = (step_plan){};
    p->planned_count--;
}

/* ---- Getting the records, on a worker ---- */

/* The records that a worker has read itself. */
typedef struct worker_records {
    record_memory planned, refill;
    const dataset *refill_dataset;
    record_span refill_span; /* successive refills may search one span */
} worker_records;

static void free_worker_records(void *state)
{
    worker_records *records = state;
    arena_free(&records->planned.arena);
    arena_free(&records->refill.arena);
}

static const hr_local worker_records_local = {sizeof(worker_records), free_worker_records};

static hr_status read_directly(const dataset *d, planned_sample *samples, int64_t count, worker *w,
                               hr_error *err)
{
    worker_records *records = w->api.local(&w->api, &worker_records_local);
    record_span *spans = arena_alloc(&w->scratch, (size_t)count * sizeof *spans);
    HR_NEED(records && spans, err);
    arena_reset(&records->planned.arena);
    for (int64_t i = 0; i < count; i++)
        spans[i] = (record_span){samples[i].record, 1};
    HR_PASS(dataset_read_spans(d, spans, (size_t)count, &records->planned, w, err));
    for (int64_t i = 0; i < count; i++)
        samples[i].bytes = spans[i].records[0];
    return HR_OK;
}

hr_status plan_load_records(const planner *p, const step_plan *plan, int64_t first, int64_t count,
                            worker *w, hr_error *err)
{
    constexpr size_t cache_line_size = 64;
    constexpr size_t max_prefetch_size = 512;
    planned_sample *samples = plan->samples + first;
    if (plan->grouping == GROUP_NOTHING)
        return read_directly(&p->source->dataset, samples, count, w, err);
    for (planned_sample *s = samples; s < samples + count; s++) {
        HR_PASS(group_get_record(s->group, s->span, s->record, w, &s->bytes, err));
        for (size_t i = 0; i < HR_MIN(s->bytes.size, max_prefetch_size); i += cache_line_size)
            __builtin_prefetch(s->bytes.data + i);
    }
    return HR_OK;
}

hr_status plan_read_record(const planner *p, const step_plan *plan, int64_t index, int64_t record,
                           record_memory *memory, worker *w, hr_bytes *bytes, hr_error *err)
{
    if (plan->grouping == GROUP_DATASET)
        return group_get_record(plan->samples[index].group,
                                (uint32_t)(record / p->fast_policy.max_span_length), record, w,
                                bytes, err);
    record_span span = {record, 1};
    HR_PASS(dataset_read_spans(&p->source->dataset, &span, 1, memory, w, err));
    *bytes = span.records[0];
    return HR_OK;
}

hr_status plan_load_refill(const planner *p, const step_plan *plan, int64_t index,
                           const order_refill *refill, worker *w, planned_sample *loaded,
                           hr_error *err)
{
    const dataset *d = &p->source->dataset;
    int64_t record = source_find_record(p->source, refill->position.sample);
    *loaded = (planned_sample){refill->position.sample, record, plan->samples[index].group};
    if (plan->grouping == GROUP_DATASET)
        return plan_read_record(p, plan, index, record, nullptr, w, &loaded->bytes, err);
    if (plan->grouping == GROUP_SHUFFLE_WINDOW && refill->position.window >= 0)
        return group_get_record(loaded->group, (uint32_t)refill->position.run, record, w,
                                &loaded->bytes, err);

    worker_records *records = w->api.local(&w->api, &worker_records_local);
    HR_NEED(records, err);
    record_span *span = &records->refill_span;
    if (records->refill_dataset != d || record < span->first ||
        record >= span->first + span->count) {
        records->refill_dataset = nullptr;
        arena_reset(&records->refill.arena);
        *span = refill->run.count > 1 ? cover_samples(p->source, refill->run)
                                      : (record_span){record, 1};
        HR_PASS(dataset_read_spans(d, span, 1, &records->refill, w, err));
        records->refill_dataset = d;
    }
    loaded->bytes = span->records[record - span->first];
    return HR_OK;
}
