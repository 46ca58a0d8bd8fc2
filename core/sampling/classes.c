#include "sampling/classes.h"

#include "base/hash.h"

#include <stdlib.h>

void class_table_free(class_table *table)
{
    free(table->entries);
}

class_entry *class_table_find(const class_table *table, int64_t key)
{
    for (size_t index = hash_mix((uint64_t)key);; index++) {
        class_entry *entry = &table->entries[index & (table->capacity - 1)];
        if (entry->key == key || entry->count == 0)
            return entry;
    }
}

static hr_status grow_table(class_table *table, hr_error *err)
{
    class_table grown = {.capacity = HR_MAX(1024, 2 * table->capacity), .count = table->count};
    HR_NEED(grown.entries = calloc(grown.capacity, sizeof *grown.entries), err);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].count > 0)
            *class_table_find(&grown, table->entries[i].key) = table->entries[i];
    free(table->entries);
    *table = grown;
    return HR_OK;
}

hr_status class_table_add(class_table *table, int64_t key, hr_error *err)
{
    if (2 * table->count >= table->capacity)
        HR_PASS(grow_table(table, err));
    class_entry *entry = class_table_find(table, key);
    entry->key = key;
    table->count += entry->count++ == 0;
    return HR_OK;
}
