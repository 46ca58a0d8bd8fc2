#include "io/buffered_reader.h"

constexpr size_t MIN_READ_SIZE = 2 << 10;
constexpr size_t MAX_LOCAL_READ_SIZE = 128 << 10;
/* A caller that skips this much reads only headers, so reading ahead would be wasted. */
constexpr uint64_t LONG_LOCAL_SKIP = 16 << 10;
constexpr uint64_t LONG_REMOTE_SKIP = 1 << 20;
/* A short backward seek in a URL costs no round trip. */
constexpr size_t REMOTE_HISTORY_SIZE = 256 << 10;

static hr_status read_from_file(buffered_reader *reader, uint64_t offset, void *out, size_t size,
                                hr_error *err)
{
    if (storage_is_cancelled(reader->file->storage, reader->worker))
        return fail_interrupted(err);
    if (reader->progress)
        atomic_store_explicit(reader->progress, offset, memory_order_relaxed);
    return file_read(reader->file, offset, out, size, reader->worker, err);
}

static hr_status refill_buffer(buffered_reader *reader, uint64_t offset, size_t needed_size,
                               hr_error *err)
{
    bool is_remote = reader->file->object;
    uint64_t end = reader->buffer_offset + reader->buffered_size;
    if (reader->buffered_size > 0 &&
        offset > end + (is_remote ? LONG_REMOTE_SKIP : LONG_LOCAL_SKIP))
        reader->read_size = MIN_READ_SIZE;
    else
        reader->read_size = is_remote ? reader->max_read_size : 2 * reader->read_size;
    reader->read_size = HR_MIN(HR_MAX(reader->read_size, needed_size), reader->max_read_size);

    size_t size = HR_MIN(reader->read_size, reader->file->size - offset);
    size_t history_size =
        is_remote && offset == end ? HR_MIN(reader->buffered_size, REMOTE_HISTORY_SIZE) : 0;
    memmove(reader->buffer, reader->buffer + reader->buffered_size - history_size, history_size);
    reader->buffer_offset = offset - history_size;
    reader->buffered_size = history_size;
    HR_PASS(read_from_file(reader, offset, reader->buffer + history_size, size, err));
    reader->buffered_size += size;
    return HR_OK;
}

static hr_status read_buffered(hr_reader *api, uint64_t offset, void *out, size_t size,
                               hr_error *err)
{
    buffered_reader *reader = (buffered_reader *)api;
    if (offset > api->file_size || size > api->file_size - offset)
        return hr_fail(err, HR_ERR_DATA,
                       "the file is cut at byte %" PRIu64 ", but %zu bytes are needed at %" PRIu64,
                       api->file_size, size, offset);
    if (!reader->file->object && size >= reader->max_read_size)
        return read_from_file(reader, offset, out, size, err);
    while (size > 0) {
        if (offset - reader->buffer_offset >= reader->buffered_size)
            HR_PASS(refill_buffer(reader, offset, size, err));
        size_t start = offset - reader->buffer_offset;
        size_t count = HR_MIN(size, reader->buffered_size - start);
        out = mempcpy(out, reader->buffer + start, count);
        offset += count;
        size -= count;
    }
    return HR_OK;
}

hr_status buffered_reader_init(buffered_reader *reader, file *f, size_t remote_read_size, worker *w,
                               hr_error *err)
{
    size_t max_read_size = f->object ? remote_read_size : MAX_LOCAL_READ_SIZE;
    size_t capacity = HR_MIN(max_read_size + (f->object ? REMOTE_HISTORY_SIZE : 0), f->size);
    *reader = (buffered_reader){.api = {sizeof(hr_reader), f->size, read_buffered},
                                .file = f,
                                .worker = w,
                                .buffer = arena_alloc(&w->scratch, capacity),
                                .read_size = MIN_READ_SIZE,
                                .max_read_size = max_read_size};
    HR_NEED(reader->buffer, err);
    return HR_OK;
}
