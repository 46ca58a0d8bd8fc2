/* Batches, and the pools that recycle their buffers. */
#pragma once

#include "batch/device.h"
#include "pipeline/graph.h"

/* The output fields of one source, and a free list of host buffers for each. It lives until its
 * loader has closed and the user has released every batch and buffer. */
typedef struct buffer_pool buffer_pool;

/* The memory of one array: host memory, or else a device array. */
struct hr_buffer {
    buffer_pool *owner;
    size_t output_index;
    _Atomic int64_t reference_count;
    void *host_data;
    size_t capacity; /* of host_data */
    hr_device_array *device_array;
    hr_array array; /* set by hr_batch_take */
    int32_t device_type, device_index;
    hr_buffer *next_free;
};

typedef struct batch {
    hr_batch api;
    buffer_pool *owner;
    hr_buffer **buffers;        /* by output */
    hr_buffer **device_buffers; /* by output: the destinations of uploads in progress */
    hr_array arrays[];
} batch;

/* The pool keeps at most `max_free_count` free buffers for each output. With a `target` device,
 * which may be null, host buffers are pinned; release them all before the device closes. */
[[nodiscard]] hr_status buffer_pool_open(const graph *g, const device *target,
                                         int64_t max_free_count, buffer_pool **out, hr_error *err);
void buffer_pool_close(buffer_pool *owner);

/* The arrays of a new batch have no memory. */
[[nodiscard]] hr_status batch_create(buffer_pool *owner, batch **out, hr_error *err);
/* [any thread] Ensures that an array has `size` bytes of host memory. Its content is kept only if
 * it already had. */
[[nodiscard]] hr_status batch_reserve(batch *b, size_t output_index, size_t size, hr_error *err);
/* Allocates the device memory that an array will be uploaded to. */
[[nodiscard]] hr_status batch_reserve_on_device(batch *b, size_t output_index,
                                                hr_device_job *device_job, void **data,
                                                hr_error *err);
/* Once the uploads are complete: points the arrays at device memory, and recycles the pinned. */
void batch_switch_to_device(batch *b);

static inline size_t get_array_size(const hr_array *array)
{
    return hr_value_size(&(hr_value){array->field->dtype, array->shape});
}
