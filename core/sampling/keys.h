/* The keys of every sample, computed once, and cached and published for each segment. */
#pragma once

#include "sampling/key_plan.h"

/* Every key of a sample that a filter rejects, and of one whose record is bad. */
constexpr int64_t KEY_REJECTED = INT64_MIN;
constexpr int64_t KEY_BAD_RECORD = INT64_MIN + 1;

/* The consecutive rows that one cache entry holds. */
typedef struct key_segment {
    int64_t first, count;
    const segment *segment;
    size_t table_size;
    cache_entry entry;
} key_segment;

/* A row for each sample, or for each record. */
typedef struct key_table {
    key_plan plan;
    size_t width;          /* keys in a row */
    key_segment *segments; /* null if the plan has neither columns nor filters */
    size_t segment_count;
    const key_segment *current; /* the last one read */
} key_table;

/* Takes a table that is all zeros but for its plan. Close it after a failure too. */
hr_status key_table_open(key_table *keys, source *s, hr_error *err);
void key_table_close(key_table *keys);

void key_table_seek(key_table *keys, int64_t row);

/* Fastest for increasing rows. */
static inline int64_t key_table_get(key_table *keys, int64_t row, size_t column)
{
    if ((uint64_t)(row - keys->current->first) >= (uint64_t)keys->current->count)
        key_table_seek(keys, row);
    const int64_t *table = (const int64_t *)keys->current->entry.table.data;
    return table[(size_t)(row - keys->current->first) * keys->width + column];
}
