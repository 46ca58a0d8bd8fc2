/* Clocks, and waits that poll for cancellation. */
#pragma once

#include <headrace/storage.h>

#include <pthread.h>
#include <time.h>

constexpr int POLL_INTERVAL_MS = 50;

#define fail_interrupted(err) hr_fail(err, HR_ERR_INTERRUPTED, "interrupted")

static inline bool is_cancelled(hr_errand *call)
{
    return !call->wanted(call);
}

/* Returns seconds. */
static inline double read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Waits on `condition` for at most POLL_INTERVAL_MS, with `lock` held on entry and on return.
 * Returns false if the wait timed out and `call` is cancelled. */
static inline bool wait_unless_cancelled(pthread_cond_t *condition, pthread_mutex_t *lock,
                                         hr_errand *call)
{
    double end = read_clock(CLOCK_MONOTONIC) + POLL_INTERVAL_MS * 1e-3;
    struct timespec deadline = {(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
    if (pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0)
        return true;
    pthread_mutex_unlock(lock);
    bool cancelled = is_cancelled(call);
    pthread_mutex_lock(lock);
    return !cancelled;
}
