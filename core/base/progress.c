#include "base/progress.h"

#include "base/system.h"

hr_status poll_progress(progress_reporter *reporter, hr_progress progress, hr_error *err)
{
    if (reporter->cancelled)
        return fail_interrupted(err);
    if (!reporter->hooks.waiting ||
        get_time_ns() - reporter->last_poll < POLL_MILLISECONDS * MILLISECOND)
        return HR_OK;
    reporter->last_poll = get_time_ns();
    return reporter->hooks.waiting(reporter->hooks.user, &progress) ? HR_OK : fail_interrupted(err);
}

void log_message_va(const progress_reporter *reporter, const char *format, va_list args)
{
    char message[2 * sizeof(hr_error)];
    vsnprintf(message, sizeof message, format, args);
    if (reporter->hooks.note)
        reporter->hooks.note(reporter->hooks.user, message);
}

void log_message(const progress_reporter *reporter, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_message_va(reporter, format, args);
    va_end(args);
}
