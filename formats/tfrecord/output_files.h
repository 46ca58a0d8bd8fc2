/* The files of one writer. They are written as parts in the hidden directory .NAME.parts, and get
 * their names only when all are complete. */
#pragma once

#include <headrace/types.h>

#include <errno.h>
#include <limits.h>
#include <sys/types.h>

#define fail_path(err, path)                                                                       \
    hr_fail(err, HR_ERR_IO, "%s: %s", path, strerror_r(errno, (char[128]){}, 128))

typedef struct output_files {
    char path[PATH_MAX], parts_directory[PATH_MAX];
    bool is_sharded, can_overwrite;
    bool replaces_output; /* files of an earlier writer exist */
    uint64_t id;          /* in the names of the parts */
    int64_t part_count;
    /* A lock on part 0 marks the parts as in use. It is held through that part's own descriptor
     * until output_files_retain_lock duplicates that; -1 before. */
    int lock_descriptor;
    pid_t process;
} output_files;

/* Call output_files_close after a failure too. */
hr_status output_files_open(output_files *files, const char *path, bool is_sharded,
                            bool can_overwrite, hr_error *err);
/* The first call also removes the parts that killed writers of the same path have left. */
hr_status output_files_create_part(output_files *files, int *descriptor, hr_error *err);
/* Call it before closing a part's `descriptor`. */
hr_status output_files_retain_lock(output_files *files, int descriptor, hr_error *err);
/* Fails if earlier output exists and may not be overwritten. */
hr_status output_files_check_existing(output_files *files, hr_error *err);
/* Gives the parts their names, and removes the other shards of the earlier output. */
hr_status output_files_publish(output_files *files, hr_error *err);
/* Removes the parts that were not published. */
void output_files_close(output_files *files);

/* Whether `suffix` is exactly a shard's, such as "-00003-of-00128". */
bool parse_shard_suffix(const char *suffix, int64_t *index, int64_t *count);
