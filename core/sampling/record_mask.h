/* The records that `split` and `indices` choose. */
#pragma once

#include "source/source.h"

/* Sets `mask` to a bit for each record, allocated in `a`, or to null if all are chosen. */
hr_status make_record_mask(source *s, arena *a, uint64_t **mask, hr_error *err);

static inline bool is_bit_set(const uint64_t *bits, int64_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}
