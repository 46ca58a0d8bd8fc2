/* `mix_unit: sample`: the source of each position in an endless sequence of mixed samples.
 *
 * Saved states depend on this arithmetic. */
#pragma once

#include "source/source.h"

/* Returns whether a batch takes its rows from several sources. */
bool mixes_samples(const sources *all);

/* Checks that the sources' samples can share a batch, and sets their `mix_fraction` and
 * `mix_slots`. */
hr_status mixer_prepare(sources *all, hr_error *err);

size_t mixer_get_source(const sources *all, int64_t position);
/* Adds to each source's count `factor` times the number of its positions below `end`. */
void mixer_count_positions(const sources *all, int64_t end, int64_t factor, int64_t *counts);
