/* Many small reads in one system call. For a tiny record, the call costs more than the rest. */
#pragma once

#include "base/pool.h"

typedef struct uring uring;

/* Returns the worker's ring, or nullptr if io_uring is unavailable, as in most containers. */
uring *uring_get(worker *w);
/* Queues a read that succeeds only from the page cache. `*is_done` is set by uring_flush. */
void uring_queue_read(uring *ring, int descriptor, uint64_t offset, void *out, uint32_t size,
                      bool *is_done);
/* Waits for all queued reads. */
void uring_flush(uring *ring);
