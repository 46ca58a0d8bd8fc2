#include "config/settings.h"

#include "base/system.h"
#include "base/url.h"

#include <stdlib.h>

enum { SHUFFLE_TRUE = SHUFFLE_NONE + 1, SHUFFLE_FALSE };

/* Enough for a thread that consumes 2,000 records per second at a latency of 0.1 s. */
constexpr int CONNECTIONS_PER_THREAD = 256;

static const hr_param source_table[] = {
    HR_PARAM(source_settings, pipeline, nullptr, "A pipeline's name in the registry."),
    HR_PARAM(source_settings, files, nullptr,
             "Record files: paths, globs, directories or name@N, local or as URLs.",
             .flags = HR_PATH),
    HR_PARAM(source_settings, format, nullptr,
             "The container that reads `files`. Default: detected from each file's content."),
    HR_PARAM(source_settings, class_names, nullptr,
             "Classes of a directory or a manifest, in label order. By default they are sorted."),
    HR_PARAM(source_settings, allow_external_paths, "false",
             "Let a manifest name files outside its directory."),
    HR_PARAM(source_settings, params, nullptr, "The pipeline's parameters."),
    HR_PARAM(source_settings, features, nullptr, "Keys to parse, besides the pipeline's."),
    HR_PARAM(source_settings, stages, nullptr,
             "Stages to run: beside a pipeline, at its insertion point."),
    HR_PARAM(source_settings, edit, nullptr,
             "Changes to the pipeline's stages: remove, replace, or insert before or after one."),
    HR_PARAM(source_settings, split, nullptr,
             "The records to use: slices such as '[:90%]', or {holdout, part, seed, stratify}."),
    HR_PARAM(source_settings, indices, nullptr,
             "The numbers of the records to use: a list, a .npy file or a text file."),
    HR_PARAM(source_settings, weights, nullptr,
             "Training draws with replacement by these: a field, or a number for each record."),
    HR_PARAM(source_settings, balance, nullptr,
             "A field whose classes training draws equally often, with replacement."),
    HR_PARAM(
        source_settings, buckets, nullptr,
        "Batches of similar samples: {by, field, boundaries, sizes, batch_sizes, max_tokens}."),
    HR_PARAM(source_settings, shuffle, nullptr,
             "Training order. Default: blocks for small compressed records, else full.",
             .choices = "full|blocks|none|true|false"),
    HR_PARAM(source_settings, cache, "false", "Keep the encoded records in memory once read."),
};

static const hr_param local_cache_table[] = {
    HR_PARAM(local_cache_settings, directory, nullptr, "Where the copy is kept.", .flags = HR_PATH),
    HR_PARAM(local_cache_settings, max_bytes, nullptr, "Maximum size of the copy, in bytes.",
             .min = 1, .max = 0x1p60),
};

