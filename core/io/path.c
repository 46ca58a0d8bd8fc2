#include "io/path.h"

#include "base/system.h"
#include "base/text.h"
#include "base/url.h"

#include <limits.h>
#include <stdlib.h>

hr_status name_list_append(arena *a, name_list *names, const char *name, hr_error *err)
{
    HR_NEED(name, err);
    LIST_PUSH(a, *names, name, err);
    return HR_OK;
}

hr_texts name_list_sort(name_list names)
{
    size_t unique_count = 0;
    if (names.count > 0)
        qsort((void *)names.items, names.count, sizeof *names.items, text_compare);
    for (size_t i = 0; i < names.count; i++)
        if (unique_count == 0 || strcmp(names.items[unique_count - 1], names.items[i]) != 0)
            names.items[unique_count++] = names.items[i];
    return (hr_texts){names.items, unique_count};
}

const char *join_path(arena *a, const char *directory, const char *path)
{
    if (*path == '/' || is_url(path))
        return path;
    char *joined = arena_alloc(a, strlen(directory) + strlen(path) + 1);
    if (!joined)
        return nullptr;
    char *end = stpcpy(joined, directory);
    const char *root = strchr(joined + (is_url(joined) ? url_scheme_length(joined) + 3 : 0), '/');
    while (*path) {
        size_t length = strcspn(path, "/"), step = length + (path[length] == '/');
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            while (end > root + 1 && (--end)[-1] != '/') {
            }
        } else if (length > 1 || (length == 1 && *path != '.')) {
            end = mempcpy(end, path, step);
        }
        path += step;
    }
    *end = 0;
    return joined;
}

hr_status get_absolute_path(arena *a, const char *path, const char **absolute, hr_error *err)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    if (strspn(path + start, ".") == end - start) /* "/", "." or ".." */
        start = end = strlen(path);
    char parent[PATH_MAX], resolved[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s.", (int)start, path);
    if (!realpath(parent, resolved))
        return fail_errno(err, path);
    HR_NEED(*absolute =
                arena_format(a, "%s%s%.*s%s", resolved, resolved[1] ? "/" : "", (int)(end - start),
                             path + start, end > start && path[end] ? "/" : ""),
            err);
    return HR_OK;
}
