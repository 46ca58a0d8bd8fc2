#include "base/pool.h"

#include "base/system.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct thread {
    alignas(64) worker worker; /* avoids false sharing: the arena changes constantly */
    pthread_t id;
    struct thread *next;
} thread;

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work, ended;
    job *queue;                       /* by priority */
    _Atomic int64_t preemption_count; /* counts jobs that were queued ahead of another */
    thread *threads; /* a linked list, with those that have ended but were not joined */
    int64_t thread_count, target_thread_count; /* the first counts those that have not ended */
    bool rejects_damage;
    _Atomic int64_t damage_count;
};

typedef struct local_state {
    struct local_state *next;
    const hr_local *key;
    void *data;
} local_state;

/* ---- The queue. These need the lock. ---- */

static void enqueue_job(pool *p, job *j)
{
    j->next = 0;
    j->limit = j->count;
    j->grain = HR_MAX(j->grain, 1);
    job **link = &p->queue;
    while (*link && (*link)->priority <= j->priority)
        link = &(*link)->link;
    j->link = *link;
    *link = j;
    if (j->link)
        p->preemption_count++;
    for (int64_t needed = clamp(divide_up(j->count, j->grain), 1, p->thread_count); needed > 0;
         needed--)
        pthread_cond_signal(&p->work);
}

static void dequeue_job(pool *p, const job *j)
{
    job **link = &p->queue;
    while (*link && *link != j)
        link = &(*link)->link;
    if (*link)
        *link = j->link;
}

static bool is_exhausted(const job *j)
{
    return j->cancelled || j->next >= j->limit;
}

static void end_job(pool *p, job *j)
{
    if (j->cancelled && j->status == HR_OK)
        j->status = fail_interrupted(&j->error);
    if (j->awaited)
        pthread_cond_broadcast(&p->ended);
    j->active = false;
}

/* The last worker to leave an exhausted job ends it. */
static void detach_worker(pool *p, job *j, worker *w)
{
    j->attached--;
    if (!is_exhausted(j))
        return;
    dequeue_job(p, j);
    if (j->attached > 0)
        return;
    bool has_next_round = false;
    if (j->then && j->status == HR_OK && !j->cancelled) {
        pthread_mutex_unlock(&p->lock);
        has_next_round = j->then(j, &w->api);
        arena_reset(&w->scratch);
        pthread_mutex_lock(&p->lock);
    }
    if (has_next_round)
        enqueue_job(p, j);
    else
        end_job(p, j);
}

/* ---- Running parts ---- */

bool worker_is_cancelled(const worker *w)
{
    const job *j = w->outer_job;
    return j && (j->cancelled || w->outer_part >= j->limit ||
                 (j->owner && worker_is_cancelled(j->owner)));
}

bool is_call_cancelled(progress_reporter *program, const worker *w, hr_progress progress)
{
    hr_error ignored;
    if (w && w->outer_job)
        return worker_is_cancelled(w);
    return poll_progress(program, progress, &ignored) != HR_OK;
}

static hr_status run_part(const job *j, int64_t part, worker *w, hr_error *err)
{
    if (j->owner == w) {
        ARENA_SCOPE(&w->scratch);
        return worker_is_cancelled(w) ? fail_interrupted(err)
                                      : j->run(j->context, part, &w->api, err);
    }
    w->outer_job = j;
    w->outer_part = part;
    hr_status status = j->run(j->context, part, &w->api, err);
    w->outer_job = nullptr;
    arena_reset(&w->scratch);
    return status;
}

static void record_failure(pool *p, job *j, int64_t part, hr_status status, const hr_error *err)
{
    pthread_mutex_lock(&p->lock);
    if (part < j->limit) {
        j->limit = part;
        j->status = status;
        j->error = *err;
    }
    pthread_mutex_unlock(&p->lock);
}

/* Takes parts, with no lock, until none is left or a more urgent job may have come. */
static void run_job_parts(pool *p, job *j, worker *w)
{
    j->attached++;
    int64_t preemption_count = p->preemption_count;
    pthread_mutex_unlock(&p->lock);
    hr_error err;
    err.message[0] = 0;
    while (!is_exhausted(j) && (j->owner == w || p->preemption_count == preemption_count)) {
        int64_t first = atomic_fetch_add(&j->next, j->grain), end = first + j->grain;
        for (int64_t part = first; part < end && part < j->limit && !j->cancelled; part++) {
            hr_status status = run_part(j, part, w, &err);
            if (status != HR_OK)
                record_failure(p, j, part, status, &err);
        }
    }
    pthread_mutex_lock(&p->lock);
    detach_worker(p, j, w);
}

static void *thread_main(void *argument)
{
    worker *w = argument;
    pool *p = w->pool;
    pthread_mutex_lock(&p->lock);
    while (p->thread_count <= p->target_thread_count) {
        job *j = p->queue;
        while (j && j->max_threads > 0 && j->attached >= j->max_threads)
            j = j->link;
        if (j)
            run_job_parts(p, j, w);
        else
            pthread_cond_wait(&p->work, &p->lock);
    }
    p->thread_count--;
    pthread_mutex_unlock(&p->lock);
    worker_free(w);
    return nullptr;
}

hr_status pool_parallel_for(pool *p, worker *w, int64_t count, hr_part run, void *context,
                            hr_error *err)
{
    /* Last in the queue: a worker that has samples to process gains nothing by helping. */
    job j = {.run = run, .context = context, .count = count, .priority = INT64_MAX, .owner = w};
    if (!p || count < 2) {
        for (int64_t part = 0; part < count; part++)
            HR_PASS(run_part(&j, part, w, err));
        return HR_OK;
    }
    pthread_mutex_lock(&p->lock);
    j.active = true;
    enqueue_job(p, &j);
    run_job_parts(p, &j, w);
    j.awaited = true;
    while (j.active)
        pthread_cond_wait(&p->ended, &p->lock);
    pthread_mutex_unlock(&p->lock);
    if (j.status != HR_OK)
        *err = j.error;
    return j.status;
}

