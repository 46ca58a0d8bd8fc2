#include "dataset/listing_reader.h"

#include "base/hash.h"
#include "io/ranges.h"

typedef LIST(range_request) request_list;

static hr_status fail_damaged_index(shard *s, hr_error *err)
{
    cache_discard(&s->index);
    return hr_fail(err, HR_ERR_IO,
                   "%s: its cached listing is damaged or was deleted; the next run builds it again",
                   s->file.name);
}

static hr_status load_entry(shard *s, int64_t record, worker *w, hr_bytes *entry, hr_error *err)
{
    uint64_t offset = s->listing.offsets[record], size = s->listing.offsets[record + 1] - offset;
    if (size <= sizeof(entry_header) || size > s->index.data_size)
        return fail_damaged_index(s, err);
    uint8_t *data = arena_alloc(&w->scratch, size);
    HR_NEED(data, err);
    const entry_header *header = (const entry_header *)data;
    *entry = (hr_bytes){data, size};
    if (!cache_read(&s->index, offset, data, size) ||
        header->checksum != crc32c(data + sizeof(uint32_t), size - sizeof(uint32_t)))
        return fail_damaged_index(s, err);
    /* A published index is not trusted to be consistent. */
    uint64_t sizes_end = sizeof *header + 8 * (uint64_t)header->part_count;
    bool is_valid = sizes_end <= size && (header->part_count == 1 || data[size - 1] == 0);
    for (uint32_t i = 0; is_valid && i < header->part_count; i++)
        is_valid = header->part_sizes[i] <=
                   (i == 0 ? size - sizes_end : (uint64_t)s->options->max_record_size);
    return is_valid ? HR_OK : fail_damaged_index(s, err);
}

/* A smaller file is read whole and ahead of time, which costs less than reading it by range. */
static bool is_deferred(const shard *s, uint64_t file_size)
{
    return s->options->defers_large_files && file_size > (s->file.object ? 16 << 20 : 512 << 10);
}

/* Takes a file's path and version off the front of `names`. Returns their size, or 0. */
static size_t take_file_names(hr_bytes *names, const char **path, const char **version)
{
    *path = (const char *)names->data;
    if (names->size == 0 || strlen(*path) + 1 == names->size)
        return 0;
    *version = strchr(*path, 0) + 1;
    size_t size = strlen(*path) + strlen(*version) + 2;
    *names = (hr_bytes){names->data + size, names->size - size};
    return size;
}

static hr_status open_listed_file(const shard *s, const char *path, const char *version,
                                  uint64_t size, worker *w, file **f, hr_error *err)
{
    path = join_path(&w->scratch, s->root, path);
    HR_NEED(path && (*f = ARENA_NEW(&w->scratch, file, 1)), err);
    return file_open_listed(*f, s->options->storage, &w->scratch, path, size, version, w, err);
}

/* Allocates a record, copies its inline part, and appends a request for each of its files. */
static hr_status prepare_record(shard *s, hr_bytes entry, record_memory *memory, worker *w,
                                hr_bytes *record, request_list *requests, hr_error *err)
{
    const entry_header *header = (const entry_header *)entry.data;
    const size_t sizes_size = 8 * (size_t)header->part_count;
    const size_t inline_size =
        header->part_count == 0 ? entry.size : sizeof *header + sizes_size + *header->part_sizes;
    const size_t trailer_size = s->options->defers_large_files ? sizes_size : 0;
    const hr_bytes all_names = {entry.data + inline_size, entry.size - inline_size};
    const char *path = nullptr, *version = nullptr;
    size_t size = inline_size + trailer_size;
    hr_bytes names = all_names;
    for (uint32_t i = 1; i < header->part_count; i++) {
        size_t names_size = take_file_names(&names, &path, &version);
        if (names_size == 0)
            return fail_damaged_index(s, err);
        size += is_deferred(s, header->part_sizes[i]) ? names_size : header->part_sizes[i];
    }
    entry_header *copy = allocate_record_memory(memory, size);
    HR_NEED(copy, err);
    *record = (hr_bytes){(const uint8_t *)copy, size};
    uint8_t *out = mempcpy(copy, entry.data, inline_size);

    names = all_names;
    for (uint32_t i = 1; i < header->part_count; out += copy->part_sizes[i++]) {
        const size_t names_size = take_file_names(&names, &path, &version);
        file *f;
        if (is_deferred(s, header->part_sizes[i])) {
            copy->part_sizes[i] = names_size;
            memcpy(out, path, names_size);
        } else if (header->part_sizes[i] > 0) {
            HR_PASS(open_listed_file(s, path, version, header->part_sizes[i], w, &f, err));
            LIST_PUSH(&w->scratch, *requests, ((range_request){f, 0, f->size, out}), err);
        }
    }
    memcpy(out, header->part_sizes, trailer_size);
    return HR_OK;
}

