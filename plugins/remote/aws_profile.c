/* The files are INI with one level of nesting, which INI libraries do not parse. They hold keys, so
 * an error message gives a line's number and never its content. */
#include "aws_profile.h"

#include "string_util.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

constexpr size_t MAX_LINE_SIZE = 16 << 10;

/* Collects the settings of the section `[kind name]`. */
typedef struct section_parser {
    const char *kind, *name;
    json_t **settings;
    bool has_section, is_selected;
    char parent_key[64]; /* of the enclosing `key =` line, or empty */
    size_t parent_indent;
} section_parser;

/* Removes surrounding whitespace, and then one pair of quotes, in place. */
static char *trim_value(char *value)
{
    value += strspn(value, " \t");
    char *end = value + strlen(value);
    while (end > value && isspace((unsigned char)end[-1]))
        end--;
    if (end - value >= 2 && strchr("\"'", *value) && end[-1] == *value) {
        value++;
        end--;
    }
    *end = 0;
    return value;
}

/* A comment starts the line, or follows whitespace. */
static void remove_comment(char *line)
{
    for (char *mark = line; (mark = strpbrk(mark, "#;")); mark++)
        if (mark == line || isspace((unsigned char)mark[-1])) {
            *mark = 0;
            return;
        }
}

static hr_status parse_section_header(section_parser *parser, char *header, hr_error *err)
{
    char *end = strchr(header, ']');
    if (!end)
        return hr_fail(err, HR_ERR_CONFIG, "the section header has no closing \"]\"");
    *end = 0;
    char *name = trim_value(header + 1);
    size_t kind_length = strlen(parser->kind);
    bool has_kind =
        strncmp(name, parser->kind, kind_length) == 0 && isblank((unsigned char)name[kind_length]);
    /* The credentials file, and the config file's default profile, omit the word "profile". */
    parser->is_selected =
        (has_kind || strcmp(parser->kind, "profile") == 0) &&
        strcmp(has_kind ? trim_value(name + kind_length) : name, parser->name) == 0;
    parser->has_section = true;
    *parser->parent_key = 0;
    if (parser->is_selected && !*parser->settings)
        HR_NEED(*parser->settings = json_object(), err);
    return HR_OK;
}

static hr_status parse_setting(section_parser *parser, char *line, size_t indent, hr_error *err)
{
    char *separator = strpbrk(line, "=:");
    if (!separator)
        return hr_fail(err, HR_ERR_CONFIG, "expected \"key = value\"");
    *separator = 0;
    char *key = trim_value(line), *value = trim_value(separator + 1), dotted_key[128];
    for (char *c = key; *c; c++)
        *c |= *c >= 'A' && *c <= 'Z' ? 32 : 0;
    if (indent <= parser->parent_indent || !*parser->parent_key) {
        snprintf(parser->parent_key, sizeof parser->parent_key, "%s", *value ? "" : key);
        parser->parent_indent = indent;
    } else {
        snprintf(dotted_key, sizeof dotted_key, "%s.%.60s", parser->parent_key, key);
        key = dotted_key;
    }
    if (*value)
        HR_NEED(json_object_set_new_nocheck(*parser->settings, key, json_string_nocheck(value)) ==
                    0,
                err);
    return HR_OK;
}

static hr_status parse_line(section_parser *parser, char *line, hr_error *err)
{
    line += starts_with(line, UTF8_BOM) ? strlen(UTF8_BOM) : 0;
    remove_comment(line);
    size_t indent = strspn(line, " \t\r\n");
    line += indent;
    if (*line == '[')
        return parse_section_header(parser, line, err);
    if (*line && !parser->has_section)
        return hr_fail(err, HR_ERR_CONFIG,
                       "expected a section header such as [default], in a file saved as UTF-8");
    return *line && parser->is_selected ? parse_setting(parser, line, indent, err) : HR_OK;
}

static hr_status parse_file(section_parser *parser, FILE *file, const char *path, hr_error *err)
{
    char line[MAX_LINE_SIZE];
    for (int line_number = 1; fgets(line, sizeof line, file); line_number++) {
        bool is_complete = feof(file) || strchr(line, '\n');
        const char *carriage_return = strchr(line, '\r');
        if (!is_complete || (carriage_return && carriage_return[strspn(carriage_return, "\r\n")]))
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s, line %d: expected UTF-8 text in lines of under %zu bytes that end "
                           "with LF or CRLF",
                           path, line_number, MAX_LINE_SIZE);
        HR_TRY(parse_line(parser, line, err), err, "%s, line %d", path, line_number);
    }
    return ferror(file) ? hr_fail(err, HR_ERR_IO, "%s: %s", path, strerror(errno)) : HR_OK;
}

/* Reads the file that `path_variable` names, or else `default_path`. It need not exist. */
static hr_status load_section(const char *path_variable, const char *default_path,
                              section_parser parser, hr_error *err)
{
    const char *configured_path = GET_ENV(path_variable);
    char *path = expand_home_directory(configured_path ? configured_path : default_path);
    HR_NEED(path, err);
    FILE *file = fopen(path, "re");
    hr_status status = HR_OK;
    if (file) {
        status = parse_file(&parser, file, path, err);
        fclose(file);
    } else if (configured_path && errno != ENOENT) {
        status = hr_fail(err, HR_ERR_IO, "%s=%s: %s", path_variable, path, strerror(errno));
    }
    free(path);
    return status;
}

hr_status load_aws_profile(const char *name, bool include_credentials, json_t **profile,
                           hr_error *err)
{
    *profile = nullptr;
    section_parser parser = {"profile", name, profile};
    HR_PASS(load_section("AWS_CONFIG_FILE", "~/.aws/config", parser, err));
    /* A new reference, since the section that it names may replace it. */
    json_auto_t *services = json_incref(json_object_get(*profile, "services"));
    if (services)
        HR_PASS(load_section("AWS_CONFIG_FILE", "~/.aws/config",
                             (section_parser){"services", json_string_value(services), profile},
                             err));
    return include_credentials
               ? load_section("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", parser, err)
               : HR_OK;
}
