/* Finds plugin files, and loads them into a registry. */
#pragma once

#include "plugins/registry.h"

/* Loads the install directory, HEADRACE_PLUGIN_PATH, the plugins of `config`, and `files`. A plugin
 * in a directory that fails to load is listed in `broken`, since the config may not need it. */
[[nodiscard]] hr_status registry_open(registry *r, arena *a, const hr_config *config,
                                      hr_texts files, hr_error *err);
/* Adds the plugins of a subdirectory of the install directory, such as "remote" or "cuda", which
 * would slow every start if they were always loaded. */
[[nodiscard]] hr_status registry_load_subdirectory(registry *r, const char *name, hr_error *err);
/* [the thread that opens the loader] As registry_get_service, but an unknown id such as "video/1"
 * first loads the subdirectory "video" of each plugin directory. */
[[nodiscard]] hr_status registry_load_service(registry *r, const plugin *requester, const char *id,
                                              const void **table, hr_error *err);
