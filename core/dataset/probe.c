#include "dataset/probe.h"

#include "base/text.h"
#include "io/directory.h"
#include "io/glob.h"

constexpr size_t PROBE_SIZE = 1024;
constexpr size_t MAX_PROBED_FILES = 16;
constexpr size_t MAX_SAMPLED_ENTRIES = 1000;

hr_status probe_file(const read_options *options, file *f, worker *w,
                     const hr_container **container, hr_error *err)
{
    uint8_t data[PROBE_SIZE];
    hr_bytes first_bytes = {data, HR_MIN(sizeof data, f->size)};
    HR_PASS(file_read(f, 0, data, first_bytes.size, w, err));
    *container = nullptr;
    int32_t best_score = 0;
    for (size_t i = 0; i < options->containers.count; i++) {
        int32_t score = options->containers.items[i]->probe_format(f->name, first_bytes);
        if (score > best_score) {
            best_score = score;
            *container = options->containers.items[i];
        }
    }
    return HR_OK;
}

hr_status probe_path(const read_options *options, const char *path, const hr_container **container,
                     hr_error *err)
{
    SCOPED(arena_free) arena scratch = {};
    SCOPED(file_close) file f = {};
    HR_PASS(file_open(&f, options->storage, &scratch, path, err));
    return probe_file(options, &f, nullptr, container, err);
}

typedef struct directory_probe {
    hr_directory_probe api;
    storage *storage;
    arena *arena;
} directory_probe;

/* A failure counts as absence: a server may deny access to what it does not have. */
static bool has_file(hr_directory_probe *api, const char *path)
{
    const directory_probe *probe = (const directory_probe *)api;
    file found;
    hr_error ignored;
    /* A short listing is complete, and spares a request. */
    if (is_url(api->path) && api->files.count < MAX_SAMPLED_ENTRIES / 2 && *path != '.')
        return api->files.count > 0 && bsearch((const void *)&path, (const void *)api->files.items,
                                               api->files.count, sizeof path, text_compare);
    path = join_path(probe->arena, api->path, path);
    return path &&
           file_find(&found, probe->storage, probe->arena, path, nullptr, &ignored) == HR_OK &&
           found.exists;
}

/* Subdirectories alone may use up a local sample, so a small one is extended depth first. */
static hr_status extend_sample(storage *s, arena *a, const char *directory, name_list *paths,
                               int *remaining_visits, hr_error *err)
{
    HR_PASS(list_first_files(s, a, directory, MAX_SAMPLED_ENTRIES, paths, err));
    hr_texts names = {};
    if (!is_url(directory) && paths->count < MAX_SAMPLED_ENTRIES / 2)
        HR_PASS(list_directory(s, a, directory, nullptr, &names, &(uint64_t){}, err));
    for (size_t i = 0; i < names.count && paths->count < MAX_SAMPLED_ENTRIES / 2; i++)
        if (has_trailing_slash(names.items[i]) && (*remaining_visits)-- > 0) {
            const char *name = arena_format(a, "%s%s", directory, names.items[i]);
            HR_NEED(name, err);
            HR_PASS(extend_sample(s, a, name, paths, remaining_visits, err));
        }
    return HR_OK;
}

hr_status probe_directory(const read_options *options, arena *a, const char *directory,
                          hr_texts *files, const hr_container **container,
                          const char **shard_pattern, hr_error *err)
{
    name_list paths = {};
    HR_PASS(extend_sample(options->storage, a, directory, &paths, &(int){MAX_PROBED_FILES}, err));
    for (size_t i = 0; i < paths.count; i++)
        paths.items[i] += strlen(directory);
    *files = name_list_sort(paths);
    if (!is_url(directory))
        HR_PASS(get_absolute_path(a, directory, &directory, err));
    *container = nullptr;
    *shard_pattern = nullptr;
    /* A forced container needs no score. */
    int32_t best_score = options->forced_container ? -1 : 0;
    for (size_t i = 0; i < options->containers.count; i++) {
        const hr_container *candidate = options->containers.items[i];
        if (!candidate->probe_directory ||
            (options->forced_container && candidate != options->forced_container))
            continue;
        directory_probe probe = {
            {sizeof(hr_directory_probe), directory, *files, has_file}, options->storage, a};
        int32_t score = candidate->probe_directory(&probe.api);
        if (score > best_score) {
            best_score = score;
            *container = candidate;
            *shard_pattern = probe.api.shard_pattern;
        }
    }
    return HR_OK;
}

hr_status choose_container(const read_options *options, const hr_segment *segments, size_t count,
                           const hr_container **container, hr_error *err)
{
    SCOPED(arena_free) arena scratch = {};
    *container = options->forced_container;
    for (size_t i = 0; !*container && i < HR_MIN(count, MAX_PROBED_FILES); i++)
        HR_PASS(has_trailing_slash(segments[i].uri)
                    ? probe_directory(options, &scratch, segments[i].uri, &(hr_texts){}, container,
                                      &(const char *){}, err)
                    : probe_path(options, segments[i].uri, container, err));
    if (!*container)
        *container = options->containers.items[0];
    return HR_OK;
}
