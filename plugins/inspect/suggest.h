#pragma once

#include "schema.h"

/* Returns a config that reads all the records from which `schema` was inferred, or nullptr. It logs
 * the keys that it omits. */
json_t *suggest_config(const inferred_schema *schema, hr_texts files, hr_call *call);
