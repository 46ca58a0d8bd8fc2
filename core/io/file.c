#include "io/file.h"

#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Opening ---- */

static uint64_t convert_to_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t compute_file_version(const struct stat *info)
{
    return hash_number(convert_to_ns(info->st_mtim), (uint64_t)info->st_size);
}

static void set_file_info(file *f, const struct stat *info)
{
    f->exists = S_ISREG(info->st_mode);
    f->size = (uint64_t)info->st_size;
    f->version = compute_file_version(info);
    f->change_time = convert_to_ns(info->st_ctim);
}

hr_status file_find(file *f, storage *s, arena *a, const char *path, worker *w, hr_error *err)
{
    struct stat info;
    *f = (file){s, path, path};
    if (is_url(path)) {
        HR_PASS(remote_find(&s->remote, a, path, w, &f->object, err));
        const hr_object *object = &f->object->object;
        f->exists = object->exists;
        f->size = object->size;
        f->version = hash_text(object->size, object->version);
        /* An object with no version may have changed at any time. */
        f->change_time = *object->version ? 0 : (uint64_t)get_time_ns();
    } else if (stat(path, &info) == 0) {
        set_file_info(f, &info);
    } else if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != ENAMETOOLONG) {
        return fail_errno(err, path);
    }
    return HR_OK;
}

const char *file_format_version(const file *f, arena *a)
{
    return f->object ? f->object->object.version : arena_format(a, "%" PRIx64, f->version);
}

hr_status file_open_listed(file *f, storage *s, arena *a, const char *path, uint64_t size,
                           const char *version, worker *w, hr_error *err)
{
    remote_object *url = nullptr;
    if (is_url(path)) {
        HR_PASS(remote_create_object(&s->remote, a, path, w, &url, err));
        url->object.exists = true;
        url->object.size = size;
        snprintf(url->object.version, sizeof url->object.version, "%s", version);
    }
    *f = (file){s,
                path,
                path,
                size,
                url ? hash_text(size, version) : strtoull(version, nullptr, 16),
                .object = url};
    return HR_OK;
}

hr_status file_open(file *f, storage *s, arena *a, const char *name, hr_error *err)
{
    HR_NEED(name = arena_strdup(a, name), err);
    if (s && text_ends_with(name, "/")) {
        HR_PASS(file_open_listed(f, s, a, name, 0, "", nullptr, err));
        return f->object ? HR_OK : get_absolute_path(a, name, &f->path, err);
    }
    if (is_url(name)) {
        if (!s)
            return hr_fail(err, HR_ERR_IO, "this command reads local files, and no URLs");
        HR_PASS(file_find(f, s, a, name, nullptr, err));
        return f->exists ? HR_OK : hr_fail(err, HR_ERR_IO, "%s: there is no such object", name);
    }
    char path[PATH_MAX];
    struct stat info;
    if (!realpath(name, path) || stat(path, &info) != 0)
        return fail_errno(err, name);
    *f = (file){s, name, arena_strdup(a, path)};
    HR_NEED(f->path, err);
    set_file_info(f, &info);
    return f->exists ? HR_OK : hr_fail(err, HR_ERR_IO, "%s: not a regular file", name);
}

static hr_status check_version(const file *f, const struct stat *info, hr_error *err)
{
    if (compute_file_version(info) == f->version)
        return HR_OK;
    return hr_fail(err, HR_ERR_IO, "%s: the file %s during the run", f->name,
                   (uint64_t)info->st_size < f->size ? "became shorter" : "changed");
}

hr_status file_check_unchanged(const file *f, hr_error *err)
{
    struct stat info;
    if (f->kept_descriptor == 0)
        return HR_OK;
    return stat(f->path, &info) == 0 ? check_version(f, &info, err) : fail_errno(err, f->name);
}

/* ---- Descriptors ---- */

/* The first files to be read stay open. Access is uniform, so no eviction policy would do better.
 */
static _Atomic int64_t kept_descriptor_count;

int64_t get_max_open_files(void)
{
    return system_get_descriptor_limit() / 4;
}

