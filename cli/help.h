/* Help text, generated from the catalog. */
#pragma once

#include "catalog.h"

/* Shows the commands whose first word is `group`, or all commands if it is "". */
hr_status help_show_commands(json_t *catalog, const char *group, hr_error *err);
hr_status help_show_command(json_t *catalog, json_t *command, hr_error *err);
hr_status help_show_version(json_t *catalog, hr_error *err);

/* Prints `term`, and `text` wrapped in a second column. */
void help_print_row(FILE *out, int indent, const char *term, const char *text);
/* Prints a row for each parameter, with its type, range and default. */
void help_print_params(FILE *out, json_t *params, int indent);
