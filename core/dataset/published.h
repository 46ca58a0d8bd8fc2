/* Cache entries that one machine builds for all others, as objects under a URL. */
#pragma once

#include "dataset/cache.h"

/* [any worker] As cache_load_or_begin, but a published entry is imported if there is one. */
hr_status published_load_or_begin(cache_entry *entry, worker *w, bool *is_loaded, hr_error *err);

/* These take entries of one location, and do nothing unless that has a URL. */

/* Loads those of `entries` that are cached or published, concurrently. */
hr_status published_load_all(cache_entry *const *entries, size_t count, hr_error *err);
/* Publishes finished entries, concurrently. */
hr_status publish_all(cache_entry *const *entries, size_t count, hr_error *err);