static const hr_param settings_table[] = {
    HR_PARAM(settings, mode, nullptr, "Training shuffles and augments; evaluation does neither.",
             .choices = "train|eval"),
    HR_PARAM_INCLUDE(settings, top, source_table, nullptr),
    HR_PARAM(settings, batch_size, nullptr, "Samples per rank. Default: the pipeline's, or 32.",
             .min = 1, .max = MAX_BATCH_SIZE),
    HR_PARAM(settings, seed, "0", "Decides the order and all random values."),
    HR_PARAM(settings, threads, nullptr, "Workers. Default: the CPUs that this rank may use.",
             .min = 1, .max = 1024),
    HR_PARAM(settings, rank, nullptr,
             "Which slice of each step this process takes. Default: the launcher's, or 0.",
             .min = 0, .max = MAX_WORLD_SIZE),
    HR_PARAM(settings, world_size, nullptr, "The number of ranks. Default: the launcher's, or 1.",
             .min = 1, .max = MAX_WORLD_SIZE),
    HR_PARAM(settings, repeat, "false", "Repeat epochs endlessly, with no epoch end."),
    HR_PARAM(settings, prefetch, nullptr,
             "Batches made ahead. Default: 2, or more if that would leave workers idle.", .min = 1,
             .max = 1024),
    HR_PARAM(settings, pad, "false", "Fill up short evaluation batches, and add a `valid` mask."),
    HR_PARAM(settings, drop_last, "false",
             "Leave out an incomplete last step in evaluation, as training always does."),
    HR_PARAM(settings, device, "cpu", "The memory in which batches arrive: cpu, cuda or cuda:N."),
    HR_PARAM(settings, execution, "auto",
             "Where images are computed if `device` is a GPU. The bytes are the same.",
             .choices = "auto|cpu|gpu"),
    HR_PARAM(settings, on_error, "stop", "What a bad record does.", .choices = "stop|skip"),
    HR_PARAM(settings, max_skipped, nullptr,
             "The maximum of bad records that a rank skips in an epoch. Default: 1%, at least 100.",
             .min = 0, .max = INFINITY),
    HR_PARAM(settings, max_record_size, "1073741824", "Maximum size of a record, in bytes.",
             .min = 1, .max = INFINITY),
    HR_PARAM(settings, limits, nullptr, "Limits by name, for all stages that have them."),
    HR_PARAM(settings, mix, nullptr, "Pipelines to sample from, each with a weight."),
    HR_PARAM(settings, mix_unit, "batch", "What a training mix takes from one entry at a time.",
             .choices = "batch|sample"),
    HR_PARAM(settings, plugins, nullptr, "Plugin files to load, besides those on the search path.",
             .flags = HR_PATH),
    HR_PARAM(settings, index, nullptr,
             "The directory for indexes, or the URL of one where they are published. Default: the "
             "cache directory.",
             .flags = HR_PATH),
    HR_PARAM(settings, max_metadata_bytes, "8589934592",
             "Disk space for the record metadata that later epochs reuse.", .min = 0,
             .max = 0x1p39),
    HR_PARAM(
        settings, connections, nullptr,
        "Requests to URLs in flight. Default: 256 a thread, within a quarter of the descriptors.",
        .min = 1, .max = 1 << 14),
    HR_PARAM(settings, remote_timeout, "120", "Seconds for which a failing request is retried.",
             .min = 0.1, .max = 1e6),
    HR_PARAM_GROUP(settings, local_cache, local_cache_table, nullptr,
                   "A copy on disk of the data that is read from URLs, which ranks share."),
};

const hr_params settings_params = HR_PARAMS(settings_table);

typedef struct mix_entry {
    source_settings source;
    double weight;
} mix_entry;

static const hr_param mix_table[] = {
    HR_PARAM_INCLUDE(mix_entry, source, source_table, nullptr),
    HR_PARAM(mix_entry, weight, "1", "Its relative frequency among the training steps or samples.",
             .min = 1e-12, .max = 1e12),
};

static const hr_params mix_params = HR_PARAMS(mix_table);

static void normalize_shuffle(source_settings *source)
{
    if (source->shuffle > SHUFFLE_NONE)
        source->shuffle = source->shuffle == SHUFFLE_FALSE ? SHUFFLE_NONE : SHUFFLE_AUTO;
}

static void inherit_sampling(const source_settings *top, source_settings *entry)
{
    if (!entry->split)
        entry->split = top->split;
    if (!entry->buckets)
        entry->buckets = top->buckets;
    if (!entry->weights && !entry->balance) {
        entry->weights = top->weights;
        entry->balance = top->balance;
    }
}

static hr_status read_mix(arena *a, settings *s, hr_error *err)
{
    const source_settings *top = &s->top;
    if (s->mix->kind != HR_NODE_LIST || s->mix->count == 0)
        return node_fail(s->mix, err, "mix: must be a list of {pipeline, files, weight, ...}");
    if (top->pipeline || top->files.count || top->params || top->features || top->indices ||
        top->edit)
        return node_fail(s->mix, err,
                         "mix: pipeline, files, params, features, indices and edit belong in each "
                         "of its entries, not beside it");
    source_settings *sources = ARENA_NEW(a, source_settings, s->mix->count);
    HR_NEED(sources, err);
    for (size_t i = 0; i < s->mix->count; i++) {
        mix_entry entry = {.source.node = &s->mix->items[i]};
        if (entry.source.node->kind != HR_NODE_MAP && entry.source.node->kind != HR_NODE_NULL)
            return node_fail(entry.source.node, err, "mix: expected {name: value, ...}");
        HR_PASS(params_fill_known(a, mix_params, entry.source.node, &entry, "mix", err));
        sources[i] = entry.source;
        sources[i].weight = entry.weight;
        if (!node_get(entry.source.node, "cache"))
            sources[i].cache = top->cache;
        if (!sources[i].format)
            sources[i].format = top->format;
        if (sources[i].shuffle == SHUFFLE_AUTO)
            sources[i].shuffle = top->shuffle;
        normalize_shuffle(&sources[i]);
        inherit_sampling(top, &sources[i]);
    }
    s->sources = sources;
    s->source_count = s->mix->count;
    return HR_OK;
}

