/* Text files that packers read labels from: class lists and delimited tables. C only, like
 * <headrace/pack.h>. */
#ifndef HEADRACE_PACK_TABLES_H
#define HEADRACE_PACK_TABLES_H
#ifndef __cplusplus

#include <headrace/pack.h>

/* ---- Tables ---- */

typedef struct hr_table_row {
    char **cells; /* unquoted and trimmed; at least one is not empty */
    size_t cell_count;
    int64_t line_number;
} hr_table_row;

typedef struct hr_table {
    hr_table_row *rows;
    size_t row_count;
    char delimiter;
} hr_table;

/* Returns the delimiter that occurs outside quotes on the most lines, and then most often. */
static inline char hr_detect_delimiter_(const char *text)
{
    char best = ',';
    size_t best_line_count = 0, best_count = 0;
    for (const char *delimiter = ",;\t"; *delimiter; delimiter++) {
        size_t line_count = 0, count = 0;
        bool is_quoted = false, is_line_counted = false;
        for (const char *c = text; *c; c++) {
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
static inline char hr_parse_cell_(hr_lines *input, char delimiter, char **cell)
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

/* Reads CSV whose delimiter is a comma, a semicolon or a tab. Empty rows are omitted. */
static inline hr_status hr_read_table(hr_call *call, const char *path, hr_table *table,
                                      hr_error *err)
{
    hr_lines input;
    HR_PASS(hr_lines_open(call, path, &input, err));
    *table = (hr_table){NULL, 0, hr_detect_delimiter_(input.rest)};
    size_t capacity = 1;
    for (const char *c = input.rest; *c; c++)
        capacity += *c == table->delimiter || *c == '\r' || *c == '\n';
    char **cells = call->worker->alloc(call->worker, capacity * sizeof *cells);
    HR_NEED(cells, err);
    while (*input.rest) {
        hr_table_row row = {cells, 0, ++input.number};
        bool is_empty = true;
        char terminator;
        do {
            terminator = hr_parse_cell_(&input, table->delimiter, &cells[row.cell_count]);
            is_empty &= !*cells[row.cell_count++];
        } while (terminator == table->delimiter);
        if (terminator == '"')
            return hr_fail(err, HR_ERR_CONFIG, "%s: line %" PRId64 ": a quote is not closed", path,
                           row.line_number);
        if (is_empty)
            continue;
        HR_NEED(table->rows = hr_grow(call->worker, table->rows, table->row_count, sizeof row),
                err);
        table->rows[table->row_count++] = row;
        cells += row.cell_count;
    }
    return HR_OK;
}

/* Returns "" if `column` is negative or beyond the row's end. */
static inline const char *hr_get_cell(const hr_table_row *row, int64_t column)
{
    return column >= 0 && (size_t)column < row->cell_count ? row->cells[column] : "";
}

/* Whether `title` is the lower-case `name`, ignoring case and separators: "Class name:" is
 * "classname". */
static inline bool hr_matches_title_(const char *title, const char *name)
{
    for (; *(title += strspn(title, " _-:#,;\"")); title++, name++)
        if (!*name || strncasecmp(title, name, 1) != 0)
            return false;
    return !*name;
}

/* Returns the column of `header` that has the first of `names` to occur in it, or -1. `names` are
 * in lower case, without separators. */
static inline int64_t hr_find_column(const hr_table_row *header, hr_texts names)
{
    for (size_t i = 0; i < names.count; i++)
        for (size_t column = 0; column < header->cell_count; column++)
            if (hr_matches_title_(header->cells[column], names.items[i]))
                return (int64_t)column;
    return -1;
}

/* Fails if another column of `header` has the title of `column`, which may be -1. */
static inline hr_status hr_check_unique_column(const hr_table_row *header, int64_t column,
                                               hr_error *err)
{
    for (size_t other = 0; column >= 0 && other < header->cell_count; other++)
        if (other != (size_t)column && strcasecmp(header->cells[other], header->cells[column]) == 0)
            return hr_fail(err, HR_ERR_CONFIG, "two columns are named '%s'; rename one",
                           header->cells[column]);
    return HR_OK;
}

/* ---- Class lists ---- */

/* Reads one class name from each line. A line that starts with '#' is a comment, unless it is one
 * of `known_names`, the classes that the data is known to have. Follow it with
 * hr_check_class_header. */
static inline hr_status hr_read_class_names(hr_call *call, const char *path, hr_texts known_names,
                                            hr_texts *names, hr_error *err)
{
    HR_PASS(hr_read_lines(call, path, names, err));
    const char **items = (const char **)names->items;
    size_t count = 0;
    for (size_t i = 0; i < names->count; i++) {
        bool is_class = items[i][0] != '#';
        for (size_t k = 0; !is_class && k < known_names.count; k++)
            is_class = strcmp(items[i], known_names.items[k]) == 0;
        if (is_class)
            items[count++] = items[i];
    }
    names->count = count;
    return HR_OK;
}

/* Fails if the first of `names` reads as a column title, which would shift every label, unless
 * `is_first_used` says that the data has a class of that name. */
static inline hr_status hr_check_class_header(const char *path, hr_texts names, bool is_first_used,
                                              hr_error *err)
{
    static const char *const titles[] = {
        "class",   "classes", "classname", "classnames", "classid",  "name",       "names",
        "label",   "labels",  "labelname", "labelnames", "category", "categories", "categoryname",
        "synsets", "synset",  "wnid",      "wnids",      "id"};
    for (size_t i = 0; names.count && !is_first_used && i < HR_COUNT(titles); i++)
        if (hr_matches_title_(names.items[0], titles[i]))
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s: the first line, '%s', looks like a header, and the data has no "
                           "such class; delete the line or start it with '#'",
                           path, names.items[0]);
    return HR_OK;
}

#endif
#endif
