/* From the setting `files` to the record files that it selects. */
#pragma once

#include "dataset/shard.h"

#include <headrace/pipeline.h>

/* Expands paths, directories, globs, braces and name@N. The files are sorted, and each occurs once.
 * Fails if the selection omits or repeats records by accident. Unless
 * `allows_mixed_splits`, it also fails if one pattern matches files of several splits. */
hr_status list_record_files(const read_options *options, arena *a, hr_texts patterns,
                            bool allows_mixed_splits, hr_texts *files, hr_error *err);
/* The same, as one segment for each file. */
hr_status list_segments(const read_options *options, arena *a, hr_texts patterns,
                        bool allows_mixed_splits, hr_segment **segments, size_t *count,
                        hr_error *err);
