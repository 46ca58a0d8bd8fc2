#include "order/sampler.h"

#include "base/system.h"
#include "sampling/weights.h"

/* ---- Choosing the order ---- */

static hr_choice choose_shuffle(const source *s)
{
    if (s->context->settings.mode != MODE_TRAIN)
        return SHUFFLE_NONE;
    hr_choice shuffle = s->settings->shuffle;
    if (shuffle == SHUFFLE_AUTO)
        shuffle = dataset_prefers_blocks(&s->dataset) ? SHUFFLE_BLOCKS : SHUFFLE_FULL;
    if (shuffle == SHUFFLE_BLOCKS && s->selection.bucket_count > 1) {
        if (!s->settings->cache)
            log_message(&s->context->reporter,
                        "buckets read single records in a full shuffle, not `shuffle: blocks`; if "
                        "that is slow, set `cache: true`");
        return SHUFFLE_FULL;
    }
    return shuffle == SHUFFLE_NONE && s->selection.aliases ? SHUFFLE_FULL : shuffle;
}

/* Shorter runs give a batch of sorted data more variety. But a run in a compressed stream also
 * decodes about 256 KiB before its start, so shorter ones than these cost over 20% of the speed. */
static run_geometry choose_geometry(const source *s, int64_t sample_size)
{
    constexpr int64_t short_run_bytes = 512 << 10;
    constexpr int64_t window_bytes = 64 << 20;
    if (!dataset_prefers_blocks(&s->dataset))
        return get_version_1_geometry(sample_size);
    /* A run decodes each block that it overlaps, so runs grow with a container's blocks. */
    int64_t run_bytes = s->dataset.container->get_block_size
                            ? clamp(dataset_get_block_size(&s->dataset) / 2, 1 << 20, 4 << 20)
                            : short_run_bytes;
    return (run_geometry){HR_MAX(1, run_bytes / sample_size), window_bytes / run_bytes};
}

hr_status sampler_open(sampler *p, const source *s, hr_error *err)
{
    const int64_t record_size = dataset_get_record_size(&s->dataset);
    const int64_t sample_count = source_get_sample_count(s);
    const uint64_t key = hash_number(hash_text((uint64_t)s->context->settings.seed, "order"),
                                     (uint64_t)s->graph.source);
    const int64_t sample_size = divide_up(record_size * s->dataset.record_count, sample_count);
    const run_geometry geometry = choose_geometry(s, sample_size);
    *p = (sampler){.selection = &s->selection,
                   .order = {choose_shuffle(s), key, sample_count},
                   .sample_size = sample_size,
                   .default_geometry = geometry,
                   .version_1_epoch = -1};
    return sampler_set_runs(p, geometry, err);
}

static void free_layout(sampler *p)
{
    free(p->runs);
    free(p->slot_runs);
    free(p->slot_starts);
    free(p->draw_ends);
}

void sampler_close(sampler *p)
{
    free_layout(p);
    free(p->kept_positions);
}

hr_status sampler_set_runs(sampler *p, run_geometry geometry, hr_error *err)
{
    const selection *selected = p->selection;
    sampler changed = *p;
    changed.order = order_make(p->order.shuffle, p->order.key, p->order.samples, geometry);
    if (p->order.shuffle == SHUFFLE_BLOCKS && selected->bucket_count > 0) {
        /* A run ends after `run_length` draws or samples. */
        const size_t capacity = (size_t)HR_MIN(
            selected->count, (selected->count + p->order.samples) / geometry.run_length + 2);
        changed.layout_epoch = -1;
        changed.run_count = 0;
        changed.runs = calloc(capacity, sizeof *p->runs);
        changed.slot_runs = calloc(capacity, sizeof(uint32_t));
        changed.slot_starts = calloc(capacity + 1, sizeof(uint32_t));
        changed.draw_ends =
            calloc(selected->aliases ? (size_t)selected->count : 1, sizeof(uint32_t));
        const bool is_allocated =
            changed.runs && changed.slot_runs && changed.slot_starts && changed.draw_ends;
        free_layout(is_allocated ? p : &changed);
        HR_NEED(is_allocated, err);
    }
    *p = changed;
    return HR_OK;
}

