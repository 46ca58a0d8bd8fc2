/* Device back ends, since ABI 1.1. A plugin provides one as a service whose id starts with
 * HR_DEVICE_PREFIX: the setting `device: cuda:1` opens device 1 of "device/1/cuda".
 *
 * The host builds each batch with one job:
 *
 *     any worker    record_value, for each deferred value that the device may compute
 *     one worker    allocate_array, upload and store_value, for each array; then launch_job
 *     the consumer  wait_for_job; then reset_job, after which the job serves another batch
 */
#ifndef HEADRACE_DEVICE_H
#define HEADRACE_DEVICE_H

#include <headrace/value.h>

#define HR_DEVICE_PREFIX "device/1/"

typedef struct hr_device hr_device;
typedef struct hr_device_job hr_device_job;

/* The device memory of one array of a batch. */
typedef struct hr_device_array {
    void *data; /* a device address, aligned to 256 bytes; private members follow */
} hr_device_array;

/* What the host provides for the duration of load_kernels. */
typedef struct hr_device_host hr_device_host;
struct hr_device_host {
    uint32_t struct_size;
    hr_worker *worker;
    hr_status (*find_service)(const hr_device_host *host, const char *id, const void **table,
                              hr_error *err);
};

/* The caller zeroes it and sets struct_size. */
typedef struct hr_device_stats {
    uint32_t struct_size;
    int64_t memory_bytes, peak_memory_bytes; /* reserved on the device */
    int64_t pinned_bytes;                    /* page-locked on the host */
} hr_device_stats;

typedef struct hr_device_backend {
    uint32_t struct_size;
    int32_t dlpack_device_type; /* a DLDeviceType */
    bool is_automatic; /* `execution: auto` may compute on the device; if false, it means `cpu` */

    /* [the consumer's thread] An `index` of -1 selects the thread's current device, and is set to
     * that device's. */
    hr_status (*open)(int32_t *index, hr_device **device, hr_error *err);
    /* Enables record_value. Returns HR_ERR_CONFIG if there are no kernels for this device, which
     * can still receive batches. */
    hr_status (*load_kernels)(hr_device *device, const hr_device_host *host, hr_error *err);
    void (*get_stats)(hr_device *device, hr_device_stats *stats);
    /* Called once for each batch. Frees the released arrays that no queued kernel can still read,
     * and waits if the consumer is so far ahead of the device that too many remain. */
    hr_status (*reclaim_arrays)(hr_device *device, hr_error *err);
    /* Requires that all jobs are destroyed and all pinned memory is freed. Arrays stay valid. */
    void (*close)(hr_device *device);

    /* [any thread] Host memory, aligned to 64 bytes, that `upload` can read asynchronously. */
    hr_status (*allocate_pinned)(hr_device *device, size_t size, void **data, hr_error *err);
    void (*free_pinned)(hr_device *device, void *data, size_t size);

    /* [any thread, also after `close`] Kernels that are queued may go on reading the array. */
    void (*release_array)(hr_device_array *array);
    hr_status (*download_array)(const hr_device_array *array, void *out, size_t size,
                                hr_error *err);

    hr_status (*create_job)(hr_device *device, hr_device_job **job, hr_error *err);
    /* [any worker, concurrent] Returns false, and leaves `value` unchanged, if the device cannot
     * compute it. Otherwise copies what it needs, and replaces `value` by a resident one (see
     * hr_deferred) that lasts until reset_job. Later stages may read it only if `is_retained`. */
    bool (*record_value)(hr_device_job *job, hr_value *value, bool is_retained, hr_worker *worker);
    hr_status (*allocate_array)(hr_device_job *job, size_t size, hr_device_array **array,
                                hr_error *err);
    /* Copies pinned memory, which must stay unchanged until wait_for_job or reset_job returns. */
    hr_status (*upload)(hr_device_job *job, void *destination, const void *source, size_t size,
                        hr_error *err);
    /* Makes the job write a value that was recorded, and not retained, to the leading corner of a
     * device array of `shape`. The write follows all uploads. */
    void (*store_value)(hr_device_job *job, const hr_value *value, void *destination,
                        const hr_shape *shape);
    hr_status (*launch_job)(hr_device_job *job, hr_error *err);
    /* Sets `is_exact` to false if the device met an input, such as a damaged image, for which it
     * cannot guarantee the CPU's result. The host then builds the batch again, on the CPU. */
    hr_status (*wait_for_job)(hr_device_job *job, bool *is_exact, hr_error *err);
    /* Both first wait for any work that the job has queued. */
    void (*reset_job)(hr_device_job *job);
    void (*destroy_job)(hr_device_job *job);
} hr_device_backend;

#endif