static hr_status discard_listing_on_io_error(shard *s, hr_status status, hr_error *err)
{
    if (status == HR_ERR_IO) {
        cache_discard(&s->index);
        hr_error_append(err,
                        "; the cached listing of %s was discarded, so the next run lists its "
                        "files again",
                        s->file.name);
    }
    return status;
}

/* `spans` are of one shard. */
static hr_status read_files(const shard_span *spans, size_t count, record_memory *memory, worker *w,
                            hr_error *err)
{
    shard *s = spans->shard;
    request_list requests = {};
    for (const shard_span *span = spans; span < spans + count; span++)
        for (int64_t i = 0; i < span->count; i++) {
            hr_bytes entry = {};
            HR_PASS(load_entry(s, span->first + i, w, &entry, err));
            HR_PASS(prepare_record(s, entry, memory, w, &span->records[i], &requests, err));
        }
    /* Objects are read concurrently. Local files are not, so that only one is open. */
    size_t batch_size = s->file.object ? requests.count : 1;
    hr_status status = HR_OK;
    for (size_t i = 0; status == HR_OK && i < requests.count; i += batch_size) {
        status = read_ranges(&requests.items[i], batch_size, w, err);
        file_close(requests.items[i].file);
    }
    return discard_listing_on_io_error(s, status, err);
}

hr_status listing_read_spans(const shard_span *spans, size_t count, record_memory *memory,
                             worker *w, hr_error *err)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && spans[end].shard == spans[first].shard)
            end++;
        HR_PASS(read_files(spans + first, end - first, memory, w, err));
    }
    return HR_OK;
}

bool listing_find_deferred_file(shard *s, hr_bytes record, hr_bytes part, deferred_file *found)
{
    if (!s->container->refers_to_files || !s->options->defers_large_files || !part.data)
        return false;
    const entry_header *header = (const entry_header *)record.data;
    const uint8_t *file_sizes = record.data + record.size - 8 * (size_t)header->part_count;
    const uint8_t *next = hr_get_record_part(record, 1).data;
    for (size_t i = 1; i < header->part_count; next += header->part_sizes[i++]) {
        uint64_t size;
        memcpy(&size, file_sizes + 8 * i, sizeof size);
        if (next && next == part.data && header->part_sizes[i] == part.size &&
            is_deferred(s, size)) {
            const char *path = (const char *)part.data;
            *found = (deferred_file){s, path, strchr(path, 0) + 1, size};
            return true;
        }
    }
    return false;
}

hr_status listing_read_deferred_file(const deferred_file *deferred, uint64_t offset, void *out,
                                     size_t size, worker *w, hr_error *err)
{
    const arena_mark mark = arena_get_mark(&w->scratch);
    file *f;
    HR_PASS(open_listed_file(deferred->shard, deferred->path, deferred->version, deferred->size, w,
                             &f, err));
    hr_status status = file_read(f, offset, out, size, w, err);
    file_close(f);
    arena_rewind(&w->scratch, mark);
    return discard_listing_on_io_error(deferred->shard, status, err);
}
