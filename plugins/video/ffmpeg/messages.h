/* FFmpeg's log. While this plugin calls FFmpeg, nothing is printed, and the first error is kept for
 * our own message. Other users of FFmpeg in the process still get its default log. */
#pragma once

#include <headrace/error.h>

#include <stdbool.h>

/* These apply to the calling thread, and do not nest. */
void begin_log_capture(void);
void end_log_capture(void);
bool has_logged_error(void);

/* Fails with "`problem`: " and the first logged error, or else the text of FFmpeg's `code`. */
hr_status fail_ffmpeg(int code, const char *problem, hr_error *err);
