/* The cuda plugin: delivers batches to NVIDIA GPUs, and computes images on them. */
#include "job.h"

#include <headrace/plugin.h>

static const hr_device_backend backend = {
    .struct_size = sizeof backend,
    .dlpack_device_type = HR_DEVICE_CUDA,
    .is_automatic = false, /* until `scripts/test.sh --gpu` has passed on a real GPU */
    .open = open_device,
    .load_kernels = load_kernels,
    .get_stats = get_device_stats,
    .reclaim_arrays = reclaim_arrays,
    .close = close_device,
    .allocate_pinned = allocate_pinned,
    .free_pinned = free_pinned,
    .release_array = release_array,
    .download_array = download_array,
    .create_job = create_job,
    .record_value = record_value,
    .allocate_array = allocate_array,
    .upload = upload_array,
    .store_value = store_value,
    .launch_job = launch_job,
    .wait_for_job = wait_for_job,
    .reset_job = reset_job,
    .destroy_job = destroy_job,
};

static const hr_service service = {sizeof service, HR_DEVICE_PREFIX "cuda",
                                   "Delivers batches to an NVIDIA GPU, and computes images on it.",
                                   &backend};

HR_PLUGIN(.name = "cuda", .version = HR_VERSION, .services = HR_LIST(hr_service, &service));
