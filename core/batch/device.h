/* The device that a loader delivers to, and the choice of the batches that it also computes. */
#pragma once

#include "pipeline/context.h"

#include <headrace/device.h>

/* Only the consumer's thread changes it. */
typedef struct device {
    const hr_device_backend *backend;
    hr_device *handle;
    int32_t index;

    bool is_adaptive; /* `execution: auto` */
    /* The fraction of batches that the device computes, and how much of a batch it is due. */
    double offload_fraction, offload_credit;
    int64_t last_delivery_ns; /* 0 before the first batch after a start or a seek */
    /* A stage after a batch stage has needed on the host a value that the device had retained. */
    bool is_retention_disabled;

    int64_t sample_count, rebuilt_batch_count;
} device;

/* Sets `out` to null if the setting `device` names the CPU. Close it after a failure too. */
[[nodiscard]] hr_status device_open(context *c, device **out, hr_error *err);
void device_close(device *d);

/* Decides whether the device computes the deferred values of the next batch to start. */
bool device_should_compute_batch(device *d);
/* Adapts that decision to the consumer's wait for the workers, which ends now. `start_ns` is 0 if
 * the batch was ready. */
void device_record_wait(device *d, int64_t start_ns);

/* Adds the device's statistics to `stats`, unless `d` is null. */
json_t *device_add_stats(const device *d, json_t *stats);
