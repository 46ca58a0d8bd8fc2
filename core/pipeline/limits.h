/* The setting `limits`, which reaches the parameters flagged HR_LIMIT of stages and commands. */
#pragma once

#include "pipeline/context.h"

/* Rejects a name that no plugin has a limit of, and a value that its parameter does not allow. */
hr_status limits_check(context *c, hr_error *err);
/* As registry_instantiate, with the limits that `params` leaves out taken from the setting. */
hr_status limits_instantiate(context *c, const registry_entry *o, const hr_node *params,
                             void **self, hr_error *err);
