/* The inverse DCT of a row of blocks. */
#pragma once

#include "../jpeg/library.h"

/* One component's horizontally adjacent blocks, within a row of interleaved MCUs. */
typedef struct block_row {
    jpeg_component_info *component;
    JBLOCK *first;
    uint32_t count;
} block_row;

/* Writes the samples of `blocks` to eight `rows`, whose size must be padded to 16 bytes. */
void transform_block_row(j_decompress_ptr info, entropy_decoder decoder, block_row blocks,
                         JSAMPARRAY rows);
