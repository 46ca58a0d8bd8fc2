#include "device.h"

#include <stdlib.h>

constexpr double MEBIBYTE = 1 << 20;

/* ---- Memory ---- */

static int64_t get_pool_attribute(const hr_device *device, int attribute)
{
    uint64_t value = 0;
    driver.cuMemPoolGetAttribute(device->pool, attribute, &value);
    return (int64_t)value;
}

void get_device_stats(hr_device *device, hr_device_stats *stats)
{
    stats->memory_bytes = get_pool_attribute(device, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    stats->peak_memory_bytes = get_pool_attribute(device, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH);
    stats->pinned_bytes = device->pinned_size;
}

hr_status allocate_in_stream(hr_device *device, size_t size, CUstream stream, CUdeviceptr *address,
                             hr_error *err)
{
    CUresult result = driver.cuMemAllocFromPoolAsync(address, size, device->pool, stream);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return check_result(result, "cuMemAllocFromPoolAsync", err);
    return hr_fail(err, HR_ERR_MEMORY,
                   "out of GPU memory: the loader holds %.1f MiB and needs %.1f MiB more; lower "
                   "`batch_size` or `prefetch`, keep fewer batches, or set `execution: cpu`",
                   (double)get_pool_attribute(device, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) /
                       MEBIBYTE,
                   (double)size / MEBIBYTE);
}

hr_status allocate_pinned(hr_device *device, size_t size, void **data, hr_error *err)
{
    USE_CONTEXT(device->context);
    HR_TRY(check_result(driver.cuMemHostAlloc(data, size, 0), "cuMemHostAlloc", err), err,
           "cannot allocate %.1f MiB of pinned host memory", (double)size / MEBIBYTE);
    device->pinned_size += (int64_t)size;
    return HR_OK;
}

void free_pinned(hr_device *device, void *data, size_t size)
{
    USE_CONTEXT(device->context);
    driver.cuMemFreeHost(data);
    device->pinned_size -= (int64_t)size;
}

/* ---- Opening and closing ---- */

static hr_status create_resources(hr_device *device, int32_t index, hr_error *err)
{
    USE_CONTEXT(device->context);
    const CUmemPoolProps properties = {.allocation_type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location_type = CU_MEM_LOCATION_TYPE_DEVICE,
                                       .location_id = index};
    CUDA_PASS(err, cuMemPoolCreate, &device->pool, &properties);
    /* By default, a pool returns its free memory to the driver at every synchronisation. */
    CUDA_PASS(err, cuMemPoolSetAttribute, device->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
              &(uint64_t){UINT64_MAX});
    CUDA_PASS(err, cuStreamCreate, &device->upload_stream, CU_STREAM_NON_BLOCKING);
    CUDA_PASS(err, cuStreamCreate, &device->compute_stream, CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < MAX_FENCE_COUNT; i++)
        CUDA_PASS(err, cuEventCreate, &device->fences[i].event,
                  CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    return HR_OK;
}

static void destroy_resources(hr_device *device)
{
    USE_CONTEXT(device->context);
    for (int i = 0; i < MAX_FENCE_COUNT && device->fences[i].event; i++)
        driver.cuEventDestroy_v2(device->fences[i].event);
    if (device->module)
        driver.cuModuleUnload(device->module);
    if (device->compute_stream)
        driver.cuStreamDestroy_v2(device->compute_stream);
    if (device->upload_stream)
        driver.cuStreamDestroy_v2(device->upload_stream);
    if (device->pool)
        driver.cuMemPoolDestroy(device->pool);
}

static void destroy_device(hr_device *device)
{
    destroy_resources(device);
    driver.cuDevicePrimaryCtxRelease_v2(device->id);
    free(device);
}

hr_status open_device(int32_t *index, hr_device **out, hr_error *err)
{
    HR_PASS(load_driver(err));
    int count;
    CUDA_PASS(err, cuDeviceGetCount, &count);
    if (*index < 0 && driver.cuCtxGetDevice(index) != CUDA_SUCCESS)
        *index = 0; /* the thread has no context */
    if (*index >= count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "there is no such GPU: this process sees %d, numbered from 0; check "
                       "CUDA_VISIBLE_DEVICES",
                       count);
    CUdevice id;
    CUDA_PASS(err, cuDeviceGet, &id, *index);
    hr_device *device = malloc(sizeof *device);
    HR_NEED(device, err);
    *device = (hr_device){.id = id,
                          .launch_lock = PTHREAD_MUTEX_INITIALIZER,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .reference_count = 1};
    hr_status status = check_result(driver.cuDevicePrimaryCtxRetain(&device->context, id),
                                    "cuDevicePrimaryCtxRetain", err);
    if (status != HR_OK)
        free(device);
    else if ((status = create_resources(device, *index, err)) != HR_OK)
        destroy_device(device);
    else
        *out = device;
    return status;
}

/* Requires the context, and that no queued work reads the arrays. */
static void free_arrays(device_array *list)
{
    for (device_array *next; list; list = next) {
        next = list->next;
        driver.cuMemFreeAsync((CUdeviceptr)list->api.data, list->device->upload_stream);
        free(list);
    }
}

/* Once the device is closed, no consumer reclaims arrays, so each is freed when it is released.
 * Requires the lock. */
static void free_all_released_arrays(hr_device *device)
{
    USE_CONTEXT(device->context);
    driver.cuCtxSynchronize();
    for (; device->first_fence < device->end_fence; device->first_fence++)
        free_arrays(device->fences[device->first_fence % MAX_FENCE_COUNT].arrays);
    free_arrays(device->released_arrays);
    device->released_arrays = nullptr;
    if (device->scratch)
        driver.cuMemFreeAsync(device->scratch, device->upload_stream);
    device->scratch = 0;
    driver.cuMemPoolSetAttribute(device->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){0});
    driver.cuStreamSynchronize(device->upload_stream);
}

/* Requires the lock, and releases it. */
static void unlock_and_release_device(hr_device *device)
{
    if (device->is_closed)
        free_all_released_arrays(device);
    bool is_last = --device->reference_count == 0;
    pthread_mutex_unlock(&device->lock);
    if (is_last)
        destroy_device(device);
}

void close_device(hr_device *device)
{
    pthread_mutex_lock(&device->lock);
    device->is_closed = true;
    unlock_and_release_device(device);
}

/* ---- Arrays ---- */

static hr_status allocate_array_data(device_array *array, size_t size, hr_error *err)
{
    hr_device *device = array->device;
    USE_CONTEXT(device->context);
    CUdeviceptr address;
    HR_PASS(allocate_in_stream(device, HR_MAX(size, 1), device->upload_stream, &address, err));
    array->api.data = GET_POINTER(void, address);
    return HR_OK;
}

hr_status create_array(hr_device *device, size_t size, hr_device_array **out, hr_error *err)
{
    device_array *array = malloc(sizeof *array);
    HR_NEED(array, err);
    *array = (device_array){.device = device};
    hr_status status = allocate_array_data(array, size, err);
    if (status != HR_OK) {
        free(array);
        return status;
    }
    pthread_mutex_lock(&device->lock);
    device->reference_count++;
    pthread_mutex_unlock(&device->lock);
    *out = &array->api;
    return HR_OK;
}

void release_array(hr_device_array *api)
{
    device_array *array = (device_array *)api;
    hr_device *device = array->device;
    pthread_mutex_lock(&device->lock);
    array->next = device->released_arrays;
    device->released_arrays = array;
    unlock_and_release_device(device);
}

/* The fence covers every stream of the context, so users need not say where they read an array. It
 * is recorded here, not in release_array, because it would invalidate a graph capture in progress
 * and the consumer does not fetch a batch during one. */
hr_status reclaim_arrays(hr_device *device, hr_error *err)
{
    USE_CONTEXT(device->context);
    for (; device->first_fence < device->end_fence; device->first_fence++) {
        const fence *oldest = &device->fences[device->first_fence % MAX_FENCE_COUNT];
        if (device->end_fence - device->first_fence == MAX_FENCE_COUNT)
            CUDA_PASS(err, cuEventSynchronize, oldest->event);
        else if (driver.cuEventQuery(oldest->event) != CUDA_SUCCESS)
            break;
        free_arrays(oldest->arrays);
    }

    fence *newest = &device->fences[device->end_fence % MAX_FENCE_COUNT];
    pthread_mutex_lock(&device->lock);
    newest->arrays = device->released_arrays;
    device->released_arrays = nullptr;
    pthread_mutex_unlock(&device->lock);
    if (!newest->arrays)
        return HR_OK;
    device->end_fence++;
    CUDA_PASS(err, cuCtxRecordEvent, device->context, newest->event);
    return HR_OK;
}

hr_status download_array(const hr_device_array *api, void *out, size_t size, hr_error *err)
{
    HR_PASS(load_driver(err));
    USE_CONTEXT(((const device_array *)api)->device->context);
    if (size > 0)
        CUDA_PASS(err, cuMemcpyDtoH_v2, out, (CUdeviceptr)api->data, size);
    return HR_OK;
}
