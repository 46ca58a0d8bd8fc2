/* Shell patterns, matched against local files and against objects in a store. */
#pragma once

#include "io/file.h"
#include "io/path.h"

#define GLOB_WILDCARDS "*?[\\"

/* Returns the paths that match `pattern`, sorted; there may be none. `**` matches any number of
 * directories. With `s` nullptr, no URL matches. */
hr_status glob_find_paths(storage *s, arena *a, const char *pattern, hr_texts *paths,
                          hr_error *err);
/* Returns the length of the longest leading part of `pattern` that exists as a local path. That
 * part is matched literally, so that directories may have brackets in their names. */
size_t glob_get_literal_length(const char *pattern);
/* Returns the files, at any depth, among about the first `max_entries` entries of `directory`,
 * which ends in "/". */
hr_status list_first_files(storage *s, arena *a, const char *directory, size_t max_entries,
                           name_list *files, hr_error *err);
bool is_local_directory(const char *path);
