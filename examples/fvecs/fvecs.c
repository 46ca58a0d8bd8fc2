/* A container for .fvecs files, in which each record is a 32-bit dimension and that many floats.
 * The index's table has the offset of each record, and the end of the last one. */
#include <headrace/plugin.h>

/* The format has no magic number, so the name decides. */
static int32_t probe_format(const char *uri, hr_bytes first_bytes)
{
    const char *extension = strrchr(uri, '.');
    return extension && strcmp(extension, ".fvecs") == 0 ? 50 : 0;
}

static hr_status build_index(hr_indexer *indexer, hr_error *err)
{
    hr_reader *reader = indexer->reader;
    for (uint64_t offset = 0;;) {
        HR_PASS(indexer->append_table(indexer, &offset, sizeof offset, err));
        if (offset == reader->file_size || indexer->request_stop(indexer))
            return HR_OK;

        uint32_t dimension, last_value;
        HR_PASS(reader->read(reader, offset, &dimension, sizeof dimension, err));
        uint64_t size = sizeof dimension + dimension * sizeof(float);
        /* This read fails with HR_ERR_DATA if the file is cut inside the record. */
        HR_PASS(reader->read(reader, offset + size - 4, &last_value, sizeof last_value, err));
        if (size > (uint64_t)indexer->max_record_size)
            return hr_fail(err, HR_ERR_CONFIG, "has %" PRIu64 " bytes, more than max_record_size",
                           size);
        indexer->add_record(indexer, size, last_value);
        offset += size;
    }
}

static bool validate_index(const hr_shard *shard)
{
    return shard->table.size / sizeof(uint64_t) == (uint64_t)shard->record_count + 1;
}

static hr_byte_range locate_record(const hr_shard *shard, int64_t record)
{
    const uint64_t *offsets = (const uint64_t *)shard->table.data;
    return (hr_byte_range){offsets[record], offsets[record + 1] - offsets[record]};
}

static hr_status list_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err)
{
    if (record->payload.size < sizeof(uint32_t))
        return hr_fail(err, HR_ERR_DATA, "has no dimension");
    size_t size = record->payload.size - sizeof(uint32_t);
    hr_entry *entry = worker->alloc(worker, sizeof *entry);
    float *values = worker->alloc(worker, size); /* the payload is not aligned */
    HR_NEED(entry && values, err);
    memcpy(values, record->payload.data + sizeof(uint32_t), size);
    *entry = (hr_entry){"vector", HR_FLOAT32, .values = values, .count = size / sizeof(float)};
    record->entries = entry;
    record->entry_count = 1;
    record->is_example = true;
    return HR_OK;
}

static const hr_container fvecs_container = {
    .struct_size = sizeof(hr_container),
    .name = "fvecs",
    .help = "Vectors of floats, each preceded by its dimension.",
    .index_suffix = "fvecs1",
    .probe_format = probe_format,
    .build_index = build_index,
    .validate_index = validate_index,
    .locate_record = locate_record,
    .list_entries = list_entries,
};

HR_PLUGIN(.name = "fvecs", .version = "1.0", .containers = HR_LIST(hr_container, &fvecs_container));
