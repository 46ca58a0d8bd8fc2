/* Splitting CSV as spreadsheets save it. It is no part of the ABI: all of it is compiled into the
 * plugin. C only; it needs _DEFAULT_SOURCE. */
#ifndef HEADRACE_CSV_H
#define HEADRACE_CSV_H
#ifndef __cplusplus

#include <headrace/text.h>

/* Returns the delimiter that occurs outside quotes on the most lines of the first MiB, and then
 * most often. */
static inline char hr_detect_delimiter(const char *text)
{
    const char *end = text + strnlen(text, 1 << 20);
    char best = ',';
    size_t best_line_count = 0, best_count = 0;
    for (const char *delimiter = ",;\t"; *delimiter; delimiter++) {
        size_t line_count = 0, count = 0;
        bool is_quoted = false, is_line_counted = false;
        for (const char *c = text; c < end; c++) {
            is_quoted ^= *c == '"';
            if (*c == '\r' || *c == '\n') {
                is_quoted = is_line_counted = false;
            } else if (*c == *delimiter && !is_quoted) {
                count++;
                line_count += !is_line_counted;
                is_line_counted = true;
            }
        }
        if (line_count > best_line_count || (line_count == best_line_count && count > best_count)) {
            best = *delimiter;
            best_line_count = line_count;
            best_count = count;
        }
    }
    return best;
}

/* Unquotes the next cell of `input` in place. Returns the character that ended it, which is the
 * delimiter, '\n' or 0; or '"' if a quote is not closed. */
static inline char hr_parse_cell(hr_lines *input, char delimiter, char **cell)
{
    char *out = *cell = input->rest, *in = out + strspn(out, delimiter == '\t' ? " " : " \t");
    bool has_quotes = *in == '"', is_quoted = false;
    for (; *in && (is_quoted || (*in != delimiter && *in != '\r' && *in != '\n')); in++) {
        input->number += *in == '\n';
        if (!has_quotes || *in != '"')
            *out++ = *in;
        else if (is_quoted && in[1] == '"')
            *out++ = *in++;
        else
            is_quoted = !is_quoted;
    }
    char terminator = (char)(is_quoted ? '"' : *in == '\r' ? '\n' : *in);
    input->rest = in + (*in != 0) + (in[0] == '\r' && in[1] == '\n');
    *out = 0;
    *cell = hr_trim(*cell);
    return terminator;
}

#endif
#endif
