#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

cuda_driver driver;

static pid_t loading_process;
static hr_status load_status;
static hr_error load_error;

hr_status check_result(CUresult result, const char *name, hr_error *err)
{
    if (result == CUDA_SUCCESS)
        return HR_OK;
    const char *message = nullptr;
    driver.cuGetErrorString(result, &message);
    return hr_fail(err, result == CUDA_ERROR_OUT_OF_MEMORY ? HR_ERR_MEMORY : HR_ERR_PLUGIN,
                   "%s failed with CUDA error %d: %s", name, result, message ? message : "unknown");
}

static hr_status fail_forked(hr_error *err)
{
    return hr_fail(err, HR_ERR_USAGE,
                   "CUDA cannot be used in a process that was forked after its parent had used it; "
                   "start the process with the spawn method, or fork before opening a device");
}

static hr_status find_function(void *library, const char *name, void *function, hr_error *err)
{
    void *symbol = dlsym(library, name);
    memcpy(function, (void *)&symbol, sizeof symbol);
    return symbol ? HR_OK
                  : hr_fail(err, HR_ERR_CONFIG,
                            "the NVIDIA driver lacks %s; install version 555 or later", name);
}

static hr_status open_library(hr_error *err)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return hr_fail(err, HR_ERR_CONFIG,
                       "no NVIDIA driver is installed (%s); install one, or set `device: cpu`",
                       dlerror());
#define FIND_FUNCTION(name, ...) HR_PASS(find_function(library, #name, (void *)&driver.name, err));
    CUDA_DRIVER_FUNCTIONS(FIND_FUNCTION)
#undef FIND_FUNCTION
    CUresult result = driver.cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE)
        return hr_fail(err, HR_ERR_CONFIG,
                       "the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES, or set "
                       "`device: cpu`");
    return result == CUDA_ERROR_NOT_INITIALIZED ? fail_forked(err)
                                                : check_result(result, "cuInit", err);
}

static void load_once(void)
{
    loading_process = getpid();
    load_status = open_library(&load_error);
}

hr_status load_driver(hr_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (load_status != HR_OK)
        *err = load_error;
    else if (loading_process != getpid())
        return fail_forked(err);
    return load_status;
}

/* A failure here makes the next checked call fail. */
context_scope enter_context(CUcontext context)
{
    context_scope scope = {CU_STREAM_CAPTURE_MODE_RELAXED};
    driver.cuCtxPushCurrent_v2(context);
    driver.cuThreadExchangeStreamCaptureMode(&scope.previous_capture_mode);
    return scope;
}

void leave_context(context_scope *scope)
{
    driver.cuThreadExchangeStreamCaptureMode(&scope->previous_capture_mode);
    driver.cuCtxPopCurrent_v2(&(CUcontext){});
}
