/* Config trees. Nodes are immutable, so trees may share subtrees. */
#pragma once

#include "base/arena.h"

#include <headrace/params.h>

/* Returns the value of `key`, or nullptr if `map` is nullptr, lacks it, or has a YAML null. */
const hr_node *node_get(const hr_node *map, const char *key);
/* Maps merge key by key; any other node in `overrides` replaces the one in `base`. Either may be
 * null. */
hr_status node_merge(arena *a, const hr_node *base, const hr_node *overrides,
                     const hr_node **merged, hr_error *err);
hr_status node_copy(arena *a, const hr_node *node, hr_node *copy, hr_error *err);

/* Prefixes the message with the node's file and line, if it has them. */
void node_locate(const hr_node *node, hr_error *err);

#define node_fail(node, err, ...)                                                                  \
    (hr_error_set(err, __VA_ARGS__), node_locate(node, err), (hr_status)HR_ERR_CONFIG)

/* Parses one YAML document; an empty one is a null. `origin`, which may be null, is not copied. */
hr_status node_parse(arena *a, const char *yaml, size_t size, const char *origin,
                     const hr_node **root, hr_error *err);
/* Parses the file at `path`, which must hold a map of settings. */
hr_status node_load(arena *a, const char *path, const hr_node **root, hr_error *err);
