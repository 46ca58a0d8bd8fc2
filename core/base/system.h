/* The process's resource limits, threads and clock. */
#pragma once

#include "base/launcher.h"

#include <headrace/error.h>

#include <pthread.h>
#include <sys/types.h>
#include <time.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline int64_t get_time_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* A deadline on the same clock. */
static inline struct timespec get_deadline(int64_t milliseconds)
{
    int64_t end = get_time_ns() + milliseconds * MILLISECOND;
    return (struct timespec){end / SECOND, end % SECOND};
}

static inline int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return HR_MAX(low, HR_MIN(value, high));
}

/* As getpid, without the system call. */
pid_t system_get_pid(void);
/* This rank's share of the CPUs that affinity and the cgroup quotas allow; at least 1. */
int64_t system_get_thread_count(process_group framework_group);
/* Starts a thread that takes none of the program's signals. False with errno on failure. */
bool system_start_thread(pthread_t *id, void *(*run)(void *), void *argument);
/* How many descriptors the process may have open. */
int64_t system_get_descriptor_limit(void);
/* How many memory mappings the process may have. */
int64_t system_get_mapping_limit(void);

/* Fails with "what: the text of errno". */
#define fail_errno(err, what) (set_errno_message(err, what), (hr_status)HR_ERR_IO)
void set_errno_message(hr_error *err, const char *what);
