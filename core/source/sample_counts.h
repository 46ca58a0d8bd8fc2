/* How many samples each record holds, where a stage divides records. */
#pragma once

#include "source/source.h"

/* Fills the source's first_samples, from the cache where it can. */
hr_status count_samples(source *s, hr_error *err);
/* Returns whether a filter before the dividing stage may decide differently in each epoch. */
bool has_varying_record_filter(const graph *g);
