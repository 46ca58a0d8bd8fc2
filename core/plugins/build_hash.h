/* Identifying the build of a plugin, so that cached results do not outlive its code. */
#pragma once

#include <headrace/plugin.h>

/* Returns a hash of the shared object or program that defines `def`, or 0 if none does. */
uint64_t compute_build_hash(const hr_plugin *def);
