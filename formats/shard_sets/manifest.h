/* Reads the manifests that writers save beside their shards. docs/files.md has the format.
 *
 * A manifest can outlive the shards that it describes, since other tools rewrite them without
 * knowing of it. It is therefore applied only to shards that it still identifies. */
#pragma once

#include <headrace/shard_sets.h>

/* Sets counts[i] to the record count that a manifest gives for the file of segments[i], if that
 * file is empty or a proper prefix of the one that was written; else to -1. */
hr_status manifest_get_record_counts(hr_file_access *access, const hr_segment *segments,
                                     size_t segment_count, int64_t *counts, hr_error *err);
/* Implements hr_shard_sets.get_metadata. */
hr_status manifest_get_metadata(hr_file_access *access, const hr_segment *segments,
                                size_t segment_count, const char *key, hr_texts *values,
                                hr_error *err);
