/* Paths and URLs as strings, and lists of them. */
#pragma once

#include "base/arena.h"

#include <headrace/params.h>

typedef LIST(const char *) name_list;

/* Fails with HR_ERR_MEMORY if `name` is nullptr, so that it can be the result of an allocation. */
hr_status name_list_append(arena *a, name_list *names, const char *name, hr_error *err);
/* Sorts `names` in place, and removes duplicates. */
hr_texts name_list_sort(name_list names);

/* Returns what follows the last slash of `path`. */
static inline const char *get_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Whether `name` denotes a directory in a segment or a listing. */
static inline bool has_trailing_slash(const char *name)
{
    return !*get_base_name(name);
}

/* Returns `path` if it is absolute or a URL, and otherwise resolves it in `directory`, which ends
 * in "/", with no regard to symbolic links. Returns nullptr if memory runs out. */
const char *join_path(arena *a, const char *directory, const char *path);
/* Makes a local path absolute. Unlike realpath, it keeps a last component that is a link. */
hr_status get_absolute_path(arena *a, const char *path, const char **absolute, hr_error *err);
