/* Listing one directory, local or in a store, and detecting later that it has changed. */
#pragma once

#include "io/file.h"

/* Appends the names in a local `directory` that match the shell `pattern`, until there are
 * `max_count`. `directory` is empty or ends in "/", as the names of its subdirectories do. If it
 * does not exist, it has no names. */
hr_status read_local_directory(arena *a, const char *directory, const char *pattern,
                               size_t max_count, name_list *names, hr_error *err);
/* Returns HR_OK if errno says that `path` does not exist. Any other failure, such as a denied
 * permission, may hide files and is therefore an error. */
hr_status ignore_absence(const char *path, hr_error *err);

/* Returns the sorted names in `directory`, which ends in "/" as the names of its subdirectories do,
 * and the directory's version. Hidden names are left out. A directory that does not exist, or that
 * a symbolic link makes its own ancestor, has no names. */
hr_status list_directory(storage *s, arena *a, const char *directory, worker *w, hr_texts *names,
                         uint64_t *version, hr_error *err);

/* [any worker] Returns a number that changes with a file's content or a directory's names. It is 0
 * if the path does not exist. */
hr_status get_path_version(storage *s, const char *path, worker *w, uint64_t *version,
                           hr_error *err);
