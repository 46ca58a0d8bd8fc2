/* The service `shard_sets/1`, which is linked into the library. */
#pragma once

#include <headrace/plugin.h>

extern const hr_plugin shard_sets_plugin;
