#include "help.h"

#include "arguments.h"

#include <ctype.h>

constexpr int TEXT_COLUMN = 30;
constexpr int LINE_WIDTH = 100;

/* Prints `text` starting at `column`, and indents wrapped lines to `margin`. */
static void print_wrapped(FILE *out, const char *text, int column, int margin)
{
    for (text += strspn(text, " \n"); *text; text += strspn(text, " \n")) {
        int length = (int)strcspn(text, " \n");
        if (column > margin && column + 1 + length > LINE_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", column > margin ? 1 : margin - column, "", length, text);
        text += length;
    }
    fputc('\n', out);
}

void help_print_row(FILE *out, int indent, const char *term, const char *text)
{
    int column = fprintf(out, "%*s%s", indent, "", term);
    if (column > TEXT_COLUMN - 2 && *text) {
        fputc('\n', out);
        column = 0;
    }
    print_wrapped(out, text, column, TEXT_COLUMN);
}

static void print_choices(FILE *out, json_t *choices)
{
    fputs(" One of:", out);
    size_t i;
    json_t *choice;
    json_array_foreach (choices, i, choice)
        fprintf(out, " %s%c", json_string_value(choice),
                i + 1 < json_array_size(choices) ? ',' : '.');
}

static void print_param_row(FILE *out, int indent, const char *term, json_t *param)
{
    char text[2048] = "";
    FILE *stream = fmemopen(text, sizeof text - 1, "w");
    if (!stream)
        return;
    fputs(get_string(param, "help"), stream);
    if (json_object_get(param, "choices"))
        print_choices(stream, json_object_get(param, "choices"));
    json_t *min = json_object_get(param, "min"), *max = json_object_get(param, "max");
    if (min && max)
        fprintf(stream, " From %.15g to %.15g.", json_number_value(min), json_number_value(max));
    else if (min || max)
        fprintf(stream, " At %s %.15g.", min ? "least" : "most",
                json_number_value(min ? min : max));
    if (get_bool(param, "required"))
        fputs(" Required.", stream);
    else if (*get_string(param, "default"))
        fprintf(stream, " Default: %s.", get_string(param, "default"));
    fclose(stream);
    help_print_row(out, indent, term, text);
}

void help_print_params(FILE *out, json_t *params, int indent)
{
    size_t i;
    json_t *param;
    json_array_foreach (params, i, param) {
        char term[128];
        snprintf(term, sizeof term, "%s (%s)", get_string(param, "name"),
                 get_string(param, "type"));
        print_param_row(out, indent, term, param);
        const char *choice;
        json_t *preset;
        json_object_foreach (json_object_get(param, "presets"), choice, preset)
            help_print_row(out, indent + 2, choice, json_string_value(preset));
        help_print_params(out, json_object_get(param, "members"), indent + 2);
    }
}

typedef struct term {
    char text[128];
} term;

/* Returns "-o, --out TEXT", or "FILES..." for a positional parameter. */
static term format_flag_usage(json_t *flag)
{
    term usage;
    const char *name = get_string(flag, "name");
    bool positional = get_bool(flag, "positional"), is_switch = param_has_type(flag, "bool");
    int value_offset = snprintf(usage.text, sizeof usage.text / 2, "%s%.40s%s",
                                !positional && strcmp(name, "--out") == 0 ? "-o, " : "",
                                positional ? "" : name, positional || is_switch ? "" : " ");
    const char *value = positional  ? get_string(flag, "key")
                        : is_switch ? ""
                                    : get_string(flag, "type");
    snprintf(usage.text + value_offset, sizeof usage.text / 2, "%.40s%s", value,
             positional && param_has_type(flag, "texts") ? "..." : "");
    for (char *c = usage.text + value_offset; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return usage;
}

static void print_flags(FILE *out, json_t *flags, bool settings)
{
    size_t i;
    json_t *flag;
    json_array_foreach (flags, i, flag)
        if (get_bool(flag, "setting") == settings)
            print_param_row(out, 2, format_flag_usage(flag).text, flag);
}

static void print_command(FILE *out, json_t *help)
{
    json_t *flags = json_object_get(help, "flags"), *flag;
    bool takes_pipeline = get_bool(help, "takes_pipeline");
    fprintf(out, "Usage: headrace %s%s", get_string(help, "name"),
            takes_pipeline ? " [PIPELINE | CONFIG]" : "");
    size_t i;
    json_array_foreach (flags, i, flag)
        if (get_bool(flag, "positional"))
            fprintf(out, get_bool(flag, "required") ? " %s" : " [%s]",
                    format_flag_usage(flag).text);
    fprintf(out, " [FLAG...]%s\n\n", takes_pipeline ? " [NAME=VALUE...]" : "");
    print_wrapped(out, get_string(help, "help"), 0, 0);
    if (takes_pipeline)
        fputs("NAME=VALUE sets a parameter; `headrace describe PIPELINE` lists them.\n", out);

    fputc('\n', out);
    print_flags(out, flags, false);
    help_print_row(out, 2, "--json", "Prints the result as JSON.");
    help_print_row(out, 2, "-h, --help", "Shows this help.");
    fputs("\nSettings:\n", out);
    print_flags(out, flags, true);
}

hr_status help_show_command(json_t *catalog, json_t *command, hr_error *err)
{
    return result_show(json_pack("{ss ss sb so}", "name", get_string(command, "name"), "help",
                                 get_string(command, "help"), "takes_pipeline",
                                 get_bool(command, "takes_pipeline"), "flags",
                                 arguments_list_flags(catalog, command)),
                       print_command, err);
}

static void print_command_rows(FILE *out, json_t *commands, const char *group, bool is_cli)
{
    size_t i;
    json_t *command;
    json_array_foreach (commands, i, command)
        if (strncmp(get_string(command, "name"), group, strlen(group)) == 0 &&
            is_cli_command(command) == is_cli)
            help_print_row(out, 2, get_string(command, "name"), get_string(command, "help"));
}

static void print_commands(FILE *out, json_t *help)
{
    const char *group = get_string(help, "group");
    if (!*group)
        fputs("headrace feeds training loops from record files.\n\n", out);
    fputs("Usage: headrace COMMAND [ARGUMENT...]\n\n", out);
    print_command_rows(out, json_object_get(help, "commands"), group, true);
    print_command_rows(out, json_object_get(help, "commands"), group, false);
    fputs("\n`headrace COMMAND --help` shows details; `headrace --version` lists the plugins.\n",
          out);
}

hr_status help_show_commands(json_t *catalog, const char *group, hr_error *err)
{
    return result_show(
        json_pack("{ss sO}", "group", group, "commands", json_object_get(catalog, "commands")),
        print_commands, err);
}

static void print_version(FILE *out, json_t *catalog)
{
    fprintf(out, "headrace %s (plugin ABI %s)\n", get_string(catalog, "version"),
            get_string(catalog, "abi"));
    size_t i;
    json_t *plugin;
    json_array_foreach (json_object_get(catalog, "plugins"), i, plugin)
        if (*get_string(plugin, "file") == '/') /* the others are parts of the program */
            fprintf(out, "  %s %s%s%s\n", get_string(plugin, "name"), get_string(plugin, "version"),
                    *get_string(plugin, "details") ? ": " : "", get_string(plugin, "details"));
}

hr_status help_show_version(json_t *catalog, hr_error *err)
{
    return result_show(json_pack("{sO sO sO}", "version", json_object_get(catalog, "version"),
                                 "abi", json_object_get(catalog, "abi"), "plugins",
                                 json_object_get(catalog, "plugins")),
                       print_version, err);
}
