/* Runs the source of the CUDA kernels on the CPU, one thread after another. */
#pragma once

#include "kernels/tasks.h"

/* Not thread-safe, since shared memory is static. */
void simulate_kernel(kernel_id kernel, unsigned task_count, unsigned tile_count,
                     const task *const *tasks, uint32_t *error_flag);
