#include "count_check.h"

#include "manifest.h"
#include "shard_name.h"

#include <headrace.h>

#include <math.h>

/* An empty shard is accepted if a writer that assigns records at random leaves one this often. */
constexpr double MIN_EMPTY_SHARD_PROBABILITY = 0.01;

typedef struct counted_file {
    const char *path;
    bool has_declared_count; /* in the dataset's own metadata, which is checked elsewhere */
    bool is_empty;           /* it has 0 bytes, and no manifest says that it should */
    int64_t record_count;
} counted_file;

typedef struct count_check {
    size_t file_count;
    int64_t *manifest_counts; /* see manifest_get_record_counts */
    counted_file files[];     /* one for each segment */
} count_check;

hr_status count_check_open(hr_file_access *access, const hr_segment *segments, size_t segment_count,
                           void **out, hr_error *err)
{
    count_check *check = *out =
        access->alloc(access, sizeof *check + segment_count * sizeof *check->files);
    HR_NEED(check, err);
    *check = (count_check){segment_count, access->alloc(access, segment_count * sizeof(int64_t))};
    HR_NEED(check->manifest_counts, err);
    for (size_t i = 0; i < segment_count; i++)
        check->files[i] = (counted_file){segments[i].uri, segments[i].records >= 0};
    return manifest_get_record_counts(access, segments, segment_count, check->manifest_counts, err);
}

/* Whether a writer that fills each shard with ceil(total / count) records made these. */
static bool is_filled_in_order(const counted_file *files, size_t count, int64_t total)
{
    int64_t capacity = (total + (int64_t)count - 1) / (int64_t)count;
    for (size_t i = 0; i < count; total -= files[i++].record_count)
        if (files[i].record_count != HR_MIN(capacity, total))
            return false;
    return true;
}

/* `files` are the selected shards of one set. */
static hr_status check_empty_shards(const counted_file *files, size_t count, hr_error *err)
{
    const char *empty_path = nullptr;
    int64_t total = 0;
    for (size_t i = count; i-- > 0;) {
        total += files[i].record_count;
        empty_path = files[i].is_empty ? files[i].path : empty_path;
    }
    if (!empty_path || is_filled_in_order(files, count, total) ||
        (double)count * pow(1 - 1 / (double)count, (double)total) >= MIN_EMPTY_SHARD_PROBABILITY)
        return HR_OK;
    return hr_fail(err, HR_ERR_IO,
                   "%s: has 0 bytes, but the other shards of its set hold %" PRId64
                   " records; copy it again, or select the other shards with a list or a pattern "
                   "that excludes it",
                   empty_path, total);
}

static bool is_in_set(const char *path, const shard_name *member)
{
    shard_name name;
    size_t stem_length = (size_t)(member->index_text - member->path);
    return parse_shard_name(path, &name) && name.count == member->count &&
           name.index_text == path + stem_length && strncmp(path, member->path, stem_length) == 0;
}

static hr_status check_all_sets(const count_check *check, hr_error *err)
{
    for (size_t first = 0, end; first < check->file_count; first = end) {
        shard_name name;
        end = first + 1;
        if (!parse_shard_name(check->files[first].path, &name))
            continue;
        while (end < check->file_count && is_in_set(check->files[end].path, &name))
            end++;
        HR_PASS(check_empty_shards(check->files + first, end - first, err));
    }
    return HR_OK;
}

hr_status count_check_add(void *state, size_t segment_index, uint64_t file_size,
                          int64_t record_count, bool is_damaged, hr_error *err)
{
    count_check *check = state;
    counted_file *counted = &check->files[segment_index];
    int64_t expected = check->manifest_counts[segment_index];
    if (record_count < expected && !is_damaged)
        return hr_fail(err, HR_ERR_IO,
                       "%s: holds %" PRId64 " records, but its manifest says %" PRId64
                       "; copy it again or, if it was shortened on purpose, delete the "
                       "*" HR_MANIFEST_SUFFIX " beside it",
                       counted->path, record_count, expected);
    counted->record_count = record_count;
    counted->is_empty = file_size == 0 && expected != 0 && !counted->has_declared_count;
    return segment_index + 1 == check->file_count ? check_all_sets(check, err) : HR_OK;
}
