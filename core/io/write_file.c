/* hr_write_file: writes a temporary file, and renames it once it is complete. */
#include "base/system.h"
#include "io/file.h"
#include "io/path.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/random.h>
#include <unistd.h>

hr_status hr_write_file(const char *path, const hr_bytes *pieces, size_t count, hr_error *err)
{
    const char *base = get_base_name(path);
    if (is_url(path)) /* the message omits it, since it may contain a secret */
        return hr_fail(err, HR_ERR_IO,
                       "cannot write to a URL; write to a directory, and copy that");
    if (!*base)
        return hr_fail(err, HR_ERR_IO, "\"%s\" does not end in a file's name", path);
    uint64_t id;
    if (getentropy(&id, sizeof id) != 0 || !make_parent_directories(path))
        return fail_errno(err, path);
    char temporary_path[PATH_MAX];
    snprintf(temporary_path, sizeof temporary_path, "%.*s.%.100s.%016" PRIx64 ".part",
             (int)(base - path), path, base, id);
    int descriptor = open(temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail_errno(err, path);
    bool is_written = true;
    for (size_t i = 0; is_written && i < count; i++)
        is_written = write_fully(descriptor, pieces[i].data, pieces[i].size);
    if (close(descriptor) == 0 && is_written && rename(temporary_path, path) == 0)
        return HR_OK;
    set_errno_message(err, path);
    unlink(temporary_path);
    return HR_ERR_IO;
}
