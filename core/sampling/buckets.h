/* Dividing the selected samples into buckets. */
#pragma once

#include "sampling/keys.h"

/* Sorts the source's selection, which has one bucket, by the last column of `keys`. */
hr_status assign_buckets(source *s, key_table *keys, int64_t batch_size, hr_error *err);
