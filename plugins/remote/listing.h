/* Paginated listings. */
#pragma once

#include <headrace/storage.h>

/* Implements hr_storage.list. */
[[nodiscard]] hr_status list_objects(hr_errand *call, const char *prefix, bool is_recursive,
                                     hr_error *err);
