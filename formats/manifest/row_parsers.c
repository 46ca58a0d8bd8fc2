#include "row_parsers.h"

#include <headrace/csv.h>

#include <errno.h>
#include <jansson.h>
#include <math.h>

value_kind classify_text(const char *text)
{
    static const char *const missing[] = {"",    "NA",  "N/A",  "n/a", "#N/A",
                                          "NaN", "nan", "null", "NULL"};
    const char *digits = text + (*text == '-' || *text == '+');
    size_t digit_count = strspn(digits, "0123456789");
    if (digit_count == 0 && *digits != '.') {
        for (size_t i = 0; i < HR_COUNT(missing); i++)
            if (strcmp(text, missing[i]) == 0)
                return VALUE_MISSING;
        return VALUE_TEXT;
    }
    if ((*digits == '0' && digit_count > 1) || digits[strspn(digits, "0123456789.eE+-")])
        return VALUE_TEXT;
    char *end;
    errno = 0;
    if (!digits[digit_count]) {
        strtoll(text, &end, 10);
        return errno == 0 ? VALUE_INTEGER : VALUE_TEXT;
    }
    return isfinite(hr_strtod(text, &end)) && !*end ? VALUE_FLOAT : VALUE_TEXT;
}

static hr_status get_text(const table_file *file, const char **text, hr_error *err)
{
    hr_bytes content = file->content;
    HR_PASS(hr_require_text(file->path, &content, err));
    const char *line = *text = (const char *)content.data;
    const char line_end = strchr(line, '\n') ? '\n' : '\r';
    for (size_t count = 0; (line = strchr(line, line_end)); line++)
        if (++count > MAX_LINES)
            return hr_fail(err, HR_ERR_DATA, "has more than %zu lines; split it into several files",
                           MAX_LINES);
    return HR_OK;
}

/* ---- CSV ---- */

typedef struct csv_row {
    char *cells[MAX_COLUMNS];
    size_t count, total_count; /* without and with the empty cells at its end */
    int64_t line_number;
} csv_row;

static hr_status read_csv_row(hr_lines *input, char delimiter, csv_row *row, hr_error *err)
{
    const char *start = input->rest;
    row->count = 0;
    row->line_number = ++input->number;
    char terminator = delimiter;
    for (size_t i = 0; terminator == delimiter; i++) {
        char *cell;
        terminator = hr_parse_cell(input, delimiter, &cell);
        if (i < MAX_COLUMNS)
            row->cells[i] = cell;
        row->count = *cell ? i + 1 : row->count;
        row->total_count = i + 1;
    }
    if (terminator == '"')
        return hr_fail(err, HR_ERR_DATA, "line %" PRId64 ": a quote is not closed",
                       row->line_number);
    if (row->count > MAX_COLUMNS || (size_t)(input->rest - start) > MAX_ROW_SIZE)
        return hr_fail(err, HR_ERR_DATA,
                       "line %" PRId64 ": a row may have at most %zu columns and %zu bytes",
                       row->line_number, MAX_COLUMNS, MAX_ROW_SIZE);
    return HR_OK;
}

static hr_status check_header(const csv_row *header, hr_error *err)
{
    for (size_t i = 0; i < header->count; i++)
        for (size_t k = 0; k < i && *header->cells[i]; k++)
            if (strcmp(header->cells[i], header->cells[k]) == 0)
                return hr_fail(err, HR_ERR_DATA,
                               "two columns are named '%s'; the first line must be a header with "
                               "distinct names",
                               header->cells[i]);
    return HR_OK;
}

/* A spreadsheet that separates cells with semicolons writes decimal commas. */
static value_kind classify_cell(char *cell, char delimiter)
{
    char *comma = delimiter == ';' ? strchr(cell, ',') : nullptr;
    if (!comma)
        return classify_text(cell);
    *comma = '.';
    if (classify_text(cell) == VALUE_FLOAT)
        return VALUE_FLOAT;
    *comma = ',';
    return VALUE_TEXT;
}

static hr_status visit_csv_row(const csv_row *header, const csv_row *row, char delimiter,
                               row_visitor *visitor, hr_error *err)
{
    if (row->count > header->count) {
        hr_error cause;
        hr_error_set(&cause,
                     "line %" PRId64 " has %zu cells, but the header has %zu; the header must be "
                     "the first line, and cells that contain '%c' must be quoted",
                     row->line_number, row->count, header->count, delimiter);
        return visitor->end_row(visitor, cause.message, err);
    }
    for (size_t i = 0; i < HR_MIN(header->count, row->total_count); i++)
        if (*header->cells[i]) /* pandas writes its index with no name */
            HR_PASS(visitor->add_value(visitor, header->cells[i], row->cells[i],
                                       classify_cell(row->cells[i], delimiter), err));
    return visitor->end_row(visitor, nullptr, err);
}

