#include "dataset/dataset.h"

#include "base/hash.h"
#include "base/system.h"
#include "dataset/indexer.h"
#include "dataset/probe.h"
#include "dataset/published.h"
#include "io/file_access.h"

/* ---- Opening ---- */

/* Looks up all URLs at once, and makes this thread the first to use their schemes. */
static hr_status look_up_urls(arena *a, const read_options *options, const hr_segment *segments,
                              size_t count, hr_error *err)
{
    remote *r = &options->storage->remote;
    const char **names = ARENA_NEW(a, const char *, count);
    HR_NEED(names, err);
    for (size_t i = 0; i < count; i++)
        names[i] = has_trailing_slash(segments[i].uri) ? "" : segments[i].uri;
    if (options->cache.published_url)
        HR_PASS(remote_can_list(r, options->cache.published_url, &(bool){false}, err));
    return remote_look_up_all(r, (hr_texts){names, count}, err);
}

/* Labels number the classes of their own directory or manifest, so all must have the same. */
static hr_status compare_classes(const dataset *d, hr_error *err)
{
    SCOPED(worker_free) worker w = make_worker(nullptr);
    hr_texts expected = {};
    for (size_t i = 0; d->container->get_metadata && i < d->shard_count; i++) {
        hr_texts actual = {};
        HR_PASS(d->container->get_metadata(&d->shards[i].api, HR_METADATA_CLASSES, &w.api, &actual,
                                           err));
        expected = i == 0 ? actual : expected;
        bool is_equal = actual.count == expected.count;
        for (size_t k = 0; is_equal && k < actual.count; k++)
            is_equal = strcmp(actual.items[k], expected.items[k]) == 0;
        if (!is_equal)
            return hr_fail(err, HR_ERR_CONFIG,
                           "files: %s and %s have different classes, so their labels would "
                           "conflict; list all classes in `class_names`",
                           d->shards->file.name, d->shards[i].file.name);
    }
    return HR_OK;
}

hr_status dataset_open(dataset *d, arena *a, const read_options *options,
                       const hr_segment *segments, size_t count, hr_error *err)
{
    constexpr int64_t total_scan_size = 64 << 20;
    constexpr int64_t min_scan_size = 1 << 20;
    constexpr int64_t max_scan_size = 16 << 20;
    *d = (dataset){.options = options,
                   .shards = ARENA_NEW(a, shard, count),
                   .segments = ARENA_NEW(a, segment, count + 1),
                   .has_declared_counts = true};
    HR_NEED(d->shards && d->segments, err);
    if (count == 0)
        return hr_fail(err, HR_ERR_CONFIG, "files: is required (the record files to read)");
    HR_PASS(look_up_urls(a, options, segments, count, err));
    HR_PASS(choose_container(options, segments, count, &d->container, err));
    for (const hr_segment *given = segments; given < segments + count; given++) {
        if (given == segments || strcmp(given->uri, given[-1].uri) != 0) {
            shard *s = &d->shards[d->shard_count];
            HR_PASS(shard_open(s, a, options, d->container, given->uri, err));
            s->position = d->shard_count++;
            s->declared_record_count = given->records;
            s->remote_scan_size =
                (size_t)clamp(total_scan_size / (int64_t)count, min_scan_size, max_scan_size);
            d->is_remote = d->is_remote || s->file.object;
        }
        d->segments[d->segment_count++] =
            (segment){&d->shards[d->shard_count - 1], given->skip, given->take};
        d->has_declared_counts &= given->records >= 0;
    }
    if (d->is_remote)
        HR_PASS(storage_start_readers(options->storage, true, err));
    file_access files = make_file_access(options->storage, a);
    HR_PASS(
        options->shard_sets->open_count_check(&files.api, segments, count, &d->count_check, err));
    if (!d->container->refers_to_files)
        return HR_OK;
    /* The cache entries that are derived from a listing can be named only once it is loaded. */
    HR_PASS(dataset_index(d, options->storage->remote.reporter, err));
    return compare_classes(d, err);
}

void dataset_set_feature_state(dataset *d, const void *state)
{
    for (shard *s = d->shards; s < d->shards + d->shard_count; s++)
        s->api.feature_state = s->partial.feature_state = state;
}

void dataset_close(dataset *d)
{
    if (d->is_indexing)
        pool_abandon(d->options->storage->io_pool, &d->indexing_job);
    bool has_new_entries = false;
    for (size_t i = 0; i < d->shard_count; i++) {
        has_new_entries |= d->shards[i].was_built;
        shard_close(&d->shards[i]);
    }
    if (has_new_entries)
        cache_remove_superseded(d->options->cache.directory);
}

/* ---- Indexing and counting ---- */

static hr_status index_part(void *context, int64_t index, hr_worker *w, hr_error *err)
{
    return index_shard(&((dataset *)context)->shards[index], get_worker(w), err);
}

