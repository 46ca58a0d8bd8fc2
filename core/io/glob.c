/* The C library's glob supports neither URLs nor `**`, and frees a name twice when memory runs
 * out. */
#include "io/glob.h"

#include "base/system.h"
#include "base/text.h"
#include "io/braces.h"
#include "io/directory.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct glob_search {
    remote *remote; /* nullptr for local files */
    arena *arena;
    name_list matches;
} glob_search;

/* Escapes the special characters in the first `length` bytes of `text`. */
static char *escape_prefix(arena *a, const char *text, size_t length)
{
    char *escaped = arena_alloc_zeroed(a, 2, strlen(text) + 1), *at = escaped;
    for (size_t i = 0; escaped && text[i]; i++) {
        if (i < length && strchr(GLOB_WILDCARDS "]{}", text[i]))
            *at++ = '\\';
        *at++ = text[i];
    }
    return escaped;
}

/* A last component that starts with two stars, such as `**` or `**.tar`, matches at any depth.
 * Splits it into a recursive component and an ordinary one. */
static const char *normalize_recursion(arena *a, const char *pattern, size_t literal_length)
{
    const char *base = get_base_name(pattern);
    if (strncmp(base, "**", 2) != 0 || base < pattern + literal_length)
        return pattern;
    return arena_format(a, "%.*s**/%s", (int)(base - pattern), pattern, base + 1);
}

/* ---- Local files ---- */

bool is_local_directory(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

size_t glob_get_literal_length(const char *pattern)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", pattern);
    for (char *slash; access(path, F_OK) != 0; *slash = 0)
        if (!(slash = strrchr(path, '/')))
            return 0;
    return strlen(path);
}

typedef struct ancestor {
    const struct ancestor *parent;
    struct stat info;
} ancestor;

static hr_status match_local(glob_search *search, const char *prefix, const char *pattern,
                             hr_error *err);

/* Matches `pattern` in `directory` and in all directories below it. Follows links, except those to
 * an ancestor. */
static hr_status match_recursively(glob_search *search, const char *directory, const char *pattern,
                                   const ancestor *parent, hr_error *err)
{
    ancestor current = {parent};
    if (stat(*directory ? directory : ".", &current.info) != 0)
        return ignore_absence(directory, err);
    for (; parent; parent = parent->parent)
        if (parent->info.st_dev == current.info.st_dev &&
            parent->info.st_ino == current.info.st_ino)
            return HR_OK;
    HR_PASS(match_local(search, directory, pattern, err));
    name_list names = {};
    HR_PASS(read_local_directory(search->arena, directory, "*", SIZE_MAX, &names, err));
    for (size_t i = 0; i < names.count; i++) {
        if (!has_trailing_slash(names.items[i]))
            continue;
        const char *subdirectory = arena_format(search->arena, "%s%s", directory, names.items[i]);
        HR_NEED(subdirectory, err);
        HR_PASS(match_recursively(search, subdirectory, pattern, &current, err));
    }
    return HR_OK;
}

/* Matches the literal `prefix` followed by `pattern`. */
static hr_status match_local(glob_search *search, const char *prefix, const char *pattern,
                             hr_error *err)
{
    arena *a = search->arena;
    size_t literal_length = strcspn(pattern, GLOB_WILDCARDS);
    bool is_literal = !pattern[literal_length];
    while (!is_literal && literal_length > 0 && pattern[literal_length - 1] != '/')
        literal_length--;
    HR_NEED(prefix = arena_format(a, "%s%.*s", prefix, (int)literal_length, pattern), err);
    if (is_literal)
        return lstat(prefix, &(struct stat){}) == 0
                   ? name_list_append(a, &search->matches, prefix, err)
                   : ignore_absence(prefix, err);
    pattern += literal_length;
    if (strncmp(pattern, "**/", 3) == 0)
        return match_recursively(search, prefix, pattern + 3, nullptr, err);

    const char *rest = strchrnul(pattern, '/');
    const char *component = arena_strndup(a, pattern, (size_t)(rest - pattern));
    HR_NEED(component, err);
    name_list names = {};
    HR_PASS(read_local_directory(a, prefix, component, SIZE_MAX, &names, err));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *path = arena_format(a, "%s%.*s", prefix, (int)strcspn(name, "/"), name);
        HR_NEED(path, err);
        HR_PASS(*rest ? match_local(search, path, rest, err)
                      : name_list_append(a, &search->matches, path, err));
    }
    return HR_OK;
}

/* ---- Objects ---- */

/* The counterpart of glob_get_literal_length, for the names that were listed for `pattern`. */
static size_t get_listed_literal_length(const char *pattern, name_list listed)
{
    size_t max_length = 0;
    for (size_t i = 0; i < listed.count; i++) {
        const char *name = listed.items[i];
        for (size_t k = 0; k == 0 || (name[k - 1] && name[k - 1] == pattern[k - 1]); k++)
            if (k > max_length && strchr("/", name[k]) && strchr("/", pattern[k]))
                max_length = k;
    }
    return max_length;
}

/* Without the permission to list, S3 denies access to an object that does not exist. A denial is
 * read that way in a directory in which other objects were found. */
