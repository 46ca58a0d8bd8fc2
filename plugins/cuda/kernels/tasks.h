/* What the host passes to the kernels. This directory is written in the common subset of C and
 * CUDA C++, so that the tests can run the same source on the CPU. */
#pragma once

#include <headrace/image_ops.h>

#define GET_POINTER(type, address) ((type *)(uintptr_t)(address)) /* NOLINT */

typedef enum kernel_id {
    KERNEL_DECODE_HUFFMAN,
    KERNEL_COMPUTE_IDCT,
    KERNEL_CONVERT_COLORS,
    KERNEL_RUN_IMAGE_OPS,
    KERNEL_COUNT,
} kernel_id;

#define KERNEL_NAMES {"decode_huffman", "compute_idct", "convert_colors", "run_image_ops"}

/* blockIdx.x selects a task. decode_huffman has one thread block for it; the other kernels have
 * gridDim.y tiles. */
enum { HUFFMAN_THREAD_COUNT = 512, TILE_THREAD_COUNT = 256 };

static inline unsigned get_thread_count(kernel_id kernel)
{
    return kernel == KERNEL_DECODE_HUFFMAN ? HUFFMAN_THREAD_COUNT : TILE_THREAD_COUNT;
}

/* A task runs after its program's tasks of lower levels. Those of DECODE_LEVEL decode a JPEG to
 * op.output, and use the addresses of op.inputs for their intermediate results. */
enum { DECODE_LEVEL = 0, COEFFICIENT_INPUT = 0, PLANE_INPUT = 1 };

typedef struct task {
    hr_image_op op;
    uint64_t jpeg; /* the address of a jpeg_image */
    int32_t level;
} task;

/* ---- JPEG ---- */

enum {
    BLOCK_SIDE = 8,
    BLOCK_LENGTH = 64,
    MAX_COMPONENT_COUNT = 4,
    MAX_CODE_LENGTH = 16,
    MAX_SYMBOL_COUNT = 256,
    FIRST_AC_TABLE = 2,
    HUFFMAN_TABLE_COUNT = 4,
    SCAN_PADDING = 16, /* the zero bytes after a scan, which the bit reader may load */
};

#define ZIGZAG_TO_NATURAL_ORDER                                                                    \
    {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,       \
     41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,       \
     30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63}

typedef enum jpeg_color_space {
    JPEG_GREY,
    JPEG_YCBCR,
    JPEG_RGB,
    JPEG_YCCK,
    JPEG_CMYK,
} jpeg_color_space;

typedef struct huffman_table {
    uint8_t code_counts[MAX_CODE_LENGTH]; /* by length, from 1 */
    uint8_t symbols[MAX_SYMBOL_COUNT];
} huffman_table;

typedef struct jpeg_component {
    uint16_t quantization_steps[BLOCK_LENGTH];               /* in natural order */
    uint32_t first_block, mcu_block_columns, mcu_block_rows; /* its blocks in an MCU */
    uint32_t x_ratio, y_ratio;                               /* pixels for each sample */
    uint32_t width, height;                                  /* in samples */
    bool is_interpolated;
} jpeg_component;

typedef struct jpeg_image {
    uint64_t scan;             /* the address of the unstuffed entropy-coded data */
    uint64_t interval_offsets; /* the address of interval_count + 1 uint32_t bit offsets in it */
    uint32_t interval_count, mcus_per_interval;
    uint32_t mcu_count, mcus_per_row, mcu_block_count;
    uint32_t block_components, block_dc_tables, block_ac_tables; /* 2 bits for each MCU block */

    /* The first pixel to output, and the MCUs that the output needs. */
    uint32_t region_x, region_y;
    uint32_t first_mcu_column, first_mcu_row, mcu_column_count, mcu_row_count;

    jpeg_color_space color_space;
    uint32_t component_count;
    jpeg_component components[MAX_COMPONENT_COUNT];
    huffman_table tables[HUFFMAN_TABLE_COUNT];
} jpeg_image;

static inline HR_HOST_DEVICE uint32_t get_region_block_count(const jpeg_image *image)
{
    return image->mcu_column_count * image->mcu_row_count * image->mcu_block_count;
}
