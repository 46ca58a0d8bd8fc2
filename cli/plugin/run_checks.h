/* The checks that run a loader, which itself compares outputs with their declarations. On valid
 * input, all runs must give the same bytes. On malformed input, a failure must have a message. */
#pragma once

#include "check_context.h"

[[nodiscard]] hr_status check_stage(check_context *context, const char *name, bool is_malformed,
                                    hr_error *err);
[[nodiscard]] hr_status check_pipeline(check_context *context, const char *name, bool is_malformed,
                                       hr_error *err);
[[nodiscard]] hr_status check_config(check_context *context, const char *path, hr_error *err);
/* Runs a config on corrupted copies of its records' fields. */
[[nodiscard]] hr_status check_mutated_config(check_context *context, const char *path,
                                             hr_error *err);
