/* Parameter tables: filling a struct from a config, and converting a filled one to nodes or JSON.
 */
#pragma once

#include "config/node.h"

#include <jansson.h>

/* Returns entry `i`, zero-extended if the table was built against an older header. */
hr_param params_get(hr_params params, size_t i);
/* Returns the name of choice number `choice` and sets its `length`; returns null past the last. */
const char *param_get_choice(const hr_param *param, hr_choice choice, size_t *length);

/* Fills `self` from a map, which may be null, and checks it. `owner` starts each message, as in
 * "stage resize"; it is null for the top-level settings. */
hr_status params_fill(arena *a, hr_params params, const hr_node *given, void *self,
                      const char *owner, hr_error *err);
/* The two halves of params_fill. The second ignores keys that `params` does not declare. */
hr_status params_check_names(hr_params params, const hr_node *given, const char *owner,
                             hr_error *err);
hr_status params_fill_known(arena *a, hr_params params, const hr_node *given, void *self,
                            const char *owner, hr_error *err);
bool params_has_name(hr_params params, const char *name);

/* Returns the path in a text node, relative to its config file, or nullptr if memory runs out. */
const char *resolve_path(arena *a, const hr_node *node);

/* Converts `args` to a map. */
hr_status args_to_node(arena *a, const hr_arg *args, hr_node *map, hr_error *err);

/* Adds an argument to a JSON object, as json_with does. Secrets are masked. */
json_t *json_with_arg(json_t *object, const hr_arg *arg);
/* Returns the values in the filled struct `self`. */
json_t *params_describe_values(hr_params params, const void *self);
/* Returns the declarations, for help and documentation. */
json_t *params_describe_declarations(hr_params params);