static hr_status visit_csv_rows(hr_lines input, row_visitor *visitor, hr_error *err)
{
    csv_row header = {}, row;
    char delimiter = hr_detect_delimiter(input.rest);
    /* Excel names the delimiter in a first line such as "sep=;". */
    if (strncmp(input.rest, "sep=", 4) == 0 && input.rest[4] && strchr(",;\t", input.rest[4])) {
        delimiter = input.rest[4];
        HR_PASS(read_csv_row(&input, delimiter, &row, err));
    }
    while (*input.rest && header.count == 0)
        HR_PASS(read_csv_row(&input, delimiter, &header, err));
    HR_PASS(check_header(&header, err));
    while (*input.rest && !visitor->is_stopped) {
        HR_PASS(read_csv_row(&input, delimiter, &row, err));
        if (row.count > 0)
            HR_PASS(visit_csv_row(&header, &row, delimiter, visitor, err));
    }
    return HR_OK;
}

hr_status parse_csv(const table_file *file, row_visitor *visitor, hr_error *err)
{
    const char *text = "";
    HR_PASS(get_text(file, &text, err));
    char *copy = strdup(text); /* cells are unquoted in place */
    HR_NEED(copy, err);
    hr_status status = visit_csv_rows((hr_lines){copy, 0}, visitor, err);
    free(copy);
    return status;
}

/* ---- JSON lines ---- */

constexpr size_t MAX_KEY_SIZE = 1024;

/* An object's members become columns such as objects/bbox, and nested arrays become one list. */
static hr_status visit_json(json_t *json, char key[static MAX_KEY_SIZE], bool is_in_list,
                            row_visitor *visitor, hr_error *err)
{
    size_t key_length = strlen(key), index;
    const char *name;
    json_t *child;
    json_object_foreach (json, name, child) {
        size_t capacity = MAX_KEY_SIZE - key_length;
        if ((size_t)snprintf(key + key_length, capacity, "%s%s", key_length ? "/" : "", name) >=
            capacity)
            return hr_fail(err, HR_ERR_DATA, "a column's name exceeds %zu bytes", MAX_KEY_SIZE - 1);
        HR_PASS(visit_json(child, key, is_in_list, visitor, err));
    }
    key[key_length] = 0;
    json_array_foreach (json, index, child)
        HR_PASS(visit_json(child, key, true, visitor, err));
    if (json_is_string(json))
        return visitor->add_value(visitor, key, json_string_value(json), VALUE_TEXT, err);
    if (json_is_boolean(json))
        return visitor->add_value(visitor, key, json_is_true(json) ? "1" : "0", VALUE_INTEGER, err);
    if (json_is_null(json) && is_in_list) /* leaving it out would shift the later elements */
        return visitor->add_value(visitor, key, "+nan", VALUE_FLOAT, err);
    if (!json_is_number(json))
        return HR_OK;
    char number[40] = "";
    json_dumpb(json, number, sizeof number - 1, JSON_ENCODE_ANY);
    return visitor->add_value(visitor, key, number,
                              json_is_integer(json) ? VALUE_INTEGER : VALUE_FLOAT, err);
}

static hr_status visit_json_line(const char *line, size_t size, int64_t line_number,
                                 row_visitor *visitor, hr_error *err)
{
    json_error_t error;
    json_auto_t *json = json_loadb(line, size, JSON_REJECT_DUPLICATES, &error);
    if (!json_is_object(json)) {
        hr_error cause;
        hr_error_set(&cause, "line %" PRId64 " is not a JSON object%s%s", line_number,
                     json ? "" : ": ", json ? "" : error.text);
        return visitor->end_row(visitor, cause.message, err);
    }
    HR_PASS(visit_json(json, (char[MAX_KEY_SIZE]){}, false, visitor, err));
    return visitor->end_row(visitor, nullptr, err);
}

hr_status parse_json_lines(const table_file *file, row_visitor *visitor, hr_error *err)
{
    const char *text = "";
    HR_PASS(get_text(file, &text, err));
    for (int64_t line_number = 1; *text && !visitor->is_stopped; line_number++) {
        size_t size = strcspn(text, "\r\n");
        if (size > MAX_ROW_SIZE)
            return hr_fail(err, HR_ERR_DATA, "line %" PRId64 " exceeds the limit of %zu bytes",
                           line_number, MAX_ROW_SIZE);
        if (strspn(text, " \t") < size)
            HR_TRY(visit_json_line(text, size, line_number, visitor, err), err, "line %" PRId64,
                   line_number);
        text += size;
        text += (*text != 0) + (text[0] == '\r' && text[1] == '\n');
    }
    return HR_OK;
}
