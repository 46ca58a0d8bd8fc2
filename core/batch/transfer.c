#include "batch/transfer.h"

hr_status transfer_begin(transfer *t, bool may_compute, hr_error *err)
{
    device *d = t->target;
    if (!d)
        return HR_OK;
    t->is_computing = may_compute && device_should_compute_batch(d);
    t->is_retaining = t->is_computing && !d->is_retention_disabled;
    t->has_recorded_values = false;
    t->state = TRANSFER_RECORDING;
    return t->job ? HR_OK : d->backend->create_job(d->handle, &t->job, err);
}

/* Stores the recorded rows, and uploads each run of rows that the host has written to. */
static hr_status transfer_array(transfer *t, const assembly *a, size_t output_index, hr_error *err)
{
    const hr_device_backend *backend = t->target->backend;
    const hr_array *array = &a->batch->arrays[output_index];
    void *device_data;
    HR_PASS(batch_reserve_on_device(a->batch, output_index, t->job, &device_data, err));
    const size_t size = get_array_size(array);
    if (size == 0)
        return HR_OK;

    const size_t row_size = size / (size_t)array->shape.dims[0];
    hr_shape row_shape = {array->shape.rank - 1};
    memcpy(row_shape.dims, array->shape.dims + 1, (size_t)row_shape.rank * sizeof(int64_t));
    uint8_t *destination = device_data;
    const uint8_t *source = array->data;
    size_t run_start = 0;
    for (int64_t row_index = 0; t->has_recorded_values && row_index < a->row_count; row_index++) {
        const hr_value *value = assembly_get_recorded_value(a, row_index, output_index);
        const size_t offset = (size_t)row_index * row_size;
        if (!value)
            continue;
        backend->store_value(t->job, value, destination + offset, &row_shape);
        if (hr_value_size(value) < row_size)
            continue; /* the host has written its padding */
        if (offset > run_start)
            HR_PASS(backend->upload(t->job, destination + run_start, source + run_start,
                                    offset - run_start, err));
        run_start = offset + row_size;
    }
    if (run_start == size)
        return HR_OK;
    return backend->upload(t->job, destination + run_start, source + run_start, size - run_start,
                           err);
}

hr_status transfer_launch(assembly *a, hr_error *err)
{
    transfer *t = &a->transfer;
    if (!t->target)
        return HR_OK;
    t->state = TRANSFER_LAUNCHED;
    for (size_t i = 0; i < a->batch->api.array_count; i++)
        if (a->batch->arrays[i].field->dtype != HR_BYTES)
            HR_PASS(transfer_array(t, a, i, err));
    return t->target->backend->launch_job(t->job, err);
}

static int64_t count_recorded_rows(const assembly *a)
{
    int64_t count = 0;
    for (int64_t row_index = 0; row_index < a->row_count; row_index++)
        count += a->rows[row_index].recorded != nullptr;
    return count;
}

hr_status transfer_finish(assembly *a, hr_status status, size_t phase_index, bool *must_rebuild,
                          hr_error *err)
{
    transfer *t = &a->transfer;
    device *d = t->target;
    if (!d || t->state == TRANSFER_COMPLETE)
        return status;
    if (t->state == TRANSFER_RECORDING) {
        /* The job failed. The CPU might have failed earlier, on a value that was only recorded; or
         * not at all, if a stage needed a retained value on the host. */
        *must_rebuild =
            t->has_recorded_values && status != HR_ERR_INTERRUPTED && status != HR_ERR_IO;
        d->is_retention_disabled |= *must_rebuild && phase_index > 0;
    } else {
        bool is_exact;
        HR_PASS(status);
        HR_PASS(d->backend->wait_for_job(t->job, &is_exact, err));
        *must_rebuild = !is_exact;
    }
    d->rebuilt_batch_count += *must_rebuild;
    if (*must_rebuild || status != HR_OK)
        return status;
    HR_PASS(d->backend->reclaim_arrays(d->handle, err));
    batch_switch_to_device(a->batch);
    d->sample_count += count_recorded_rows(a);
    t->state = TRANSFER_COMPLETE;
    return HR_OK;
}

void transfer_reset(transfer *t)
{
    if (t->job)
        t->target->backend->reset_job(t->job);
}

void transfer_free(transfer *t)
{
    if (t->job)
        t->target->backend->destroy_job(t->job);
}
