/* The CLI's commands. They are declared, validated and dispatched like any plugin's. */
#pragma once

#include <headrace/plugin.h>

extern const hr_command run_command, bench_command, list_command, describe_command, index_command,
    verify_command, plugin_new_command, plugin_check_command, plugin_sdk_command;

/* Returns whether `config` defines how to make samples, and not only `files`. */
static inline bool has_pipeline(const hr_config *config)
{
    return hr_config_has(config, "pipeline") || hr_config_has(config, "features") ||
           hr_config_has(config, "stages") || hr_config_has(config, "mix");
}
