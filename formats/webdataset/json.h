/* The values of a JSON member as entries. */
#pragma once

#include <headrace/value.h>

/* Makes an entry `prefix/NAME` for each path of object keys, with all values at that path. The
 * results are in the worker's memory. */
hr_status list_json_entries(hr_bytes text, const char *prefix, hr_worker *worker,
                            hr_entry **entries, size_t *count, hr_error *err);
