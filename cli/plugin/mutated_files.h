/* Runs a plugin's containers on corrupted copies of a real file. */
#pragma once

#include "check_context.h"

/* Does nothing unless one of the plugin's containers recognises the first local file of the
 * config. */
[[nodiscard]] hr_status check_mutated_files(check_context *context, hr_error *err);
