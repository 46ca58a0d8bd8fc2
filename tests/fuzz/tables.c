/* CSV and JSON lines. A value that is classified as a number must parse as one. */
#include "fuzz.h"

#include "row_parsers.h"

#include <headrace/text.h>

#include <math.h>

static hr_status check_value(row_visitor *, const char *, const char *text, value_kind kind,
                             hr_error *)
{
    char *end;
    if (kind == VALUE_INTEGER || kind == VALUE_FLOAT)
        REQUIRE(!isinf(hr_strtod(text, &end)) && end > text && !*end);
    return HR_OK;
}

static hr_status check_row(row_visitor *, const char *error, hr_error *)
{
    REQUIRE(!error || strstr(error, "line "));
    return HR_OK;
}

void try_input(hr_bytes input)
{
    hr_error err = {""};
    const char *text = take_text(&input);
    const table_file file = {"table", hr_bytes_of(text)};
    row_visitor visitor = {check_value, check_row};
    accepted(parse_csv(&file, &visitor, &err), &err);
    accepted(parse_json_lines(&file, &visitor, &err), &err);
}

void prepare(void)
{
    add_seed(LITERAL("file_name,label,x\r\n\"a,\"\"b\n\",007,1e3\n\nc,NA,-1,9\n"));
    add_seed(LITERAL("sep=;\n;a;b\n0;1,5;x\n"));
    add_seed(LITERAL("{\"a\": {\"b\": [[1, 2.5], [true, null]]}, \"c\": [{\"d\": \"e\"}]}\n[]\n"));
}
