#include "output_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int ID_LENGTH = 16;
constexpr size_t MIN_SHARD_DIGITS = 5;

typedef struct path_buffer {
    char text[PATH_MAX + 64];
} path_buffer;

static int get_directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static path_buffer get_part_path(const output_files *files, uint64_t id, int64_t index)
{
    path_buffer path;
    snprintf(path.text, sizeof path.text, "%s/%016" PRIx64 "-%" PRId64, files->parts_directory, id,
             index);
    return path;
}

static path_buffer get_output_path(const output_files *files, int64_t index)
{
    path_buffer path;
    int width = snprintf(nullptr, 0, "%05" PRId64, files->part_count);
    if (files->is_sharded)
        snprintf(path.text, sizeof path.text, "%s-%0*" PRId64 "-of-%05" PRId64, files->path,
                 HR_MIN(width, 20), index, files->part_count);
    else
        strcpy(path.text, files->path);
    return path;
}

/* ---- Earlier output ---- */

bool parse_shard_suffix(const char *suffix, int64_t *index, int64_t *count)
{
    if (*suffix != '-')
        return false;
    size_t index_digits = strspn(suffix + 1, "0123456789");
    const char *of = suffix + 1 + index_digits;
    if (index_digits < MIN_SHARD_DIGITS || strncmp(of, "-of-", 4) != 0)
        return false;
    size_t count_digits = strspn(of + 4, "0123456789");
    *index = strtoll(suffix + 1, nullptr, 10);
    *count = strtoll(of + 4, nullptr, 10);
    return count_digits >= MIN_SHARD_DIGITS && !of[4 + count_digits];
}

typedef hr_status (*shard_visitor)(output_files *files, const char *path, int64_t index,
                                   int64_t count, hr_error *err);

static hr_status visit_existing_shards(output_files *files, shard_visitor visit, hr_error *err)
{
    int directory_length = get_directory_length(files->path);
    const char *stem = files->path + directory_length;
    path_buffer path;
    snprintf(path.text, sizeof path.text, "%.*s.", directory_length, files->path);
    DIR *listing = opendir(path.text);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? HR_OK : fail_path(err, files->path);
    hr_status status = HR_OK;
    for (const struct dirent *entry; status == HR_OK && (errno = 0, entry = readdir(listing));) {
        int64_t index, count;
        if (strncmp(entry->d_name, stem, strlen(stem)) != 0 ||
            !parse_shard_suffix(entry->d_name + strlen(stem), &index, &count))
            continue;
        snprintf(path.text, sizeof path.text, "%.*s%s", directory_length, files->path,
                 entry->d_name);
        status = visit(files, path.text, index, count, err);
    }
    if (status == HR_OK && errno != 0)
        status = fail_path(err, files->path);
    closedir(listing);
    return status;
}

static hr_status check_can_replace(output_files *files, const char *path, int64_t, int64_t,
                                   hr_error *err)
{
    files->replaces_output = true;
    return files->can_overwrite
               ? HR_OK
               : hr_fail(err, HR_ERR_IO, "%s exists already; set overwrite to replace it", path);
}

static hr_status remove_stale_shard(output_files *files, const char *path, int64_t index, int64_t,
                                    hr_error *err)
{
    bool is_current =
        index < files->part_count && strcmp(path, get_output_path(files, index).text) == 0;
    return is_current || unlink(path) == 0 ? HR_OK : fail_path(err, path);
}

hr_status output_files_check_existing(output_files *files, hr_error *err)
{
    if (files->is_sharded)
        return visit_existing_shards(files, check_can_replace, err);
    struct stat info;
    if (stat(files->path, &info) == 0 && S_ISDIR(info.st_mode))
        return hr_fail(err, HR_ERR_IO, "%s is a directory; name a file in it", files->path);
    return lstat(files->path, &info) == 0 ? check_can_replace(files, files->path, 0, 1, err)
                                          : HR_OK;
}

/* ---- Parts ---- */

static bool is_url(const char *path)
{
    const char *separator = strstr(path, "://");
    return separator && separator > path && separator + 1 == strchr(path, '/');
}

