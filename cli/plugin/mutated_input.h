/* A stage that corrupts the fields of real records before any other stage reads them. */
#pragma once

#include "check_context.h"

/* Makes that stage the first of `config`, which must name no mix. */
[[nodiscard]] hr_status add_mutation_stage(hr_config *config, hr_error *err);

/* Returns the number of samples that the stage has corrupted. */
int64_t get_mutation_count(void);

/* Points `bytes` to a copy that is truncated or has a few bytes overwritten. The copy lasts for the
 * next 255 calls. */
[[nodiscard]] hr_status mutate_bytes(hr_bytes *bytes, hr_rng *rng, hr_error *err);
