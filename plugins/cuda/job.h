/* The GPU's work on one batch. Workers record a program for each frame of an image; the launch
 * then runs the programs in lockstep, with one kernel for the nth task of them all. */
#pragma once

#include "device.h"

/* The limit on the intermediate images of all jobs. Programs that exceed it run in several waves.
 */
constexpr size_t MAX_SCRATCH_SIZE = 512 << 20;

/* Until the launch, an address with this bit is an offset into the program's part of the scratch.
 */
constexpr uint64_t SCRATCH_BIT = UINT64_C(1) << 62;

/* The tasks that compute one frame. The last one's output is the result. */
typedef struct program {
    struct program *next;
    int64_t index;      /* in the job's list */
    int64_t dependency; /* the highest index of a program whose result it reads, or -1 */
    size_t scratch_size;
    int32_t task_count, level_count;
    CUdeviceptr tasks_address;
    task tasks[];
} program;

/* Host memory, and the device memory that it is uploaded to. */
typedef struct allocation {
    void *host;
    CUdeviceptr address;
} allocation;

/* A bump allocator, whose blocks are reused by the job's next batch. */
typedef struct job_arena {
    struct arena_block *first, *current;
    size_t claimed_size; /* of the blocks up to `current` */
    bool is_uploaded;    /* if not, its allocations have no host memory */
} job_arena;

struct hr_device_job {
    hr_device *device;
    CUevent uploaded, finished;
    bool is_pending;       /* the streams may hold work of this job */
    allocation error_flag; /* a uint32_t, which kernels set if a result may be inexact */

    pthread_mutex_t lock; /* guards the rest */
    job_arena inputs, retained_images;
    hr_status allocation_status; /* the first failure while recording, which launch_job returns */
    hr_error allocation_error;
    program *programs, **program_list_end;
    int64_t program_count;
};

/* job.c. These implement hr_device_backend. */
[[nodiscard]] hr_status create_job(hr_device *device, hr_device_job **out, hr_error *err);
[[nodiscard]] hr_status allocate_array(hr_device_job *job, size_t size, hr_device_array **array,
                                       hr_error *err);
[[nodiscard]] hr_status upload_array(hr_device_job *job, void *destination, const void *source,
                                     size_t size, hr_error *err);
[[nodiscard]] hr_status wait_for_job(hr_device_job *job, bool *is_exact, hr_error *err);
void reset_job(hr_device_job *job);
void destroy_job(hr_device_job *job);

/* [any worker] Allocates memory, aligned to 16 bytes, that lasts until reset_job. Returns false if
 * `size` or the arena's total exceeds its limit, or memory runs out. */
[[nodiscard]] bool allocate_for_recording(hr_device_job *job, job_arena *arena, size_t size,
                                          allocation *result);
/* The same in `inputs`, for a small `size`, with no limit on the total. */
[[nodiscard]] hr_status allocate_for_launch(hr_device_job *job, size_t size, allocation *result,
                                            hr_error *err);
/* Queues the upload of all that was allocated in `inputs`. Requires the context. */
[[nodiscard]] hr_status upload_inputs(hr_device_job *job, hr_error *err);

/* recorder.c */
bool record_value(hr_device_job *job, hr_value *value, bool is_retained, hr_worker *worker);
void store_value(hr_device_job *job, const hr_value *value, void *destination,
                 const hr_shape *shape);

/* launch.c */
[[nodiscard]] hr_status launch_job(hr_device_job *job, hr_error *err);
