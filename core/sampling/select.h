/* Applying a source's sampling settings and filters to its samples. */
#pragma once

#include "source/source.h"

/* Checks the fields that the settings name. It reads no data. */
hr_status check_key_fields(source *s, hr_error *err);
/* Returns whether select_samples may have any effect. */
bool may_select_samples(const source *s);
/* Fills the source's selection. Its samples must have been counted. */
hr_status select_samples(source *s, int64_t batch_size, hr_error *err);