hr_status dataset_start_indexing(dataset *d, hr_error *err)
{
    /* Indexing mostly waits for reads, so it uses more threads than there may be CPUs. */
    const int64_t min_thread_count = d->is_remote ? 64 : 16;
    constexpr int64_t descriptors_per_thread = 16;
    if (d->indexing_job.run)
        return HR_OK;
    storage *s = d->options->storage;
    int64_t count = HR_MAX(min_thread_count, s->cpu_thread_count);
    count = clamp(system_get_descriptor_limit() / descriptors_per_thread, 1,
                  HR_MIN(count, (int64_t)d->shard_count));
    HR_PASS(storage_add_indexers(s, count, err));
    /* It goes first, but leaves the pool's other threads to read ahead. */
    d->indexing_job =
        (job){index_part, d, (int64_t)d->shard_count, .priority = INT64_MIN, .max_threads = count};
    pool_submit(s->io_pool, &d->indexing_job);
    d->is_indexing = true;
    return HR_OK;
}

/* Counts the segments whose files are indexed, and the readable part of the next one. */
static hr_status update_count(dataset *d, hr_error *err)
{
    for (; d->counted_segment_count < d->segment_count; d->counted_segment_count++) {
        segment *current = &d->segments[d->counted_segment_count];
        const shard *s = current->shard;
        if (!d->has_declared_counts && !s->is_indexed) {
            int64_t max_count = current->take < 0 ? INT64_MAX : current->take;
            d->record_count =
                current->first + clamp(s->readable_count - current->skip, 0, max_count);
            return HR_OK;
        }
        int64_t record_count = d->has_declared_counts ? s->declared_record_count : s->record_count;
        HR_PASS(d->options->shard_sets->check_count(
            d->count_check, d->counted_segment_count, s->file.size, record_count,
            !d->has_declared_counts && s->truncation_error, err));
        int64_t take = current->take < 0 ? record_count - current->skip : current->take;
        if (current->skip < 0 || take < 0 || take > record_count - current->skip)
            return hr_fail(err, HR_ERR_IO,
                           "%s: segment with skip=%" PRId64 ", take=%" PRId64
                           " exceeds record_count=%" PRId64,
                           s->file.name, current->skip, current->take, record_count);
        d->record_count = current[1].first = current->first + take;
    }
    d->is_complete = true;
    return HR_OK;
}

static hr_progress get_indexing_progress(const dataset *d)
{
    hr_progress progress = {"indexing"};
    for (size_t i = 0; i < d->shard_count; i++) {
        progress.done += (int64_t)d->shards[i].scanned_size;
        progress.total += (int64_t)d->shards[i].file.size;
    }
    return progress;
}

static hr_status wait_for_indexing(dataset *d, int64_t timeout_ms, progress_reporter *reporter,
                                   bool *has_ended, hr_error *err)
{
    *has_ended = pool_wait(d->options->storage->io_pool, &d->indexing_job, timeout_ms);
    if (!*has_ended)
        return poll_progress(reporter, get_indexing_progress(d), err);
    if (d->is_indexing)
        HR_PASS(storage_add_indexers(d->options->storage, -d->indexing_job.max_threads, err));
    d->is_indexing = false;
    if (d->indexing_job.status != HR_OK)
        *err = d->indexing_job.error;
    return d->indexing_job.status;
}

hr_status dataset_index(dataset *d, progress_reporter *reporter, hr_error *err)
{
    HR_PASS(dataset_start_indexing(d, err));
    int64_t message_time = get_time_ns() + 3 * SECOND;
    for (bool has_ended = false; !has_ended;) {
        HR_PASS(wait_for_indexing(d, POLL_MILLISECONDS, reporter, &has_ended, err));
        if (!has_ended && get_time_ns() > message_time) {
            log_message(reporter, "waiting for an index of the files, which later runs reuse; "
                                  "`headrace index` makes it ahead of time");
            message_time = INT64_MAX;
        }
    }
    return d->is_complete ? HR_OK : update_count(d, err);
}

hr_status dataset_wait_for_records(dataset *d, int64_t record_count, progress_reporter *reporter,
                                   hr_error *err)
{
    if (!d->is_complete)
        HR_PASS(update_count(d, err));
    if (reporter && !d->is_complete && record_count == INT64_MAX)
        return dataset_index(d, reporter, err);
    while (reporter && !d->is_complete && d->record_count < record_count) {
        bool has_ended;
        hr_status status = wait_for_indexing(d, 1, reporter, &has_ended, err);
        HR_PASS(update_count(d, err));
        /* A later file's failure is reported when its records are needed. */
        if (!has_ended || d->record_count < record_count)
            HR_PASS(status);
    }
    return HR_OK;
}

hr_status dataset_publish(const dataset *d, arena *a, hr_error *err)
{
    cache_entry **entries = ARENA_NEW(a, cache_entry *, d->shard_count);
    HR_NEED(entries, err);
    for (size_t i = 0; i < d->shard_count; i++)
        entries[i] = &d->shards[i].index;
    return publish_all(entries, d->shard_count, err);
}

void dataset_truncate(dataset *d, int64_t record_count)
{
    d->record_count = HR_MIN(d->record_count, record_count);
}

/* ---- Properties ---- */

