#include "scheduler/scheduler.h"

#include "base/system.h"

typedef enum read_state : int { READ_PENDING, READ_RUNNING, READ_FINISHED } read_state;

typedef struct group_span {
    record_span span;
    uint32_t read; /* the index of the read that has it */
} group_span;

struct read_group {
    io_scheduler *scheduler;
    read_group *next_free;
    int reference_count;
    byte_buffer spans; /* of group_span */
    int64_t record_count;
    LIST(record_span) prefetches; /* in `memory` */
    record_memory memory;

    /* Once it is submitted. Read i has `spans_per_read` spans, from `order[i * spans_per_read]`. */
    uint32_t *order;
    size_t spans_per_read;
    _Atomic read_state *read_states;
    job job; /* of the I/O threads */
};

static group_span *get_spans(const read_group *group)
{
    return (group_span *)group->spans.data;
}

static size_t get_span_count(const read_group *group)
{
    return group->spans.size / sizeof(group_span);
}

static int64_t get_read_count(const read_group *group)
{
    return divide_up((int64_t)get_span_count(group), (int64_t)group->spans_per_read);
}

/* ---- Lifetime. Released groups are reused, with their memory. ---- */

void scheduler_init(io_scheduler *scheduler, const dataset *d, storage *s)
{
    *scheduler = (io_scheduler){d, s, nullptr, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

void scheduler_close(io_scheduler *scheduler)
{
    while (scheduler->free_list) {
        read_group *group = scheduler->free_list;
        scheduler->free_list = group->next_free;
        buffer_free(&group->spans);
        arena_free(&group->memory.arena);
        free(group);
    }
}

hr_status scheduler_create_group(io_scheduler *scheduler, read_group **out, hr_error *err)
{
    read_group *group = scheduler->free_list ? scheduler->free_list : calloc(1, sizeof *group);
    HR_NEED(*out = group, err);
    scheduler->free_list = group->next_free;
    arena_reset(&group->memory.arena);
    *group = (read_group){.scheduler = scheduler,
                          .reference_count = 1,
                          .spans = {group->spans.data, 0, group->spans.capacity},
                          .memory = {group->memory.arena, PTHREAD_MUTEX_INITIALIZER}};
    return HR_OK;
}

void group_retain(read_group *group)
{
    group->reference_count++;
}

void group_release(read_group *group)
{
    if (!group || --group->reference_count > 0)
        return;
    pool_abandon(group->scheduler->storage->io_pool, &group->job);
    group->next_free = group->scheduler->free_list;
    group->scheduler->free_list = group;
}

/* ---- Filling and submitting ---- */

hr_status group_add_span(read_group *group, int64_t first, int64_t count, uint32_t *span,
                         hr_error *err)
{
    *span = (uint32_t)get_span_count(group);
    group->record_count += count;
    return buffer_append(&group->spans, &(group_span){{first, count}}, sizeof(group_span), err);
}

hr_status group_add_record(read_group *group, int64_t record, const read_policy *policy,
                           uint32_t *span, hr_error *err)
{
    size_t count = get_span_count(group);
    record_span *last = count > 0 ? &get_spans(group)[count - 1].span : nullptr;
    int64_t index = last ? record - last->first : -1;
    if (index < 0 || index >= policy->max_span_length ||
        index > last->count + policy->max_gap_length)
        return group_add_span(group, record, 1, span, err);
    int64_t length = HR_MAX(last->count, index + 1);
    group->record_count += length - last->count;
    last->count = length;
    *span = (uint32_t)count - 1;
    return HR_OK;
}

hr_status group_add_prefetch(read_group *group, record_span records, hr_error *err)
{
    LIST_PUSH(&group->memory.arena, group->prefetches, records, err);
    return HR_OK;
}

int64_t group_get_record_count(const read_group *group)
{
    return group->record_count;
}

/* A counting sort. It leaves each span's segment in `read`. */
static hr_status sort_by_file(read_group *group, hr_error *err)
{
    const dataset *d = group->scheduler->dataset;
    group_span *spans = get_spans(group);
    uint32_t *starts = ARENA_NEW(&group->memory.arena, uint32_t, d->segment_count + 1);
    HR_NEED(starts, err);
    for (size_t i = 0; i < get_span_count(group); i++) {
        spans[i].read = (uint32_t)(dataset_find_segment(d, spans[i].span.first) - d->segments);
        starts[spans[i].read + 1]++;
    }
    for (size_t i = 1; i < d->segment_count; i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < get_span_count(group); i++) {
        uint32_t position = starts[spans[i].read]++;
        group->order[position] = (uint32_t)i;
        spans[i].read = position / (uint32_t)group->spans_per_read;
    }
    return HR_OK;
}

hr_status group_submit(read_group *group, const read_policy *policy, hr_error *err)
{
    arena *memory = &group->memory.arena;
    group->spans_per_read = (size_t)policy->max_read_spans;
    group->order = arena_alloc_huge(memory, get_span_count(group) * sizeof *group->order);
    group->read_states = ARENA_NEW(memory, _Atomic read_state, get_read_count(group));
    HR_NEED(group->order && group->read_states, err);
    if (policy->sorts_by_file)
        return sort_by_file(group, err);
    for (uint32_t i = 0; i < get_span_count(group); i++) {
        group->order[i] = i;
        get_spans(group)[i].read = i / (uint32_t)group->spans_per_read;
    }
    return HR_OK;
}

/* ---- Reading, on any thread ---- */

static hr_status read_spans(read_group *group, size_t read, worker *w, hr_error *err)
{
    ARENA_SCOPE(&w->scratch);
    const uint32_t *indexes = group->order + read * group->spans_per_read;
    size_t count =
        HR_MIN(group->spans_per_read, get_span_count(group) - read * group->spans_per_read);
    record_span *spans = arena_alloc(&w->scratch, count * sizeof *spans);
    HR_NEED(spans, err);
    for (size_t i = 0; i < count; i++)
        spans[i] = get_spans(group)[indexes[i]].span;
    HR_PASS(dataset_read_spans(group->scheduler->dataset, spans, count, &group->memory, w, err));
    for (size_t i = 0; i < count; i++)
        get_spans(group)[indexes[i]].span.records = spans[i].records;
    return HR_OK;
}

/* Does nothing if another thread has started the read. After a failure the read is pending again,
 * so that each worker that needs it gets the error itself. */
static hr_status run_read(void *context, int64_t read, hr_worker *api, hr_error *err)
{
    read_group *group = context;
    io_scheduler *scheduler = group->scheduler;
    worker *w = get_worker(api);
    read_state expected = READ_PENDING;
    if (!atomic_compare_exchange_strong(&group->read_states[read], &expected, READ_RUNNING))
        return HR_OK;
    hr_status status = read_spans(group, (size_t)read, w, err);
    pthread_mutex_lock(&scheduler->lock);
    group->read_states[read] = status == HR_OK ? READ_FINISHED : READ_PENDING;
    pthread_cond_broadcast(&scheduler->read_finished);
    pthread_mutex_unlock(&scheduler->lock);
    return status;
}

/* The parts of a group's job are its prefetches, and then its reads. */
static hr_status run_job_part(void *context, int64_t part, hr_worker *api, hr_error *err)
{
    read_group *group = context;
    const int64_t prefetch_count = (int64_t)group->prefetches.count;
    if (part >= prefetch_count)
        return run_read(group, part - prefetch_count, api, err);
    const record_span span = group->prefetches.items[part];
    for (int64_t record = span.first; record < span.first + span.count; record++)
        prefetch_record(dataset_locate_record(group->scheduler->dataset, record));
    return HR_OK;
}

hr_status group_start_reading(read_group *group, const read_policy *policy, int64_t priority,
                              hr_error *err)
{
    if (group->job.run)
        return HR_OK;
    HR_PASS(storage_start_readers(group->scheduler->storage, policy->is_latency_bound, err));
    group->job = (job){.run = run_job_part,
                       .context = group,
                       .count = (int64_t)group->prefetches.count + get_read_count(group),
                       .priority = priority};
    pool_submit(group->scheduler->storage->io_pool, &group->job);
    return HR_OK;
}

void group_cancel(read_group *group)
{
    job_cancel(&group->job);
}

static hr_status wait_for_read(read_group *group, uint32_t read, worker *w, hr_error *err)
{
    io_scheduler *scheduler = group->scheduler;
    while (group->read_states[read] != READ_FINISHED) {
        if (worker_is_cancelled(w))
            return fail_interrupted(err);
        HR_PASS(run_read(group, read, &w->api, err));
        struct timespec deadline = get_deadline(POLL_MILLISECONDS);
        pthread_mutex_lock(&scheduler->lock);
        if (group->read_states[read] == READ_RUNNING)
            pthread_cond_clockwait(&scheduler->read_finished, &scheduler->lock, CLOCK_MONOTONIC,
                                   &deadline);
        pthread_mutex_unlock(&scheduler->lock);
    }
    return HR_OK;
}

hr_status group_get_record(read_group *group, uint32_t span, int64_t record, worker *w,
                           hr_bytes *bytes, hr_error *err)
{
    const group_span *found = &get_spans(group)[span];
    if (group->read_states[found->read] != READ_FINISHED)
        HR_PASS(wait_for_read(group, found->read, w, err));
    *bytes = found->span.records[record - found->span.first];
    return HR_OK;
}
