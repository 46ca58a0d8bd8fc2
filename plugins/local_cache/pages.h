/* Reading the ranges of objects through their cached pages. */
#pragma once

#include "space.h"

#include <headrace/local_cache.h>

#include <stdatomic.h>

typedef struct page_cache {
    cache_space space;
    atomic_bool is_full; /* nothing more is stored */
} page_cache;

/* Implements hr_local_cache.read for a page_cache. */
hr_status read_through_cache(void *state, const hr_storage *backend, hr_errand *call,
                             const hr_object_range *ranges, size_t count, hr_error *err);