hr_status file_acquire_descriptor(file *f, int *descriptor, hr_error *err)
{
    *descriptor = f->kept_descriptor - 1;
    if (*descriptor >= 0)
        return HR_OK;
    latency_sample start = storage_begin_read(f->storage);
    *descriptor = open(f->path, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0)
        return fail_errno(err, f->name);
    storage_end_read(f->storage, start, 0);
    struct stat info;
    hr_status status = !f->storage                      ? HR_OK
                       : fstat(*descriptor, &info) == 0 ? check_version(f, &info, err)
                                                        : fail_errno(err, f->name);
    if (status != HR_OK)
        close(*descriptor);
    return status;
}

void file_release_descriptor(file *f, int descriptor)
{
    if (descriptor == f->kept_descriptor - 1)
        return;
    if (++kept_descriptor_count <= get_max_open_files() &&
        atomic_compare_exchange_strong(&f->kept_descriptor, &(int){0}, descriptor + 1))
        return;
    kept_descriptor_count--;
    close(descriptor);
}

void file_close(file *f)
{
    int descriptor = atomic_exchange(&f->kept_descriptor, 0) - 1;
    if (descriptor >= 0) {
        close(descriptor);
        kept_descriptor_count--;
    }
}

/* ---- Reading ---- */

hr_status file_read_descriptor(const file *f, int descriptor, uint64_t offset, void *out,
                               size_t size, hr_error *err)
{
    latency_sample start = storage_begin_read(f->storage);
    int64_t read_size = read_fully(descriptor, offset, out, size);
    if (read_size < 0)
        return fail_errno(err, f->name);
    if ((size_t)read_size < size)
        return hr_fail(err, HR_ERR_IO, "%s: the file became shorter during the run", f->name);
    storage_end_read(f->storage, start, size);
    return HR_OK;
}

hr_status file_read(file *f, uint64_t offset, void *out, size_t size, worker *w, hr_error *err)
{
    if (size == 0)
        return HR_OK;
    if (f->object)
        return remote_read(&f->storage->remote,
                           &(hr_object_range){&f->object->object, offset, size, out}, 1, w, err);
    int descriptor;
    HR_PASS(file_acquire_descriptor(f, &descriptor, err));
    hr_status status = file_read_descriptor(f, descriptor, offset, out, size, err);
    file_release_descriptor(f, descriptor);
    return status;
}

void prefetch_range(int descriptor, uint64_t offset, uint64_t size)
{
    constexpr uint64_t chunk_size = 128 << 10; /* the kernel's default limit for one request */
    for (uint64_t done = 0; done < size; done += chunk_size)
        posix_fadvise(descriptor, (off_t)(offset + done), (off_t)HR_MIN(chunk_size, size - done),
                      POSIX_FADV_WILLNEED);
}

hr_status file_read_all(file *f, arena *a, worker *w, hr_bytes *content, hr_error *err)
{
    uint8_t *data = arena_alloc(a, f->size + 1);
    if (!data)
        return hr_fail(err, HR_ERR_MEMORY, "%s: out of memory for its %" PRIu64 " bytes", f->name,
                       f->size);
    data[f->size] = 0;
    *content = (hr_bytes){data, f->size};
    return file_read(f, 0, data, f->size, w, err);
}

void file_prefetch(const file *f, uint64_t offset, uint64_t size)
{
    int descriptor = f->kept_descriptor - 1;
    if (descriptor >= 0)
        prefetch_range(descriptor, offset, size);
}

hr_status file_read_contents(storage *s, arena *a, const char *name, hr_bytes *content,
                             hr_error *err)
{
    SCOPED(file_close) file f = {};
    HR_PASS(file_open(&f, s, a, name, err));
    return file_read_all(&f, a, nullptr, content, err);
}

/* ---- System calls ---- */

int64_t read_fully(int descriptor, uint64_t offset, void *out, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(descriptor, (char *)out + done, size - done, (off_t)(offset + done));
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return -1;
        done += (size_t)HR_MAX(count, 0);
    }
    return (int64_t)done;
}

bool write_fully(int descriptor, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += (size_t)HR_MAX(count, 0);
    }
    return true;
}

bool make_parent_directories(const char *path)
{
    char directory[PATH_MAX];
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        snprintf(directory, sizeof directory, "%.*s", (int)(slash - path), path);
        if (access(directory, F_OK) != 0 && mkdir(directory, 0777) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}
