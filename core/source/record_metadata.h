/* The cache entries that hold a source's record metadata: one for each stage and shard. */
#pragma once

#include "source/source.h"

/* Loads the entries that an earlier build_record_metadata stored. */
hr_status open_record_metadata(source *s, hr_error *err);
/* Builds the missing entries. The dataset must be indexed. */
hr_status build_record_metadata(source *s, hr_error *err);
void close_record_metadata(source *s);

void prefetch_record_metadata(const source *s, record_location location);
