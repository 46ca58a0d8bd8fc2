/* Parses a command line into the two configs that hr_command_run takes. */
#pragma once

#include "catalog.h"

/* Applies only the --plugins flags. They come first, since plugins define commands. */
hr_status arguments_load_plugins(char **args, hr_config *config, hr_error *err);

/* Returns a new list of the flags of `command`. Each is a parameter as in the catalog, with the
 * flag in "name" ("--batch-size"), the parameter's name in "key", and the boolean "setting". */
json_t *arguments_list_flags(json_t *catalog, json_t *command);

/* Parses `args`, the null-terminated arguments after the command's name. Settings go to `config`,
 * and the command's parameters to `arguments`. */
hr_status arguments_parse(char **args, json_t *catalog, json_t *command, hr_config *config,
                          hr_config *arguments, hr_error *err);
