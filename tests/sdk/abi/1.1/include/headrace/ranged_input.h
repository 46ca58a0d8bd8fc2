/* The host's service "ranged_input/1", since ABI 1.1: for a stage that needs only some ranges of a
 * large byte string, such as a video. If the bytes are a file that a directory or a manifest lists,
 * the host then reads only those ranges. */
#ifndef HEADRACE_RANGED_INPUT_H
#define HEADRACE_RANGED_INPUT_H

#include <headrace/stage.h>

#define HR_RANGED_INPUT "ranged_input/1"

/* A byte string that is in memory or in a file. */
typedef struct hr_blob hr_blob;
struct hr_blob {
    uint32_t struct_size;
    uint64_t size;
    const uint8_t *data; /* NULL if the bytes must be read */
    /* [any worker, concurrent] If `data` is NULL: reads a range that lies within `size`. */
    hr_status (*read)(const hr_blob *blob, uint64_t offset, void *out, size_t size,
                      hr_worker *worker, hr_error *err);
};

/* Copies a range of any blob. A range that extends past its end is HR_ERR_DATA. */
static inline hr_status hr_read_blob(const hr_blob *blob, uint64_t offset, void *out, size_t size,
                                     hr_worker *reader, hr_error *err)
{
    if (offset > blob->size || size > blob->size - offset)
        return hr_fail(err, HR_ERR_DATA, "is truncated: it ends after %" PRIu64 " bytes",
                       blob->size);
    if (size == 0)
        return HR_OK;
    if (!blob->data)
        return blob->read(blob, offset, out, size, reader, err);
    memcpy(out, blob->data + offset, size);
    return HR_OK;
}

typedef struct hr_ranged_input {
    uint32_t struct_size;
    /* [in `bind`] Finds a field that is one byte string, and drops it. The stage gets its value
     * only through open_blob. */
    hr_status (*bind_input)(hr_binder *binder, const char *name, hr_slot *slot, hr_error *err);
    /* [any worker, concurrent] The blob lasts as long as the sample. */
    hr_status (*open_blob)(hr_sample *sample, hr_slot slot, const hr_blob **blob, hr_error *err);
} hr_ranged_input;

#endif
