/* The checks that process no sample. A failed check returns its cause in `err`. */
#pragma once

#include "check_context.h"

[[nodiscard]] hr_status check_symbols(check_context *context, hr_error *err);
[[nodiscard]] hr_status check_declarations(check_context *context, hr_error *err);
