#include "dataset/file_list.h"

#include "base/text.h"
#include "dataset/peek.h"
#include "dataset/probe.h"
#include "io/braces.h"
#include "io/file_access.h"
#include "io/glob.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* A subdirectory may hold millions of images, so only its first entries are examined. */
constexpr size_t MAX_SUBDIRECTORY_ENTRIES = 500;
constexpr size_t MAX_SUBDIRECTORY_PROBES = 16;

/* One of the user's patterns, or one expansion of its braces. */
typedef struct alternative {
    const char *pattern;
    size_t original_index;
    bool is_required;
} alternative;

typedef LIST(alternative) alternative_list;

typedef struct file_selection {
    const read_options *options;
    const hr_shard_sets *shard_sets;
    storage *storage;
    arena *arena;
    name_list files;
    LIST(hr_glob_result) globs;
    name_list subdirectories; /* that a pattern matched */
} file_selection;

static hr_status contains_records(const read_options *options, const char *path, bool *has_records,
                                  hr_error *err)
{
    SCOPED(peek_stop) peeker reader;
    record_location location;
    peek_start(&reader, options, &(hr_segment){path, 0, -1, -1}, 1);
    HR_PASS(peek_next(&reader, &location, &(hr_bytes){}, err));
    *has_records = location.shard;
    return HR_OK;
}

/* ---- One pattern ---- */

static bool may_be_training_data(const file_selection *s, const char *path)
{
    int32_t kind = s->shard_sets->get_file_kind(path);
    return kind == HR_FILE_DATA || kind == HR_FILE_AMBIGUOUS;
}

static hr_status add_match(file_selection *s, const char *path, hr_error *err)
{
    if (is_url(path) ? !remote_is_known_object(&s->storage->remote, path)
                     : is_local_directory(path))
        return name_list_append(s->arena, &s->subdirectories, path, err);
    int32_t kind = s->shard_sets->get_file_kind(path);
    bool has_records = kind != HR_FILE_METADATA;
    if (kind == HR_FILE_AMBIGUOUS)
        HR_PASS(contains_records(s->options, path, &has_records, err));
    return has_records ? name_list_append(s->arena, &s->files, path, err) : HR_OK;
}

static hr_status add_manifest(file_selection *s, const char *path, hr_error *err)
{
    const hr_container *container = nullptr;
    if (s->shard_sets->get_file_kind(path) == HR_FILE_METADATA && !is_local_directory(path))
        HR_PASS(probe_path(s->options, path, &container, err));
    return container && container->refers_to_files
               ? name_list_append(s->arena, &s->files, path, err)
               : HR_OK;
}

static hr_status add_glob(file_selection *s, const char *pattern, hr_error *err)
{
    hr_texts paths;
    size_t first = s->files.count;
    HR_PASS(glob_find_paths(s->storage, s->arena, pattern, &paths, err));
    for (size_t i = 0; i < paths.count; i++)
        HR_PASS(add_match(s, paths.items[i], err));
    /* A pattern such as *.csv asks for files that would otherwise count as metadata. */
    if (s->files.count == first && !text_ends_with(pattern, "*"))
        for (size_t i = 0; i < paths.count; i++)
            HR_PASS(add_manifest(s, paths.items[i], err));
    size_t count = s->files.count - first;
    if (count == 0)
        return HR_OK;
    hr_glob_result result = {
        pattern,
        {arena_copy(s->arena, (const void *)(s->files.items + first), count * sizeof(char *)),
         count}};
    HR_NEED(result.files.items, err);
    LIST_PUSH(s->arena, s->globs, result, err);
    return HR_OK;
}

/* Examines the first of the sorted `files` of `directory` with each extension. */
static hr_status contains_record_files(file_selection *s, const char *directory, hr_texts files,
                                       bool *has_records, hr_error *err)
{
    json_auto_t *extensions = json_object();
    *has_records = false;
    for (size_t i = 0;
         !*has_records && i < files.count && json_object_size(extensions) < MAX_SUBDIRECTORY_PROBES;
         i++) {
        const char *name = files.items[i], *dot = strrchr(get_base_name(name), '.');
        const char *extension = dot ? dot : name;
        if (!may_be_training_data(s, name) || json_object_get(extensions, extension))
            continue;
        const hr_container *container;
        const char *path = arena_format(s->arena, "%s%s", directory, name);
        HR_NEED(path && json_object_set_new_nocheck(extensions, extension, json_true()) == 0, err);
        HR_PASS(probe_path(s->options, path, &container, err));
        if (container && !container->refers_to_files)
            HR_PASS(contains_records(s->options, path, has_records, err));
    }
    return HR_OK;
}