hr_status dataset_check_intact(const dataset *d, hr_error *err)
{
    for (shard *s = d->shards; s < d->shards + d->shard_count; s++)
        if (s->is_indexed && s->truncation_error) {
            hr_error_set(err, "%s", s->truncation_error);
            add_record_context((record_location){s, s->api.record_count}, err);
            return HR_ERR_DATA;
        }
    return HR_OK;
}

hr_status dataset_check_unchanged(const dataset *d, hr_error *err)
{
    for (size_t i = 0; i < d->shard_count; i++)
        HR_PASS(file_check_unchanged(&d->shards[i].file, err));
    return HR_OK;
}

int64_t dataset_get_record_size(const dataset *d)
{
    uint64_t size = 0, count = 0;
    for (const shard *s = d->shards; s < d->shards + d->shard_count; s++) {
        bool is_declared = d->has_declared_counts, is_indexed = s->is_indexed;
        size += is_declared ? s->file.size : is_indexed ? s->api.decoded_size : s->readable_size;
        count += (uint64_t)(is_declared  ? s->declared_record_count
                            : is_indexed ? s->record_count
                                         : s->readable_count);
    }
    return (int64_t)HR_MAX(1, size / HR_MAX(1, count));
}

bool dataset_is_compressed(const dataset *d)
{
    for (const shard *s = d->shards; s < d->shards + d->shard_count; s++)
        if (!d->has_declared_counts &&
            (s->is_indexed ? s->api.compression != HR_PLAIN : s->readable_count > 0))
            return true;
    return false;
}

int64_t dataset_get_block_size(const dataset *d)
{
    constexpr double max_block_size = 1e12;
    double weighted_size = 0, record_count = 0;
    for (const shard *s = d->shards; s < d->shards + d->shard_count; s++)
        if (s->container->get_block_size && s->is_indexed && s->api.record_count > 0) {
            weighted_size +=
                (double)s->container->get_block_size(&s->api) * (double)s->api.record_count;
            record_count += (double)s->api.record_count;
        }
    return (int64_t)HR_MIN(weighted_size / HR_MAX(1, record_count), max_block_size);
}

bool dataset_prefers_blocks(const dataset *d)
{
    constexpr int64_t small_compressed_record = 64000;
    constexpr int64_t min_costly_block = 16 << 10;
    int64_t record_size = dataset_get_record_size(d);
    if (!dataset_is_compressed(d))
        return false;
    if (!d->shards->container->get_block_size)
        return record_size < small_compressed_record;
    return dataset_get_block_size(d) > HR_MAX(min_costly_block, 4 * record_size);
}

uint64_t dataset_compute_fingerprint(const dataset *d)
{
    uint64_t hash = hash_number(0, (uint64_t)d->record_count);
    for (const segment *s = d->segments; s < d->segments + d->segment_count; s++) {
        hash = hash_number(hash_number(hash, (uint64_t)s->skip), (uint64_t)s->first);
        hash = hash_number(hash, d->has_declared_counts ? s->shard->file.size : s->shard->digest);
    }
    return hash;
}

/* ---- Reading ---- */

const segment *dataset_find_segment(const dataset *d, int64_t record)
{
    size_t counted = d->counted_segment_count;
    const segment *found = d->segments;
    /* Shards usually have similar lengths, so interpolation often finds it at once. */
    if (record < found[counted].first) {
        const segment *guess =
            found + (size_t)((double)record / (double)found[counted].first * (double)counted);
        if (guess->first <= record && record < guess[1].first)
            return guess;
    }
    /* A branchless search lets the look-ups of a shuffled batch overlap. */
    for (size_t count = HR_MIN(counted + 1, d->segment_count); count > 1; count -= count / 2)
        found += found[count / 2].first <= record ? count / 2 : 0;
    return found;
}

record_location dataset_locate_record(const dataset *d, int64_t record)
{
    const segment *s = dataset_find_segment(d, record);
    return (record_location){s->shard, s->skip + record - s->first};
}

hr_status dataset_read_spans(const dataset *d, record_span *spans, size_t count,
                             record_memory *memory, worker *w, hr_error *err)
{
    size_t record_count = 0;
    for (size_t i = 0; i < count; i++)
        record_count += (size_t)spans[i].count;
    hr_bytes *records = allocate_record_memory(memory, record_count * sizeof *records);
    LIST(shard_span) parts = {arena_alloc(&w->scratch, count * sizeof(shard_span)), 0, count};
    HR_NEED(records && parts.items, err);

    for (record_span *span = spans; span < spans + count; span++) {
        int64_t first = span->first, end = first + span->count;
        const segment *s = dataset_find_segment(d, first);
        const segment *last = span->count == 1 ? s : dataset_find_segment(d, end - 1);
        for (span->records = records; s <= last; s++) {
            int64_t length = (s < last ? s[1].first : end) - first;
            shard_span part = {s->shard, s->skip + first - s->first, length, records};
            if (length > 0)
                LIST_PUSH(&w->scratch, parts, part, err);
            first += length;
            records += length;
        }
    }
    return read_shard_spans(parts.items, parts.count, memory, w, err);
}
