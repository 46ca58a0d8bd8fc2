/* Terminal output and signal handling. Results go to stdout and messages to stderr. */
#pragma once

#include <headrace.h>

/* Installs handlers for SIGINT, SIGTERM and SIGHUP. Returns hooks that show progress and messages,
 * and that interrupt the library's waits after such a signal. */
const hr_hooks *terminal_open(void);

/* Writes `text` with terminal control sequences escaped. Control characters become \u escapes,
 * which mean the same within the quotes of JSON and YAML, and bytes that are not UTF-8 become \x
 * ones. */
void terminal_write(FILE *stream, const char *text);

/* Prints the error of `status` or of flushing stdout, and returns the exit status. After a signal
 * it ends the process by that signal, so that a calling shell stops as well. */
int terminal_close(hr_status status, hr_error *err);

/* Erases the progress bar. Call it before writing results. */
void terminal_erase_bar(void);

double get_monotonic_seconds(void);
