/* What a file's name tells: that it is metadata, that it is a copy, or which split it holds. */
#pragma once

#include "paths.h"

/* Goes by the name, since going by content would silently skip a shard whose start is damaged. */
int32_t get_file_kind(const char *path);
/* Whether `name` contains a marker of a backup or a temporary file, such as ".bak" or " (1)". */
bool has_copy_marker(const char *name);
#define fail_copy(err, original, copy)                                                             \
    hr_fail(err, HR_ERR_IO,                                                                        \
            "files: both %s and %s match, and one is probably a copy of the other; remove the "    \
            "copy, or use a pattern that excludes it",                                             \
            original, copy)
/* Fails if the sorted `files` contain both a file and a marked or compressed copy of it. */
hr_status check_copies(hr_texts files, hr_error *err);
/* Fails if the names of the sorted `files` differ in a word such as "train" or "val". */
hr_status check_single_split(hr_texts files, hr_error *err);
