/* Loading a shard's index from the cache, or having its container build it. */
#pragma once

#include "dataset/shard.h"

/* [any worker] Indexes the shard unless that is done, and checks its declared record count. */
hr_status index_shard(shard *s, worker *w, hr_error *err);
