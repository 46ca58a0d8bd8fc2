#include "io/ranges.h"

#include "io/uring.h"

constexpr uint64_t MAX_URING_READ_SIZE = 256 << 10;

static const scheme *get_scheme(const range_request *request)
{
    return request->file->object ? request->file->object->scheme : nullptr;
}

/* Reads the first request, concurrently with all later ones of the same URL scheme. */
static hr_status read_remote_ranges(range_request *requests, size_t count, worker *w, hr_error *err)
{
    hr_object_range *ranges = arena_alloc(&w->scratch, count * sizeof *ranges);
    HR_NEED(ranges, err);
    size_t range_count = 0;
    for (range_request *r = requests; r < requests + count; r++)
        if (get_scheme(r) == get_scheme(requests)) {
            ranges[range_count++] =
                (hr_object_range){&r->file->object->object, r->offset, r->size, r->out};
            r->is_done = true;
        }
    return remote_read(&requests->file->storage->remote, ranges, range_count, w, err);
}

static void queue_reads(uring *ring, int descriptor, range_request *requests, size_t count)
{
    for (range_request *r = requests; r < requests + count; r++)
        if (r->size <= MAX_URING_READ_SIZE)
            uring_queue_read(ring, descriptor, r->offset, r->out, (uint32_t)r->size, &r->is_done);
}

/* Reads the requests of one local file that are not done. `ring` may be null. */
static hr_status read_local_ranges(range_request *requests, size_t count, uring *ring,
                                   hr_error *err)
{
    file *f = requests->file;
    int descriptor;
    HR_PASS(file_acquire_descriptor(f, &descriptor, err));
    if (ring && count > 1) {
        queue_reads(ring, descriptor, requests, count);
        uring_flush(ring);
    }
    hr_status status = HR_OK;
    for (range_request *r = requests; r < requests + count && status == HR_OK; r++) {
        if (!r->is_done)
            status = file_read_descriptor(f, descriptor, r->offset, r->out, r->size, err);
        r->is_done = true;
    }
    file_release_descriptor(f, descriptor);
    return status;
}

hr_status read_ranges(range_request *requests, size_t count, worker *w, hr_error *err)
{
    bool uses_ring =
        count > 1 && !requests->file->object && !storage_is_slow(requests->file->storage);
    uring *ring = uses_ring ? uring_get(w) : nullptr;
    /* Files that stay open share submissions. The others are read one file at a time. */
    for (size_t i = 0; ring && i < count; i++)
        if (requests[i].file->kept_descriptor > 0)
            queue_reads(ring, requests[i].file->kept_descriptor - 1, &requests[i], 1);
    if (ring)
        uring_flush(ring);

    for (size_t first = 0; first < count; first++) {
        if (requests[first].is_done)
            continue;
        size_t end = first + 1;
        while (end < count && requests[end].file == requests[first].file && !requests[end].is_done)
            end++;
        HR_PASS(requests[first].file->object
                    ? read_remote_ranges(&requests[first], count - first, w, err)
                    : read_local_ranges(&requests[first], end - first, ring, err));
    }
    return HR_OK;
}
