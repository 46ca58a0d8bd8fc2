#include "pipeline/stored_metadata.h"

#include "base/hash.h"
#include "base/system.h"

#include <stdatomic.h>

/* Metadata saves a fraction of a millisecond, which is less than a seek or a round trip takes.
 * After a few slow reads in a row, a worker skips it for a while. */
constexpr int64_t SLOW_READ_NS = 300'000;
constexpr int MAX_SLOW_READS = 3;
constexpr int BACKOFF_LENGTH = 500;

typedef struct metadata_backoff {
    int slow_read_count, remaining_skip_count;
} metadata_backoff;

static const hr_local backoff_local = {sizeof(metadata_backoff)};

/* Returns whether the worker skips this record's metadata. */
static bool advance_backoff(hr_worker *w)
{
    metadata_backoff *backoff = w->local(w, &backoff_local);
    return !backoff || (backoff->remaining_skip_count > 0 && --backoff->remaining_skip_count > 0);
}

static void record_latency(hr_worker *w, int64_t latency_ns)
{
    metadata_backoff *backoff = w->local(w, &backoff_local);
    if (!backoff)
        return;
    backoff->slow_read_count = latency_ns > SLOW_READ_NS ? backoff->slow_read_count + 1 : 0;
    backoff->remaining_skip_count = backoff->slow_read_count >= MAX_SLOW_READS ? BACKOFF_LENGTH : 0;
}

static uint32_t compute_checksum(hr_bytes metadata, uint32_t record_checksum)
{
    return crc32c(metadata.data, metadata.size) ^ record_checksum;
}

/* Returns a buffer for `size` stored bytes, in which the metadata after the checksum is aligned. */
static uint8_t *allocate_stored(hr_worker *w, size_t size)
{
    constexpr size_t alignment = 16;
    uint8_t *buffer = w->alloc(w, alignment + size);
    return buffer ? buffer + alignment - sizeof(uint32_t) : nullptr;
}

/* Returns the metadata in `stored`, or empty if its checksum is wrong. */
static hr_bytes decode_metadata(const uint8_t *stored, size_t size, uint32_t record_checksum)
{
    hr_bytes metadata = {stored + sizeof(uint32_t), size - sizeof(uint32_t)};
    uint32_t checksum = compute_checksum(metadata, record_checksum);
    return memcmp(stored, &checksum, sizeof checksum) == 0 ? metadata : (hr_bytes){};
}

/* ---- Metadata that `headrace index` has stored ---- */

hr_status encode_metadata(hr_bytes metadata, uint32_t record_checksum, byte_buffer *out,
                          hr_error *err)
{
    if (metadata.size == 0)
        return HR_OK;
    uint32_t checksum = compute_checksum(metadata, record_checksum);
    HR_PASS(buffer_append(out, &checksum, sizeof checksum, err));
    return buffer_append(out, metadata.data, metadata.size, err);
}

/* Returns an empty range if the record has no metadata. */
static hr_byte_range locate_metadata(const cache_entry *entry, int64_t record)
{
    const uint64_t *ends = (const uint64_t *)entry->table.data;
    if ((size_t)record >= entry->table.size / sizeof *ends)
        return (hr_byte_range){};
    uint64_t start = record ? ends[record - 1] : 0, size = ends[record] - start;
    return (hr_byte_range){start, size > sizeof(uint32_t) && size <= entry->data_size ? size : 0};
}

void prefetch_metadata(const cache_entry *entry, int64_t record)
{
    hr_byte_range range = locate_metadata(entry, record);
    file_prefetch(&entry->stored_file, range.offset, range.size);
}

hr_bytes read_metadata(cache_entry *entry, int64_t record, uint32_t record_checksum, hr_worker *w)
{
    hr_byte_range range = locate_metadata(entry, record);
    uint8_t *stored = range.size && !advance_backoff(w) ? allocate_stored(w, range.size) : nullptr;
    if (!stored)
        return (hr_bytes){};
    int64_t start = get_time_ns();
    bool is_read = cache_read(entry, range.offset, stored, range.size);
    record_latency(w, get_time_ns() - start);
    if (!is_read)
        return (hr_bytes){};
    hr_bytes metadata = decode_metadata(stored, range.size, record_checksum);
    if (metadata.size == 0)
        cache_discard(entry);
    return metadata;
}

/* ---- Metadata that an earlier epoch has found ---- */

typedef struct metadata_writer {
    hr_note_writer api;
    metadata_cache *cache;
    int64_t record;
    uint32_t record_checksum;
    int64_t lookup_ns;
    _Atomic bool has_written;
} metadata_writer;

static void write_cached_metadata(hr_note_writer *api, hr_bytes metadata, hr_worker *w)
{
    metadata_writer *writer = (metadata_writer *)api;
    if (metadata.size == 0 || atomic_exchange(&writer->has_written, true))
        return;
    uint32_t checksum = compute_checksum(metadata, writer->record_checksum);
    size_t size = sizeof checksum + metadata.size;
    uint8_t *stored = allocate_stored(w, size);
    if (!stored)
        return;
    memcpy(mempcpy(stored, &checksum, sizeof checksum), metadata.data, metadata.size);
    int64_t start = get_time_ns();
    metadata_cache_store(writer->cache, writer->record, (hr_bytes){stored, size});
    record_latency(w, writer->lookup_ns + get_time_ns() - start);
}

hr_bytes read_cached_metadata(metadata_cache *cache, int64_t record, uint32_t record_checksum,
                              hr_worker *w, hr_note_writer **writer)
{
    if (advance_backoff(w))
        return (hr_bytes){};
    /* A damaged slot may point to the data of another record, whose checksum may be 0 too. */
    record_checksum ^= (uint32_t)hash_number(0, (uint64_t)record);
    int64_t start = get_time_ns();
    hr_byte_range range = metadata_cache_locate(cache, record);
    uint8_t *stored = range.size > sizeof(uint32_t) ? allocate_stored(w, range.size) : nullptr;
    hr_bytes metadata = {};
    if (stored &&
        read_fully(cache->descriptor, range.offset, stored, range.size) == (int64_t)range.size)
        metadata = decode_metadata(stored, range.size, record_checksum);
    int64_t lookup_ns = get_time_ns() - start;

    bool is_writable = metadata.size == 0 && metadata_cache_accepts(cache, record);
    metadata_writer *created = is_writable ? w->alloc(w, sizeof *created) : nullptr;
    if (created) {
        *created =
            (metadata_writer){{write_cached_metadata}, cache, record, record_checksum, lookup_ns};
        *writer = &created->api;
    } else {
        record_latency(w, lookup_ns);
    }
    return metadata;
}
