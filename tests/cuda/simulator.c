/* Defines for the CPU what kernels/platform.h defines for CUDA. */
#include "simulator.h"

#include <assert.h>

static struct {
    uint32_t x, y;
} blockIdx, gridDim;
static uint32_t block_size;

/* Every other block runs its threads backwards, which exposes a missing barrier. */
static inline uint32_t get_thread(uint32_t iteration)
{
    return (blockIdx.x + blockIdx.y) % 2 ? block_size - 1 - iteration : iteration;
}

#define KERNEL(name, thread_count) static void name(const task *const *tasks, uint32_t *error_flag)
#define DEVICE_FUNCTION static inline
#define DEVICE_CONSTANT static const
#define SHARED static
#define UNROLL
#define FOR_EACH_THREAD(thread)                                                                    \
    for (uint32_t iteration = 0, thread = get_thread(0); iteration < block_size;                   \
         (thread) = get_thread(++iteration))
#define IS_SET_IN_ANY_THREAD(flag) (flag)
#define FOR_EACH_ITEM(item, count)                                                                 \
    FOR_EACH_THREAD (thread)                                                                       \
        for (uint64_t item = blockIdx.y * block_size + thread; (item) < (count);                   \
             (item) += (uint64_t)gridDim.y * block_size)
#define ASSERT_IN_BOUNDS(condition) assert(condition)

static inline uint32_t extract_bits(uint32_t high, uint32_t low, uint32_t offset)
{
    return (uint32_t)(((uint64_t)high << 32 | low) << offset % 32 >> 32);
}

static inline uint32_t swap_bytes(uint32_t word)
{
    return __builtin_bswap32(word);
}

#include "kernels/kernels.cu"

void simulate_kernel(kernel_id kernel, unsigned task_count, unsigned tile_count,
                     const task *const *tasks, uint32_t *error_flag)
{
    static void (*const functions[])(const task *const *, uint32_t *) = {
        [KERNEL_DECODE_HUFFMAN] = decode_huffman,
        [KERNEL_COMPUTE_IDCT] = compute_idct,
        [KERNEL_CONVERT_COLORS] = convert_colors,
        [KERNEL_RUN_IMAGE_OPS] = run_image_ops,
    };
    block_size = get_thread_count(kernel);
    gridDim.x = task_count;
    gridDim.y = tile_count;
    /* Backwards, so that a task cannot rely on one that is listed before it. */
    for (blockIdx.x = task_count; blockIdx.x-- > 0;)
        for (blockIdx.y = 0; blockIdx.y < tile_count; blockIdx.y++)
            functions[kernel](tasks, error_flag);
}
