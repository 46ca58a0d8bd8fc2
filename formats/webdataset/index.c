#include "index.h"

#include "archive_reader.h"
#include "table.h"

constexpr size_t MAX_MEMBER_COUNT = 4096;
constexpr size_t MAX_NAMES_SIZE = 256 << 10; /* of one sample */

typedef struct index_builder {
    hr_indexer *indexer;
    uint64_t table_size;
    bool has_grouped_members; /* some sample has more than one */

    /* These two grow together. The hash set is at most half full, and 0 is an empty bucket. */
    uint64_t *descriptor_offsets, *key_hashes;
    size_t bucket_count;

    /* The current sample, if it has members. */
    uint64_t offset, end_offset, digest;
    uint32_t member_count;
    size_t names_size;
    member_range members[MAX_MEMBER_COUNT];
    char names[MAX_NAMES_SIZE + 8];
} index_builder;

/* FNV-1a. Saved states depend on it. */
static uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    hash ^= 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash;
}

/* Returns false if the hash is in the set already. */
static bool insert_hash(uint64_t *buckets, size_t bucket_count, uint64_t hash)
{
    size_t index = (hash ^ hash >> 32) % bucket_count;
    while (buckets[index] && buckets[index] != hash)
        index = (index + 1) % bucket_count;
    bool is_new = !buckets[index];
    buckets[index] = hash;
    return is_new;
}

static hr_status reserve_sample(index_builder *builder, hr_error *err)
{
    hr_worker *worker = builder->indexer->worker;
    size_t record_count = (size_t)builder->indexer->record_count;
    if (2 * record_count < builder->bucket_count)
        return HR_OK;
    size_t bucket_count = HR_MAX(1024, 2 * builder->bucket_count);
    uint64_t *hashes = worker->alloc(worker, bucket_count * sizeof *hashes);
    uint64_t *offsets = worker->alloc(worker, bucket_count / 2 * sizeof *offsets);
    HR_NEED(hashes && offsets, err);
    memset(hashes, 0, bucket_count * sizeof *hashes);
    for (size_t i = 0; i < builder->bucket_count; i++)
        if (builder->key_hashes[i])
            insert_hash(hashes, bucket_count, builder->key_hashes[i]);
    if (record_count > 0)
        memcpy(offsets, builder->descriptor_offsets, record_count * sizeof *offsets);
    builder->key_hashes = hashes;
    builder->descriptor_offsets = offsets;
    builder->bucket_count = bucket_count;
    return HR_OK;
}

static hr_status finish_sample(index_builder *builder, hr_error *err)
{
    hr_indexer *indexer = builder->indexer;
    if (builder->member_count == 0)
        return HR_OK;
    sample_descriptor sample = {builder->offset, (uint32_t)(builder->end_offset - builder->offset),
                                builder->member_count};
    size_t members_size = sample.member_count * sizeof(member_range);
    size_t padding_size = -builder->names_size % 8;
    memset(builder->names + builder->names_size, 0, padding_size);
    HR_PASS(indexer->append_table(indexer, &sample, sizeof sample, err));
    HR_PASS(indexer->append_table(indexer, builder->members, members_size, err));
    HR_PASS(
        indexer->append_table(indexer, builder->names, builder->names_size + padding_size, err));
    builder->descriptor_offsets[indexer->record_count] = builder->table_size;
    builder->table_size += sizeof sample + members_size + builder->names_size + padding_size;
    indexer->add_record(indexer, sample.size,
                        hash_bytes(builder->digest, builder->names, builder->names_size));
    builder->has_grouped_members |= sample.member_count > 1;
    builder->member_count = 0;
    return HR_OK;
}

/* Returns the copy, or nullptr if the sample's names exceed their limit. */
static char *append_name(index_builder *builder, const char *name, size_t length)
{
    if (length >= MAX_NAMES_SIZE - builder->names_size)
        return nullptr;
    char *copy = builder->names + builder->names_size;
    *(char *)mempcpy(copy, name, length) = 0;
    builder->names_size += length + 1;
    return copy;
}

static hr_status fail_too_many_members(const tar_member *member, hr_error *err)
{
    return hr_fail(err, HR_ERR_IO,
                   "a sample has more than %zu members or %zu bytes of names, at the member \"%s\"",
                   MAX_MEMBER_COUNT, MAX_NAMES_SIZE, member->name);
}

static hr_status begin_sample(index_builder *builder, const tar_member *member, size_t key_length,
                              hr_error *err)
{
    HR_PASS(reserve_sample(builder, err));
    if (!insert_hash(builder->key_hashes, builder->bucket_count,
                     hash_bytes(0, member->name, key_length) | UINT64_C(1) << 63))
        return hr_fail(err, HR_ERR_IO,
                       "the member \"%s\" is not adjacent to the other members of its sample; "
                       "create the archive with `tar --sort=name`",
                       member->name);
    /* Including the headers makes consecutive samples adjacent, so that their reads merge. */
    builder->offset = member->header_offset;
    builder->names_size = builder->digest = 0;
    return append_name(builder, member->name, key_length) ? HR_OK
                                                          : fail_too_many_members(member, err);
}

