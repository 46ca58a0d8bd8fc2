/* The part of the CUDA driver API that the plugin uses. It is declared here and loaded with dlopen,
 * so neither building nor installing needs a toolkit. */
#pragma once

#include <headrace/types.h>

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUmemPoolHandle_st *CUmemoryPool;

typedef struct CUmemPoolProps {
    int allocation_type, handle_types;
    int location_type, location_id;
    uint64_t reserved[9];
} CUmemPoolProps;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_NOT_READY = 600,
};

enum {
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_EVENT_BLOCKING_SYNC = 1,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
    CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT = 5,
    CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH = 6,
};

/* X(exported name, parameters...). The newest is cuCtxRecordEvent, of driver 555 (CUDA 12.5). */
#define CUDA_DRIVER_FUNCTIONS(X)                                                                   \
    X(cuInit, unsigned flags)                                                                      \
    X(cuGetErrorString, CUresult result, const char **message)                                     \
    X(cuDeviceGetCount, int *count)                                                                \
    X(cuDeviceGet, CUdevice *device, int index)                                                    \
    X(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device)                               \
    X(cuDevicePrimaryCtxRelease_v2, CUdevice device)                                               \
    X(cuCtxPushCurrent_v2, CUcontext context)                                                      \
    X(cuCtxPopCurrent_v2, CUcontext *context)                                                      \
    X(cuCtxGetDevice, CUdevice *device)                                                            \
    X(cuCtxRecordEvent, CUcontext context, CUevent event)                                          \
    X(cuCtxSynchronize, void)                                                                      \
    X(cuThreadExchangeStreamCaptureMode, int *mode)                                                \
    X(cuStreamCreate, CUstream *stream, unsigned flags)                                            \
    X(cuStreamWaitEvent, CUstream stream, CUevent event, unsigned flags)                           \
    X(cuStreamSynchronize, CUstream stream)                                                        \
    X(cuStreamDestroy_v2, CUstream stream)                                                         \
    X(cuEventCreate, CUevent *event, unsigned flags)                                               \
    X(cuEventRecord, CUevent event, CUstream stream)                                               \
    X(cuEventQuery, CUevent event)                                                                 \
    X(cuEventSynchronize, CUevent event)                                                           \
    X(cuEventDestroy_v2, CUevent event)                                                            \
    X(cuMemHostAlloc, void **data, size_t size, unsigned flags)                                    \
    X(cuMemFreeHost, void *data)                                                                   \
    X(cuMemPoolCreate, CUmemoryPool *pool, const CUmemPoolProps *properties)                       \
    X(cuMemPoolSetAttribute, CUmemoryPool pool, int attribute, void *value)                        \
    X(cuMemPoolGetAttribute, CUmemoryPool pool, int attribute, void *value)                        \
    X(cuMemPoolDestroy, CUmemoryPool pool)                                                         \
    X(cuMemAllocFromPoolAsync, CUdeviceptr *address, size_t size, CUmemoryPool pool,               \
      CUstream stream)                                                                             \
    X(cuMemFreeAsync, CUdeviceptr address, CUstream stream)                                        \
    X(cuMemcpyHtoDAsync_v2, CUdeviceptr destination, const void *source, size_t size,              \
      CUstream stream)                                                                             \
    X(cuMemcpyDtoHAsync_v2, void *destination, CUdeviceptr source, size_t size, CUstream stream)   \
    X(cuMemcpyDtoH_v2, void *destination, CUdeviceptr source, size_t size)                         \
    X(cuModuleLoadData, CUmodule *module, const void *image)                                       \
    X(cuModuleGetFunction, CUfunction *function, CUmodule module, const char *name)                \
    X(cuModuleUnload, CUmodule module)                                                             \
    X(cuLaunchKernel, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,      \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size, CUstream stream, \
      void **arguments, void **extra)

typedef struct cuda_driver {
#define DECLARE_MEMBER(name, ...) CUresult (*name)(__VA_ARGS__);
    CUDA_DRIVER_FUNCTIONS(DECLARE_MEMBER)
#undef DECLARE_MEMBER
} cuda_driver;

/* Valid once load_driver has succeeded. */
extern cuda_driver driver;

/* Loads and initialises the driver, once in a process. Fails in a child forked after that. */
[[nodiscard]] hr_status load_driver(hr_error *err);

/* Converts the result of the driver's function `name`. */
[[nodiscard]] hr_status check_result(CUresult result, const char *name, hr_error *err);

/* Calls a function of the driver, and returns from the caller if it fails. */
#define CUDA_PASS(err, name, ...) HR_PASS(check_result(driver.name(__VA_ARGS__), #name, err))

typedef struct context_scope {
    int previous_capture_mode;
} context_scope;

context_scope enter_context(CUcontext context);
void leave_context(context_scope *scope);

/* Makes `context` current until the end of the block. The thread's calls then also leave intact any
 * CUDA graph that another thread is capturing. */
#define USE_CONTEXT(context)                                                                       \
    [[gnu::cleanup(leave_context), maybe_unused]] context_scope scope = enter_context(context)
