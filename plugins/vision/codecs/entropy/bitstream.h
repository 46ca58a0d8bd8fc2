/* Interleaved decoders at different positions of a scan. Each symbol's look-up depends on the
 * previous one, so a single decoder leaves most of the processor idle. */
#pragma once

#include "tables.h"

constexpr int STREAM_COUNT = 4;
/* In one iteration, each bitstream loads bits once and takes this many steps. A step is one table
 * look-up, and ends at most one block. */
constexpr int STEPS_PER_ITERATION = 4;
constexpr int MAX_ITERATIONS = 32;
constexpr int MAX_STEPS = MAX_ITERATIONS * STEPS_PER_ITERATION;
constexpr int LOADED_BITS = 57;
/* The bytes that a bitstream may read in one call: a step takes up to 31 bits. */
constexpr int MAX_OVERREAD_BYTES = 4 * MAX_STEPS + 16;

typedef enum bitstream_task {
    DECODE, /* `out` is the current block, zeroed at first. DC is left as a difference. */
    SKIP,   /* `out` is a uint32_t for the position at which the current block ends. */
} bitstream_task;

typedef struct bitstream_decoder {
    uint32_t position; /* in bits */
    uint32_t state;    /* 0 at the start of an MCU */
    uint8_t *out;
    bool failed; /* the bits at `position` are no valid code */
} bitstream_decoder;

/* Returns at least LOADED_BITS bits from `position`, in the high bits of the result. */
static inline uint64_t peek_bits(const uint8_t *data, uint32_t position)
{
    uint64_t word;
    memcpy(&word, data + position / 8, sizeof word);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        word = __builtin_bswap64(word);
    return word << position % 8;
}

/* Runs all bitstreams for 1 to MAX_ITERATIONS iterations. It checks no bounds, so `data` and each
 * `out` need capacity for MAX_STEPS steps. An idle bitstream can be a copy of another. */
typedef void bitstream_runner(const state_machine *m, const uint8_t *data,
                              bitstream_decoder streams[STREAM_COUNT], uint32_t iteration_count,
                              bitstream_task task);
bitstream_runner run_streams_portable, run_streams_bmi2;
