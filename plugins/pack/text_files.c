/* Reads lines, delimited tables and class lists. */
#include "service.h"

#include <headrace/csv.h>

hr_status open_lines(hr_call *call, const char *path, hr_lines *lines, hr_error *err)
{
    hr_bytes content;
    HR_PASS(call->read_file(call->worker, path, &content, err));
    HR_PASS(hr_require_text(path, &content, err));
    char *text = hr_format(call->worker, "%s", (const char *)content.data);
    HR_NEED(text, err);
    *lines = (hr_lines){text, 0};
    return HR_OK;
}

hr_status read_lines(hr_call *call, const char *path, hr_texts *all, hr_error *err)
{
    hr_lines lines;
    HR_PASS(open_lines(call, path, &lines, err));
    const char **items = nullptr;
    size_t count = 0;
    for (const char *line; (line = hr_lines_next(&lines)); items[count++] = line)
        HR_NEED(items = hr_grow(call->worker, items, count, sizeof *items), err);
    *all = (hr_texts){items, count};
    return HR_OK;
}

hr_status read_table(hr_call *call, const char *path, hr_table *table, hr_error *err)
{
    hr_lines input;
    HR_PASS(open_lines(call, path, &input, err));
    *table = (hr_table){nullptr, 0, hr_detect_delimiter(input.rest)};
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
            terminator = hr_parse_cell(&input, table->delimiter, &cells[row.cell_count]);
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

hr_status read_class_names(hr_call *call, const char *path, hr_texts known_names, hr_texts *names,
                           hr_error *err)
{
    HR_PASS(read_lines(call, path, names, err));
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
