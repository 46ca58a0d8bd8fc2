/* Synthetic parameters, records and fields, for checking a plugin without data. */
#pragma once

#include "check_context.h"

constexpr int SYNTHETIC_RECORD_COUNT = 48;

/* Sets `key` to `value`, and takes the reference to `value`. */
[[nodiscard]] hr_status config_set_json(hr_config *config, const char *key, json_t *value,
                                        hr_error *err);

/* Returns a new map with a value for each required parameter of the catalog entry `entry`. */
json_t *make_synthetic_params(json_t *entry);
/* Writes records that match `features`, as hr_describe gives them. If `is_malformed`, one feature
 * of each record holds extreme values. */
[[nodiscard]] hr_status write_synthetic_records(const char *path, json_t *features,
                                                bool is_malformed, hr_error *err);
/* Has the host bind `stage`, with synthetic values for the required parameters of `entry`. */
[[nodiscard]] hr_status try_binding(const check_context *context, hr_stage stage, json_t *entry,
                                    hr_error *err);
/* Infers inputs that `stage` accepts, and adds to `config` a plugin whose stage "synthetic_input"
 * supplies them. Returns HR_ERR_CONFIG if `stage` accepts none. */
[[nodiscard]] hr_status add_synthetic_inputs(const check_context *context, const hr_stage *stage,
                                             json_t *entry, bool is_malformed, hr_config *config,
                                             hr_error *err);