static hr_status match_literal_url(glob_search *search, const char *url, hr_error *err)
{
    remote_object *found = nullptr;
    hr_status status = remote_find(search->remote, search->arena, url, nullptr, &found, err);
    if (status != HR_OK)
        return found && found->object.denied && remote_is_known_directory(search->remote, url)
                   ? HR_OK
                   : status;
    return found->object.exists
               ? name_list_append(search->arena, &search->matches, found->object.name, err)
               : HR_OK;
}

/* fnmatch with recursive components. Modifies both strings, and restores them. */
static bool is_url_match(char *pattern, char *url)
{
    constexpr int flags = FNM_PATHNAME | FNM_PERIOD;
    if (strncmp(pattern, "**/", 3) == 0) {
        char *slash = strchr(url, '/');
        return is_url_match(pattern + 3, url) ||
               (slash && *url != '.' && is_url_match(pattern, slash + 1));
    }
    if (!strstr(pattern, "/**/"))
        return fnmatch(pattern, url, flags) == 0;
    char *pattern_slash = strchr(pattern, '/'), *url_slash = strchr(url, '/');
    if (!url_slash)
        return false;
    *pattern_slash = *url_slash = 0;
    bool is_match = fnmatch(pattern, url, flags) == 0;
    *pattern_slash = *url_slash = '/';
    return is_match && is_url_match(pattern_slash + 1, url_slash + 1);
}

/* Uses one listing for a pattern of any depth: a request for each directory would be far slower. */
static hr_status match_urls(glob_search *search, const char *pattern, hr_error *err)
{
    bool can_list;
    HR_PASS(remote_can_list(search->remote, pattern, &can_list, err));
    size_t prefix_length = strcspn(pattern, can_list ? GLOB_WILDCARDS : "*");
    if (!pattern[prefix_length])
        return match_literal_url(search, pattern, err);
    const char *host = pattern + url_scheme_length(pattern) + 3;
    if (host + strcspn(host, "/") > pattern + prefix_length)
        return hr_fail(err, HR_ERR_CONFIG, "%s: a bucket's or a host's name is no pattern",
                       pattern);
    name_list listed = {};
    const char *prefix = arena_strndup(search->arena, pattern, prefix_length);
    HR_NEED(prefix, err);
    HR_PASS(remote_list(search->remote, search->arena, prefix, strchr(pattern + prefix_length, '/'),
                        SIZE_MAX, &listed, err));
    char *escaped =
        escape_prefix(search->arena, pattern, get_listed_literal_length(pattern, listed));
    HR_NEED(escaped, err);
    /* A directory exists only as a prefix of object names, so each prefix is tried too. */
    for (size_t i = 0; i < listed.count; i++)
        for (char *name = (char *)listed.items[i], *end = name + strlen(name);
             end && end >= name + prefix_length; end = strrchr(name, '/')) {
            *end = 0;
            if (!text_ends_with(name, "/") && is_url_match(escaped, name)) {
                HR_PASS(name_list_append(search->arena, &search->matches, name, err));
                break;
            }
        }
    return HR_OK;
}

/* ---- Both ---- */

hr_status glob_find_paths(storage *s, arena *a, const char *pattern, hr_texts *paths, hr_error *err)
{
    glob_search search = {s && is_url(pattern) ? &s->remote : nullptr, a};
    size_t literal_length = search.remote ? 0 : glob_get_literal_length(pattern);
    const char *prefix = arena_strndup(a, pattern, literal_length);
    name_list alternatives = {};
    HR_NEED(prefix, err);
    HR_PASS(expand_braces(a, pattern, literal_length, &alternatives, err));
    for (size_t i = 0; i < alternatives.count; i++) {
        const char *alternative = normalize_recursion(a, alternatives.items[i], literal_length);
        HR_NEED(alternative, err);
        HR_PASS(search.remote ? match_urls(&search, alternative, err)
                              : match_local(&search, prefix, alternative + literal_length, err));
    }
    *paths = name_list_sort(search.matches);
    return HR_OK;
}

hr_status list_first_files(storage *s, arena *a, const char *directory, size_t max_entries,
                           name_list *files, hr_error *err)
{
    name_list entries = {}, queue = {};
    if (is_url(directory)) {
        HR_PASS(remote_list(&s->remote, a, directory, true, max_entries, &entries, err));
        for (size_t i = 0; i < entries.count; i++)
            if (!has_trailing_slash(entries.items[i]) &&
                !strstr(entries.items[i] + strlen(directory) - 1, "/."))
                HR_PASS(name_list_append(a, files, entries.items[i], err));
        return HR_OK;
    }
    HR_PASS(name_list_append(a, &queue, directory, err));
    for (size_t i = 0, k = 0; i < queue.count; i++) { /* breadth first */
        HR_PASS(read_local_directory(a, queue.items[i], "*", max_entries, &entries, err));
        for (; k < entries.count; k++) {
            file f;
            const char *path = arena_format(a, "%s%s", queue.items[i], entries.items[k]);
            HR_NEED(path, err);
            HR_PASS(file_find(&f, s, a, path, nullptr, err));
            if (f.exists || is_local_directory(path))
                HR_PASS(name_list_append(a, f.exists ? files : &queue, path, err));
        }
    }
    return HR_OK;
}