static hr_status add_member(index_builder *builder, const tar_member *member, const char *extension,
                            hr_error *err)
{
    char *field = append_name(builder, extension, strlen(extension));
    if (!field || builder->member_count == MAX_MEMBER_COUNT)
        return fail_too_many_members(member, err);
    for (char *c = field; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    for (const char *other = strchr(builder->names, 0) + 1; other < field;
         other = strchr(other, 0) + 1)
        if (strcmp(other, field) == 0)
            return hr_fail(err, HR_ERR_IO, "the member \"%s\" repeats the field %s of its sample",
                           member->name, field);

    uint64_t size = member->end_offset - builder->offset;
    if (size > (uint64_t)builder->indexer->max_record_size || size > UINT32_MAX)
        return hr_fail(err, HR_ERR_CONFIG,
                       "with the member \"%s\" it has %" PRIu64
                       " bytes, more than max_record_size, which is %" PRId64 ", or 4 GiB",
                       member->name, size, builder->indexer->max_record_size);
    builder->members[builder->member_count++] =
        (member_range){(uint32_t)(member->data_offset - builder->offset), (uint32_t)member->size};
    builder->end_offset = member->end_offset;
    builder->digest = hash_bytes(builder->digest, &member->size, sizeof member->size);
    return HR_OK;
}

/* Returns the first dot of the base name, or nullptr if the member belongs to no sample. */
static const char *find_key_end(const tar_member *member)
{
    const char *slash = strrchr(member->name, '/'), *base_name = slash ? slash + 1 : member->name;
    const char *root = member->name + (strncmp(member->name, "./", 2) == 0 ? 2 : 0);
    size_t root_length = strcspn(root, "/");
    bool is_metadata = root_length >= 4 && strncmp(root, "__", 2) == 0 &&
                       strncmp(root + root_length - 2, "__", 2) == 0;
    if (!member->is_regular_file || is_metadata || *base_name == '.')
        return nullptr;
    return strchr(base_name, '.');
}

static bool is_in_current_sample(const index_builder *builder, const char *name, size_t key_length)
{
    return builder->member_count > 0 && strncmp(builder->names, name, key_length) == 0 &&
           !builder->names[key_length];
}

static hr_status scan_members(index_builder *builder, archive_reader *reader, hr_error *err)
{
    hr_indexer *indexer = builder->indexer;
    for (;;) {
        tar_member member;
        hr_error cause;
        hr_status status = read_next_member(reader, &member, &cause);
        const char *dot = member.name ? find_key_end(&member) : nullptr;
        size_t key_length = dot ? (size_t)(dot - member.name) : 0;
        bool starts_sample = dot && !is_in_current_sample(builder, member.name, key_length);
        /* After an error, the current sample is complete only if another is known to follow. */
        if (starts_sample || (status == HR_OK && !member.name))
            HR_PASS(finish_sample(builder, err));
        if (status != HR_OK)
            *err = cause;
        /* Samples of one member may be the scattered parts of samples, which only a repeated key
         * reveals. */
        if (status != HR_OK || !member.name ||
            (starts_sample && builder->has_grouped_members && indexer->request_stop(indexer)))
            return status;
        if (starts_sample)
            HR_PASS(begin_sample(builder, &member, key_length, err));
        if (dot)
            HR_PASS(add_member(builder, &member, dot + 1, err));
    }
}

hr_status build_tar_index(hr_indexer *indexer, hr_error *err)
{
    index_builder *builder = indexer->worker->alloc(indexer->worker, sizeof *builder);
    HR_NEED(builder, err);
    memset(builder, 0, offsetof(index_builder, members));
    builder->indexer = indexer;
    stream uncompressed = make_uncompressed_stream(indexer->reader);
    restart_table *restarts;
    HR_PASS(open_compressed_archive(indexer, &restarts, err));
    archive_reader reader;
    hr_status status =
        open_archive(&reader, restarts ? restarts->input : &uncompressed, restarts, err);
    if (status == HR_OK)
        status = scan_members(builder, &reader, err);
    close_archive(&reader);
    if (status != HR_OK && status != HR_ERR_DATA)
        return status;
    if (restarts)
        HR_PASS(finish_restart_table(restarts, err));
    HR_PASS(indexer->append_table(indexer, builder->descriptor_offsets,
                                  (size_t)indexer->record_count * sizeof(uint64_t), err));
    return status;
}

static bool validate_descriptor(const sample_descriptor *sample, size_t max_size)
{
    if (max_size < sizeof *sample ||
        sample->member_count > (max_size - sizeof *sample) / sizeof(member_range))
        return false;
    const char *name = get_sample_key(sample), *end = (const char *)sample + max_size;
    for (uint32_t i = 0; i <= sample->member_count; i++, name++)
        if (!(name = memchr(name, 0, (size_t)(end - name))))
            return false;
    for (uint32_t i = 0; i < sample->member_count; i++)
        if ((uint64_t)sample->members[i].offset + sample->members[i].size > sample->size)
            return false;
    return true;
}

bool validate_tar_index(const hr_shard *shard)
{
    if (shard->table.size % 8 != 0 || (uint64_t)shard->record_count > shard->table.size / 8)
        return false;
    size_t descriptors_size = shard->table.size - (size_t)shard->record_count * 8;
    for (int64_t i = 0; i < shard->record_count; i++) {
        uint64_t offset = get_descriptor_offsets(shard)[i];
        if (offset % 8 != 0 || offset > descriptors_size ||
            !validate_descriptor(get_descriptor(shard, i), descriptors_size - offset))
            return false;
    }
    return shard->compression == HR_PLAIN || validate_restart_table(shard);
}
