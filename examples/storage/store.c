/* The URL scheme store://PATH, which reads PATH under the directory $STORE_ROOT. A plugin for a
 * real store would call its client library where this one calls stat and pread. */
#include <headrace/plugin.h>
#include <headrace/storage.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A session is the descriptor of the root directory. */
static hr_status open_session(const hr_storage_options *, void **session, hr_error *err)
{
    const char *path = getenv("STORE_ROOT");
    int *root = malloc(sizeof *root);
    HR_NEED(root, err);
    if (!path || (*root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        free(root);
        return hr_fail(err, HR_ERR_CONFIG, "STORE_ROOT must name a readable directory");
    }
    *session = root;
    return HR_OK;
}

static void close_session(void *session)
{
    close(*(int *)session);
    free(session);
}

static const char *get_path(const hr_object *object)
{
    return object->url + strlen("store://");
}

static void set_attributes(hr_object *object, const struct stat *info)
{
    object->exists = S_ISREG(info->st_mode);
    object->size = (uint64_t)info->st_size;
    snprintf(object->version, sizeof object->version, "%jd.%09ld", (intmax_t)info->st_mtim.tv_sec,
             info->st_mtim.tv_nsec);
}

static hr_status look_up(hr_errand *errand, hr_object *objects, size_t count, hr_error *err)
{
    for (hr_object *object = objects; object < objects + count; object++) {
        struct stat info = {};
        if (fstatat(*(int *)errand->session, get_path(object), &info, 0) != 0 && errno != ENOENT)
            return hr_fail(err, HR_ERR_IO, "%s: %s", object->name, strerror(errno));
        set_attributes(object, &info);
    }
    return HR_OK;
}

static hr_status read_range(int file, const hr_object_range *range, hr_error *err)
{
    struct stat info;
    hr_object current;
    if (pread(file, range->out, range->size, (off_t)range->offset) != (ssize_t)range->size ||
        fstat(file, &info) != 0)
        return hr_fail(err, HR_ERR_IO, "%s: cannot read %" PRIu64 " bytes at offset %" PRIu64,
                       range->object->name, range->size, range->offset);
    set_attributes(&current, &info);
    if (current.size != range->object->size || strcmp(current.version, range->object->version) != 0)
        return hr_fail(err, HR_ERR_IO, "%s: changed while it was read", range->object->name);
    return HR_OK;
}

static hr_status read_ranges(hr_errand *errand, const hr_object_range *ranges, size_t count,
                             hr_error *err)
{
    for (const hr_object_range *range = ranges; range < ranges + count; range++) {
        int file = openat(*(int *)errand->session, get_path(range->object), O_RDONLY | O_CLOEXEC);
        if (file < 0)
            return hr_fail(err, HR_ERR_IO, "%s: %s", range->object->name, strerror(errno));
        hr_status status = read_range(file, range, err);
        close(file);
        HR_PASS(status);
    }
    return HR_OK;
}

static const hr_storage storage = {
    .struct_size = sizeof(hr_storage),
    .open = open_session,
    .close = close_session,
    .look_up = look_up,
    .read = read_ranges,
};

static const hr_service service = {
    .struct_size = sizeof(hr_service),
    .id = HR_STORAGE_PREFIX "store",
    .help = "Reads store://PATH from under the directory $STORE_ROOT.",
    .table = &storage,
};

HR_PLUGIN(.name = "store", .version = "1.0", .services = HR_LIST(hr_service, &service));
