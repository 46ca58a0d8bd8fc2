/* The storage of stub://NAME, which is the file NAME: what a private plugin for a store would do.
 */
#include "fixtures.h"

#include <headrace/storage.h>

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOT "stub://"

_Atomic int open_session_count, max_ranges_per_read;

static hr_status open_session(const hr_storage_options *options, void **session, hr_error *err)
{
    HR_NEED(*session = malloc(sizeof(pid_t)), err);
    *(pid_t *)*session = getpid();
    open_session_count++;
    return HR_OK;
}

static void close_session(void *session)
{
    open_session_count--;
    free(session);
}

static hr_status look_up(hr_errand *call, hr_object *objects, size_t count, hr_error *err)
{
    for (hr_object *o = objects; o < objects + count; o++) {
        struct stat info = {0};
        o->exists = stat(o->url + strlen(ROOT), &info) == 0 && S_ISREG(info.st_mode);
        o->size = (uint64_t)info.st_size;
        snprintf(o->version, sizeof o->version, "%ld", info.st_mtim.tv_nsec);
    }
    return HR_OK;
}

static hr_status read_ranges(hr_errand *call, const hr_object_range *ranges, size_t count,
                             hr_error *err)
{
    if (*(pid_t *)call->session != getpid())
        return hr_fail(err, HR_ERR_IO, "the session is another process's");
    if ((int)count > max_ranges_per_read)
        max_ranges_per_read = (int)count;
    for (const hr_object_range *r = ranges; r < ranges + count; r++) {
        int descriptor = open(r->object->url + strlen(ROOT), O_RDONLY);
        ssize_t got = pread(descriptor, r->out, r->size, (off_t)r->offset);
        close(descriptor);
        if (r->size == 0 || got != (ssize_t)r->size)
            return hr_fail(err, HR_ERR_IO, "%s: a range is not inside it", r->object->name);
    }
    return HR_OK;
}

/* Only of the directory d. */
static hr_status list(hr_errand *call, const char *prefix, bool deep, hr_error *err)
{
    DIR *directory = opendir("d");
    HR_NEED(directory, err);
    hr_status status = HR_OK;
    for (const struct dirent *file; status == HR_OK && (file = readdir(directory));) {
        char url[300];
        snprintf(url, sizeof url, ROOT "d/%s", file->d_name);
        hr_object entry = {url, url};
        look_up(call, &entry, 1, err);
        if (entry.exists && strncmp(url, prefix, strlen(prefix)) == 0)
            status = call->listed(call, &entry, err);
    }
    closedir(directory);
    return status;
}

static hr_status write_object(hr_errand *call, const char *url, hr_bytes content, hr_error *err)
{
    return hr_write_file(url + strlen(ROOT), &content, 1, err);
}

const hr_service stub_storage = {sizeof(hr_service), HR_STORAGE_PREFIX "stub", "A stub.",
                                 &(const hr_storage){sizeof(hr_storage), open_session,
                                                     close_session, look_up, read_ranges, list,
                                                     write_object}};
