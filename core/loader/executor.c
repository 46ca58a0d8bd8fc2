#include "loader/executor.h"

#include "base/system.h"

constexpr int TINY_BATCHES = 16;
constexpr int TINY_BATCHES_BYTES = 4 << 20;
constexpr int GATHERING_MILLISECONDS = 2;

/* While the workers build batches, one more can be uploading and one more be computed. */
constexpr int64_t DEVICE_PREFETCH = 2;

static int64_t get_mean_batch_size(const sources *all, size_t source_index)
{
    const source *s = &all->items[source_index];
    if (!s->settings->buckets)
        return all->batch_size;
    int64_t batch_count = count_source_steps(all, source_index) * all->context.settings.world_size;
    return divide_up(source_get_epoch_length(s), HR_MAX(1, batch_count));
}

/* Enough to keep all workers busy. Tiny batches are made in less time than it takes to wake the
 * thread that takes them, and more of those cost nothing. */
static int64_t get_default_prefetch(const sources *all)
{
    int64_t min_count = 1, tiny_count = TINY_BATCHES;
    for (size_t i = 0; i < all->count; i++) {
        const source *s = &all->items[i];
        int64_t bytes = estimate_sample_size(s, dataset_get_record_size(&s->dataset));
        int64_t batch_size = get_mean_batch_size(all, i);
        min_count = HR_MAX(min_count, 1 + divide_up(all->context.settings.threads, batch_size));
        tiny_count = HR_MIN(tiny_count, TINY_BATCHES_BYTES / bytes / batch_size);
    }
    return HR_MAX(min_count, tiny_count);
}

void executor_select_policies(executor *e)
{
    for (size_t i = 0; i < e->all->count; i++)
        planner_select_policies(&e->planners[i], get_mean_batch_size(e->all, i), e->prefetch);
}

hr_status executor_open(executor *e, sources *all, sampler *samplers, device *target, hr_error *err)
{
    const settings *config = &all->context.settings;
    arena *a = &all->context.arena;
    int64_t prefetch = config->prefetch == HR_UNSET
                           ? get_default_prefetch(all) + (target ? DEVICE_PREFETCH : 0)
                           : config->prefetch;
    const size_t slice_count = count_step_slices(all);
    *e = (executor){
        all,
        prefetch,
        target,
        .buffer_pools = ARENA_NEW(a, buffer_pool *, all->count),
        .planners = ARENA_NEW(a, planner, all->count),
        .plans = ARENA_NEW(a, step_plan, (size_t)(prefetch + MAX_LOOKAHEAD_STEPS) * slice_count),
        .steps = ARENA_NEW(a, step, prefetch),
        .slice_count = slice_count,
        .slices = ARENA_NEW(a, slice, slice_count),
        .pause = INT64_MAX};
    if (!e->buffer_pools || !e->planners || !e->plans || !e->steps || !e->slices)
        *e = (executor){};
    HR_NEED(e->all, err);
    e->plan_capacity = prefetch + MAX_LOOKAHEAD_STEPS;
    for (int64_t i = 0; i < prefetch; i++)
        e->steps[i].assembly.transfer.target = target;
    /* Pinned buffers are slow to allocate, and never leave the loader. */
    int64_t max_free_count = target ? prefetch : all->count > slice_count ? 1 : 2;
    for (size_t i = 0; i < all->count; i++) {
        planner_init(&e->planners[i], &all->items[i], &samplers[i]);
        HR_PASS(buffer_pool_open(&all->items[i].graph, target, max_free_count, &e->buffer_pools[i],
                                 err));
    }
    executor_select_policies(e);
    return cursor_init(&e->ahead, a, all, err);
}

static step_plan *get_plans(const executor *e, int64_t number)
{
    return &e->plans[(size_t)(number % e->plan_capacity) * e->slice_count];
}

static step *get_step(const executor *e, int64_t number)
{
    return &e->steps[number % e->prefetch];
}

/* A lone source may still be being counted. Planning needs to know of one record beyond the step,
 * to tell whether it ends the epoch; it waits for that only if there is nothing else to wait for.
 */
static hr_status check_step_is_known(executor *e, bool *is_ready, hr_error *err)
{
    dataset *d = &e->all->items[0].dataset;
    int64_t needed = e->ahead.sources[0].positions[0] + get_step_size(e->all) + 1;
    HR_PASS(dataset_wait_for_records(
        d, needed, e->planned == e->delivered ? &e->all->context.reporter : nullptr, err));
    *is_ready = d->is_complete || d->record_count >= needed;
    return HR_OK;
}

static bool is_horizon_reached(const executor *e)
{
    int64_t horizon = 0;
    for (const planner *p = e->planners; p < e->planners + e->all->count; p++) {
        if (planner_is_full(p))
            return true;
        horizon = HR_MAX(horizon, planner_get_policy(p)->horizon);
    }
    return e->planned - e->delivered >= horizon || e->ahead.step >= e->pause;
}

