/* A libcuda.so.1 with no GPU. Device memory is host memory, and kernels run in the simulator.
 *
 * Streams are as lazy as CUDA allows: an operation runs only once something waits for it, so a
 * missing synchronisation gives wrong bytes. Misuse aborts. These variables inject faults:
 *
 *     FAKE_CUDA_DEVICE_COUNT   default 2
 *     FAKE_CUDA_MEMORY         bytes of device memory; default unlimited
 *     FAKE_CUDA_NO_BINARY      if 1, no module loads
 *     FAKE_CUDA_SKIP_IDCT      if 1, that kernel does nothing
 */
#include "driver.h"
#include "simulator.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

#define DECLARE_FUNCTION(name, ...) CUresult name(__VA_ARGS__);
CUDA_DRIVER_FUNCTIONS(DECLARE_FUNCTION)

/* For tests: the allocations, streams and other objects that are not destroyed. */
int64_t fake_cuda_count_objects(void);

constexpr CUresult CUDA_ERROR_INVALID_CONTEXT = 201;
constexpr CUresult CUDA_ERROR_NO_BINARY_FOR_GPU = 209;
constexpr int UNINITIALIZED_BYTE = 0xcd;
constexpr size_t MAX_POISONED_SIZE = 64 << 10; /* of an allocation, when it is made or freed */

/* It follows the operations of `stream`, or of all streams if that is null, before `sequence`. */
struct CUevent_st {
    CUstream stream;
    int64_t sequence;
};

struct CUmemPoolHandle_st {
    uint64_t size, peak_size;
};

typedef struct allocation {
    struct allocation *next;
    uint8_t *data;
    size_t size;
    CUmemoryPool pool; /* null for pinned host memory */
} allocation;

typedef struct operation {
    struct operation *next;
    CUstream stream;
    int64_t sequence;
    bool is_done;
    enum : uint8_t { COPY, FREE, WAIT, LAUNCH } kind;
    void *destination;  /* also what to free, and a kernel's error flag */
    const void *source; /* also a kernel's tasks */
    size_t size;
    struct CUevent_st event;
    kernel_id kernel;
    unsigned task_count, tile_count;
} operation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static operation *queue, **queue_end = &queue;
static int64_t next_sequence, device_memory_size;
static _Atomic int64_t object_count;
static CUdevice contexts[] = {0, 1};
static thread_local int context_depth;
static thread_local CUdevice current_device; /* of the outermost context */

static int64_t get_variable(const char *name, int64_t default_value)
{
    const char *value = getenv(name);
    return value ? strtoll(value, nullptr, 10) : default_value;
}

static void *create_object(size_t size)
{
    object_count++;
    return calloc(1, size);
}

static CUresult destroy_object(void *object)
{
    object_count--;
    free(object);
    return CUDA_SUCCESS;
}

int64_t fake_cuda_count_objects(void)
{
    return object_count;
}

/* ---- Memory. These require the lock. ---- */

static void *allocate(size_t size, CUmemoryPool pool)
{
    allocation *added = create_object(sizeof *added);
    *added = (allocation){allocations, nullptr, size, pool};
    if (posix_memalign((void **)&added->data, 256, size) != 0)
        abort();
    allocations = added;
    return memset(added->data, UNINITIALIZED_BYTE, HR_MIN(size, MAX_POISONED_SIZE));
}

static allocation **find_allocation(const void *data, size_t size, bool is_on_device)
{
    allocation **link = &allocations;
    while (*link && (uintptr_t)data - (uintptr_t)(*link)->data >= (*link)->size)
        link = &(*link)->next;
    assert(*link && (const uint8_t *)data + size <= (*link)->data + (*link)->size);
    assert(((*link)->pool != nullptr) == is_on_device);
    return link;
}

static void deallocate(void *data, bool is_on_device)
{
    allocation **link = find_allocation(data, 0, is_on_device), *removed = *link;
    *link = removed->next;
    if (is_on_device) {
        removed->pool->size -= removed->size;
        device_memory_size -= (int64_t)removed->size;
    }
    explicit_bzero(data, HR_MIN(removed->size, MAX_POISONED_SIZE));
    free(data);
    destroy_object(removed);
}

/* ---- Streams ---- */

static bool is_pending_before(const operation *op, struct CUevent_st event)
{
    return !op->is_done && op->sequence < event.sequence &&
           (!event.stream || op->stream == event.stream);
}

/* Requires the lock. */
static void run_operations(struct CUevent_st event)
{
    for (operation *op = queue; op; op = op->next) {
        if (!is_pending_before(op, event))
            continue;
        op->is_done = true;
        if (op->kind == COPY)
            memcpy(op->destination, op->source, op->size);
        else if (op->kind == FREE)
            deallocate(op->destination, true);
        else if (op->kind == WAIT)
            run_operations(op->event);
        else if (op->kernel != KERNEL_COMPUTE_IDCT || !get_variable("FAKE_CUDA_SKIP_IDCT", 0))
            simulate_kernel(op->kernel, op->task_count, op->tile_count,
                            (const task *const *)op->source, op->destination);
    }
}

