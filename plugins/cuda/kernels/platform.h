/* What the kernels need of CUDA. tests/cuda/simulator.c defines the same names for the CPU. */
#pragma once

#include "tasks.h"

#ifdef __CUDACC__
/* Every kernel takes the addresses of its tasks, and a flag to set if a result may be inexact. */
#define KERNEL(name, thread_count)                                                                 \
    extern "C" __global__ void __launch_bounds__(thread_count)                                     \
        name(const task *const *__restrict__ tasks, uint32_t *__restrict__ error_flag)
#define DEVICE_FUNCTION static __device__ __forceinline__
#define DEVICE_CONSTANT static __device__ const
#define SHARED __shared__
#define UNROLL _Pragma("unroll")

/* Runs a statement in each thread of the block, and then a barrier. The simulator runs it as a
 * loop, so whatever a thread keeps from one such statement to the next must be SHARED. */
#define FOR_EACH_THREAD(thread)                                                                    \
    for (uint32_t thread = threadIdx.x, is_first = 1; is_first; is_first = 0, __syncthreads())
/* Returns whether any thread has set its copy of a local variable. */
#define IS_SET_IN_ANY_THREAD(flag) __syncthreads_or(flag)
/* Divides items 0 ... count - 1 among the threads of all tiles, with no barrier. */
#define FOR_EACH_ITEM(item, count)                                                                 \
    for (uint64_t item = blockIdx.y * TILE_THREAD_COUNT + threadIdx.x; item < (count);             \
         item += gridDim.y * TILE_THREAD_COUNT)

/* The simulator checks these, because a sanitizer sees only the bounds of a whole arena. */
#define ASSERT_IN_BOUNDS(condition) ((void)0)

/* Returns the 32 bits from bit `offset % 32` on of `high` followed by `low`. */
DEVICE_FUNCTION uint32_t extract_bits(uint32_t high, uint32_t low, uint32_t offset)
{
    return __funnelshift_l(low, high, offset);
}

DEVICE_FUNCTION uint32_t swap_bytes(uint32_t word)
{
    return __byte_perm(word, 0, 0x0123);
}
#endif

/* Eight coefficients, which one instruction loads or stores. */
typedef struct coefficient_row {
    alignas(16) int16_t values[BLOCK_SIDE];
} coefficient_row;

DEVICE_FUNCTION uint8_t *get_element(const hr_image_view *view, int32_t x, int32_t y,
                                     int32_t channel)
{
    ASSERT_IN_BOUNDS(x >= 0 && x < view->width && y >= 0 && y < view->height && channel >= 0 &&
                     channel < view->channels);
    return GET_POINTER(uint8_t, (int64_t)view->address + y * view->row_stride +
                                    x * view->pixel_stride + channel * view->channel_stride);
}

DEVICE_FUNCTION uint32_t get_pixel_count(const hr_image_view *view)
{
    return (uint32_t)view->width * (uint32_t)view->height;
}
