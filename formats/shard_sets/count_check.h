/* Detects shards that have lost whole records, which leaves them valid in most formats. These
 * implement the last two members of hr_shard_sets. */
#pragma once

#include <headrace/shard_sets.h>

hr_status count_check_open(hr_file_access *access, const hr_segment *segments, size_t segment_count,
                           void **out, hr_error *err);
hr_status count_check_add(void *state, size_t segment_index, uint64_t file_size,
                          int64_t record_count, bool is_damaged, hr_error *err);
