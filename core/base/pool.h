/* A thread pool. A job is a number of independent parts. */
#pragma once

#include "base/arena.h"
#include "base/progress.h"

#include <headrace/value.h>

typedef struct pool pool;
typedef struct job job;

struct job {
    hr_part run; /* the worker's scratch memory is reclaimed after each part */
    void *context;
    int64_t count;
    int64_t grain;       /* parts claimed at a time; 0 means 1 */
    int64_t priority;    /* the lowest goes first */
    int64_t max_threads; /* that run its parts at once; 0 means all */
    /* Optional; runs on a worker once all parts succeeded. It may set `status` and `error`, or set
     * up another round of parts and return true. */
    bool (*then)(job *job, hr_worker *worker);

    /* Once it has ended: the result of the lowest part that failed, so that timing cannot choose
     * the error. */
    hr_status status;
    hr_error error;

    /* Private to the pool. */
    _Atomic int64_t next, limit; /* parts from `limit` on are not started */
    atomic_bool cancelled, active;
    bool awaited; /* by one thread at most */
    int attached;
    job *link;
    const struct worker *owner; /* of a job that pool_parallel_for started */
};

typedef struct worker {
    hr_worker api;
    pool *pool;
    arena scratch;
    struct local_state *locals;
    const job *outer_job; /* the job and the part that it is running */
    int64_t outer_part;
} worker;

static inline worker *get_worker(hr_worker *api)
{
    return (worker *)api;
}

/* Returns a worker for the calling thread, whose parallel loops use `p`, which may be NULL. */
worker make_worker(pool *p);
void worker_free(worker *w);
/* Returns whether the current part is cancelled. Long parts check it. */
bool worker_is_cancelled(const worker *w);
/* The same, but outside a job, or if `w` is null, it asks the program, to which it reports
 * `progress`. */
bool is_call_cancelled(progress_reporter *program, const worker *w, hr_progress progress);

hr_status pool_open(int64_t threads, pool **out, hr_error *err);
/* [the thread that opened it] Starts threads, or has the surplus end once they are idle. */
hr_status pool_resize(pool *p, int64_t thread_count, hr_error *err);
/* All jobs must have ended. */
void pool_close(pool *p);

/* Makes hr_worker.report_damage fail. Call it before the first job. */
void pool_reject_damage(pool *p);
/* The number of calls to hr_worker.report_damage. `p` may be NULL. */
int64_t pool_get_damage_count(const pool *p);

/* The job must not move until it has ended. */
void pool_submit(pool *p, job *j);
/* Whether the job ended within the time. One that was never submitted has. */
bool pool_wait(pool *p, job *j, int64_t milliseconds);
/* Asks for the job to end early, and returns at once. */
void job_cancel(job *j);
/* Cancels the job and waits for the parts that are running. `p` may be NULL. */
void pool_abandon(pool *p, job *j);

/* Runs parts on `w`, with the help of any idle threads of `p`, which may be NULL. */
hr_status pool_parallel_for(pool *p, worker *w, int64_t count, hr_part run, void *context,
                            hr_error *err);

/* Long work with a progress report. Its parts add to `done`. */
typedef struct task {
    const char *name;
    _Atomic int64_t done;
    int64_t total;
    progress_reporter *reporter;
} task;

/* Submits the job and waits for its result. */
hr_status pool_run(pool *p, job *j, const task *t, hr_error *err);
