/* Statuses and messages. A function that can fail returns a status and, on failure, describes the
 * user's problem in an hr_error that its caller owns. Each layer adds its context. */
#ifndef HEADRACE_ERROR_H
#define HEADRACE_ERROR_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define HR_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define HR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define HR_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef int32_t hr_status;
enum {
    HR_OK = 0,
    HR_ERR_CONFIG = 1,      /* a setting, a parameter, a stage list or a saved state is wrong */
    HR_ERR_DATA = 2,        /* a bad record: the only failure that `on_error: skip` skips */
    HR_ERR_IO = 3,          /* a file cannot be found, read or written */
    HR_ERR_PLUGIN = 4,      /* a plugin cannot load, or broke its contract */
    HR_ERR_MEMORY = 5,      /* memory or threads ran out */
    HR_ERR_INTERRUPTED = 6, /* the program cancelled the call */
    HR_ERR_USAGE = 7,       /* the API was called wrongly, for example across a fork */
};

typedef struct hr_error {
    char message[1024];
} hr_error;

HR_PRINTF(2, 3) static inline void hr_error_set(hr_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

HR_PRINTF(2, 3) static inline void hr_error_append(hr_error *err, const char *format, ...)
{
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

/* Puts "context: " in front of the message. */
HR_PRINTF(2, 3) static inline void hr_error_prefix(hr_error *err, const char *format, ...)
{
    hr_error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    hr_error_append(err, ": %s", cause.message);
}

/* return hr_fail(err, HR_ERR_DATA, "needs %zu bytes", n); */
#define hr_fail(err, status, ...) (hr_error_set(err, __VA_ARGS__), (hr_status)(status))

/* Returns from the caller if `call` fails. */
#define HR_PASS(call)                                                                              \
    do {                                                                                           \
        hr_status hr_passed = (call);                                                              \
        if (hr_passed != HR_OK)                                                                    \
            return hr_passed;                                                                      \
    } while (0)

/* The same, with printf-style context put in front of the message. */
#define HR_TRY(call, err, ...)                                                                     \
    do {                                                                                           \
        hr_status hr_tried = (call);                                                               \
        if (hr_tried != HR_OK) {                                                                   \
            hr_error_prefix(err, __VA_ARGS__);                                                     \
            return hr_tried;                                                                       \
        }                                                                                          \
    } while (0)

/* Returns from the caller if an allocation gave NULL. */
#define HR_NEED(pointer, err)                                                                      \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return hr_fail(err, HR_ERR_MEMORY, "out of memory");                                   \
    } while (0)

#endif
