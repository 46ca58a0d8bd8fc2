/* The samples that a source's epochs draw from, with their weights and buckets. */
#pragma once

#include "pipeline/sampling_options.h"

/* An entry of Walker's alias table. */
typedef struct alias_entry {
    float probability; /* that a draw of this entry does not go to `alias` */
    uint32_t alias;
} alias_entry;

typedef struct bucket {
    int64_t first, count;           /* entries of the selection */
    int64_t first_position, length; /* positions of an epoch; weights make them differ */
    int64_t batch_size;
    int64_t boundary, height, width; /* by the kind of bucket */
} bucket;

/* An entry is one selected sample. Entries are sorted by bucket, and then by sample. */
typedef struct selection {
    size_t bucket_count; /* 0 if each epoch has every sample once; else at least 1 */
    bucket *buckets;
    int64_t count;
    uint32_t *samples;    /* by entry; null if entry i is sample i */
    alias_entry *aliases; /* by entry; null without weights */
    uint64_t fingerprint; /* of all that the meaning of a position depends on */
    uint32_t weight_checksum;
} selection;

static inline int64_t selection_get_sample(const selection *selected, int64_t entry)
{
    return selected->samples ? selected->samples[entry] : entry;
}
