/* An open GPU: its streams, its kernels and its memory. */
#pragma once

#include "driver.h"
#include "kernels/tasks.h"

#include <headrace/device.h>

#include <pthread.h>

/* The consumer may be this many batches ahead of the kernels that it has queued. */
constexpr int MAX_FENCE_COUNT = 3;

typedef struct device_array {
    hr_device_array api;
    hr_device *device;
    struct device_array *next; /* in a list of released arrays */
} device_array;

/* Released arrays, and an event that follows all work that was queued when they were released. */
typedef struct fence {
    CUevent event;
    device_array *arrays;
} fence;

struct hr_device {
    CUdevice id;
    CUcontext context; /* the primary context, which the frameworks use too */
    CUmemoryPool pool;
    CUstream upload_stream, compute_stream;
    CUmodule module;
    CUfunction kernels[KERNEL_COUNT];
    _Atomic int64_t pinned_size;

    /* Jobs launch one at a time, in compute_stream, so they share the intermediate images. */
    pthread_mutex_t launch_lock;
    CUdeviceptr scratch;
    size_t scratch_size;

    /* A queue, which only the consumer's thread uses. */
    fence fences[MAX_FENCE_COUNT];
    int64_t first_fence, end_fence;

    pthread_mutex_t lock; /* guards the rest */
    device_array *released_arrays;
    int64_t reference_count; /* the loader's, and one for each array that is not released */
    bool is_closed;
};

/* These implement hr_device_backend. */
[[nodiscard]] hr_status open_device(int32_t *index, hr_device **out, hr_error *err);
void close_device(hr_device *device);
void get_device_stats(hr_device *device, hr_device_stats *stats);
[[nodiscard]] hr_status allocate_pinned(hr_device *device, size_t size, void **data, hr_error *err);
void free_pinned(hr_device *device, void *data, size_t size);
[[nodiscard]] hr_status create_array(hr_device *device, size_t size, hr_device_array **out,
                                     hr_error *err);
void release_array(hr_device_array *api);
[[nodiscard]] hr_status reclaim_arrays(hr_device *device, hr_error *err);
[[nodiscard]] hr_status download_array(const hr_device_array *api, void *out, size_t size,
                                       hr_error *err);

/* Allocates memory for work that is queued in `stream` from now on. Requires the context. */
[[nodiscard]] hr_status allocate_in_stream(hr_device *device, size_t size, CUstream stream,
                                           CUdeviceptr *address, hr_error *err);

/* kernel_module.c */
[[nodiscard]] hr_status load_kernels(hr_device *device, const hr_device_host *host, hr_error *err);
