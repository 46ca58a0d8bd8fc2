/* A local file or an object behind a URL, which any thread reads at any offset. */
#pragma once

#include "io/storage.h"

#include <sys/stat.h>

typedef struct file {
    storage *storage; /* nullptr for a file whose latency and changes are not tracked */
    const char *name; /* as the user gave it */
    const char *path; /* absolute, or a URL */
    uint64_t size;
    uint64_t version;            /* changes with the size or the modification time */
    uint64_t change_time;        /* also changes if the modification time was set back */
    _Atomic int kept_descriptor; /* plus one, so that zero is none */
    remote_object *object;       /* nullptr for a local file */
    bool exists;                 /* set by file_find */
} file;

/* A name that ends in "/" opens a directory, as an empty file with a constant version. */
hr_status file_open(file *f, storage *s, arena *a, const char *name, hr_error *err);
void file_close(file *f);
uint64_t compute_file_version(const struct stat *info);

/* [any worker] Opens a regular file at an absolute path or a URL, if it exists. */
hr_status file_find(file *f, storage *s, arena *a, const char *path, worker *w, hr_error *err);
/* Returns the version that a listing stores, or nullptr if memory runs out. */
const char *file_format_version(const file *f, arena *a);
/* [any worker] Opens a listed file with no I/O. Reading it fails if it has changed. */
hr_status file_open_listed(file *f, storage *s, arena *a, const char *path, uint64_t size,
                           const char *version, worker *w, hr_error *err);

/* Reads all of the range, or fails. `w` is null on the thread that called the library. */
hr_status file_read(file *f, uint64_t offset, void *out, size_t size, worker *w, hr_error *err);
/* Asks the kernel to start reading a range, and does not wait. */
void prefetch_range(int descriptor, uint64_t offset, uint64_t size);
/* The same, if the file is kept open. */
void file_prefetch(const file *f, uint64_t offset, uint64_t size);
/* Fails if a file that is kept open has changed. Any other is checked whenever it is opened. */
hr_status file_check_unchanged(const file *f, hr_error *err);

/* For several reads of a local file. A released descriptor stays open if fewer than
 * get_max_open_files() do in the process; the other files are opened again for each use. */
hr_status file_acquire_descriptor(file *f, int *descriptor, hr_error *err);
hr_status file_read_descriptor(const file *f, int descriptor, uint64_t offset, void *out,
                               size_t size, hr_error *err);
void file_release_descriptor(file *f, int descriptor);
int64_t get_max_open_files(void);

/* Reads a complete file, and appends a zero byte that `content` does not count. */
hr_status file_read_all(file *f, arena *a, worker *w, hr_bytes *content, hr_error *err);
/* The same for the file `name`. */
hr_status file_read_contents(storage *s, arena *a, const char *name, hr_bytes *content,
                             hr_error *err);

/* Reads until the range is full or the file ends. Returns the size, or -1 with errno. */
int64_t read_fully(int descriptor, uint64_t offset, void *out, size_t size);
/* These return false with errno on failure. */
[[nodiscard]] bool write_fully(int descriptor, const void *data, size_t size);
[[nodiscard]] bool make_parent_directories(const char *path);
