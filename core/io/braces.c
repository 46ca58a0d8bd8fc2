#include "io/braces.h"

#include <stdlib.h>

constexpr size_t MAX_EXPANSIONS = 1'000'000;
constexpr size_t MAX_RANGE_DIGITS = 18;

typedef struct brace_range {
    int64_t first, last; /* inclusive */
    int width;           /* to which numbers are padded with zeros */
} brace_range;

/* Returns the first of `delimiters` that is neither escaped nor within braces, or the end. */
static const char *find_delimiter(const char *at, const char *delimiters)
{
    for (int depth = 0; *at && (depth > 0 || !strchr(delimiters, *at)); at++) {
        depth += (*at == '{') - (*at == '}' && depth > 0);
        at += *at == '\\' && at[1];
    }
    return at;
}

/* Returns the length of the number that `text` starts with, if `terminator` follows it; else 0. */
static size_t get_bound_length(const char *text, const char *terminator)
{
    size_t length = strspn(text, "0123456789");
    bool is_terminated = strncmp(text + length, terminator, strlen(terminator)) == 0;
    return is_terminated && length <= MAX_RANGE_DIGITS ? length : 0;
}

static bool parse_range(const char *open, brace_range *range)
{
    const char *first = open + 1;
    size_t first_length = get_bound_length(first, "..");
    if (first_length == 0)
        return false;
    const char *last = first + first_length + 2;
    size_t last_length = get_bound_length(last, "}");
    bool is_padded = (*first == '0' && first_length > 1) || (*last == '0' && last_length > 1);
    *range = (brace_range){strtoll(first, nullptr, 10), strtoll(last, nullptr, 10),
                           is_padded ? (int)HR_MAX(first_length, last_length) : 0};
    return last_length > 0;
}

static bool is_list(const char *open)
{
    return *find_delimiter(open + 1, ",}") == ',' && *find_delimiter(open + 1, "}");
}

bool has_brace_range(const char *pattern)
{
    for (const char *open = pattern; (open = strchr(open, '{')); open++)
        if (parse_range(open, &(brace_range){}))
            return true;
    return false;
}

/* Replaces the braces that start at `open` by `choice`, and expands those that remain. */
static hr_status expand_choice(arena *a, const char *pattern, const char *open, hr_bytes choice,
                               name_list *names, hr_error *err)
{
    size_t prefix_length = (size_t)(open - pattern);
    const char *expanded =
        arena_format(a, "%.*s%.*s%s", (int)prefix_length, pattern, (int)choice.size,
                     (const char *)choice.data, find_delimiter(open + 1, "}") + 1);
    HR_NEED(expanded, err);
    return expand_braces(a, expanded, prefix_length, names, err);
}

hr_status expand_braces(arena *a, const char *pattern, size_t literal_length, name_list *names,
                        hr_error *err)
{
    brace_range range = {};
    const char *open = find_delimiter(pattern + literal_length, "{");
    while (*open && !is_list(open) && !parse_range(open, &range))
        open = find_delimiter(open + 1, "{");
    if (!*open && names->count == MAX_EXPANSIONS)
        return hr_fail(err, HR_ERR_CONFIG, "a pattern has over %zu alternatives", MAX_EXPANSIONS);
    if (!*open)
        return name_list_append(a, names, pattern, err);

    if (is_list(open)) {
        for (const char *start = open, *end; *start != '}'; start = end) {
            end = find_delimiter(start + 1, ",}");
            hr_bytes choice = {(const uint8_t *)start + 1, (size_t)(end - start - 1)};
            HR_PASS(expand_choice(a, pattern, open, choice, names, err));
        }
        return HR_OK;
    }
    for (int64_t n = HR_MIN(range.first, range.last); n <= HR_MAX(range.first, range.last); n++) {
        char digits[32];
        snprintf(digits, sizeof digits, "%0*" PRId64, range.width, n);
        HR_PASS(expand_choice(a, pattern, open, (hr_bytes){(const uint8_t *)digits, strlen(digits)},
                              names, err));
    }
    return HR_OK;
}