/* Adds the directory as one shard, or its manifests, or else its record files. */
static hr_status add_directory(file_selection *s, const char *directory, hr_error *err)
{
    const hr_container *container = nullptr, *forced = s->options->forced_container;
    const char *pattern = nullptr;
    hr_texts files = {};
    bool has_records = false;
    HR_NEED(directory = arena_format(s->arena, "%s%s", directory,
                                     text_ends_with(directory, "/") ? "" : "/"),
            err);
    bool is_pattern = is_url(directory) && strpbrk(directory, GLOB_WILDCARDS);
    if (!is_pattern && (!forced || forced->probe_directory))
        HR_PASS(
            probe_directory(s->options, s->arena, directory, &files, &container, &pattern, err));
    if (container && !forced)
        HR_PASS(contains_record_files(s, directory, files, &has_records, err));
    if (!container || has_records || (files.count == 0 && is_url(directory)))
        pattern = "*";
    if (!pattern)
        return name_list_append(s->arena, &s->files, directory, err);
    HR_NEED(pattern = arena_format(s->arena, "%s%s", directory, pattern), err);
    return add_glob(s, pattern, err);
}

/* Whether `name` can be the URL of a single object, and so is worth looking up. */
static bool is_object_url(const char *name)
{
    return is_url(name) && strchr(name + url_scheme_length(name) + 3, '/') &&
           !text_ends_with(name, "/") && !strpbrk(name, is_web_url(name) ? "*" : "*?[{");
}

/* Adds the object, or else the objects in the directory, that `url` names literally. */
static hr_status add_url(file_selection *s, const char *url, hr_error *err)
{
    remote *r = &s->storage->remote;
    remote_object *found = nullptr;
    hr_error lookup_error;
    bool can_list;
    HR_PASS(remote_can_list(r, url, &can_list, err));
    hr_status status =
        is_object_url(url) ? remote_find(r, s->arena, url, nullptr, &found, &lookup_error) : HR_OK;
    if (status == HR_OK && found && found->object.exists)
        return name_list_append(s->arena, &s->files, url, err);

    /* Credentials that may list only inside a directory are denied the directory's own name. */
    file_selection before = *s;
    if ((can_list || !found) && !strchr(url, '*') &&
        (status == HR_OK || (found && found->object.denied)))
        HR_PASS(add_directory(s, url, err));
    size_t first = before.files.count;
    if (s->files.count > first && strncmp(s->files.items[first], url, strlen(url)) != 0)
        *s = before; /* `url` is a pattern that matches directories, not a directory */
    if (status == HR_OK || s->files.count > first)
        return HR_OK;
    *err = lookup_error;
    return status;
}

static hr_status add_pattern(file_selection *s, const char *pattern, hr_error *err)
{
    size_t first = s->files.count;
    file_access files = make_file_access(s->storage, s->arena);
    hr_texts shards = {};
    if (is_url(pattern))
        HR_PASS(add_url(s, pattern, err));
    else if (is_local_directory(pattern))
        return add_directory(s, pattern, err);
    else if (access(pattern, F_OK) == 0)
        return name_list_append(s->arena, &s->files, pattern, err);
    else
        HR_PASS(s->shard_sets->expand_name(&files.api, pattern, &shards, &(const char *){}, err));
    for (size_t i = 0; i < shards.count; i++)
        HR_PASS(name_list_append(s->arena, &s->files, shards.items[i], err));
    return s->files.count == first ? add_glob(s, pattern, err) : HR_OK;
}

/* ---- The whole selection ---- */

/* An alternative must match if it names one file, or belongs to a numbered range. */
static hr_status expand_alternatives(arena *a, hr_texts patterns, alternative_list *alternatives,
                                     hr_error *err)
{
    for (size_t i = 0; i < patterns.count; i++) {
        const char *pattern = patterns.items[i];
        size_t literal_length = is_url(pattern) ? 0 : glob_get_literal_length(pattern);
        bool has_range = has_brace_range(pattern + literal_length);
        name_list names = {};
        HR_PASS(expand_braces(a, pattern, literal_length, &names, err));
        for (size_t k = 0; k < names.count; k++) {
            bool is_required = has_range || !strpbrk(pattern + literal_length, GLOB_WILDCARDS);
            LIST_PUSH(a, *alternatives, ((alternative){names.items[k], i, is_required}), err);
        }
    }
    return HR_OK;
}

static hr_status look_up_objects(file_selection *s, alternative_list alternatives, hr_error *err)
{
    name_list urls = {};
    for (size_t i = 0; i < alternatives.count; i++)
        if (is_object_url(alternatives.items[i].pattern))
            HR_PASS(name_list_append(s->arena, &urls, alternatives.items[i].pattern, err));
    return urls.count > 1 ? remote_look_up_all(&s->storage->remote, name_list_sort(urls), err)
                          : HR_OK;
}

/* For bsearch: equal if the path is below the directory. */
static int compare_directory_to_path(const void *key, const void *item)
{
    const char *directory = key, *path = *(const char *const *)item;
    size_t length = strlen(directory);
    int order = strncmp(directory, path, length);
    return order ? order : '/' - (unsigned char)path[length];
}

