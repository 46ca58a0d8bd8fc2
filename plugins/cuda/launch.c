/* Schedules a job's programs, and launches the kernels. */
#include "job.h"

constexpr int64_t MAX_WAVE_PROGRAM_COUNT = 4096;
/* A task is divided into tiles, of one thread block each. */
constexpr int64_t PIXELS_PER_TILE = 4 * TILE_THREAD_COUNT;
constexpr int64_t MAX_TILE_COUNT = 64;
constexpr unsigned PIXEL_TILES_PER_IDCT_TILE = 8;

/* Consecutive programs that fit in the scratch together, and do not read each other's results. */
typedef struct wave {
    program *first, *end;
    size_t scratch_size;
    int32_t level_count;
} wave;

/* The tasks of one level of one wave. */
typedef struct task_group {
    struct task_group *next;
    int32_t level;
    unsigned task_count, tile_count;
    CUdeviceptr table_address;
    CUdeviceptr table[]; /* the tasks' addresses */
} task_group;

static wave get_wave(program *first)
{
    wave w = {first, first};
    for (const program *p; (p = w.end); w.end = p->next) {
        if (w.scratch_size + p->scratch_size > MAX_SCRATCH_SIZE || p->dependency >= first->index ||
            p->index - first->index == MAX_WAVE_PROGRAM_COUNT)
            break;
        w.scratch_size += p->scratch_size;
        w.level_count = HR_MAX(w.level_count, p->level_count);
    }
    return w;
}

static hr_status reserve_scratch(hr_device_job *job, hr_error *err)
{
    hr_device *device = job->device;
    size_t size = 0;
    for (wave w = get_wave(job->programs); w.first; w = get_wave(w.end))
        size = HR_MAX(size, w.scratch_size);
    if (size <= device->scratch_size)
        return HR_OK;
    if (device->scratch)
        CUDA_PASS(err, cuMemFreeAsync, device->scratch, device->compute_stream);
    device->scratch = device->scratch_size = 0;
    size = HR_MIN(size + size / 4, MAX_SCRATCH_SIZE);
    HR_PASS(allocate_in_stream(device, size, device->compute_stream, &device->scratch, err));
    device->scratch_size = size;
    return HR_OK;
}

static void relocate_view(hr_image_view *view, CUdeviceptr scratch)
{
    if (view->address & SCRATCH_BIT)
        view->address += scratch - SCRATCH_BIT;
}

static void relocate_wave(wave w, CUdeviceptr scratch)
{
    for (program *p = w.first; p != w.end; scratch += p->scratch_size, p = p->next)
        for (task *t = p->tasks; t < p->tasks + p->task_count; t++) {
            relocate_view(&t->op.inputs[0], scratch);
            relocate_view(&t->op.inputs[1], scratch);
            relocate_view(&t->op.output, scratch);
        }
}

/* Counts the tasks of `group->level` in `group`, and lists them in `table` unless it is null. */
static void collect_tasks(wave w, task_group *group, CUdeviceptr *table)
{
    int64_t max_pixel_count = 1;
    group->task_count = 0;
    for (const program *p = w.first; p != w.end; p = p->next)
        for (int32_t i = 0; i < p->task_count; i++) {
            const task *t = &p->tasks[i];
            if (t->level != group->level)
                continue;
            if (table)
                table[group->task_count] = p->tasks_address + (size_t)i * sizeof *t;
            group->task_count++;
            max_pixel_count = HR_MAX(max_pixel_count, t->op.output.width * t->op.output.height);
        }
    group->tile_count =
        (unsigned)HR_MIN((max_pixel_count - 1) / PIXELS_PER_TILE + 1, MAX_TILE_COUNT);
}

/* Gives the programs their final addresses, and lists their tasks in the order of execution. */
static hr_status schedule_programs(hr_device_job *job, task_group **list_end, hr_error *err)
{
    HR_PASS(reserve_scratch(job, err));
    for (wave w = get_wave(job->programs); w.first; w = get_wave(w.end)) {
        relocate_wave(w, job->device->scratch);
        for (int32_t level = DECODE_LEVEL; level < w.level_count; level++) {
            task_group header = {.level = level};
            collect_tasks(w, &header, nullptr);
            if (header.task_count == 0)
                continue;
            allocation memory;
            HR_PASS(allocate_for_launch(
                job, sizeof header + header.task_count * sizeof(CUdeviceptr), &memory, err));
            task_group *group = *list_end = memory.host;
            *group = header;
            group->table_address = memory.address + offsetof(task_group, table);
            collect_tasks(w, group, group->table);
            list_end = &group->next;
        }
    }
    HR_PASS(allocate_for_launch(job, sizeof(uint32_t), &job->error_flag, err));
    *(uint32_t *)job->error_flag.host = 0;
    return HR_OK;
}

static hr_status launch_kernel(hr_device_job *job, kernel_id kernel, task_group *group,
                               unsigned tile_count, hr_error *err)
{
    void *arguments[] = {&group->table_address, &job->error_flag.address};
    CUDA_PASS(err, cuLaunchKernel, job->device->kernels[kernel], group->task_count, tile_count, 1,
              get_thread_count(kernel), 1, 1, 0, job->device->compute_stream, arguments, nullptr);
    return HR_OK;
}

static hr_status launch_group(hr_device_job *job, task_group *group, hr_error *err)
{
    if (group->level != DECODE_LEVEL)
        return launch_kernel(job, KERNEL_RUN_IMAGE_OPS, group, group->tile_count, err);
    HR_PASS(launch_kernel(job, KERNEL_DECODE_HUFFMAN, group, 1, err));
    HR_PASS(launch_kernel(job, KERNEL_COMPUTE_IDCT, group,
                          (group->tile_count - 1) / PIXEL_TILES_PER_IDCT_TILE + 1, err));
    return launch_kernel(job, KERNEL_CONVERT_COLORS, group, group->tile_count, err);
}

/* Requires the context and the launch lock. */
static hr_status launch_programs(hr_device_job *job, hr_error *err)
{
    const hr_device *device = job->device;
    task_group *groups = nullptr;
    HR_PASS(schedule_programs(job, &groups, err));
    HR_PASS(upload_inputs(job, err));
    CUDA_PASS(err, cuEventRecord, job->uploaded, device->upload_stream);
    CUDA_PASS(err, cuStreamWaitEvent, device->compute_stream, job->uploaded, 0);
    for (task_group *group = groups; group; group = group->next)
        HR_PASS(launch_group(job, group, err));
    CUDA_PASS(err, cuMemcpyDtoHAsync_v2, job->error_flag.host, job->error_flag.address,
              sizeof(uint32_t), device->compute_stream);
    CUDA_PASS(err, cuEventRecord, job->finished, device->compute_stream);
    return HR_OK;
}

hr_status launch_job(hr_device_job *job, hr_error *err)
{
    hr_device *device = job->device;
    USE_CONTEXT(device->context);
    if (job->allocation_status != HR_OK) {
        *err = job->allocation_error;
        return job->allocation_status;
    }
    job->is_pending = true;
    if (!job->programs) {
        CUDA_PASS(err, cuEventRecord, job->finished, device->upload_stream);
        return HR_OK;
    }
    pthread_mutex_lock(&device->launch_lock);
    hr_status status = launch_programs(job, err);
    pthread_mutex_unlock(&device->launch_lock);
    return status;
}
