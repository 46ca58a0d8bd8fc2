/* The client's handle on a running pipeline: its position and its statistics. */
#include "base/system.h"
#include "base/text.h"
#include "loader/describe.h"
#include "loader/executor.h"
#include "loader/sources.h"
#include "order/state.h"
#include "sampling/select.h"

#include <stdlib.h>

constexpr int SECONDS_BEFORE_ADVICE = 10;
constexpr int LAST_EPOCH = INT32_MAX;

typedef struct source_totals {
    int64_t *counter_values; /* by counter */
    int64_t epoch_skipped;
} source_totals;

struct hr_loader {
    pid_t process;
    sources all;
    sampler *samplers; /* by source */
    device *device;    /* null if batches stay on the host */
    executor executor;
    cursor position; /* after the last delivered batch */
    /* The epoch that a restored state was saved in, until a batch is delivered. Too little of it
     * may be left for a larger step, but it still counts as the current one. */
    int64_t resumed_epoch;

    int64_t batches, samples, filtered, skipped, waited_ns;
    int64_t epoch_batches, epoch_rows; /* delivered since the epoch's start or the last jump */
    source_totals *totals;
    bool has_suggested;
};

/* ---- Opening ---- */

static hr_status check_buckets(const sources *all, size_t source_index, hr_error *err)
{
    const source *s = &all->items[source_index];
    const int64_t world_size = all->context.settings.world_size;
    if (count_source_steps(all, source_index) == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "buckets: none of the %zu buckets of %" PRId64 " samples fills one step at "
                       "world_size=%" PRId64 "; use fewer buckets or smaller batches",
                       count_buckets(s), source_get_epoch_length(s), world_size);
    for (size_t k = 0; k < count_buckets(s); k++) {
        const bucket b = get_bucket(all, source_index, k);
        HR_TRY(check_nonempty_batches(all, b.batch_size, b.length, err), err, "buckets: bucket %zu",
               k);
        if (drops_last_step(all) && b.length > 0 && b.length < b.batch_size * world_size)
            log_message(&all->context.reporter,
                        "buckets: bucket %zu is never used, since its %" PRId64 " samples are too "
                        "few for one step of %" PRId64,
                        k, b.length, b.batch_size * world_size);
    }
    return HR_OK;
}

static hr_status check_length(const sources *all, int64_t length, hr_error *err)
{
    const settings *config = &all->context.settings;
    if (drops_last_step(all) && length < get_step_size(all))
        return hr_fail(err, HR_ERR_CONFIG,
                       "%" PRId64 " samples are too few for one %s step of %" PRId64
                       " (batch_size %" PRId64 " times world_size %" PRId64 ")",
                       length, config->mode == MODE_TRAIN ? "training" : "`drop_last`",
                       get_step_size(all), all->batch_size, config->world_size);
    return check_nonempty_batches(all, all->batch_size, length, err);
}

static hr_status check_size(const sources *all, const source *s, hr_error *err)
{
    const char *name = s->dataset.shards[0].file.name,
               *others = s->dataset.shard_count > 1 ? " and the others" : "";
    if (source_get_sample_count(s) == 0)
        return hr_fail(err, HR_ERR_CONFIG, "%s%s: there are no samples", name, others);
    if (s->settings->buckets)
        return check_buckets(all, (size_t)s->graph.source, err);
    if (mixes_samples(all))
        return HR_OK;
    const char *subset = !s->selection.samples  ? ""
                         : s->settings->split   ? ", after `split`"
                         : s->settings->indices ? ", after `indices`"
                                                : ", after the filters";
    HR_TRY(check_length(all, source_get_epoch_length(s), err), err, "%s%s%s", name, others, subset);
    return HR_OK;
}

static hr_status count_source(sources *all, source *s, hr_error *err)
{
    const settings *config = &all->context.settings;
    dataset *d = &s->dataset;
    bool training = config->mode == MODE_TRAIN;
    /* A full shuffle reads every file at once, so its indexes may as well be made with progress. */
    if (!d->has_declared_counts || (training && s->settings->shuffle <= SHUFFLE_FULL))
        HR_PASS(dataset_start_indexing(d, err));
    /* One rank's evaluation needs no count until it gets to the end. */
    bool counts_incrementally = !drops_last_step(all) && !d->has_declared_counts &&
                                config->world_size == 1 && all->count == 1 && !s->graph.counting &&
                                !s->settings->cache && s->recipe.api.fraction >= 1 &&
                                !may_select_samples(s) && !s->graph.draws_samples;
    if (counts_incrementally) {
        HR_PASS(dataset_wait_for_records(d, all->batch_size + 1, &all->context.reporter, err));
        return check_size(all, s, err);
    }
    if (d->is_indexing)
        HR_PASS(dataset_index(d, &all->context.reporter, err));
    if (config->on_error == ON_ERROR_STOP)
        HR_PASS(dataset_check_intact(d, err));
    HR_PASS(source_count(s, err));
    HR_PASS(select_samples(s, all->batch_size, err));
    return check_size(all, s, err);
}

