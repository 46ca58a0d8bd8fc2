/* One record's metadata, which the ABI calls a note. It is in a cache entry if `headrace index` has
 * built one, whose table has the end of each record's data, and otherwise in a metadata_cache. The
 * data starts with a checksum of the rest and of the record. Any thread may call these functions.
 */
#pragma once

#include "dataset/cache.h"
#include "pipeline/metadata_cache.h"

#include <headrace/stage.h>

hr_status encode_metadata(hr_bytes metadata, uint32_t record_checksum, byte_buffer *out,
                          hr_error *err);
/* Returns the metadata in the worker's memory. It is empty if absent, damaged or slow to read. */
hr_bytes read_metadata(cache_entry *entry, int64_t record, uint32_t record_checksum, hr_worker *w);
/* Asks the kernel to start reading it. */
void prefetch_metadata(const cache_entry *entry, int64_t record);

/* As read_metadata, by the record's number in the dataset. If the metadata is absent and `cache`
 * can store it, this sets `writer`, in the worker's memory. */
hr_bytes read_cached_metadata(metadata_cache *cache, int64_t record, uint32_t record_checksum,
                              hr_worker *w, hr_note_writer **writer);
