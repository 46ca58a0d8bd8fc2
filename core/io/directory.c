#include "io/directory.h"

#include "base/hash.h"
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

/* ---- Versions ---- */

hr_status ignore_absence(const char *path, hr_error *err)
{
    return errno == ENOENT || errno == ENOTDIR ? HR_OK : fail_errno(err, path);
}

static hr_status get_local_version(const char *path, uint64_t *version, hr_error *err)
{
    /* File times advance in ticks, so a second change within one tick would go unnoticed. */
    constexpr int64_t max_tick_ns = 10 * MILLISECOND;
    struct stat info;
    struct timespec now;
    *version = 0;
    if (stat(path, &info) != 0)
        return errno == ENAMETOOLONG ? HR_OK : ignore_absence(path, err);
    int64_t change_time = info.st_ctim.tv_sec * SECOND + info.st_ctim.tv_nsec;
    *version =
        hash_number(hash_number(compute_file_version(&info), info.st_ino), (uint64_t)change_time);
    clock_gettime(CLOCK_REALTIME, &now);
    if (llabs(now.tv_sec * SECOND + now.tv_nsec - change_time) < max_tick_ns)
        nanosleep(&(struct timespec){.tv_nsec = max_tick_ns}, nullptr);
    return HR_OK;
}

hr_status get_path_version(storage *s, const char *path, worker *w, uint64_t *version,
                           hr_error *err)
{
    if (!is_url(path))
        return get_local_version(path, version, err);
    if (has_trailing_slash(path))
        return remote_list_directory(&s->remote, nullptr, path, w, nullptr, version, err);
    file f;
    HR_PASS(file_find(&f, s, &w->scratch, path, w, err));
    *version = f.exists ? f.version : 0;
    return HR_OK;
}

/* ---- Listing ---- */

static bool is_visible(const char *name)
{
    return *name && *name != '.' && strncmp(name, "__MACOSX", 8) != 0 &&
           strncmp(name, "lost+found", 10) != 0;
}

static bool is_own_ancestor(const char *directory)
{
    char path[PATH_MAX];
    struct stat self, ancestor;
    snprintf(path, sizeof path, "%.*s", (int)strlen(directory) - 1, directory);
    if (stat(directory, &self) != 0)
        return false;
    for (char *slash; (slash = strrchr(path, '/')); *slash = 0) {
        slash[1] = 0;
        if (stat(path, &ancestor) == 0 && ancestor.st_dev == self.st_dev &&
            ancestor.st_ino == self.st_ino)
            return true;
    }
    return false;
}

static void close_directory(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

hr_status read_local_directory(arena *a, const char *directory, const char *pattern,
                               size_t max_count, name_list *names, hr_error *err)
{
    SCOPED(close_directory) DIR *listing = opendir(*directory ? directory : ".");
    if (!listing)
        return ignore_absence(directory, err);
    for (const struct dirent *entry;
         errno = 0, names->count < max_count && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (fnmatch(pattern, name, FNM_PERIOD) != 0 || strcmp(name, "lost+found") == 0)
            continue;
        struct stat info;
        bool is_directory = entry->d_type == DT_DIR ||
                            ((entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) &&
                             fstatat(dirfd(listing), name, &info, 0) == 0 && S_ISDIR(info.st_mode));
        HR_PASS(name_list_append(
            a, names, is_directory ? arena_format(a, "%s/", name) : arena_strdup(a, name), err));
    }
    return errno == 0 ? HR_OK : fail_errno(err, directory);
}

hr_status list_directory(storage *s, arena *a, const char *directory, worker *w, hr_texts *names,
                         uint64_t *version, hr_error *err)
{
    name_list listed = {};
    const size_t prefix_length = is_url(directory) ? strlen(directory) : 0;
    HR_PASS(is_url(directory)
                ? remote_list_directory(&s->remote, a, directory, w, &listed, version, err)
                : get_local_version(directory, version, err));
    if (!is_url(directory) && *version != 0 && !is_own_ancestor(directory))
        HR_PASS(read_local_directory(a, directory, "*", SIZE_MAX, &listed, err));
    name_list visible = {listed.items};
    for (size_t i = 0; i < listed.count; i++)
        if (strncmp(listed.items[i], directory, prefix_length) == 0 &&
            is_visible(listed.items[i] + prefix_length))
            visible.items[visible.count++] = listed.items[i] + prefix_length;
    *names = name_list_sort(visible);
    return HR_OK;
}