static hr_status open_loader(hr_loader *l, const hr_config *config, hr_error *err)
{
    sources *all = &l->all;
    arena *a = &all->context.arena;
    HR_PASS(sources_open(all, config, -1, err));
    HR_PASS(device_open(&all->context, &l->device, err));
    if (mixes_samples(all))
        HR_PASS(mixer_prepare(all, err));
    l->samplers = ARENA_NEW(a, sampler, all->count);
    l->totals = ARENA_NEW(a, source_totals, all->count);
    HR_NEED(l->samplers && l->totals, err);
    for (size_t i = 0; i < all->count; i++)
        HR_PASS(source_open_files(&all->items[i], err));
    int64_t total_length = 0;
    for (size_t i = 0; i < all->count; i++) {
        source *s = &all->items[i];
        HR_PASS(count_source(all, s, err));
        HR_PASS(sampler_open(&l->samplers[i], s, err));
        total_length += source_get_epoch_length(s);
        HR_NEED(l->totals[i].counter_values = ARENA_NEW(a, int64_t, s->graph.counters.count), err);
    }
    if (mixes_samples(all))
        HR_TRY(check_length(all, total_length, err), err, "mix");
    HR_PASS(cursor_init(&l->position, a, all, err));
    return executor_open(&l->executor, all, l->samplers, l->device, err);
}

hr_status hr_loader_open(const hr_config *config, hr_loader **loader, hr_error *err)
{
    hr_loader *l = calloc(1, sizeof *l);
    HR_NEED(l, err);
    l->process = system_get_pid();
    l->resumed_epoch = -1;
    hr_status status = open_loader(l, config, err);
    if (status != HR_OK)
        hr_loader_close(l);
    *loader = status == HR_OK ? l : nullptr;
    return status;
}

void hr_loader_close(hr_loader *l)
{
    /* A forked child has the loader's memory, but none of its threads. */
    if (!l || l->process != system_get_pid())
        return;
    for (size_t i = 0; i < l->all.count; i++)
        job_cancel(&l->all.items[i].dataset.indexing_job);
    executor_close(&l->executor);
    device_close(l->device);
    for (size_t i = 0; l->samplers && i < l->all.count; i++)
        sampler_close(&l->samplers[i]);
    sources_close(&l->all);
    free(l);
}

void hr_loader_cancel(hr_loader *l)
{
    l->all.context.reporter.cancelled = true;
}

static hr_status check_process(const hr_loader *l, hr_error *err)
{
    if (l->process == system_get_pid())
        return HR_OK;
    return hr_fail(err, HR_ERR_USAGE,
                   "this loader was opened in another process, and its threads did not survive the "
                   "fork; open a new loader in the child");
}

static hr_status complete_count(hr_loader *l, hr_error *err)
{
    HR_PASS(check_process(l, err));
    return dataset_wait_for_records(&l->all.items[0].dataset, INT64_MAX, &l->all.context.reporter,
                                    err);
}

/* ---- Delivering ---- */

/* Sets `skipped` to the bad records of the part's source in this epoch, and checks its limit. */
static hr_status check_skips(hr_loader *l, const step *s, const step_part *part, int64_t *skipped,
                             hr_error *err)
{
    const source *from = part->planner->source;
    *skipped = l->totals[part->plan->slice.source].epoch_skipped;
    for (int64_t i = part->first; i < part->end; i++) {
        if (!s->outcomes[i].skipped || ++*skipped <= get_skip_limit(from))
            continue;
        if (l->all.context.settings.max_skipped == HR_UNSET)
            HR_PASS(complete_count(l, err)); /* the default is a fraction of the count */
        if (*skipped > get_skip_limit(from)) {
            hr_error_set(err, "%s", s->outcomes[i].skipped);
            return fail_too_many_skips(from, err);
        }
    }
    return HR_OK;
}

