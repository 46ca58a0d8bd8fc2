#include "image_paths.h"

#include <headrace/pack.h>

#include <errno.h>
#include <limits.h>
#include <unistd.h>

/* True for /data/1.jpg, C:\data\1.jpg, \\server\1.jpg and URLs. */
static bool is_absolute(const char *name)
{
    return name[0] == '/' || name[0] == '\\' || strstr(name, ":/") || strstr(name, ":\\");
}

/* Any failure but absence counts as existing, so that reading the file reports it. */
static bool file_exists(const char *path)
{
    return access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* Sets `path` to directory/name, with slashes for backslashes unless the literal name exists. */
static bool find_in_directory(const char *directory, const char *name, char path[static PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/%s", directory, name) >= PATH_MAX)
        return false;
    if (file_exists(path))
        return true;
    for (char *backslash = path + strlen(directory); (backslash = strchr(backslash, '\\'));)
        *backslash = '/';
    return file_exists(path);
}

/* Finds an absolute name from another machine by its longest suffix that exists. Only the common
 * prefix is removed, so that a/1.jpg and b/1.jpg are not both reduced to 1.jpg. */
static bool find_suffix(const image_locator *locator, const char *name, char path[static PATH_MAX])
{
    size_t length = is_absolute(name) ? HR_MIN(locator->common_length, PATH_MAX) : 0;
    for (size_t i = 0; i < length; i++)
        if (strchr("/\\", name[i]) && find_in_directory(locator->directory, name + i + 1, path))
            return true;
    return false;
}

static bool is_local_absolute(const char *name)
{
    return name[0] == '/' && access(name, F_OK) == 0;
}

hr_status locate_image(const image_locator *locator, const char *file_name, const char **path,
                       hr_worker *worker, hr_error *err)
{
    char found[PATH_MAX];
    if (find_in_directory(locator->directory, file_name, found))
        *path = hr_format(worker, "%s", found);
    else if (is_local_absolute(file_name))
        *path = file_name;
    else if (find_suffix(locator, file_name, found))
        *path = hr_format(worker, "%s", found);
    else
        return hr_fail(err, HR_ERR_DATA, "%s: is missing from the directory %s", file_name,
                       locator->directory);
    HR_NEED(*path, err);
    return HR_OK;
}

static size_t get_common_length(const hr_coco_annotations *annotations)
{
    const char *first = nullptr;
    size_t common_length = SIZE_MAX;
    for (size_t i = 0; i < annotations->image_count; i++) {
        const char *name = annotations->images[i].file_name;
        if (!name || !is_absolute(name))
            continue;
        first = first ? first : name;
        size_t length = 0;
        while (length < common_length && name[length] && name[length] == first[length])
            length++;
        common_length = length;
    }
    return common_length;
}

/* Chooses the first conventional directory that has the first image which any of them has. */
static hr_status find_image_directory(image_locator *locator, const char *source,
                                      const hr_coco_annotations *annotations, hr_worker *worker,
                                      hr_error *err)
{
    const char *directories[HR_COCO_IMAGE_DIRECTORY_COUNT];
    for (size_t i = 0; i < HR_COUNT(directories); i++)
        HR_NEED(directories[i] = hr_coco_get_image_directory(source, i, worker), err);
    const char *first_missing = nullptr;
    bool has_local_absolute = false;
    for (size_t index = 0; index < annotations->image_count; index++) {
        const char *name = annotations->images[index].file_name;
        if (!name || is_local_absolute(name)) {
            has_local_absolute |= name != nullptr;
            continue;
        }
        for (size_t i = 0; i < HR_COUNT(directories); i++) {
            char path[PATH_MAX];
            locator->directory = directories[i];
            if ((find_in_directory(directories[i], name, path) ||
                 find_suffix(locator, name, path)) &&
                access(path, F_OK) == 0)
                return HR_OK;
        }
        first_missing = first_missing ? first_missing : name;
    }
    locator->directory = directories[3]; /* that of `source` */
    if (has_local_absolute || !first_missing)
        return HR_OK;
    return hr_fail(err, HR_ERR_IO,
                   "%s: its first image, %s, is in none of the conventional directories; give the "
                   "directory as `images`",
                   source, first_missing);
}

hr_status init_image_locator(image_locator *locator, const char *source, const char *directory,
                             const hr_coco_annotations *annotations, hr_worker *worker,
                             hr_error *err)
{
    *locator = (image_locator){directory, get_common_length(annotations)};
    return directory ? HR_OK : find_image_directory(locator, source, annotations, worker, err);
}
