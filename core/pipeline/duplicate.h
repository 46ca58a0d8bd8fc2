/* The stage "duplicate", which marks where the loader copies a sample. */
#pragma once

#include <headrace/plugin.h>

extern const hr_stage duplicate_stage;

/* Returns the parameter `copies`, or 0 if `stage` is another stage. */
int64_t get_copy_count(const hr_stage *stage, const void *self);