/* ---- What plugins see of a worker ---- */

static void *worker_alloc(hr_worker *api, size_t size)
{
    return arena_alloc(&get_worker(api)->scratch, size);
}

static void *worker_local(hr_worker *api, const hr_local *key)
{
    worker *w = get_worker(api);
    for (local_state *state = w->locals; state; state = state->next)
        if (state->key == key)
            return state->data;
    local_state *state = malloc(sizeof *state);
    void *data = state ? aligned_alloc(64, (key->size | 63) + 1) : nullptr;
    if (!data) {
        free(state);
        return nullptr;
    }
    *state = (local_state){w->locals, key, data};
    w->locals = state;
    return memset(data, 0, key->size);
}

static hr_status worker_parallel(hr_worker *api, int64_t count, hr_part run, void *context,
                                 hr_error *err)
{
    return pool_parallel_for(get_worker(api)->pool, get_worker(api), count, run, context, err);
}

static hr_status worker_write(hr_worker *api, const hr_value *value, void *out, hr_error *err)
{
    if (!value->deferred) {
        size_t size = hr_value_size(value);
        if (size > 0)
            memcpy(out, value->data, size);
        return HR_OK;
    }
    ARENA_SCOPE(&get_worker(api)->scratch);
    return value->deferred->write(value, out, api, err);
}

static hr_status worker_report_damage(hr_worker *api, hr_error *err)
{
    pool *p = get_worker(api)->pool;
    if (!p)
        return HR_OK;
    p->damage_count++;
    return p->rejects_damage ? HR_ERR_DATA : HR_OK;
}

void pool_reject_damage(pool *p)
{
    p->rejects_damage = true;
}

int64_t pool_get_damage_count(const pool *p)
{
    return p ? p->damage_count : 0;
}

worker make_worker(pool *p)
{
    return (worker){.api = {sizeof(hr_worker), worker_alloc, worker_local, worker_parallel,
                            worker_write, worker_report_damage},
                    .pool = p};
}

void worker_free(worker *w)
{
    while (w->locals) {
        local_state *state = w->locals;
        w->locals = state->next;
        if (state->key->destroy)
            state->key->destroy(state->data);
        free(state->data);
        free(state);
    }
    arena_free(&w->scratch);
}

/* ---- The pool ---- */

/* Needs the lock. */
static bool start_thread(pool *p)
{
    thread *t = aligned_alloc(alignof(thread), sizeof *t);
    if (t)
        *t = (thread){make_worker(p), .next = p->threads};
    if (!t || !system_start_thread(&t->id, thread_main, &t->worker)) {
        free(t);
        return false;
    }
    p->threads = t;
    p->thread_count++;
    return true;
}

hr_status pool_resize(pool *p, int64_t thread_count, hr_error *err)
{
    pthread_mutex_lock(&p->lock);
    p->target_thread_count = thread_count;
    if (p->thread_count > thread_count)
        pthread_cond_broadcast(&p->work);
    bool is_started = true;
    while (is_started && p->thread_count < thread_count)
        is_started = start_thread(p);
    pthread_mutex_unlock(&p->lock);
    /* A pool with no threads has none to join either, so a forked child can close it. */
    while (thread_count == 0 && p->threads) {
        thread *t = p->threads;
        p->threads = t->next;
        pthread_join(t->id, nullptr);
        free(t);
    }
    return is_started
               ? HR_OK
               : hr_fail(err, HR_ERR_MEMORY, "cannot start %" PRId64 " threads", thread_count);
}

hr_status pool_open(int64_t threads, pool **out, hr_error *err)
{
    pool *p = malloc(sizeof *p);
    HR_NEED(p, err);
    *p = (pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                .work = PTHREAD_COND_INITIALIZER,
                .ended = PTHREAD_COND_INITIALIZER};
    hr_status status = pool_resize(p, threads, err);
    if (status == HR_OK)
        *out = p;
    else
        pool_close(p);
    return status;
}

void pool_close(pool *p)
{
    if (p)
        pool_resize(p, 0, &(hr_error){});
    free(p);
}

void pool_submit(pool *p, job *j)
{
    pthread_mutex_lock(&p->lock);
    j->status = HR_OK;
    j->cancelled = false;
    j->active = true;
    enqueue_job(p, j);
    pthread_mutex_unlock(&p->lock);
}

bool pool_wait(pool *p, job *j, int64_t milliseconds)
{
    if (!j->active)
        return true;
    struct timespec deadline = get_deadline(milliseconds);
    pthread_mutex_lock(&p->lock);
    j->awaited = true;
    while (j->active && !pthread_cond_clockwait(&p->ended, &p->lock, CLOCK_MONOTONIC, &deadline))
        continue;
    j->awaited = false;
    bool ended = !j->active;
    pthread_mutex_unlock(&p->lock);
    return ended;
}

void job_cancel(job *j)
{
    j->cancelled = true;
}

void pool_abandon(pool *p, job *j)
{
    job_cancel(j);
    while (!pool_wait(p, j, POLL_MILLISECONDS))
        continue;
}

hr_status pool_run(pool *p, job *j, const task *t, hr_error *err)
{
    pool_submit(p, j);
    do {
        if (poll_progress(t->reporter, (hr_progress){t->name, t->done, t->total}, err) != HR_OK) {
            pool_abandon(p, j);
            return HR_ERR_INTERRUPTED;
        }
    } while (!pool_wait(p, j, POLL_MILLISECONDS));
    if (j->status != HR_OK)
        *err = j->error;
    return j->status;
}
