/* Stacks values along a new first axis, without computing those that are deferred. */
#pragma once

#include <headrace/value.h>

/* `items` have one type and shape, and last as long as `result`. */
hr_status stack_values(const hr_value *items, int64_t count, hr_value *result, hr_worker *w,
                       hr_error *err);
