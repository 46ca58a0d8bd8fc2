/* The records that one read asks for, and the memory that receives them. */
#pragma once

#include "dataset/shard.h"

/* The memory of records that were read. Several threads may read into one. */
typedef struct record_memory {
    arena arena;
    pthread_mutex_t lock; /* all zeros is unlocked */
} record_memory;

/* Consecutive records of one shard. */
typedef struct shard_span {
    shard *shard;
    int64_t first, count;
    /* Receives their stored bytes. A record in a file's unreadable remainder has no data. */
    hr_bytes *records;
} shard_span;

/* [any thread] Returns nullptr if memory runs out. */
static inline void *allocate_record_memory(record_memory *memory, size_t size)
{
    pthread_mutex_lock(&memory->lock);
    void *data = arena_alloc_huge(&memory->arena, size);
    pthread_mutex_unlock(&memory->lock);
    return data;
}