static uint64_t get_bucket_key(const sampler *p, int64_t epoch, size_t bucket_index)
{
    return hash_number(p->order.key + bucket_index, (uint64_t)epoch);
}

/* Returns how many of the sorted `values` are below `limit`. */
static int64_t count_below(const uint32_t *values, int64_t count, int64_t limit)
{
    int64_t low = 0;
    for (; count > 1; count -= count / 2)
        low += values[low + count / 2 - 1] < limit ? count / 2 : 0;
    return low + (values[low] < limit);
}

/* ---- `shuffle: blocks` over a selection ---- */

/* Makes all draws of an epoch, so that they can be read in the order of the files. */
static void count_draws(sampler *p, uint64_t key)
{
    const selection *selected = p->selection;
    memset(p->draw_ends, 0, (size_t)selected->count * sizeof *p->draw_ends);
    for (int64_t i = 0; i < selected->count; i++)
        p->draw_ends[draw_weighted_entry(selected, selected->buckets,
                                         hash_number(key, (uint64_t)i))]++;
    for (int64_t i = 1; i < selected->count; i++)
        p->draw_ends[i] += p->draw_ends[i - 1];
}

static void divide_into_runs(sampler *p)
{
    const selection *selected = p->selection;
    const int64_t run_length = p->order.geometry.run_length;
    p->run_count = 0;
    for (uint32_t entry = 0, draw = 0; draw < selected->count;) {
        while (selected->aliases && p->draw_ends[entry] == draw)
            entry++;
        selection_run *run = &p->runs[p->run_count++];
        *run = (selection_run){entry, entry, draw};
        const int64_t sample_limit = selection_get_sample(selected, entry) + run_length;
        const int64_t draw_limit = HR_MIN(draw + run_length, selected->count);
        while (draw < draw_limit && selection_get_sample(selected, entry) < sample_limit) {
            const uint32_t draw_end = selected->aliases ? p->draw_ends[entry] : entry + 1;
            draw = (uint32_t)HR_MIN(draw_end, draw_limit);
            run->end_entry = entry + 1;
            entry += draw == draw_end;
        }
        run->draw_count = draw - run->first_draw;
    }
}

static void lay_out_epoch(sampler *p, int64_t epoch)
{
    if (p->layout_epoch == epoch)
        return;
    const uint64_t key = get_bucket_key(p, epoch, 0);
    if (p->selection->aliases)
        count_draws(p, key);
    if (p->selection->aliases || p->run_count == 0)
        divide_into_runs(p);
    p->layout_epoch = epoch;
    p->window_runs = get_window_runs(p->order.geometry, p->run_count);
    for (int64_t slot_index = 0; slot_index < p->run_count; slot_index++) {
        p->slot_runs[slot_index] = (uint32_t)permute(key, p->run_count, slot_index);
        p->slot_starts[slot_index + 1] =
            p->slot_starts[slot_index] + p->runs[p->slot_runs[slot_index]].draw_count;
    }
}

static order_position locate_block_entry(sampler *p, int64_t epoch, int64_t position)
{
    lay_out_epoch(p, epoch);
    const int64_t window =
        (count_below(p->slot_starts, p->run_count, position + 1) - 1) / p->window_runs;
    const int64_t run_count = sampler_count_runs(p, epoch, window);
    const uint32_t *starts = p->slot_starts + window * p->window_runs;
    const uint64_t key = hash_number(~get_bucket_key(p, epoch, 0), (uint64_t)window);
    const int64_t index =
        starts[0] + permute(key, starts[run_count] - starts[0], position - starts[0]);
    const int64_t slot_index = count_below(starts, run_count, index + 1) - 1;
    const selection_run *run = &p->runs[p->slot_runs[window * p->window_runs + slot_index]];
    int64_t offset = index - starts[slot_index];
    if (p->selection->aliases)
        offset = count_below(p->draw_ends + run->first_entry, run->end_entry - run->first_entry,
                             run->first_draw + offset + 1);
    return (order_position){selection_get_sample(p->selection, run->first_entry + offset), window,
                            slot_index};
}

static bool uses_plain_order(const sampler *p, int64_t epoch)
{
    return p->selection->bucket_count == 0 || epoch == p->version_1_epoch;
}

