/* Exports buffers as DLPack tensors. */
#include "batch/batch.h"

#include <headrace/dlpack.h>

#include <stdlib.h>

/* One allocation holds a managed tensor and all that it points to. */
typedef struct exported_tensor {
    union {
        hr_dlpack_versioned versioned;
        hr_dlpack_unversioned unversioned;
    };
    hr_buffer *buffer;
    int64_t shape[HR_MAX_RANK], strides[HR_MAX_RANK];
} exported_tensor;

/* Returns a DLDataTypeCode. */
static uint8_t get_type_code(hr_dtype dtype)
{
    enum : uint8_t { SIGNED = 0, UNSIGNED = 1, FLOAT = 2, BFLOAT = 4, BOOLEAN = 6 };
    if (dtype <= HR_INT64)
        return dtype % 2 ? SIGNED : UNSIGNED;
    return dtype == HR_BOOL ? BOOLEAN : dtype == HR_BFLOAT16 ? BFLOAT : FLOAT;
}

static exported_tensor *export_buffer(hr_buffer *buffer, hr_dlpack_tensor *tensor)
{
    const hr_array *array = &buffer->array;
    const hr_dtype dtype = array->field->dtype;
    exported_tensor *exported = dtype == HR_BYTES ? nullptr : malloc(sizeof *exported);
    if (!exported)
        return nullptr;
    exported->buffer = buffer;
    buffer->reference_count++;
    int64_t stride = 1;
    for (int32_t axis = array->shape.rank; axis-- > 0; stride *= HR_MAX(exported->shape[axis], 1)) {
        exported->shape[axis] = array->shape.dims[axis];
        exported->strides[axis] = stride;
    }
    *tensor = (hr_dlpack_tensor){.data = array->data,
                                 .device_type = buffer->device_type,
                                 .device_id = buffer->device_index,
                                 .ndim = array->shape.rank,
                                 .type_code = get_type_code(dtype),
                                 .type_bits = (uint8_t)(8 * hr_dtype_size(dtype)),
                                 .type_lanes = 1,
                                 .shape = exported->shape,
                                 .strides = exported->strides};
    return exported;
}

static void destroy_exported_tensor(exported_tensor *exported)
{
    hr_buffer_release(exported->buffer);
    free(exported);
}

static void delete_versioned(hr_dlpack_versioned *self)
{
    destroy_exported_tensor(self->manager_ctx);
}

static void delete_unversioned(hr_dlpack_unversioned *self)
{
    destroy_exported_tensor(self->manager_ctx);
}

hr_dlpack_versioned *hr_buffer_export_dlpack(hr_buffer *buffer)
{
    hr_dlpack_tensor tensor;
    exported_tensor *exported = export_buffer(buffer, &tensor);
    if (!exported)
        return nullptr;
    exported->versioned =
        (hr_dlpack_versioned){1, 0, exported, delete_versioned, .dl_tensor = tensor};
    return &exported->versioned;
}

hr_dlpack_unversioned *hr_buffer_export_unversioned_dlpack(hr_buffer *buffer)
{
    hr_dlpack_tensor tensor;
    exported_tensor *exported = export_buffer(buffer, &tensor);
    if (!exported)
        return nullptr;
    exported->unversioned = (hr_dlpack_unversioned){tensor, exported, delete_unversioned};
    return &exported->unversioned;
}
