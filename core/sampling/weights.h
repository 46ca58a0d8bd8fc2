/* Weighted draws from the selected samples. */
#pragma once

#include "base/hash.h"
#include "sampling/keys.h"

/* Builds the alias table of the source's selection from its array of weights or from the first
 * column of `keys`, and makes each bucket's length proportional to its weight. */
hr_status assign_weights(source *s, key_table *keys, hr_error *err);

/* Returns the entry of `b` that a uniform `random_bits` draws. */
static inline int64_t draw_weighted_entry(const selection *selected, const bucket *b,
                                          uint64_t random_bits)
{
    const int64_t entry = b->first + (int64_t)scale_hash(random_bits, (uint64_t)b->count);
    const alias_entry found = selected->aliases[entry];
    return (double)(int64_t)(hash_mix(random_bits) >> 11) * 0x1p-53 < found.probability
               ? entry
               : found.alias;
}
