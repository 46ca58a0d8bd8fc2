/* Converting the keys of an Example to hr_entry. */
#pragma once

#include <headrace/container.h>

/* Sets the values of an entry whose `key` and `sequence` are set, and whose other members are 0. */
hr_status decode_entry(hr_worker *worker, hr_bytes encoded, hr_entry *entry, hr_error *err);

/* Implements hr_container.list_entries. */
hr_status list_example_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                               hr_error *err);
