/* Small stages of every kind, and numbered records, for the tests of the core. */
#pragma once

#include "support.h"

#include <headrace/plugin.h>

#include <stdatomic.h>

extern const hr_plugin test_plugin;

/* stub://NAME is the file NAME. */
extern const hr_service stub_storage;
extern _Atomic int open_session_count, max_ranges_per_read; /* those open; in ranges */

/* Makes each read that is not a ring's wait, and come short. */
extern atomic_bool reads_are_slow;
extern atomic_int max_concurrent_reads; /* at one time */
/* As a container's runtime does, for the rest of the test. */
void forbid_uring(void);
/* On the file system of the test's directory. */
bool is_uring_usable(void);

/* Records first ... first + count - 1: "id", "noise" (id % 4 + 1 times id), and "name", filled up
 * with letters that deflate halves to at least `size` bytes. */
void write_numbered(const char *path, int32_t compression, int64_t first, int64_t count,
                    size_t size);

#define ID "features: {id: int64}, "

/* Appends the ids of the next batches to `ids`, up to the epoch's end, and gives their number. */
int64_t take_ids(hr_loader *loader, int64_t batches, int64_t *ids);
/* How many different values there are among these, which are sorted by it. */
int64_t count_distinct(int64_t *ids, int64_t count);

TCase *config_tests(void);
TCase *executor_tests(void);
TCase *feature_tests(void);
TCase *file_tests(void);
TCase *sorted_read_tests(void);
TCase *order_tests(void);
TCase *rank_tests(void);
TCase *read_policy_tests(void);
TCase *scale_tests(void);
TCase *state_tests(void);
TCase *storage_tests(void);
TCase *writer_tests(void);
