/* Streams that inflate gzip and zlib files. ISA-L is over twice as fast as zlib, but only zlib can
 * stop between deflate blocks. So zlib finds the restart points, and ISA-L reads from them. */
#pragma once

#include "stream.h"

constexpr size_t DEFLATE_WINDOW_SIZE = 32768;

/* The state of an inflater at the start of a deflate block. */
typedef struct inflate_checkpoint {
    uint64_t file_offset;
    uint8_t bit_count, bits; /* the unconsumed part of the byte before `file_offset` */
    uint8_t *window;         /* the preceding output */
    size_t window_size;
} inflate_checkpoint;

/* Both return a stream at the start of the file, in the worker's memory, or nullptr. */
stream *create_fast_inflater(hr_reader *reader, int32_t compression, hr_worker *worker);
stream *create_indexing_inflater(hr_reader *reader, int32_t compression, hr_worker *worker);

/* Moves a fast inflater to the start of the file. */
void rewind_fast_inflater(stream *input);
/* Moves a fast inflater to a checkpoint, and resets its position to 0. */
void seek_fast_inflater(stream *input, const inflate_checkpoint *checkpoint);
/* Returns an indexing inflater's last checkpoint at or before its position, or nullptr. */
const inflate_checkpoint *get_last_checkpoint(const stream *input, uint64_t *checkpoint_position);
