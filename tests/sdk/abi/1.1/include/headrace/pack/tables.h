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

/* Reads CSV whose delimiter is a comma, a semicolon or a tab. Empty rows are omitted. */
static inline hr_status hr_read_table(hr_call *call, const char *path, hr_table *table,
                                      hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->read_table(call, path, table, err);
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
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->read_class_names(call, path, known_names, names, err);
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
