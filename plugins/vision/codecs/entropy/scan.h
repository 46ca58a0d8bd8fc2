/* The single scan of a baseline JPEG, and the positions in it where decoding can start. */
#pragma once

#include "bitstream.h"

typedef struct scan {
    decompressor *jpeg;
    state_machine *machine;
    bitstream_runner *run_streams;
    uint32_t blocks_per_mcu, mcus_per_row, mcu_count;

    /* The entropy-coded bits without stuffing and markers. They are followed by MAX_OVERREAD_BYTES
     * of zeros. */
    const uint8_t *data;
    /* Restart intervals; an image without restart markers has one. Interval i is the bits from
     * bounds[i] to bounds[i + 1]. Intervals after an out-of-sequence marker are missing. */
    uint32_t mcus_per_interval, interval_count;
    uint32_t *bounds;
} scan;

/* The decoder state at the start of an MCU. */
typedef struct checkpoint {
    uint32_t mcu, position;
    uint16_t dc[MAX_COMPS_IN_SCAN]; /* the last value of each component */
} checkpoint;

/* Initialises all members but `data` and the intervals, for a started decompressor. Returns false
 * if the image is not supported. */
bool open_scan(scan *s, decompressor *jpeg, entropy_decoder decoder);

/* Sets `data` and the intervals, for at least the first `bits` bits. */
void unstuff_scan(scan *s, uint32_t bits);

/* Returns the bit offset of each block in the first `mcu_count` MCUs, and then the end of the last.
 * Returns nullptr if they are damaged. */
const uint32_t *find_block_offsets(const scan *s, uint32_t mcu_count);

/* Advances `point` to a later `mcu` that `block_offsets` covers. */
void advance_checkpoint(checkpoint *point, uint32_t mcu, const scan *s,
                        const uint32_t *block_offsets);

/* Returns evenly spaced checkpoints, serialized in the worker's memory, or none if the scan is too
 * small. `block_offsets` must cover the entire scan. */
hr_bytes write_checkpoints(const scan *s, const uint32_t *block_offsets);

/* Returns the number of MCUs between checkpoints, or 0 if `metadata` is not of this scan. */
uint32_t get_checkpoint_spacing(const scan *s, hr_bytes metadata);

/* Returns the last checkpoint at or before `mcu` in valid `metadata`. Past the last MCU, its
 * position is UINT32_MAX. */
checkpoint read_checkpoint(const scan *s, hr_bytes metadata, uint32_t mcu);
