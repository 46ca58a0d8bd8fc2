/* Parquet files and their index tables, through the container's callbacks on a host in memory.
 *
 * An input is the offset and the bits of some damage to the table, and then the file. */
#include "fuzz.h"

#include <headrace/plugin.h>

extern const hr_plugin headrace_plugin;

constexpr size_t MAX_ALLOCATED_SIZE = 32 << 20; /* for each input */
constexpr int64_t MAX_DECODED_COUNT = 16;

static hr_bytes file;
static size_t allocated_size;
static alignas(8) uint8_t table[1 << 20];
static size_t table_size;
static hr_bytes records[MAX_DECODED_COUNT];

/* ---- The host ---- */

static void *allocate_memory(hr_worker *worker, size_t size)
{
    allocated_size += size;
    return allocated_size > MAX_ALLOCATED_SIZE ? nullptr : guarded_worker.alloc(worker, size);
}

static void *get_local_state(hr_worker *worker, const hr_local *local)
{
    static void *state[16];
    REQUIRE(local->size <= sizeof state);
    return (void *)state;
}

static hr_status run_parts(hr_worker *worker, int64_t count, hr_part run, void *job, hr_error *err)
{
    REQUIRE(count == 1);
    return run(job, 0, worker, err);
}

static hr_worker host_worker = {sizeof(hr_worker), allocate_memory, get_local_state, run_parts};

static hr_status read_file(hr_reader *reader, uint64_t offset, void *out, size_t size,
                           hr_error *err)
{
    REQUIRE(offset <= file.size && size <= file.size - offset);
    memcpy(out, file.data + offset, size);
    return HR_OK;
}

static hr_status append_table(hr_indexer *indexer, const void *data, size_t size, hr_error *err)
{
    HR_NEED(size <= sizeof table - table_size, err);
    memcpy(table + table_size, data, size);
    table_size += size;
    return HR_OK;
}

static void add_record(hr_indexer *indexer, uint64_t size, uint64_t digest)
{
    indexer->record_count++;
}

static bool request_stop(hr_indexer *indexer)
{
    return false;
}

static void *allocate_record(hr_decode_request *request, int64_t record, size_t size)
{
    void *data = allocate_memory(request->worker, size);
    REQUIRE(record >= request->first_record &&
            record - request->first_record < request->record_count);
    records[record - request->first_record] = (hr_bytes){data, size};
    return data;
}

static bool is_within(hr_bytes inner, hr_bytes outer)
{
    return inner.data >= outer.data && inner.data + inner.size <= outer.data + outer.size;
}

static void check_entry(const hr_entry *entry, hr_bytes payload)
{
    size_t step_total = 0;
    for (size_t i = 0; i < entry->steps; i++)
        step_total += (size_t)entry->step_lengths[i];
    REQUIRE(entry->steps == 0 || step_total == entry->count);
    for (size_t i = 0; entry->dtype == HR_BYTES && i < entry->count; i++)
        REQUIRE(is_within(((const hr_bytes *)entry->values)[i], payload));
    if (entry->dtype == HR_INT64)
        REQUIRE(is_within((hr_bytes){entry->values, entry->count * sizeof(int64_t)}, payload));
}

/* ---- The target ---- */

static void read_last_records(const hr_container *container, const hr_shard *shard,
                              hr_reader *reader)
{
    hr_error err = {};
    int64_t count = HR_MIN(shard->record_count, MAX_DECODED_COUNT);
    hr_decode_request request = {
        sizeof request, &host_worker, reader, shard->record_count - count, count, allocate_record};
    container->get_block_size(shard);
    accepted(container->get_metadata(shard, HR_METADATA_CLASSES, &host_worker, &(hr_texts){}, &err),
             &err);
    if (count == 0 || !accepted(container->decode_records(shard, &request, &err), &err))
        return;
    for (int64_t i = 0; i < count; i++) {
        hr_record record = {"data", request.first_record + i, records[i]};
        container->locate_record(shard, record.number);
        hr_status status =
            container->verify_record(shard, record.number, &record.payload, &(uint32_t){}, &err);
        if (status == HR_OK)
            status = container->list_entries(shard, &record, &host_worker, &err);
        for (size_t k = 0; accepted(status, &err) && k < record.entry_count; k++)
            check_entry(&record.entries[k], record.payload);
    }
}

void try_input(hr_bytes input)
{
    const hr_container *container = headrace_plugin.containers[0];
    size_t damage_offset = take_number(&input, 2);
    uint8_t damage_bits = (uint8_t)take_number(&input, 1);
    file = input;
    allocated_size = table_size = 0;
    hr_reader reader = {sizeof reader, file.size, read_file};
    hr_indexer indexer = {sizeof indexer,
                          &host_worker,
                          &reader,
                          1 << 20,
                          .append_table = append_table,
                          .add_record = add_record,
                          .request_stop = request_stop};
    hr_error err = {};
    hr_status status = container->build_index(&indexer, &err);
    if (!accepted(status, &err) && status != HR_ERR_DATA)
        return;
    uint8_t *copy = guarded_worker.alloc(&guarded_worker, table_size);
    hr_shard shard = {sizeof shard,
                      indexer.compression,
                      file.size,
                      indexer.max_record_size,
                      indexer.record_count,
                      .table = {memcpy(copy, table, table_size), table_size}};
    REQUIRE(container->validate_index(&shard));
    read_last_records(container, &shard, &reader);
    copy[damage_offset % table_size] ^= damage_bits;
    if (damage_bits && container->validate_index(&shard))
        read_last_records(container, &shard, &reader);
}

void prepare(void)
{
    static const uint8_t nested[] = {
#embed "parquet_seeds/nested.parquet" prefix(0, 1, 1, )
    };
    static const uint8_t delta[] = {
#embed "parquet_seeds/delta.parquet" prefix(0, 0, 0, )
    };
    static const uint8_t images[] = {
#embed "parquet_seeds/images.parquet" prefix(60, 0, 4, )
    };
    static const uint8_t plain[] = {
#embed "parquet_seeds/plain.parquet" prefix(8, 0, 1, )
    };
    add_seed((hr_bytes){nested, sizeof nested});
    add_seed((hr_bytes){delta, sizeof delta});
    add_seed((hr_bytes){images, sizeof images});
    add_seed((hr_bytes){plain, sizeof plain});
}