/* Fails if a subdirectory holds records, none of which are among the sorted `files`. */
static hr_status check_subdirectories(file_selection *s, hr_texts files, hr_error *err)
{
    hr_texts directories = name_list_sort(s->subdirectories);
    for (size_t i = 0; i < directories.count; i++) {
        const char *directory = directories.items[i];
        if (files.count > 0 && bsearch(directory, (const void *)files.items, files.count,
                                       sizeof *files.items, compare_directory_to_path))
            continue;
        name_list candidates = {};
        ARENA_SCOPE(s->arena);
        const char *prefix = arena_format(s->arena, "%s/", directory);
        HR_NEED(prefix, err);
        HR_PASS(list_first_files(s->storage, s->arena, prefix, MAX_SUBDIRECTORY_ENTRIES,
                                 &candidates, err));
        for (size_t k = 0, probes = 0; k < candidates.count && probes < MAX_SUBDIRECTORY_PROBES;
             k++) {
            if (!may_be_training_data(s, candidates.items[k]))
                continue;
            bool has_records;
            probes++;
            HR_PASS(contains_records(s->options, candidates.items[k], &has_records, err));
            if (has_records)
                return hr_fail(err, HR_ERR_IO,
                               "files: the subdirectory %s holds records (%s), which would not be "
                               "read; use a pattern with ** to include subdirectories, or one "
                               "that matches only the files to read",
                               directory, candidates.items[k]);
        }
    }
    return HR_OK;
}

static hr_status add_alternatives(file_selection *s, hr_texts patterns,
                                  alternative_list alternatives, hr_error *err)
{
    for (size_t i = 0, pattern_start = 0; i < alternatives.count; i++) {
        const alternative *current = &alternatives.items[i];
        size_t start = s->files.count;
        HR_PASS(add_pattern(s, current->pattern, err));
        bool is_last =
            i + 1 == alternatives.count || current[1].original_index != current->original_index;
        const char *unmatched = is_last && s->files.count == pattern_start
                                    ? patterns.items[current->original_index]
                                : current->is_required && s->files.count == start ? current->pattern
                                                                                  : nullptr;
        if (unmatched) {
            HR_PASS(check_subdirectories(s, name_list_sort(s->files), err));
            return hr_fail(err, HR_ERR_IO, "files: no record file matches \"%s\"", unmatched);
        }
        if (is_last)
            pattern_start = s->files.count;
    }
    return HR_OK;
}

/* Patterns may reach one directory by different paths. Links to one file still count as different
 * files: a content-addressed store gives them to shards that happen to be equal. */
static hr_status remove_path_aliases(arena *a, hr_texts *files, hr_error *err)
{
    name_list unique = {};
    json_auto_t *seen = json_object();
    char directory[PATH_MAX] = "", resolved[PATH_MAX] = "";
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->items[i], *base = get_base_name(path);
        char key[2 * PATH_MAX];
        snprintf(key, sizeof directory, "%.*s.", (int)(base - path), path);
        if (strcmp(key, directory) != 0) {
            strcpy(directory, key);
            if (!realpath(directory, resolved))
                strcpy(resolved, directory);
        }
        snprintf(key, sizeof key, "%s/%s", resolved, base);
        if (json_object_get(seen, key))
            continue;
        HR_NEED(json_object_set_new_nocheck(seen, key, json_true()) == 0, err);
        HR_PASS(name_list_append(a, &unique, path, err));
    }
    *files = (hr_texts){unique.items, unique.count};
    return HR_OK;
}

hr_status list_record_files(const read_options *options, arena *a, hr_texts patterns,
                            bool allows_mixed_splits, hr_texts *files, hr_error *err)
{
    file_selection s = {options, options->shard_sets, options->storage, a};
    alternative_list alternatives = {};
    HR_PASS(expand_alternatives(a, patterns, &alternatives, err));
    HR_PASS(look_up_objects(&s, alternatives, err));
    HR_PASS(add_alternatives(&s, patterns, alternatives, err));
    *files = name_list_sort(s.files);
    HR_PASS(check_subdirectories(&s, *files, err));
    SCOPED(arena_free) arena scratch = {};
    file_access host = make_file_access(s.storage, &scratch);
    const hr_file_selection selected = {*files, s.globs.items, s.globs.count, allows_mixed_splits};
    HR_PASS(s.shard_sets->check_selection(&host.api, &selected, err));
    return remove_path_aliases(a, files, err);
}

hr_status list_segments(const read_options *options, arena *a, hr_texts patterns,
                        bool allows_mixed_splits, hr_segment **segments, size_t *count,
                        hr_error *err)
{
    hr_texts files;
    HR_PASS(list_record_files(options, a, patterns, allows_mixed_splits, &files, err));
    HR_NEED(*segments = ARENA_NEW(a, hr_segment, files.count), err);
    for (*count = 0; *count < files.count; ++*count)
        (*segments)[*count] = (hr_segment){files.items[*count], 0, -1, -1};
    return HR_OK;
}