/* Checks that the files are unchanged, and that the epoch stays within its limits. */
static hr_status check_step(hr_loader *l, const step *s, hr_error *err)
{
    const slice *rank_slice = s->slice;
    for (size_t i = 0; i < l->all.count && (l->epoch_batches == 0 || rank_slice->ends_epoch); i++)
        HR_PASS(dataset_check_unchanged(&l->all.items[i].dataset, err));
    int64_t skipped = 0;
    for (size_t i = 0; i < s->part_count; i++)
        HR_PASS(check_skips(l, s, &s->parts[i], &skipped, err));
    if (rank_slice->ends_epoch && l->all.context.settings.world_size == 1 &&
        l->epoch_rows + s->assembly.row_count == 0 &&
        l->epoch_batches + 1 == count_epoch_steps(&l->all))
        return hr_fail(err, skipped ? HR_ERR_DATA : HR_ERR_CONFIG,
                       skipped ? "no record can be used: all are bad, or rejected by a filter"
                               : "the pipeline's filters reject every record");
    return HR_OK;
}

static void start_epoch_totals(hr_loader *l)
{
    l->epoch_batches = l->epoch_rows = 0;
    for (size_t i = 0; i < l->all.count; i++)
        l->totals[i].epoch_skipped = 0;
}

static void add_part_to_totals(hr_loader *l, const step *s, const step_part *part)
{
    source_totals *totals = &l->totals[part->plan->slice.source];
    for (int64_t i = part->first; i < part->end; i++) {
        l->filtered += s->outcomes[i].filtered;
        if (!s->outcomes[i].skipped)
            continue;
        l->skipped++;
        totals->epoch_skipped++;
        log_message(&l->all.context.reporter, "skipped %s", s->outcomes[i].skipped);
    }
    for (size_t i = 0; i < part->planner->source->graph.counters.count; i++)
        totals->counter_values[i] += part->counter_values[i];
}

static void add_to_totals(hr_loader *l, const step *s)
{
    for (size_t i = 0; i < s->part_count; i++)
        add_part_to_totals(l, s, &s->parts[i]);
    l->batches++;
    l->epoch_batches++;
    l->samples += s->assembly.row_count;
    l->epoch_rows += s->assembly.row_count;
    if (s->slice->ends_epoch)
        start_epoch_totals(l);
}

static void suggest_block_shuffle(hr_loader *l, size_t from)
{
    const context *c = &l->all.context;
    const order *o = &l->samplers[from].order;
    if (l->has_suggested || l->waited_ns < SECONDS_BEFORE_ADVICE * SECOND ||
        !(storage_is_slow(&c->storage) || l->all.items[from].dataset.is_remote) ||
        o->shuffle != SHUFFLE_FULL || o->geometry.run_length < 4 ||
        l->all.items[from].settings->buckets ||
        l->all.items[from].graph.read_ns < l->waited_ns * c->settings.threads / 2)
        return;
    l->has_suggested = true;
    log_message(&c->reporter,
                "the workers mostly wait for scattered reads; `shuffle: blocks` reads "
                "long runs instead");
}

hr_status hr_loader_next(hr_loader *l, hr_batch **out, hr_error *err)
{
    *out = nullptr;
    HR_PASS(check_process(l, err));
    /* Not an error at open, since a framework may set up its process group after that. */
    if (l->all.context.settings.is_rank_unknown)
        return hr_fail(err, HR_ERR_CONFIG,
                       "rank: the launcher's environment variables do not determine it; set `rank` "
                       "and `world_size`, or initialize the framework's process group first");
    step *s;
    int64_t start = get_time_ns();
    hr_status status = executor_await(&l->executor, &l->position, &s, err);
    l->waited_ns += get_time_ns() - start;
    HR_PASS(status);
    HR_PASS(check_step(l, s, err));
    add_to_totals(l, s);

    const slice rank_slice = *s->slice;
    cursor_advance(&l->position, nullptr);
    l->resumed_epoch = -1;
    hr_batch *delivered = *out = &s->assembly.batch->api;
    s->assembly.batch = nullptr;
    delivered->epoch = rank_slice.epoch;
    delivered->step = rank_slice.step;
    delivered->ends_epoch = rank_slice.ends_epoch && !l->all.context.settings.repeat;
    executor_retire(&l->executor);
    suggest_block_shuffle(l, rank_slice.source);
    return HR_OK;
}

/* ---- Position ---- */

hr_status hr_loader_length(hr_loader *l, int64_t *batches, hr_error *err)
{
    HR_PASS(complete_count(l, err));
    *batches = count_epoch_steps(&l->all);
    return HR_OK;
}

int64_t hr_loader_epoch(const hr_loader *l)
{
    return l->position.epoch;
}