hr_status output_files_open(output_files *files, const char *path, bool is_sharded,
                            bool can_overwrite, hr_error *err)
{
    *files = (output_files){.is_sharded = is_sharded,
                            .can_overwrite = can_overwrite,
                            .lock_descriptor = -1,
                            .process = getpid()};
    int directory_length = get_directory_length(path);
    if (is_url(path)) /* the message omits it, since it may contain a secret */
        return hr_fail(err, HR_ERR_IO,
                       "a writer needs a local path, not a URL; copy its files later");
    if (!path[directory_length])
        return hr_fail(err, HR_ERR_IO, "\"%s\" does not end in a file's name", path);
    errno = ENAMETOOLONG;
    if (strlen(path) + sizeof "..parts" > PATH_MAX || getentropy(&files->id, sizeof files->id) != 0)
        return fail_path(err, path);
    strcpy(files->path, path);
    snprintf(files->parts_directory, PATH_MAX, "%.*s.%.200s.parts", directory_length, path,
             path + directory_length);
    return output_files_check_existing(files, err);
}

/* Creates `path` and its missing ancestors. Modifies `path`, and restores it. */
static bool create_directory(char *path)
{
    if (mkdir(path, 0777) == 0 || errno == EEXIST)
        return true;
    char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return false;
    *slash = 0;
    bool has_parent = create_directory(path);
    *slash = '/';
    return has_parent && (mkdir(path, 0777) == 0 || errno == EEXIST);
}

/* Where the file system has no locks, no writer counts as dead. */
static bool is_writer_dead(const output_files *files, uint64_t id)
{
    int descriptor = open(get_part_path(files, id, 0).text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == ENOENT;
    bool is_unlocked = flock(descriptor, LOCK_SH | LOCK_NB) == 0;
    close(descriptor);
    return is_unlocked;
}

static void remove_abandoned_parts(const output_files *files)
{
    DIR *listing = opendir(files->parts_directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char *end;
        uint64_t id = strtoull(entry->d_name, &end, 16);
        if (end == entry->d_name + ID_LENGTH && id != files->id && is_writer_dead(files, id))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

hr_status output_files_create_part(output_files *files, int *descriptor, hr_error *err)
{
    path_buffer path = get_part_path(files, files->id, files->part_count);
    /* Another writer of this path removes the directory if it finds it empty, hence the retries. */
    for (int attempt = 0;
         (*descriptor = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0;
         attempt++)
        if (errno != ENOENT || attempt == 3 || !create_directory(files->parts_directory))
            return fail_path(err, files->path);
    if (files->part_count++ == 0) {
        flock(*descriptor, LOCK_EX | LOCK_NB);
        remove_abandoned_parts(files);
    }
    return HR_OK;
}

hr_status output_files_retain_lock(output_files *files, int descriptor, hr_error *err)
{
    if (files->lock_descriptor < 0)
        files->lock_descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return files->lock_descriptor < 0 ? fail_path(err, files->path) : HR_OK;
}

hr_status output_files_publish(output_files *files, hr_error *err)
{
    /* Shard 0 is removed first and renamed last. If the process dies in between, loaders report a
     * missing shard rather than read a mixture of old and new ones. */
    path_buffer first = get_output_path(files, 0);
    if (files->part_count > 1 && unlink(first.text) != 0 && errno != ENOENT)
        return fail_path(err, first.text);
    for (int64_t i = files->part_count; i-- > 0;) {
        path_buffer path = get_output_path(files, i);
        if (rename(get_part_path(files, files->id, i).text, path.text) != 0)
            return fail_path(err, path.text);
    }
    if (files->is_sharded && files->replaces_output)
        HR_PASS(visit_existing_shards(files, remove_stale_shard, err));
    files->part_count = 0;
    output_files_close(files);
    return HR_OK;
}

void output_files_close(output_files *files)
{
    if (files->lock_descriptor >= 0)
        close(files->lock_descriptor);
    files->lock_descriptor = -1;
    if (files->process != getpid()) /* a forked child leaves its parent's parts */
        return;
    while (files->part_count > 0)
        unlink(get_part_path(files, files->id, --files->part_count).text);
    rmdir(files->parts_directory);
    files->process = 0;
}
