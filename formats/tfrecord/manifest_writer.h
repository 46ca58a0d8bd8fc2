/* Builds the manifest that is saved beside a writer's files. */
#pragma once

#include <headrace.h>

#include <jansson.h>

typedef struct written_shard {
    int64_t record_count;
    int64_t first_record_size; /* with its framing; 0 in a compressed file */
    uint32_t first_checksum;   /* the last 4 bytes of that record */
} written_shard;

/* `metadata` may be nullptr. Returns nullptr if memory runs out. */
json_t *manifest_create(bool is_sharded, const hr_metadata *metadata);
/* `descriptor` is that of the complete file, open for reading. */
[[nodiscard]] bool manifest_add_shard(json_t *manifest, written_shard shard, int descriptor);
/* `path` is the writer's. */
hr_status manifest_save(const json_t *manifest, const char *path, hr_error *err);
/* Removes the file `path` from the manifest that describes it, if there is one. */
hr_status manifest_remove_file(const char *path, hr_error *err);