static hr_status plan_ahead(executor *e, hr_error *err)
{
    /* A long horizon is reached over several calls, so that the first batch does not wait for it.
     */
    constexpr int64_t samples_per_call = 4096;
    int64_t end = e->planned + HR_MAX(e->prefetch + 1, samples_per_call / e->all->batch_size);
    while (e->planned < end && !is_horizon_reached(e)) {
        bool is_ready;
        HR_PASS(check_step_is_known(e, &is_ready, err));
        if (!is_ready)
            break;
        step_plan *plans = get_plans(e, e->planned++);
        cursor_advance(&e->ahead, e->slices);
        for (size_t i = 0; i < e->slice_count; i++)
            planner_begin_step(&e->planners[e->slices[i].source], &plans[i], &e->slices[i]);
        for (step_plan *p = plans; p < plans + e->slice_count; p++)
            HR_PASS(planner_plan_step(&e->planners[p->slice.source], p, err));
    }
    return HR_OK;
}

static hr_status submit_step(executor *e, int64_t number, bool may_use_device, hr_error *err)
{
    const step_plan *plans = get_plans(e, number);
    step *s = get_step(e, number);
    HR_PASS(step_prepare(s, e->all, e->planners, plans, e->buffer_pools[plans->slice.source],
                         e->prefetch, may_use_device, err));
    for (const step_plan *p = plans; p < plans + e->slice_count; p++)
        HR_PASS(planner_start_step(&e->planners[p->slice.source], p, err));
    pool_submit(e->workers, &s->job);
    return HR_OK;
}

static hr_status start_steps(executor *e, hr_error *err)
{
    if (!e->workers)
        HR_PASS(pool_open(e->all->context.settings.threads, &e->workers, err));
    HR_PASS(plan_ahead(e, err));
    while (e->started < HR_MIN(e->planned, e->delivered + e->prefetch))
        HR_PASS(submit_step(e, e->started++, true, err));
    return HR_OK;
}

/* Takes the result of the oldest step, whose job has ended. If the device cannot guarantee the
 * CPU's result, submits the step again for the CPU, and sets `is_resubmitted`. */
static hr_status finish_step(executor *e, bool *is_resubmitted, hr_error *err)
{
    step *s = get_step(e, e->delivered);
    if (s->job.status != HR_OK)
        *err = s->job.error;
    if (!e->device)
        return s->job.status;
    device_record_wait(e->device, e->wait_start_ns);
    e->wait_start_ns = 0;
    hr_status status = transfer_finish(&s->assembly, s->job.status, s->phase, is_resubmitted, err);
    if (!*is_resubmitted)
        return status;
    step_clear(s);
    return submit_step(e, e->delivered, false, err);
}

hr_status executor_await(executor *e, const cursor *from, step **ready, hr_error *err)
{
    if (e->planned == e->delivered)
        cursor_copy(&e->ahead, from);
    if (from->step >= e->pause)
        e->pause = INT64_MAX;
    step *s = *ready = get_step(e, e->delivered);
    if (e->device && !e->wait_start_ns && s->job.active)
        e->wait_start_ns = get_time_ns();
    hr_status status = start_steps(e, err);
    /* Each waking interrupts a worker, so tiny batches are awaited several at a time. */
    int64_t grouped_count = (e->started - e->delivered) / 2;
    if (status == HR_OK && s->job.active && grouped_count > 1 && !e->device)
        pool_wait(e->workers, &get_step(e, e->delivered + grouped_count)->job,
                  GATHERING_MILLISECONDS);
    for (bool is_running = true; status == HR_OK && is_running;) {
        if (pool_wait(e->workers, &s->job, POLL_MILLISECONDS)) {
            is_running = false;
            status = finish_step(e, &is_running, err);
        } else {
            HR_PASS(poll_progress(&e->all->context.reporter, (hr_progress){}, err));
            status = start_steps(e, err); /* the storage may have turned out slow */
        }
    }
    if (status != HR_OK)
        executor_flush(e);
    return status;
}

static void release_oldest(executor *e)
{
    step_plan *plans = get_plans(e, e->delivered);
    if (e->delivered < e->started)
        step_clear(get_step(e, e->delivered));
    for (step_plan *p = plans; p < plans + e->slice_count; p++)
        planner_release_step(&e->planners[p->slice.source], p);
    e->delivered++;
}

void executor_retire(executor *e)
{
    hr_error later; /* the next wait meets the same failure, and reports it */
    release_oldest(e);
    bool may_block = e->planned == e->delivered && !e->all->items[0].dataset.is_complete;
    if (!may_block && start_steps(e, &later) != HR_OK)
        executor_flush(e);
}

void executor_flush(executor *e)
{
    for (int64_t i = e->delivered; i < e->started; i++)
        job_cancel(&get_step(e, i)->job);
    for (int64_t i = e->delivered; i < e->planned; i++)
        for (size_t k = 0; k < e->slice_count; k++)
            planner_cancel_step(&get_plans(e, i)[k]);
    for (int64_t i = e->delivered; i < e->started; i++)
        pool_abandon(e->workers, &get_step(e, i)->job);
    while (e->delivered < e->planned)
        release_oldest(e);
    for (size_t i = 0; i < e->all->count; i++)
        planner_reset(&e->planners[i]);
    e->started = e->delivered;
    e->wait_start_ns = 0;
    if (e->device)
        e->device->last_delivery_ns = 0;
}

void executor_close(executor *e)
{
    if (!e->all)
        return;
    executor_flush(e);
    pool_close(e->workers);
    for (size_t i = 0; i < e->all->count; i++) {
        planner_close(&e->planners[i]);
        buffer_pool_close(e->buffer_pools[i]);
    }
    for (int64_t i = 0; i < e->prefetch; i++)
        step_free(&e->steps[i]);
}
