#include "job.h"

#include <stdlib.h>

/* Each block of an arena is twice as large as the one before, within these limits. */
constexpr size_t MIN_BLOCK_SIZE = 1 << 20;
constexpr size_t MAX_BLOCK_SIZE = 16 << 20;
/* The CPU computes a sample with an input larger than a block, or that exceeds this total. */
constexpr size_t MAX_ARENA_SIZE = 1 << 30;

typedef struct arena_block {
    struct arena_block *next;
    allocation memory;
    size_t size, used_size;
} arena_block;

/* ---- Arenas ---- */

static void destroy_block(hr_device *device, arena_block *block)
{
    USE_CONTEXT(device->context);
    if (block->memory.host)
        free_pinned(device, block->memory.host, block->size);
    if (block->memory.address)
        driver.cuMemFreeAsync(block->memory.address, device->upload_stream);
    free(block);
}

static hr_status append_block(hr_device *device, job_arena *arena, size_t min_size, hr_error *err)
{
    USE_CONTEXT(device->context);
    arena_block *block = calloc(1, sizeof *block);
    HR_NEED(block, err);
    block->size =
        arena->current ? HR_MIN(2 * arena->current->size, MAX_BLOCK_SIZE) : MIN_BLOCK_SIZE;
    block->size = HR_MAX(block->size, min_size);
    hr_status status =
        allocate_in_stream(device, block->size, device->upload_stream, &block->memory.address, err);
    if (status == HR_OK && arena->is_uploaded)
        status = allocate_pinned(device, block->size, &block->memory.host, err);
    if (status != HR_OK) {
        destroy_block(device, block);
        return status;
    }
    *(arena->current ? &arena->current->next : &arena->first) = block;
    arena->current = block;
    return HR_OK;
}

/* `size` is at most MAX_BLOCK_SIZE. Requires the job's lock, unless no worker is recording. */
static hr_status allocate_from_arena(hr_device *device, job_arena *arena, size_t size,
                                     allocation *result, hr_error *err)
{
    size = (size + 15) / 16 * 16;
    while (!arena->current || arena->current->used_size + size > arena->current->size) {
        if (arena->current && arena->current->next)
            arena->current = arena->current->next;
        else
            HR_PASS(append_block(device, arena, size, err));
        arena->claimed_size += arena->current->size;
    }
    arena_block *block = arena->current;
    uint8_t *host = block->memory.host;
    *result = (allocation){host ? host + block->used_size : nullptr,
                           block->memory.address + block->used_size};
    block->used_size += size;
    return HR_OK;
}

static void reset_arena(job_arena *arena)
{
    for (arena_block *block = arena->first; block; block = block->next)
        block->used_size = 0;
    arena->current = arena->first;
    arena->claimed_size = arena->first ? arena->first->size : 0;
}

static void free_arena(hr_device *device, job_arena *arena)
{
    for (arena_block *block = arena->first, *next; block; block = next) {
        next = block->next;
        destroy_block(device, block);
    }
}

bool allocate_for_recording(hr_device_job *job, job_arena *arena, size_t size, allocation *result)
{
    pthread_mutex_lock(&job->lock);
    bool is_allocated = size <= MAX_BLOCK_SIZE &&
                        arena->claimed_size + MAX_BLOCK_SIZE <= MAX_ARENA_SIZE &&
                        job->allocation_status == HR_OK;
    if (is_allocated) {
        job->allocation_status =
            allocate_from_arena(job->device, arena, size, result, &job->allocation_error);
        is_allocated = job->allocation_status == HR_OK;
    }
    pthread_mutex_unlock(&job->lock);
    return is_allocated;
}

hr_status allocate_for_launch(hr_device_job *job, size_t size, allocation *result, hr_error *err)
{
    return allocate_from_arena(job->device, &job->inputs, size, result, err);
}

hr_status upload_inputs(hr_device_job *job, hr_error *err)
{
    for (const arena_block *block = job->inputs.first; block; block = block->next)
        if (block->used_size > 0)
            CUDA_PASS(err, cuMemcpyHtoDAsync_v2, block->memory.address, block->memory.host,
                      block->used_size, job->device->upload_stream);
    return HR_OK;
}

/* ---- Jobs ---- */

static hr_status create_events(hr_device_job *job, hr_error *err)
{
    USE_CONTEXT(job->device->context);
    CUDA_PASS(err, cuEventCreate, &job->uploaded, CU_EVENT_DISABLE_TIMING);
    CUDA_PASS(err, cuEventCreate, &job->finished, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    return HR_OK;
}

hr_status create_job(hr_device *device, hr_device_job **out, hr_error *err)
{
    hr_device_job *job = malloc(sizeof *job);
    HR_NEED(job, err);
    *job = (hr_device_job){.device = device,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .inputs.is_uploaded = true,
                           .program_list_end = &job->programs};
    hr_status status = create_events(job, err);
    if (status == HR_OK)
        *out = job;
    else
        destroy_job(job);
    return status;
}

hr_status allocate_array(hr_device_job *job, size_t size, hr_device_array **array, hr_error *err)
{
    return create_array(job->device, size, array, err);
}

hr_status upload_array(hr_device_job *job, void *destination, const void *source, size_t size,
                       hr_error *err)
{
    USE_CONTEXT(job->device->context);
    job->is_pending = true;
    CUDA_PASS(err, cuMemcpyHtoDAsync_v2, (CUdeviceptr)destination, source, size,
              job->device->upload_stream);
    return HR_OK;
}

hr_status wait_for_job(hr_device_job *job, bool *is_exact, hr_error *err)
{
    USE_CONTEXT(job->device->context);
    CUDA_PASS(err, cuEventSynchronize, job->finished);
    job->is_pending = false;
    *is_exact = !job->error_flag.host || !*(const uint32_t *)job->error_flag.host;
    return HR_OK;
}

void reset_job(hr_device_job *job)
{
    if (job->is_pending) { /* after a failed launch, `finished` is not recorded */
        USE_CONTEXT(job->device->context);
        driver.cuStreamSynchronize(job->device->upload_stream);
        driver.cuStreamSynchronize(job->device->compute_stream);
    }
    job->is_pending = false;
    job->error_flag = (allocation){};
    job->allocation_status = HR_OK;
    reset_arena(&job->inputs);
    reset_arena(&job->retained_images);
    job->programs = nullptr;
    job->program_list_end = &job->programs;
    job->program_count = 0;
}

void destroy_job(hr_device_job *job)
{
    USE_CONTEXT(job->device->context);
    reset_job(job);
    free_arena(job->device, &job->inputs);
    free_arena(job->device, &job->retained_images);
    if (job->uploaded)
        driver.cuEventDestroy_v2(job->uploaded);
    if (job->finished)
        driver.cuEventDestroy_v2(job->finished);
    free(job);
}