/* "" if there is no such directory. */
static const char *get_default_index_directory(arena *a)
{
    static const char *const candidates[][2] = {
        {"HEADRACE_CACHE", ""}, {"XDG_CACHE_HOME", "/headrace"}, {"HOME", "/.cache/headrace"}};
    for (size_t i = 0; i < HR_COUNT(candidates); i++) {
        const char *directory = getenv(candidates[i][0]);
        if (directory && *directory)
            return arena_format(a, "%s%s", directory, candidates[i][1]);
    }
    return "";
}

/* Takes from `group` whichever of `rank` and `world_size` the config leaves out. */
static hr_status resolve_rank(const hr_node *root, process_group group, settings *s, hr_error *err)
{
    if (s->rank == HR_UNSET && s->world_size == 1)
        s->rank = 0;
    if (s->world_size == HR_UNSET)
        s->world_size = group.world_size;
    if (s->rank == HR_UNSET && group.world_size > 1 && s->world_size != group.world_size)
        return node_fail(node_get(root, "world_size"), err,
                         "world_size: is %" PRId64 ", but the job has %" PRId64
                         " processes; give `rank` too",
                         s->world_size, group.world_size);
    if (s->rank == HR_UNSET) {
        s->is_rank_unknown = group.rank == UNKNOWN_RANK;
        s->rank = s->is_rank_unknown ? 0 : group.rank;
    }
    if (s->rank >= s->world_size)
        return node_fail(node_get(root, "rank"), err,
                         "rank: must be below world_size, which is %" PRId64, s->world_size);
    return HR_OK;
}

hr_status settings_read(arena *a, const hr_node *root, process_group framework_group, settings *out,
                        hr_error *err)
{
    *out = (settings){.top = {.node = root, .weight = 1}, .sources = &out->top, .source_count = 1};
    HR_PASS(params_fill_known(a, settings_params, root, out, nullptr, err));
    normalize_shuffle(&out->top);
    HR_PASS(resolve_rank(root, launcher_get_group(framework_group), out, err));
    if (out->threads == HR_UNSET)
        out->threads = system_get_thread_count(framework_group);
    if (out->connections == HR_UNSET)
        out->connections =
            clamp(system_get_descriptor_limit() / 4, 1, CONNECTIONS_PER_THREAD * out->threads);
    if (out->index && is_url(out->index))
        out->published = out->index;
    if (!out->index || out->published)
        HR_NEED(out->index = get_default_index_directory(a), err);
    return out->mix ? read_mix(a, out, err) : HR_OK;
}

hr_status settings_check_names(const settings *s, const source_settings *source,
                               hr_params pipeline_params, hr_error *err)
{
    const bool is_top = source == &s->top;
    const hr_params known = is_top ? settings_params : mix_params;
    for (size_t i = 0; source->node && i < source->node->count; i++) {
        const hr_node *item = &source->node->items[i];
        if (!params_has_name(known, item->key) && params_has_name(pipeline_params, item->key))
            return node_fail(item, err,
                             "\"%s\" is not a setting, but a parameter of the pipeline %s; put it "
                             "in `params`, as in params: {%s: ...}",
                             item->key, source->pipeline, item->key);
    }
    const hr_node *params = pipeline_params.count ? source->params : nullptr;
    for (size_t i = 0; params && params->kind == HR_NODE_MAP && i < params->count; i++) {
        const hr_node *item = &params->items[i];
        if (!params_has_name(pipeline_params, item->key) &&
            params_has_name(settings_params, item->key))
            return node_fail(item, err,
                             "\"%s\" is not a parameter of the pipeline %s, but a setting; move it "
                             "out of `params`",
                             item->key, source->pipeline);
    }
    return params_check_names(known, source->node, is_top ? nullptr : "mix", err);
}
