/* Helpers for paths and URLs. */
#pragma once

#include <headrace/shard_sets.h>

#include <limits.h>

static inline const char *get_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline bool is_url(const char *path)
{
    return strstr(path, "://");
}

/* For qsort and bsearch on an array of strings. */
static inline int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Returns nullptr if memory runs out. */
static inline const char *copy_string(hr_file_access *access, const char *text)
{
    char *copy = access->alloc(access, strlen(text) + 1);
    return copy ? strcpy(copy, text) : nullptr;
}
