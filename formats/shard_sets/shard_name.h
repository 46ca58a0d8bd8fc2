/* Names of the form train-00003-of-00128, and the pattern train@128 that stands for a set. */
#pragma once

#include "paths.h"

typedef struct shard_name {
    const char *path;
    const char *base;       /* these three point into `path` */
    const char *index_text; /* everything before it is the same for all shards of a set */
    const char *suffix;     /* what follows the count, such as ".gz" */
    int index_width;
    int64_t index, count;
} shard_name;

bool parse_shard_name(const char *path, shard_name *name);
/* Formats the path of another shard of the same set. */
void format_sibling_shard(const shard_name *name, int64_t index, char path[static PATH_MAX]);
/* Returns the path at which a writer would have saved the manifest of the file `path`, or nullptr
 * if memory runs out. */
const char *get_manifest_path(hr_file_access *access, const char *path);
/* Implements hr_shard_sets.expand_name. */
hr_status expand_shard_count(hr_file_access *access, const char *pattern, hr_texts *paths,
                             const char **manifest_path, hr_error *err);
