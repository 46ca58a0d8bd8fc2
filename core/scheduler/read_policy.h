/* How far ahead, in what units and by which threads a workload's records are read. A policy is a
 * pure function of the workload, and changes no batch. */
#pragma once

#include "order/order.h"

typedef struct read_workload {
    hr_choice shuffle;
    int64_t run_length, window_length; /* with `shuffle: blocks` */
    int64_t record_size;               /* the mean, decoded */
    int64_t block_size;                /* decoded to reach one record, or 0 */
    int64_t file_count, max_open_files;
    bool is_compressed, is_remote, is_slow;
    bool is_subset;     /* the order leaves out some records */
    bool keeps_records; /* the setting `cache` */
    int64_t batch_size, world_size, prefetch, connections;
} read_workload;

/* Which records are read ahead together, and released together. */
typedef enum read_grouping : uint8_t {
    GROUP_NOTHING,        /* workers read their own records, which then are in their CPU's cache */
    GROUP_STEPS,          /* the records of one or more consecutive steps */
    GROUP_SHUFFLE_WINDOW, /* all runs of a window of `shuffle: blocks` */
    GROUP_DATASET,        /* all records, which are never released */
} read_grouping;

typedef struct read_policy {
    read_grouping grouping;
    int64_t horizon;            /* the steps to keep planned */
    int64_t group_record_count; /* a group of steps is complete once it has this many records */
    int64_t max_span_length;    /* consecutive records that are read as one span */
    int64_t max_gap_length;     /* unneeded records that a span may include */
    int64_t max_read_spans;     /* spans that one thread reads at once */
    bool sorts_by_file;
    bool is_latency_bound; /* reads mostly wait, so more threads than CPUs help */
    bool prefetches_runs;  /* each shuffle window's runs are prefetched into the page cache */
    bool advises_kernel;   /* planned records are prefetched into the page cache */
} read_policy;

/* A horizon exceeds the prefetch by at most this many steps. */
constexpr int64_t MAX_LOOKAHEAD_STEPS = 4096;

read_policy select_read_policy(const read_workload *workload);
