/* The catalog is the result of hr_list: lists of named entries, such as "commands" and "settings".
 */
#pragma once

#include "results.h"

hr_status catalog_load(const hr_config *config, json_t **catalog, hr_error *err);

/* Returns the entry of `list` with this name, which may be qualified as "plugin.name"; or null. */
json_t *catalog_find(json_t *list, const char *name);

/* Appends the name in `list` that is nearest to `word`. Returns false if none is near. */
bool catalog_suggest(json_t *list, const char *word, hr_error *err);

/* The name of the plugin that defines the CLI's commands. The registry treats it as built-in. */
#define CLI_PLUGIN_NAME "cli"

static inline bool is_cli_command(json_t *command)
{
    return strcmp(get_string(command, "plugin"), CLI_PLUGIN_NAME) == 0;
}

static inline bool get_bool(json_t *entry, const char *flag)
{
    return json_is_true(json_object_get(entry, flag));
}

static inline bool param_has_type(json_t *param, const char *type)
{
    return strcmp(get_string(param, "type"), type) == 0;
}
