#include "scheduler/read_policy.h"

#include "base/system.h"

/* Record sizes. */
constexpr int64_t TINY_RECORD = 768;       /* gains more from sorting than from the CPU's cache */
constexpr int64_t SMALL_RECORD = 16 << 10; /* costs less to process than to read by itself */
constexpr int64_t LARGE_RECORD = 1 << 20;  /* the page cache holds batches of these */

constexpr int64_t REQUEST_COST_BYTES = 128 << 10; /* as costly to fetch as a request to make */
constexpr int64_t DECODE_START_BYTES = 512 << 10; /* decoded to reach a small compressed record */
constexpr int64_t MAX_LOOKAHEAD_BYTES = 24 << 20;
constexpr int64_t SLOW_LOOKAHEAD_RECORDS = 512;

/* Returns the length of a sequential read that outweighs its start-up cost. */
static int64_t get_span_length(const read_workload *w)
{
    int64_t size = w->is_compressed ? 8 * DECODE_START_BYTES : w->is_remote ? 2 << 20 : 512 << 10;
    return HR_MAX(1, HR_MAX(size, HR_MIN(w->block_size, MAX_LOOKAHEAD_BYTES)) / w->record_size);
}

/* Returns whether a rank should read complete runs, although it uses only its share of each. */
static bool prefers_complete_runs(const read_workload *w)
{
    constexpr int64_t max_local_ranks = 8;
    if (w->run_length <= 1 || w->record_size >= LARGE_RECORD)
        return false;
    return w->is_compressed ||
           (w->is_remote ? (w->world_size - 1) * w->record_size <= REQUEST_COST_BYTES
                         : w->world_size <= max_local_ranks);
}

/* Returns whether the page cache can hold a shuffle window, from which workers then read single
 * records at little cost. In the loader's memory, two windows would overlap. */
static bool keeps_runs_in_page_cache(const read_workload *w)
{
    return !w->is_remote && !w->is_compressed && w->block_size == 0 &&
           w->record_size >= SMALL_RECORD;
}

/* In shuffled order, each record is in another file than the last: one that the CPU's caches have
 * evicted, and that may have to be opened. Sorting many steps by file divides those costs. Returns
 * the length of such a group, or 0 if sorting would cost more than it saves. */
static int64_t get_sorted_group_length(const read_workload *w)
{
    constexpr int64_t min_file_count = 128;
    constexpr int64_t min_records_per_file = 3;
    constexpr int64_t bytes_per_file = 16 << 10;
    constexpr int64_t max_bytes = 48 << 20;
    constexpr int64_t overhead_per_record = 64;
    int64_t length =
        HR_MIN(w->file_count * bytes_per_file, max_bytes) / (w->record_size + overhead_per_record);
    length = HR_MIN(length, MAX_LOOKAHEAD_STEPS / 2 * w->batch_size);
    bool is_worthwhile = w->file_count >= min_file_count &&
                         (w->record_size <= TINY_RECORD || w->file_count > w->max_open_files) &&
                         length >= 2 * w->batch_size &&
                         length >= min_records_per_file * w->file_count;
    return is_worthwhile && !w->is_compressed ? length : 0;
}

/* Returns how many records must be in flight to hide the storage's latency. */
static int64_t count_records_in_flight(const read_workload *w, int64_t records_per_request)
{
    if (w->is_remote)
        return HR_MIN(divide_up(w->connections * REQUEST_COST_BYTES, w->record_size),
                      w->connections * records_per_request);
    int64_t count = w->is_slow ? HR_MAX(SLOW_LOOKAHEAD_RECORDS, 8 * records_per_request) : 0;
    return HR_MIN(count, divide_up(MAX_LOOKAHEAD_BYTES, w->record_size));
}

/* Returns how many unneeded bytes cost less to read than starting another read does. */
static int64_t get_max_gap_size(const read_workload *w)
{
    if (w->is_compressed)
        return DECODE_START_BYTES;
    return !w->is_subset ? 0 : w->is_remote ? REQUEST_COST_BYTES : SMALL_RECORD / 2;
}

static int64_t get_horizon(const read_workload *w, int64_t lookahead_records)
{
    int64_t steps = clamp(lookahead_records / w->batch_size, 1, MAX_LOOKAHEAD_STEPS);
    return w->prefetch + (lookahead_records > 0 ? steps : 0);
}

read_policy select_read_policy(const read_workload *w)
{
    int64_t span_length = get_span_length(w), sorted_length = get_sorted_group_length(w);
    /* Decoding large blocks takes longer than a disk's latency, and each thread would hold one. */
    bool waits_for_disk = w->is_slow && w->block_size < DECODE_START_BYTES;
    bool reads_runs = w->shuffle == SHUFFLE_BLOCKS && prefers_complete_runs(w);
    read_policy policy = {.grouping = GROUP_STEPS,
                          .horizon = w->prefetch,
                          .max_span_length = 1,
                          .max_read_spans = 1,
                          .is_latency_bound = w->is_remote || waits_for_disk};
    if (w->keeps_records) {
        policy.grouping = GROUP_DATASET;
        policy.max_span_length = span_length;
    } else if (reads_runs && !keeps_runs_in_page_cache(w)) {
        /* Each planned step retains its window, and many ranks exhaust a window in few steps. */
        int64_t window_steps = w->window_length / (w->batch_size * w->world_size);
        policy.grouping = GROUP_SHUFFLE_WINDOW;
        policy.horizon = HR_MIN(get_horizon(w, count_records_in_flight(w, w->run_length)),
                                HR_MAX(2, window_steps));
    } else if (w->shuffle == SHUFFLE_NONE && span_length > 1 &&
               (w->is_compressed || w->is_remote || w->record_size < SMALL_RECORD)) {
        int64_t lookahead =
            span_length + HR_MAX(span_length, count_records_in_flight(w, span_length));
        policy.group_record_count = span_length;
        policy.max_span_length = 2 * span_length; /* a group's last step usually fits its span */
        policy.max_gap_length = get_max_gap_size(w) / w->record_size;
        policy.horizon = get_horizon(w, w->is_compressed ? lookahead / w->world_size : lookahead);
    } else if (policy.is_latency_bound) {
        policy.prefetches_runs = reads_runs;
        policy.advises_kernel = !w->is_remote && w->record_size >= LARGE_RECORD;
        policy.grouping = policy.advises_kernel ? GROUP_NOTHING : GROUP_STEPS;
        /* Waking a thread for each record would take time from the workers. */
        policy.max_read_spans = w->is_remote ? HR_MIN(32, 2 * span_length) : 4;
        policy.horizon = get_horizon(w, count_records_in_flight(w, 1));
    } else if (w->shuffle == SHUFFLE_FULL && sorted_length > 0) {
        policy.group_record_count = sorted_length;
        policy.max_read_spans = 1024;
        policy.sorts_by_file = true;
        policy.horizon = get_horizon(w, sorted_length + sorted_length / 2);
    } else {
        policy.grouping = GROUP_NOTHING;
    }
    return policy;
}