int64_t sampler_count_runs(sampler *p, int64_t epoch, int64_t window)
{
    if (uses_plain_order(p, epoch))
        return order_count_runs(&p->order, window);
    lay_out_epoch(p, epoch);
    return HR_MIN(p->window_runs, p->run_count - window * p->window_runs);
}

sample_range sampler_get_run(sampler *p, int64_t epoch, int64_t window, int64_t run)
{
    if (uses_plain_order(p, epoch))
        return order_get_run(&p->order, epoch, window, run);
    lay_out_epoch(p, epoch);
    const selection_run *found = &p->runs[p->slot_runs[window * p->window_runs + run]];
    const int64_t first = selection_get_sample(p->selection, found->first_entry);
    return (sample_range){first,
                          selection_get_sample(p->selection, found->end_entry - 1) - first + 1};
}

int64_t sampler_get_window_length(sampler *p)
{
    const run_geometry geometry = p->order.geometry;
    if (!p->runs)
        return geometry.max_window_runs * geometry.run_length;
    lay_out_epoch(p, HR_MAX(0, p->layout_epoch));
    return geometry.max_window_runs * p->selection->count / HR_MAX(1, p->run_count);
}

/* ---- Positions ---- */

order_position sampler_get_position(sampler *p, int64_t epoch, size_t bucket_index,
                                    int64_t position)
{
    const selection *selected = p->selection;
    if (uses_plain_order(p, epoch))
        return order_get_position(&p->order, epoch,
                                  p->kept_positions ? p->kept_positions[position] : position);
    if (p->order.shuffle == SHUFFLE_BLOCKS)
        return locate_block_entry(p, epoch, position);
    const bucket *b = &selected->buckets[bucket_index];
    const uint64_t key = get_bucket_key(p, epoch, bucket_index);
    int64_t entry = position;
    if (selected->aliases)
        entry = draw_weighted_entry(selected, b, hash_number(key, (uint64_t)position));
    else if (p->order.shuffle == SHUFFLE_FULL)
        entry = b->first + permute(key, b->count, position - b->first);
    return (order_position){selection_get_sample(selected, entry), -1};
}

order_refill sampler_get_refill(const sampler *p, int64_t epoch, size_t bucket_index,
                                int64_t position, int64_t attempt)
{
    constexpr int64_t uncounted_attempts = 256;
    constexpr int64_t attempts_per_entry = 16;
    const selection *selected = p->selection;
    if (selected->bucket_count == 0)
        return order_get_refill(&p->order, epoch, position, attempt, epoch == p->version_1_epoch);
    const bucket *b = &selected->buckets[bucket_index];
    const uint64_t key =
        hash_number(get_bucket_key(p, epoch, bucket_index) + 1, (uint64_t)position);
    const bool is_weighted = selected->aliases;
    if (attempt > (is_weighted ? uncounted_attempts + attempts_per_entry * b->count : b->count))
        return (order_refill){{-1}};
    const int64_t entry =
        is_weighted ? draw_weighted_entry(selected, b, hash_number(key, (uint64_t)attempt))
                    : b->first + permute(key, b->count, attempt - 1);
    return (order_refill){{selection_get_sample(selected, entry), -1},
                          is_weighted && attempt <= uncounted_attempts};
}

/* ---- Version 1 states ---- */

hr_status sampler_set_version_1_epoch(sampler *p, int64_t epoch, hr_error *err)
{
    const selection *selected = p->selection;
    uint32_t *positions = nullptr;
    if (epoch >= 0 && selected->samples) {
        HR_NEED(positions = calloc((size_t)selected->count, sizeof *positions), err);
        for (int64_t position = 0, count = 0; count < selected->count; position++) {
            const int64_t index = order_get_position(&p->order, epoch, position).sample;
            const int64_t entry = count_below(selected->samples, selected->count, index);
            if (entry < selected->count && selected->samples[entry] == index)
                positions[count++] = (uint32_t)position;
        }
    }
    free(p->kept_positions);
    p->kept_positions = positions;
    p->version_1_epoch = epoch;
    return HR_OK;
}

int64_t sampler_convert_version_1_position(const sampler *p, int64_t position)
{
    const uint32_t *kept =
        p->order.shuffle == SHUFFLE_NONE ? p->selection->samples : p->kept_positions;
    return kept ? count_below(kept, p->selection->count, position) : position;
}
