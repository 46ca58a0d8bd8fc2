#include "io/file_access.h"

static void *allocate_memory(hr_file_access *api, size_t size)
{
    return arena_alloc(((file_access *)api)->arena, size);
}

/* A store may deny access to what it does not have, and a web server may answer in any way. */
static hr_status get_file_size(hr_file_access *api, const char *path, int64_t *size, hr_error *err)
{
    SCOPED(arena_free) arena scratch = {};
    file f;
    hr_status status = file_find(&f, ((file_access *)api)->storage, &scratch, path, nullptr, err);
    *size = f.exists ? (int64_t)f.size : -1;
    bool may_be_absent = !is_url(path) || is_web_url(path) || (f.object && f.object->object.denied);
    return status == HR_ERR_IO && may_be_absent ? HR_OK : status;
}

static hr_status prefetch_sizes(hr_file_access *api, hr_texts paths, hr_error *err)
{
    hr_status status = remote_look_up_all(&((file_access *)api)->storage->remote, paths, err);
    return status == HR_ERR_IO ? HR_OK : status; /* get_file_size meets the failure again */
}

static hr_status read_range(hr_file_access *api, const char *path, uint64_t offset, void *out,
                            size_t size, hr_error *err)
{
    SCOPED(arena_free) arena scratch = {};
    SCOPED(file_close) file f = {};
    HR_PASS(
        file_open(&f, is_url(path) ? ((file_access *)api)->storage : nullptr, &scratch, path, err));
    return file_read(&f, offset, out, size, nullptr, err);
}

file_access make_file_access(storage *s, arena *a)
{
    return (file_access){
        {sizeof(hr_file_access), allocate_memory, get_file_size, prefetch_sizes, read_range}, s, a};
}
