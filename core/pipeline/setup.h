/* Opening a context: reading the settings, and setting up the storage and the plugins. */
#pragma once

#include "pipeline/context.h"

/* Start from all zeros. Close it after a failure too. */
hr_status context_open(context *c, const hr_config *config, hr_error *err);
void context_close(context *c);
