/* The index table "tar1": a descriptor for each sample, and then the offset of each descriptor.
 * In a gzip file's table, the restart points and their size in bytes lie between the two. */
#pragma once

#include <headrace/container.h>

typedef struct member_range {
    uint32_t offset, size; /* of the member's data, within its sample */
} member_range;

/* After the members come the sample's key and each member's field name, as strings, and padding
 * to a multiple of 8 bytes. */
typedef struct sample_descriptor {
    uint64_t offset; /* in the uncompressed archive, including the first member's headers */
    uint32_t size, member_count;
    member_range members[];
} sample_descriptor;

static inline const uint64_t *get_descriptor_offsets(const hr_shard *shard)
{
    return (const uint64_t *)(shard->table.data + shard->table.size) - shard->record_count;
}

static inline const sample_descriptor *get_descriptor(const hr_shard *shard, int64_t record)
{
    return (const sample_descriptor *)(shard->table.data + get_descriptor_offsets(shard)[record]);
}

static inline const char *get_sample_key(const sample_descriptor *sample)
{
    return (const char *)(sample->members + sample->member_count);
}
