/* A loader's saved state: its cursor, and what gives the positions their meaning. */
#pragma once

#include "order/cursor.h"
#include "order/sampler.h"

/* `samplers` has one for each source. */
json_t *state_save(const cursor *c, const sampler *samplers);
/* Call cursor_settle next, as the step size may have grown. A state that is rejected leaves `c`
 * undefined, and the samplers unchanged. */
hr_status state_restore(cursor *c, sampler *samplers, const char *text, hr_error *err);
