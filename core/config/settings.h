/* The top-level settings of a config. */
#pragma once

#include "base/launcher.h"
#include "config/params.h"

enum { MODE_TRAIN, MODE_EVAL };
enum { ON_ERROR_STOP, ON_ERROR_SKIP };
enum { EXECUTION_AUTO, EXECUTION_CPU, EXECUTION_GPU };
enum { SHUFFLE_AUTO = -1, SHUFFLE_FULL, SHUFFLE_BLOCKS, SHUFFLE_NONE };
enum { MIX_UNIT_BATCH, MIX_UNIT_SAMPLE };

constexpr int64_t MAX_BATCH_SIZE = 1 << 24;
constexpr int64_t DEFAULT_MAX_RECORD_SIZE = 1073741824;

/* The settings that each entry of a mix has separately. */
typedef struct source_settings {
    const char *pipeline;
    hr_texts files;
    const char *format; /* a container's name, or null to probe each file */
    hr_texts class_names;
    bool allow_external_paths;
    const hr_node *params, *features, *stages, *edit;
    const hr_node *split, *indices, *weights, *buckets;
    const char *balance;
    hr_choice shuffle;
    bool cache;
    double weight;
    const hr_node *node; /* the map that holds them, for messages */
} source_settings;

typedef struct local_cache_settings {
    const char *directory; /* null if there is no cache */
    int64_t max_bytes;
} local_cache_settings;

typedef struct settings {
    source_settings top;
    hr_choice mode, on_error, mix_unit;
    int64_t batch_size, seed, threads, rank, world_size, prefetch, max_skipped, max_record_size;
    bool repeat, pad, drop_last;
    const char *device;
    hr_choice execution;
    hr_texts plugins;
    const hr_node *limits, *mix;
    int64_t connections;
    double remote_timeout;
    local_cache_settings local_cache;
    const char *index; /* a local directory, or "" */
    int64_t max_metadata_bytes;

    bool is_rank_unknown;     /* `rank` is a placeholder, for which no batch may be delivered */
    const char *published;    /* the URL that was given as `index`, or null */
    source_settings *sources; /* the mix's, or else `top` alone */
    size_t source_count;
} settings;

extern const hr_params settings_params;

/* Ignores unknown keys. settings_check_names reports them, once the pipelines are known. */
hr_status settings_read(arena *a, const hr_node *root, process_group framework_group, settings *out,
                        hr_error *err);
/* Rejects unknown keys in `source`, which is `s->top` or an entry of the mix. */
hr_status settings_check_names(const settings *s, const source_settings *source,
                               hr_params pipeline_params, hr_error *err);
