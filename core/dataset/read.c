#include "dataset/read.h"

#include "dataset/indexer.h"
#include "dataset/listing_reader.h"
#include "io/buffered_reader.h"
#include "io/ranges.h"

static hr_status fail_stale_index(shard *s, hr_error *err)
{
    cache_discard(&s->index);
    hr_error_prefix(err, "%s: the file changed since it was indexed", s->file.name);
    return HR_ERR_IO;
}

/* ---- Compressed shards: the container decodes ---- */

typedef struct decode_request {
    hr_decode_request api;
    record_memory *memory;
    hr_bytes *records;
    uint8_t *chunk; /* small records share an allocation, which spares the lock */
    size_t chunk_size;
} decode_request;

static void *allocate_decoded_record(hr_decode_request *api, int64_t record, size_t size)
{
    constexpr size_t max_chunk_size = 64 << 10;
    decode_request *request = (decode_request *)api;
    int64_t index = record - api->first_record;
    if (index < 0 || index >= api->record_count)
        return nullptr;
    if (!request->chunk || size > request->chunk_size) {
        size_t expected_size = size * (size_t)(api->record_count - index);
        request->chunk_size =
            size > max_chunk_size / 16 ? size : HR_MIN(expected_size, max_chunk_size);
        request->chunk = allocate_record_memory(request->memory, request->chunk_size);
        if (!request->chunk)
            return nullptr;
    }
    request->records[index] = (hr_bytes){request->chunk, size};
    request->chunk += size;
    request->chunk_size -= size;
    return request->chunk - size;
}

static hr_status decode_span(const shard_span *span, const hr_shard *view, record_memory *memory,
                             worker *w, hr_error *err)
{
    constexpr uint64_t read_granularity = 128 << 10;
    constexpr uint64_t max_read_size = 16 << 20;
    shard *s = span->shard;
    hr_byte_range first = s->container->locate_record(view, span->first),
                  last = s->container->locate_record(view, span->first + span->count - 1);
    uint64_t expected_size = HR_MIN(last.offset + last.size - first.offset, max_read_size);
    buffered_reader reader;
    HR_PASS(buffered_reader_init(&reader, &s->file, (expected_size | (read_granularity - 1)) + 1, w,
                                 err));
    decode_request request = {.api = {sizeof(hr_decode_request), &w->api, &reader.api, span->first,
                                      span->count, allocate_decoded_record},
                              .memory = memory,
                              .records = span->records};
    hr_status status = s->container->decode_records(view, &request.api, err);
    if (status == HR_ERR_MEMORY)
        add_record_context((record_location){s, span->first}, err);
    /* Indexing decoded the same bytes, so this is not a bad record. */
    return status == HR_ERR_DATA ? fail_stale_index(s, err) : status;
}

/* ---- Resolving spans ---- */

typedef struct resolve_job {
    shard_span *spans;
    record_memory *memory;
} resolve_job;

/* Shortens a span to the records that remain to be read as byte ranges. */
static hr_status resolve_span(void *context, int64_t index, hr_worker *api, hr_error *err)
{
    const resolve_job *self = context;
    shard_span *span = &self->spans[index];
    shard *s = span->shard;
    worker *w = get_worker(api);
    if (s->is_indexed || span->first + span->count > s->readable_count) {
        HR_PASS(index_shard(s, w, err));
        while (span->count > 0 && span->first + span->count > s->api.record_count)
            span->records[--span->count] = (hr_bytes){};
    }
    hr_shard snapshot;
    const hr_shard *view = shard_get_view(s, &snapshot);
    if (view->compression == HR_PLAIN || span->count == 0)
        return HR_OK;
    ARENA_SCOPE(&w->scratch);
    HR_PASS(decode_span(span, view, self->memory, w, err));
    span->count = 0;
    return HR_OK;
}

static hr_status resolve_spans(shard_span *spans, size_t count, record_memory *memory, worker *w,
                               hr_error *err)
{
    resolve_job self = {spans, memory};
    /* The spans may lie in hundreds of small objects, each a few round trips away. */
    const shard *first = spans->shard;
    if (first->file.object && count > 2 && (!first->is_indexed || first->api.compression))
        return pool_parallel_for(first->file.storage->io_pool, w, (int64_t)count, resolve_span,
                                 &self, err);
    for (size_t i = 0; i < count; i++)
        HR_PASS(resolve_span(&self, (int64_t)i, &w->api, err));
    return HR_OK;
}

/* ---- Uncompressed shards: the host reads byte ranges ---- */

