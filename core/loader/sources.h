/* Opening the sources of a config, and counting their samples. */
#pragma once

#include "source/source.h"

/* Reads no data but what the pipelines look at. Start from all zeros, and close them after a
 * failure too. `mode` is for a config that gives none; -1 requires one. */
hr_status sources_open(sources *all, const hr_config *config, hr_choice mode, hr_error *err);
/* The same, with all files indexed. */
hr_status sources_open_indexed(sources *all, const hr_config *config, hr_choice mode,
                               hr_error *err);
void sources_close(sources *all);

hr_status source_open_files(source *s, hr_error *err);
/* Completes the count of its samples. */
hr_status source_count(source *s, hr_error *err);
