#include "dataset/peek.h"

#include "dataset/indexer.h"
#include "dataset/probe.h"
#include "io/file_access.h"

/* Most callers need one record. Inferring a schema takes some megabytes, or all records. */
constexpr uint64_t SECOND_PREFIX_SIZE = 10 << 20;
constexpr uint64_t PREFIX_GROWTH = 8;
constexpr size_t REMOTE_SCAN_SIZE = 1 << 20;

void peek_start(peeker *p, const read_options *options, const hr_segment *segments, size_t count)
{
    *p = (peeker){.options = options,
                  .segments = segments,
                  .segment_count = count,
                  .worker = make_worker(nullptr)};
}

static void close_shard(peeker *p)
{
    if (p->has_shard)
        shard_close(&p->shard);
    p->has_shard = false;
    p->reader.buffered = (shard_span){};
    arena_reset(&p->shard_memory);
}

/* Indexes the current file at least through record `number`. */
static hr_status index_prefix(peeker *p, int64_t number, hr_error *err)
{
    if (!p->container)
        HR_PASS(choose_container(p->options, p->segments, p->segment_count, &p->container, err));
    if (p->has_shard)
        p->prefix_size = HR_MAX(SECOND_PREFIX_SIZE, PREFIX_GROWTH * p->shard.api.decoded_size);
    close_shard(p);
    HR_PASS(
        shard_open(&p->shard, &p->shard_memory, p->options, p->container, p->segments->uri, err));
    p->has_shard = true;
    p->shard.prefix_record_count = number + 1;
    p->shard.prefix_size = p->prefix_size;
    p->shard.remote_scan_size = REMOTE_SCAN_SIZE;
    return index_shard(&p->shard, &p->worker, err);
}

hr_status peek_next(peeker *p, record_location *location, hr_bytes *payload, hr_error *err)
{
    shard *s = &p->shard;
    while (p->segment_count > 0) {
        arena_reset(&p->worker.scratch);
        int64_t number = p->segments->skip + p->next_index;
        bool is_in_segment = p->segments->take < 0 || p->next_index < p->segments->take;
        if (is_in_segment &&
            (!p->has_shard || !s->is_indexed || (number >= s->api.record_count && s->is_prefix)))
            HR_PASS(index_prefix(p, number, err));
        if (!is_in_segment || number >= s->api.record_count) {
            close_shard(p);
            p->segments++;
            p->segment_count--;
            p->next_index = 0;
            continue;
        }
        uint32_t checksum;
        *location = (record_location){s, number};
        int64_t end = p->next_index == 0 ? number + 1 : s->api.record_count;
        HR_PASS(read_next_record(&p->reader, *location, end, &p->worker, payload, err));
        p->next_index++;
        hr_status status = shard_verify_record(*location, payload, &checksum, err);
        if (status != HR_ERR_DATA)
            return status;
    }
    *location = (record_location){};
    return HR_OK;
}

void peek_stop(peeker *p)
{
    close_shard(p);
    worker_free(&p->worker);
    arena_free(&p->reader.memory.arena);
    arena_free(&p->shard_memory);
    *p = (peeker){};
}

hr_status peek_metadata(const read_options *options, arena *a, const hr_segment *segments,
                        size_t count, const char *key, hr_texts *values, hr_error *err)
{
    SCOPED(peek_stop) peeker p;
    hr_texts found = {};
    peek_start(&p, options, segments, count);
    HR_PASS(choose_container(options, segments, count, &p.container, err));
    if (count > 0 && p.container->get_metadata) {
        HR_PASS(index_prefix(&p, 0, err));
        HR_PASS(p.container->get_metadata(&p.shard.api, key, &p.worker.api, &found, err));
    }
    name_list copies = {};
    for (size_t i = 0; i < found.count; i++)
        HR_PASS(name_list_append(a, &copies, arena_strdup(a, found.items[i]), err));
    *values = (hr_texts){copies.items, copies.count};
    file_access files = make_file_access(options->storage, a);
    return found.count > 0
               ? HR_OK
               : options->shard_sets->get_metadata(&files.api, segments, count, key, values, err);
}