typedef LIST(range_request) request_list;

/* Sets the sizes of a span's records, and adds their ranges, merging adjacent ones. */
static hr_status locate_span(const shard_span *span, request_list *requests, arena *scratch,
                             hr_error *err)
{
    shard *s = span->shard;
    for (int64_t i = 0; i < span->count; i++) {
        hr_byte_range range = s->container->locate_record(&s->api, span->first + i);
        if (range.offset > s->file.size || range.size > s->file.size - range.offset) {
            hr_error_set(err, "record %" PRId64 " extends past its end", span->first + i);
            return fail_stale_index(s, err);
        }
        span->records[i].size = range.size;
        range_request *last =
            i > 0 && requests->count ? &requests->items[requests->count - 1] : nullptr;
        if (last && last->file == &s->file && last->offset + last->size == range.offset)
            last->size += range.size;
        else if (range.size > 0)
            LIST_PUSH(scratch, *requests, ((range_request){&s->file, range.offset, range.size}),
                      err);
    }
    return HR_OK;
}

static hr_status read_byte_ranges(const shard_span *spans, size_t count, record_memory *memory,
                                  worker *w, hr_error *err)
{
    request_list requests = {arena_alloc(&w->scratch, count * sizeof(range_request)), 0, count};
    HR_NEED(requests.items, err);
    for (size_t i = 0; i < count; i++)
        HR_PASS(locate_span(&spans[i], &requests, &w->scratch, err));
    size_t size = 0;
    for (size_t i = 0; i < requests.count; i++)
        size += requests.items[i].size;
    uint8_t *buffer = allocate_record_memory(memory, size), *next = buffer;
    if (!buffer)
        return hr_fail(err, HR_ERR_MEMORY, "%s: out of memory for %zu bytes of records",
                       spans->shard->file.name, size);
    for (size_t i = 0; i < requests.count; next += requests.items[i++].size)
        requests.items[i].out = next;
    for (const shard_span *span = spans; span < spans + count; span++)
        for (int64_t i = 0; i < span->count; buffer += span->records[i++].size)
            span->records[i].data = buffer;
    return read_ranges(requests.items, requests.count, w, err);
}

hr_status read_shard_spans(shard_span *spans, size_t count, record_memory *memory, worker *w,
                           hr_error *err)
{
    ARENA_SCOPE(&w->scratch);
    HR_PASS(resolve_spans(spans, count, memory, w, err));
    return spans->shard->container->refers_to_files
               ? listing_read_spans(spans, count, memory, w, err)
               : read_byte_ranges(spans, count, memory, w, err);
}

void prefetch_record(record_location location)
{
    shard *s = location.shard;
    if (!s->is_indexed || s->api.compression != HR_PLAIN || s->container->refers_to_files ||
        s->file.object || location.number >= s->api.record_count)
        return;
    hr_byte_range range = s->container->locate_record(&s->api, location.number);
    int descriptor;
    hr_error ignored; /* reading the record reports it */
    if (file_acquire_descriptor(&s->file, &descriptor, &ignored) != HR_OK)
        return;
    prefetch_range(descriptor, range.offset, range.size);
    file_release_descriptor(&s->file, descriptor);
}

/* ---- Sequential reading ---- */

int64_t get_sequential_read_length(const shard *s)
{
    /* A local read should stay in the CPU's cache. Any other must outweigh its start-up cost. */
    int64_t size = s->file.object || s->api.compression != HR_PLAIN ? 4 << 20 : 128 << 10;
    int64_t record_size = (int64_t)s->api.decoded_size / HR_MAX(1, s->api.record_count);
    return HR_MAX(1, size / HR_MAX(1, record_size));
}

hr_status read_next_record(sequential_reader *reader, record_location location, int64_t end,
                           worker *w, hr_bytes *bytes, hr_error *err)
{
    shard_span *buffered = &reader->buffered;
    if (location.shard != buffered->shard || location.number < buffered->first ||
        location.number >= buffered->first + buffered->count) {
        *buffered = (shard_span){};
        arena_reset(&reader->memory.arena);
        int64_t count = HR_MIN(end - location.number, get_sequential_read_length(location.shard));
        shard_span span = {location.shard, location.number, count,
                           ARENA_NEW(&reader->memory.arena, hr_bytes, count)};
        HR_NEED(span.records, err);
        HR_PASS(read_shard_spans((shard_span[]){span}, 1, &reader->memory, w, err));
        *buffered = span;
    }
    *bytes = buffered->records[location.number - buffered->first];
    return HR_OK;
}
