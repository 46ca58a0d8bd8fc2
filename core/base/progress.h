/* The program's hooks for progress and messages, and its cancellation flag. */
#pragma once

#include <headrace.h>

#include <stdatomic.h>

typedef struct progress_reporter {
    hr_hooks hooks;
    atomic_bool cancelled;
    int64_t last_poll;
} progress_reporter;

constexpr int POLL_MILLISECONDS = 50;

/* Calls the program's hook if it is due, and fails if the program has cancelled the call. */
hr_status poll_progress(progress_reporter *reporter, hr_progress progress, hr_error *err);
HR_PRINTF(2, 0)
void log_message_va(const progress_reporter *reporter, const char *format, va_list args);
HR_PRINTF(2, 3) void log_message(const progress_reporter *reporter, const char *format, ...);

#define fail_interrupted(err) hr_fail(err, HR_ERR_INTERRUPTED, "interrupted")
