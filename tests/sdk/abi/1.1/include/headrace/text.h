/* Helpers for parsing text files, lines and numbers. They are not part of the ABI: they are
 * compiled into the plugin. C only; it needs _DEFAULT_SOURCE. */
#ifndef HEADRACE_TEXT_H
#define HEADRACE_TEXT_H
#ifndef __cplusplus

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include <headrace/value.h>

#include <locale.h>
#include <stdlib.h>

#ifndef LC_ALL_MASK
#error "with a strict -std=cNN, compile with -D_DEFAULT_SOURCE or include this header first"
#endif

/* Formats a string as printf does, in memory from `worker`; or returns NULL. */
HR_PRINTF(2, 3) static inline char *hr_format(hr_worker *worker, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = worker->alloc(worker, size);
    if (text) {
        va_start(args, format);
        vsnprintf(text, size, format, args);
        va_end(args);
    }
    return text;
}

static inline hr_bytes hr_bytes_of(const char *text)
{
    return (hr_bytes){(const uint8_t *)text, strlen(text)};
}

/* Removes leading and trailing whitespace, in place. */
static inline char *hr_trim(char *text)
{
    text += strspn(text, " \t\r\n\v\f");
    size_t length = strlen(text);
    while (length && strchr(" \t\r\n\v\f", text[length - 1]))
        length--;
    text[length] = 0;
    return text;
}

/* As strtod, with a decimal point whatever locale the program has chosen. */
static inline double hr_strtod(const char *text, char **end)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0),
             previous_locale = uselocale(c_locale);
    double number = strtod(text, end);
    uselocale(previous_locale);
    freelocale(c_locale);
    return number;
}

/* Skips UTF-8's byte order mark in a file's content, and rejects UTF-16. */
static inline hr_status hr_require_text(const char *path, hr_bytes *file, hr_error *err)
{
    if (file->size >= 3 && memcmp(file->data, "\xef\xbb\xbf", 3) == 0)
        *file = (hr_bytes){file->data + 3, file->size - 3};
    if (file->size > 0 && memchr(file->data, 0, file->size))
        return hr_fail(err, HR_ERR_CONFIG, "%s: is not UTF-8 text (UTF-16?); save it as UTF-8",
                       path);
    return HR_OK;
}

/* A string that is being split into lines, in place. */
typedef struct hr_lines {
    char *rest;
    int64_t number; /* of the last line returned, from 1 */
} hr_lines;

/* Returns the next line that is not blank, trimmed; or NULL. */
static inline char *hr_lines_next(hr_lines *lines)
{
    while (*lines->rest) {
        char *line = lines->rest, *end = line + strcspn(line, "\r\n");
        lines->rest = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
        lines->number++;
        *end = 0;
        line = hr_trim(line);
        if (*line)
            return line;
    }
    return NULL;
}

#endif
#endif
