/* The conventions by which writers name and describe the files of a dataset: names such as
 * train-00003-of-00128, the files beside the shards, and manifests. The host applies them through
 * this service when it expands the setting `files`. Since ABI 1.1.
 *
 * Only the thread that opens the loader calls these functions. */
#ifndef HEADRACE_SHARD_SETS_H
#define HEADRACE_SHARD_SETS_H

#include <headrace/pipeline.h>

#define HR_SHARD_SETS_SERVICE "shard_sets/1"

/* The host's access to local files and URLs. It is valid until the call returns. */
typedef struct hr_file_access hr_file_access;
struct hr_file_access {
    uint32_t struct_size;
    /* Returns uninitialized memory, or NULL. It lasts as long as the call's results are used. */
    void *(*alloc)(hr_file_access *access, size_t size);
    /* Sets `size` to -1 if there is no such file, or if a server hides it. */
    hr_status (*get_size)(hr_file_access *access, const char *path, int64_t *size, hr_error *err);
    /* Looks up sorted `paths` concurrently, which speeds up get_size for URLs. */
    hr_status (*prefetch_sizes)(hr_file_access *access, hr_texts paths, hr_error *err);
    /* Reads exactly `size` bytes. */
    hr_status (*read)(hr_file_access *access, const char *path, uint64_t offset, void *out,
                      size_t size, hr_error *err);
};

/* What a file's name tells about its content. */
enum {
    HR_FILE_DATA = 0,
    HR_FILE_METADATA = 1,  /* a pattern that matches it does not select it */
    HR_FILE_AMBIGUOUS = 2, /* only its content tells */
    HR_FILE_LOG = 3,       /* it has records, but its directory is not therefore a dataset */
};

/* The record files that one pattern matched, sorted. */
typedef struct hr_glob_result {
    const char *pattern;
    hr_texts files;
} hr_glob_result;

typedef struct hr_file_selection {
    hr_texts files; /* all of them, sorted, including those that were named literally */
    const hr_glob_result *globs;
    size_t glob_count;
    bool allows_mixed_splits; /* one pattern may match, for example, both train and val */
} hr_file_selection;

typedef struct hr_shard_sets {
    uint32_t struct_size;
    int32_t (*get_file_kind)(const char *path);
    /* Sets `paths` to the shards that a name such as train@128 stands for, and `manifest_path` to
     * their manifest. For any other name there are no `paths`. */
    hr_status (*expand_name)(hr_file_access *access, const char *name, hr_texts *paths,
                             const char **manifest_path, hr_error *err);
    /* Fails if the selection omits or repeats records by accident. */
    hr_status (*check_selection)(hr_file_access *access, const hr_file_selection *selection,
                                 hr_error *err);
    /* As hr_recipe.get_metadata, from manifests. */
    hr_status (*get_metadata)(hr_file_access *access, const hr_segment *segments, size_t count,
                              const char *key, hr_texts *values, hr_error *err);

    /* Prepares `check`, which detects shards that have lost whole records. */
    hr_status (*open_count_check)(hr_file_access *access, const hr_segment *segments, size_t count,
                                  void **check, hr_error *err);
    /* Checks the file of each segment in order, once it is indexed. A damaged file passes, since
     * its damage is reported as a bad record. Does no I/O. */
    hr_status (*check_count)(void *check, size_t segment_index, uint64_t file_size,
                             int64_t record_count, bool is_damaged, hr_error *err);
} hr_shard_sets;

#endif
