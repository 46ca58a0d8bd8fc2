/* Naming a cache entry by the work that computes it. */
#pragma once

#include "source/source.h"

typedef struct work_description {
    size_t stage_count;
    const bool *is_needed;  /* by stage; null if all are */
    size_t rng_stage_count; /* the results depend on the random values of this many stages */
    bool is_training;
} work_description;

typedef struct work_hash {
    uint64_t value;
    bool is_cacheable; /* a stage that was created at run time may do anything */
} work_hash;

/* Hashes all that the results of parsing and of some stages depend on, besides the file. */
hr_status hash_work(const source *s, const work_description *work, work_hash *hash, hr_error *err);