hr_status hr_loader_seek(hr_loader *l, int64_t first, int64_t count, hr_error *err)
{
    HR_PASS(complete_count(l, err));
    if (first < 0 || first / count_epoch_steps(&l->all) > LAST_EPOCH)
        return hr_fail(err, HR_ERR_USAGE, "there is no step %" PRId64, first);
    if (count < 0)
        return hr_fail(err, HR_ERR_USAGE, "cannot take %" PRId64 " steps", count);
    executor_flush(&l->executor);
    l->executor.pause = first + HR_MIN(count, INT64_MAX - first);
    for (size_t i = 0; i < l->all.count; i++)
        HR_PASS(sampler_set_version_1_epoch(&l->samplers[i], -1, err));
    cursor_seek(&l->position, first);
    l->resumed_epoch = -1;
    start_epoch_totals(l);
    return HR_OK;
}

hr_status hr_loader_set_epoch(hr_loader *l, int64_t epoch, hr_error *err)
{
    if (epoch == l->position.epoch || (epoch >= 0 && epoch == l->resumed_epoch))
        return check_process(l, err);
    int64_t length, first;
    HR_PASS(hr_loader_length(l, &length, err));
    if (epoch < 0 || epoch > LAST_EPOCH || __builtin_mul_overflow(epoch, length, &first))
        return hr_fail(err, HR_ERR_USAGE, "there is no epoch %" PRId64, epoch);
    return hr_loader_seek(l, first, INT64_MAX, err);
}

hr_status hr_loader_save(hr_loader *l, char **json, hr_error *err)
{
    HR_PASS(complete_count(l, err));
    return json_serialize(state_save(&l->position, l->samplers), json, err);
}

hr_status hr_loader_restore(hr_loader *l, const char *json, hr_error *err)
{
    HR_PASS(complete_count(l, err));
    executor_flush(&l->executor);
    /* After a flush the executor's cursor is free, and a rejected state must not move ours. */
    HR_PASS(state_restore(&l->executor.ahead, l->samplers, json, err));
    executor_select_policies(&l->executor);
    cursor_copy(&l->position, &l->executor.ahead);
    l->executor.pause = INT64_MAX;
    l->resumed_epoch = l->position.epoch;
    cursor_settle(&l->position);
    start_epoch_totals(l);
    return HR_OK;
}

/* ---- Reports ---- */

hr_status hr_loader_describe(const hr_loader *l, char **json, hr_error *err)
{
    return json_serialize(sources_describe(&l->all), json, err);
}

hr_status hr_loader_get_metadata(hr_loader *l, const char *key, char **json, hr_error *err)
{
    return sources_get_metadata(&l->all, key, json, err);
}

static json_t *add_seconds(json_t *times, const char *prefix, const char *name, int64_t nanoseconds)
{
    char key[256];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    double sum = json_number_value(json_object_get(times, key)) + (double)nanoseconds / SECOND;
    return json_with(times, key, json_real(sum));
}

static json_t *add_times(json_t *times, const graph *g)
{
    times = add_seconds(add_seconds(times, "", "read", g->read_ns), "", "parse", g->parse_ns);
    for (size_t i = 0; i < g->stages.count; i++)
        times = add_seconds(times, "", g->stages.items[i].entry->name, g->stages.items[i].run_ns);
    for (size_t i = 0; i < g->slots.count; i++)
        if (g->slots.items[i].write_ns > 0)
            times = add_seconds(times, "write ", g->slots.items[i].field->name,
                                g->slots.items[i].write_ns);
    return add_seconds(times, "", "batch", g->batch_ns);
}

hr_status hr_loader_stats(const hr_loader *l, char **json, hr_error *err)
{
    json_t *times = json_object(), *counters = json_object();
    bool unindexed = false;
    for (size_t i = 0; i < l->all.count; i++) {
        const graph *g = &l->all.items[i].graph;
        times = add_times(times, g);
        for (size_t k = 0; k < g->counters.count; k++) {
            json_int_t before = json_integer_value(json_object_get(counters, g->counters.items[k]));
            counters = json_with(counters, g->counters.items[k],
                                 json_integer(before + l->totals[i].counter_values[k]));
        }
        for (size_t k = 0; k < g->stages.count; k++)
            unindexed |= g->stages.items[k].metadata && !g->stages.items[k].metadata[0].table.data;
    }
    json_t *stats = json_pack("{sI,sI,sI,sI,sI,sf,sI,so,so,sb}", "batches", (json_int_t)l->batches,
                              "samples", (json_int_t)l->samples, "filtered",
                              (json_int_t)l->filtered, "skipped", (json_int_t)l->skipped, "damaged",
                              (json_int_t)pool_get_damage_count(l->executor.workers),
                              "waited_seconds", (double)l->waited_ns / SECOND, "threads",
                              (json_int_t)l->all.context.settings.threads, "seconds", times,
                              "counters", counters, "index_would_help", unindexed);
    return json_serialize(device_add_stats(l->device, stats), json, err);
}
