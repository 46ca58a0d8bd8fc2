/* The values that stages pass on, and the worker thread whose memory they live in. */
#ifndef HEADRACE_VALUE_H
#define HEADRACE_VALUE_H

#include <headrace/types.h>

typedef struct hr_worker hr_worker;
typedef struct hr_value hr_value;
typedef struct hr_image_builder hr_image_builder;
typedef struct hr_image_view hr_image_view;

/* State that each worker keeps between samples, such as a decoder. Declare one static constant;
 * its address is the key. Results must not depend on what earlier samples left there. */
typedef struct hr_local {
    size_t size;
    void (*destroy)(void *state); /* [any thread, once the worker has stopped] may be NULL */
} hr_local;

/* One task of hr_worker.parallel. */
typedef hr_status (*hr_part)(void *job, int64_t part, hr_worker *worker, hr_error *err);

/* The thread that a callback runs on. Never store it, or pass it to another thread. */
struct hr_worker {
    uint32_t struct_size;
    /* Uninitialised memory, aligned to 16 bytes (to 64 from 256 bytes up), or NULL. It lasts as
     * long as the sample; in a deferred write or an hr_part, until that callback returns. */
    void *(*alloc)(hr_worker *worker, size_t size);
    /* This worker's copy of some state, all zeros at first, or NULL. */
    void *(*local)(hr_worker *worker, const hr_local *local);
    /* Runs parts 0 ... count - 1, on this and any idle workers, and waits for them. The lowest
     * part that fails gives the result. It ends early if the loader closes. */
    hr_status (*parallel)(hr_worker *worker, int64_t count, hr_part run, void *job, hr_error *err);
    /* Puts the elements of any value, deferred or not, in `out`. */
    hr_status (*write)(hr_worker *worker, const hr_value *value, void *out, hr_error *err);
    /* Since ABI 1.1. Reports damage, described in `err`, from which the caller can recover. A
     * loader adds it to the statistic "damaged" and returns HR_OK. `headrace verify` returns
     * HR_ERR_DATA, which the caller passes on, so that the record is listed. */
    hr_status (*report_damage)(hr_worker *worker, hr_error *err);
};

/* The callbacks of a value that is not computed yet. */
typedef struct hr_deferred {
    uint32_t struct_size;
    /* [any worker, concurrent] Fills `out` with all the elements. `out` may be the batch itself,
     * and is then aligned only to an element. The type is never HR_BYTES. */
    hr_status (*write)(const hr_value *value, void *out, hr_worker *worker, hr_error *err);

    /* Since ABI 1.1. [any worker, concurrent] Optional, for an image or a clip: appends the
     * operations that give one frame the same elements as `write` does, so that a device can
     * compute it (see headrace/image_ops.h). Returns false if there are none. */
    bool (*export_frame)(const hr_value *value, int64_t frame, hr_image_builder *builder,
                         hr_image_view *result);
    /* The elements exist only on a device, so `write` fails, and the loader then builds the batch
     * again on the CPU. A stage avoids that by deferring its own work, with export_frame. */
    bool is_resident;
} hr_deferred;

/* A dense row-major array, or a deferred computation of one. Values share memory with each other,
 * so a stage never changes what `data` points to: it allocates, and points the value at the result.
 */
struct hr_value {
    hr_dtype dtype;
    hr_shape shape;
    const void *data; /* the elements; for a deferred value, whatever its `write` needs */
    const hr_deferred *deferred;
};

/* Returns the size of the elements in bytes; on overflow SIZE_MAX, which fails any allocation. */
static inline size_t hr_value_size(const hr_value *value)
{
    int64_t count = hr_shape_count(&value->shape);
    return count < 0 ? SIZE_MAX : (size_t)count * hr_dtype_size(value->dtype);
}

/* Makes `value` a new array and returns its elements for filling, or NULL. */
static inline void *hr_value_new(hr_value *value, hr_dtype dtype, hr_shape shape, hr_worker *worker)
{
    value->dtype = dtype;
    value->shape = shape;
    value->deferred = NULL;
    void *data = worker->alloc(worker, hr_value_size(value));
    value->data = data;
    return data;
}

/* Computes a deferred value; does nothing to any other. */
static inline hr_status hr_value_realize(hr_value *value, hr_worker *worker, hr_error *err)
{
    if (!value->deferred)
        return HR_OK;
    void *data = worker->alloc(worker, hr_value_size(value));
    HR_NEED(data, err);
    HR_PASS(worker->write(worker, value, data, err));
    value->data = data;
    value->deferred = NULL;
    return HR_OK;
}

#endif
