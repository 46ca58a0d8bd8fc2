/* A recipe's stages, bound to the slots of a sample, and the outputs that they lead to. */
#pragma once

#include "dataset/parse.h"
#include "plugins/registry.h"

/* The fields that the host adds. `source` exists only in a mix. */
enum { RECORD_SLOT, SOURCE_SLOT };

typedef struct slot {
    const hr_field *field;        /* as last declared */
    const hr_field *parsed_field; /* before any stage; null if a stage adds it */
    bool dropped;
    bool is_ranged;           /* its only reader takes it as an hr_blob */
    const char *key;          /* while it still holds a feature as it was parsed */
    _Atomic int64_t write_ns; /* spent putting it into batches */
} slot;

typedef struct declared {
    hr_slot slot;
    const hr_field *field;
} declared;

typedef struct bound_stage {
    const registry_entry *entry;
    void *self;
    uint64_t key;       /* of its random values */
    uint64_t file_hash; /* of the files that `bind` read; 0 if it read none */
    bool is_from_config, uses_bucket_size, draws_samples;
    atomic_bool is_random; /* it was seen to take a generator while keys were computed */
    LIST(hr_slot) inputs;  /* lazy or computed */
    LIST(hr_slot) computed_inputs;
    LIST(declared) outputs;
    uint64_t metadata_inputs; /* a hash of what its record metadata depends on; 0 if it cannot keep
                                 any */
    cache_entry *metadata;    /* by shard, if it has any */
    struct metadata_cache *metadata_cache; /* for the shards whose entry is not built */
    _Atomic int64_t run_ns;
} bound_stage;

/* The stages from one batch stage to the next. All rows finish a phase before any starts the next.
 */
typedef struct phase {
    size_t first, end;
    LIST(hr_slot) live; /* after it */
} phase;

typedef enum output_kind {
    OUTPUT_DIRECT,  /* of fixed size: a worker writes it straight into the batch */
    OUTPUT_STAGED,  /* of varying size: it is gathered once all rows are known */
    OUTPUT_LENGTHS, /* the varying sizes of the output before it */
    OUTPUT_VALID,
} output_kind;

typedef struct output {
    output_kind kind;
    hr_slot slot;
    hr_field field;
    size_t row_size;     /* in bytes, unless it is staged */
    size_t staged_index; /* how many staged outputs there are before its field */
} output;

typedef struct graph {
    const feature_map *features;
    record_parser parser;
    LIST(slot) slots;
    hr_slot builtin_slot_count; /* the host's come first */
    hr_slot payload_slot;       /* if there are no features */
    int64_t source;
    LIST(bound_stage) stages;
    LIST(phase) phases;
    size_t
        first_copied_stage; /* from this stage on, each copy of a sample is processed separately */
    int64_t copies;
    bound_stage *counting; /* the stage that says how many samples a record holds, if any */
    bool counts_by_record; /* a stage up to that one reads the record's number */
    bool draws_samples;    /* some stage does */
    /* These first stages end with a filter before `counting`, so their random values belong to the
     * record, not to each of its samples. */
    size_t record_stage_count;
    LIST(const char *) counters;
    LIST(output) outputs;
    size_t staged_outputs;
    _Atomic int64_t read_ns, parse_ns, batch_ns;
} graph;

/* Prepares the parsing of a container's records, in place of any earlier container's. */
hr_status graph_bind_container(graph *g, const hr_container *container, hr_error *err);
void graph_close(graph *g);
/* The same for a graph whose stages before `first_stage` belong to another. */
void graph_close_from(graph *g, size_t first_stage);

typedef struct field_version {
    const hr_field *field; /* null if the slot has no value yet */
    size_t stage_count;    /* it was set by the last of this many stages, or parsed if 0 */
} field_version;

/* Returns what a slot holds after the first `stage_count` stages. */
field_version graph_find_version(const graph *g, hr_slot index, size_t stage_count);

/* Returns whether `def` is a filter that must be taken for random. */
static inline bool is_undeclared_filter(const hr_stage *def)
{
    return def->kind == HR_STAGE_FILTER && !def->is_deterministic;
}

hr_slot graph_find_slot(const graph *g, const char *name);
hr_status graph_declare_field(graph *g, arena *a, const hr_field *field, hr_slot *index,
                              hr_error *err);
hr_status field_copy(arena *a, const hr_field *field, hr_field *copy, hr_error *err);
/* Fails with the message that the loader itself adds a field of this name. */
hr_status fail_reserved_name(const char *name, hr_error *err);
