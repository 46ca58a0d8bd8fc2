#include "io/uring.h"

#include "base/system.h"

#include <liburing.h>

/* A queue counts against the locked memory of a user's processes together: at this length, 8 KiB
 * of the usual 8 MiB. No buffer is registered, for the same reason. */
constexpr unsigned QUEUE_LENGTH = 64;

static _Atomic int64_t ring_count;

struct uring {
    enum : uint8_t { RING_UNOPENED, RING_OPEN, RING_UNAVAILABLE } state;
    bool has_failed; /* some file systems cannot read without blocking */
    struct io_uring queues;
    unsigned queued_count;
    struct queued_read {
        uint32_t size;
        bool *is_done;
    } reads[QUEUE_LENGTH];
};

static void close_ring(void *state)
{
    uring *ring = state;
    if (ring->state == RING_OPEN) {
        io_uring_queue_exit(&ring->queues);
        ring_count--;
    }
    ring->state = RING_UNAVAILABLE;
}

static void open_ring(uring *ring)
{
    if (++ring_count <= system_get_descriptor_limit() / 8)
        ring->state =
            io_uring_queue_init(QUEUE_LENGTH, &ring->queues, 0) == 0 ? RING_OPEN : RING_UNAVAILABLE;
    if (ring->state != RING_OPEN)
        ring_count--;
}

uring *uring_get(worker *w)
{
    static const hr_local local = {sizeof(uring), close_ring};
    uring *ring = w->api.local(&w->api, &local);
    if (ring && ring->state == RING_UNOPENED)
        open_ring(ring);
    if (ring && ring->has_failed)
        close_ring(ring);
    return ring && ring->state == RING_OPEN ? ring : nullptr;
}

void uring_queue_read(uring *ring, int descriptor, uint64_t offset, void *out, uint32_t size,
                      bool *is_done)
{
    if (ring->has_failed)
        return;
    struct io_uring_sqe *request = io_uring_get_sqe(&ring->queues);
    io_uring_prep_read(request, descriptor, out, size, offset);
    io_uring_sqe_set_data64(request, ring->queued_count);
    request->rw_flags = RWF_NOWAIT; /* a blocking read must be timed, to detect slow storage */
    ring->reads[ring->queued_count] = (struct queued_read){size, is_done};
    if (++ring->queued_count == QUEUE_LENGTH)
        uring_flush(ring);
}

void uring_flush(uring *ring)
{
    if (ring->queued_count == 0)
        return;
    int pending_count = io_uring_submit(&ring->queues);
    ring->has_failed |= pending_count != (int)ring->queued_count;
    ring->queued_count = 0;
    while (pending_count > 0) {
        struct io_uring_cqe *result;
        if (io_uring_wait_cqe(&ring->queues, &result) != 0)
            continue; /* interrupted; the kernel owns the buffers until all reads complete */
        const struct queued_read *read = &ring->reads[io_uring_cqe_get_data64(result)];
        *read->is_done = result->res == (int64_t)read->size;
        ring->has_failed |= result->res < 0 && result->res != -EAGAIN;
        io_uring_cqe_seen(&ring->queues, result);
        pending_count--;
    }
}
