/* A hash table of the classes that some keys belong to. */
#pragma once

#include <headrace/types.h>

typedef struct class_entry {
    int64_t key;
    uint32_t count;         /* 0 in an unused entry */
    uint32_t holdout_count; /* for the caller */
} class_entry;

/* All zeros is an empty table. */
typedef struct class_table {
    class_entry *entries;
    size_t capacity, count;
} class_table;

void class_table_free(class_table *table);
/* Counts one more member of the class `key`. */
hr_status class_table_add(class_table *table, int64_t key, hr_error *err);
/* Returns the entry of `key`, or the unused one that it would take. The table is not empty. */
class_entry *class_table_find(const class_table *table, int64_t key);
