#include "messages.h"

#include <libavutil/error.h>
#include <libavutil/log.h>

static thread_local bool is_capturing;
static thread_local char first_error[160];

/* H.264 reports these when it starts in an open GOP, whose earlier frames it has not seen. */
static bool is_expected_after_seeking(const char *format)
{
    return strstr(format, "mmco: unref short failure") ||
           strstr(format, "number of reference frames (");
}

HR_PRINTF(3, 0)
static void receive_message(void *context, int level, const char *format, va_list args)
{
    if (!is_capturing) {
        av_log_default_callback(context, level, format, args);
    } else if (level <= AV_LOG_ERROR && !*first_error && !is_expected_after_seeking(format)) {
        vsnprintf(first_error, sizeof first_error, format, args);
        first_error[strcspn(first_error, "\n")] = 0;
    }
}

void begin_log_capture(void)
{
    /* Each time, since some damage shows only in the log, and other code may replace the callback.
     */
    av_log_set_callback(receive_message);
    is_capturing = true;
    *first_error = 0;
}

void end_log_capture(void)
{
    is_capturing = false;
}

bool has_logged_error(void)
{
    return *first_error;
}

/* Damaged sizes make FFmpeg report ENOMEM too, so that is a bad record as well. */
hr_status fail_ffmpeg(int code, const char *problem, hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "%s: %s", problem,
                   *first_error ? first_error : av_err2str(code));
}
