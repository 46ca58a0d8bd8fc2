/* What packers read: trees of files, text and images. Part of <headrace/pack.h>. */
#ifndef HEADRACE_PACK_FILES_H
#define HEADRACE_PACK_FILES_H
#ifndef __cplusplus

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include <headrace/command.h>
#include <headrace/pack/service.h>
#include <headrace/text.h>
#include <headrace/vision.h>

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

/* Returns an array with capacity for one more than `count` items, or NULL. It doubles at powers of
 * two. */
static inline void *hr_grow(hr_worker *worker, void *items, size_t count, size_t item_size)
{
    if (count & (count - 1))
        return items;
    void *larger = worker->alloc(worker, HR_MAX(2 * count, 1) * item_size);
    if (larger && count)
        memcpy(larger, items, count * item_size);
    return larger;
}

/* What follows the last slash. */
static inline const char *hr_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline bool hr_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* ---- Text files ---- */

static inline hr_status hr_lines_open(hr_call *call, const char *path, hr_lines *lines,
                                      hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->open_lines(call, path, lines, err);
}

/* All the lines that hr_lines_next would give. */
static inline hr_status hr_read_lines(hr_call *call, const char *path, hr_texts *all, hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->read_lines(call, path, all, err);
}

/* ---- Trees ---- */

typedef struct hr_tree_file {
    const char *path;
    const char *name; /* the part of `path` below its top-level directory */
    int64_t folder;   /* that directory's index in hr_tree.folders; -1 directly under the root */
} hr_tree_file;

typedef struct hr_tree {
    hr_texts folders; /* those directly under the root */
    hr_tree_file *files;
    size_t file_count;
} hr_tree;

enum {
    /* Numbers sort by value, so 9.jpg comes before 10.jpg, and a directory's files come before
     * its subdirectories. Without it, names are in byte order. */
    HR_TREE_NATURAL = 1,
    HR_TREE_NO_FILES = 2,
};

/* As strcmp, but runs of digits compare by value. */
static inline int hr_compare_naturally(const char *left, const char *right)
{
    for (const char *a = left, *b = right; *a || *b;) {
        size_t a_digits = strspn(a, "0123456789"), b_digits = strspn(b, "0123456789");
        size_t length = 1;
        if (a_digits && b_digits) {
            size_t a_zeros = strspn(a, "0"), b_zeros = strspn(b, "0");
            length = a_digits - a_zeros;
            if (length != b_digits - b_zeros)
                return length < b_digits - b_zeros ? -1 : 1;
            a += a_zeros;
            b += b_zeros;
        }
        int order = memcmp(a, b, length);
        if (order)
            return order;
        a += length;
        b += length;
    }
    return strcmp(left, right);
}

/* Lists the directories under `root`, and the files at any depth. Links are followed, and hidden
 * files and directories are skipped. */
static inline hr_status hr_tree_read(hr_call *call, const char *root, uint32_t flags, hr_tree *tree,
                                     hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->read_tree(call, root, flags, tree, err);
}

/* ---- Image files. Once the reader is open, any worker may use it. ---- */

typedef struct hr_image_limits {
    int64_t max_pixels, max_scans; /* 0 is HR_MAX_PIXELS or HR_MAX_SCANS */
} hr_image_limits;

typedef struct hr_image_reader {
    hr_call *call;
    const hr_codec *jpeg, *png;
    hr_image_limits limits; /* 0 once it is open; see hr_pack.limits */
    const hr_pack_service *service;
} hr_image_reader;

typedef struct hr_image_file {
    const hr_codec *codec;
    hr_bytes encoded;
    hr_codec_header header;
} hr_image_file;

static inline hr_status hr_image_reader_open(hr_call *call, hr_image_reader *reader, hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->open_image_reader(call, reader, err);
}

/* Whether a file is intended as an image, judging by its extension or else by its first bytes. */
static inline bool hr_image_is_meant(const hr_image_reader *reader, const char *path)
{
    return reader->service->is_image_file(reader, path);
}

static inline hr_status hr_image_read(const hr_image_reader *reader, const char *path,
                                      hr_image_file *image, hr_worker *worker, hr_error *err)
{
    return reader->service->read_image(reader, path, image, worker, err);
}

/* Reads a file and decodes all of it, to RGB. */
static inline hr_status hr_image_decode(const hr_image_reader *reader, const char *path,
                                        hr_image_file *image, hr_codec_rows *rgb, hr_worker *worker,
                                        hr_error *err)
{
    return reader->service->decode_image(reader, path, image, rgb, worker, err);
}

#endif
#endif
