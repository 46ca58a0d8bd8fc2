/* Arrays as DLPack tensors, since ABI 1.1. These structs have the layout of DLPack 1.0's, under
 * names of their own so that a program can also include dlpack.h and cast between them. */
#ifndef HEADRACE_DLPACK_H
#define HEADRACE_DLPACK_H

#include <headrace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* DLTensor */
typedef struct hr_dlpack_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} hr_dlpack_tensor;

/* DLManagedTensorVersioned */
typedef struct hr_dlpack_versioned {
    uint32_t major_version, minor_version;
    void *manager_ctx;
    void (*deleter)(struct hr_dlpack_versioned *self);
    uint64_t flags;
    hr_dlpack_tensor dl_tensor;
} hr_dlpack_versioned;

/* DLManagedTensor, which consumers of DLPack 0.x take. */
typedef struct hr_dlpack_unversioned {
    hr_dlpack_tensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct hr_dlpack_unversioned *self);
} hr_dlpack_unversioned;

/* Each returns a tensor that shares the memory of `buffer`, and keeps it valid until the tensor's
 * deleter is called, from any thread. The elements are complete, so any stream may read them at
 * once. Returns NULL for an array of HR_BYTES, or if memory runs out. */
HR_API hr_dlpack_versioned *hr_buffer_export_dlpack(hr_buffer *buffer);
HR_API hr_dlpack_unversioned *hr_buffer_export_unversioned_dlpack(hr_buffer *buffer);

#ifdef __cplusplus
}
#endif

#endif
