/* The class names that Hugging Face `datasets` stores in the footer. */
#pragma once

#include "cursor.h"

/* Finds the names of the ClassLabel column `label`, or else of the only ClassLabel column. They are
 * `count` consecutive strings in memory from `worker`. JSON that is invalid has none. */
hr_status parse_class_names(hr_bytes json, hr_worker *worker, hr_bytes *names, uint64_t *count,
                            hr_error *err);