static CUresult wait_for_event(struct CUevent_st event)
{
    pthread_mutex_lock(&lock);
    run_operations(event);
    for (operation *op; (op = queue) && op->is_done; free(op))
        queue = op->next;
    if (!queue)
        queue_end = &queue;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static CUresult enqueue(CUstream stream, operation op)
{
    assert(context_depth > 0 && stream);
    operation *queued = malloc(sizeof *queued);
    pthread_mutex_lock(&lock);
    op.stream = stream;
    op.sequence = next_sequence++;
    *(*queue_end = queued) = op;
    queue_end = &queued->next;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static void check_range(const void *data, size_t size, bool is_on_device)
{
    pthread_mutex_lock(&lock);
    find_allocation(data, size, is_on_device);
    pthread_mutex_unlock(&lock);
}

/* ---- The driver API ---- */

CUresult cuInit(unsigned flags)
{
    return get_variable("FAKE_CUDA_DEVICE_COUNT", 2) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult result, const char **message)
{
    *message = "a simulated error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = (int)get_variable("FAKE_CUDA_DEVICE_COUNT", 2);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index)
{
    *device = index;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    object_count++;
    *context = (CUcontext)&contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    return destroy_object(nullptr);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    if (context_depth++ == 0)
        current_device = *(const CUdevice *)context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    context_depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = current_device;
    return context_depth > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    return cuEventRecord(event, nullptr);
}

CUresult cuCtxSynchronize(void)
{
    assert(context_depth > 0);
    return cuStreamSynchronize(nullptr);
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    static thread_local int current_mode;
    const int previous_mode = current_mode;
    current_mode = *mode;
    *mode = previous_mode;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    assert(context_depth > 0);
    *stream = create_object(1);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    return enqueue(stream, (operation){.kind = WAIT, .event = *event});
}

CUresult cuStreamSynchronize(CUstream stream)
{
    return wait_for_event((struct CUevent_st){stream, INT64_MAX});
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    cuStreamSynchronize(stream);
    return destroy_object(stream);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    assert(context_depth > 0);
    *event = create_object(sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    pthread_mutex_lock(&lock);
    *event = (struct CUevent_st){stream, next_sequence};
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    bool is_pending = false;
    pthread_mutex_lock(&lock);
    for (const operation *op = queue; op; op = op->next)
        is_pending |= is_pending_before(op, *event);
    pthread_mutex_unlock(&lock);
    return is_pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    return wait_for_event(*event);
}

CUresult cuEventDestroy_v2(CUevent event)
{
    return destroy_object(event);
}

CUresult cuMemHostAlloc(void **data, size_t size, unsigned flags)
{
    assert(context_depth > 0);
    pthread_mutex_lock(&lock);
    *data = allocate(size, nullptr);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *data)
{
    pthread_mutex_lock(&lock);
    deallocate(data, false);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    *pool = create_object(sizeof **pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value)
{
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, void *value)
{
    pthread_mutex_lock(&lock);
    *(uint64_t *)value =
        attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH ? pool->peak_size : pool->size;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    assert(pool->size == 0);
    return destroy_object(pool);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream)
{
    assert(context_depth > 0 && size > 0);
    pthread_mutex_lock(&lock);
    const bool fits =
        (int64_t)size <= get_variable("FAKE_CUDA_MEMORY", INT64_MAX) - device_memory_size;
    if (fits) {
        *address = (CUdeviceptr)allocate(size, pool);
        device_memory_size += (int64_t)size;
        pool->size += size;
        pool->peak_size = HR_MAX(pool->peak_size, pool->size);
    }
    pthread_mutex_unlock(&lock);
    return fits ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    return enqueue(stream, (operation){.kind = FREE, .destination = GET_POINTER(void, address)});
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr destination, const void *source, size_t size,
                              CUstream stream)
{
    check_range(GET_POINTER(void, destination), size, true);
    check_range(source, size, false);
    return enqueue(stream, (operation){.kind = COPY, GET_POINTER(void, destination), source, size});
}

CUresult cuMemcpyDtoHAsync_v2(void *destination, CUdeviceptr source, size_t size, CUstream stream)
{
    check_range(destination, size, false);
    check_range(GET_POINTER(void, source), size, true);
    return enqueue(stream, (operation){.kind = COPY, destination, GET_POINTER(void, source), size});
}

CUresult cuMemcpyDtoH_v2(void *destination, CUdeviceptr source, size_t size)
{
    check_range(GET_POINTER(void, source), size, true);
    memcpy(destination, GET_POINTER(void, source), size);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    if (get_variable("FAKE_CUDA_NO_BINARY", 0))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = create_object(KERNEL_COUNT);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    static const char *const names[] = KERNEL_NAMES;
    uint8_t kernel = 0;
    while (strcmp(names[kernel], name) != 0)
        kernel++;
    *function = memset((uint8_t *)module + kernel, kernel, 1);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    return destroy_object(module);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                        CUstream stream, void **arguments, void **extra)
{
    const kernel_id kernel = *(const uint8_t *)function;
    assert(grid_x > 0 && grid_y > 0 && grid_y <= UINT16_MAX && block_x == get_thread_count(kernel));
    return enqueue(stream,
                   (operation){.kind = LAUNCH,
                               .destination = GET_POINTER(void, *(CUdeviceptr *)arguments[1]),
                               .source = GET_POINTER(void, *(CUdeviceptr *)arguments[0]),
                               .kernel = kernel,
                               .task_count = grid_x,
                               .tile_count = grid_y});
}
