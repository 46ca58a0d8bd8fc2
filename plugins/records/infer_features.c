/* The pipelines `records` and `tfrecord`. Without `features` in the config, they infer them from
 * the records. */
#include "names.h"
#include "pipelines.h"

enum { INFER_START, INFER_ALL };
/* `infer: start` reads until it has reached both minimums. */
constexpr size_t MIN_SAMPLED_BYTES = 8 << 20;
constexpr int64_t MIN_SAMPLED_RECORDS = 16;

typedef struct {
    hr_choice infer;
} records_options;

static const hr_param records_params[] = {
    HR_PARAM(records_options, infer, "start",
             "With no `features`, infer them from the first 8 MiB of records, or from all.",
             .choices = "start|all"),
};

/* Statistics of one key over the sampled records. */
typedef struct {
    const char *key;
    bool sequence;
    hr_dtype dtype;
    int64_t record_count;           /* records that have the key */
    int64_t min_length, max_length; /* values in a record, or in a step */
} key_statistics;

typedef struct {
    key_statistics *keys; /* feature lists first, then by key */
    size_t count;
    int64_t record_count;
} inferred_schema;

static int compare_keys(const hr_entry *entry, const key_statistics *statistics)
{
    return entry->sequence != statistics->sequence ? statistics->sequence - entry->sequence
                                                   : strcmp(entry->key, statistics->key);
}

static hr_status find_or_add_key(inferred_schema *schema, hr_recipe *recipe, const hr_entry *entry,
                                 key_statistics **found, hr_error *err)
{
    size_t low = 0, high = schema->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = compare_keys(entry, &schema->keys[middle]);
        *found = &schema->keys[middle];
        if (order == 0)
            return HR_OK;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    if (schema->count == MAX_FEATURES)
        return hr_fail(err, HR_ERR_CONFIG,
                       "the records have over %d keys; name those to read in `features`",
                       MAX_FEATURES);
    *found = &schema->keys[low];
    memmove(*found + 1, *found, (schema->count++ - low) * sizeof(key_statistics));
    **found = (key_statistics){recipe->format(recipe, "%s", entry->key), entry->sequence, HR_ANY,
                               .min_length = INT64_MAX};
    HR_NEED((*found)->key, err);
    return HR_OK;
}

static void update_statistics(key_statistics *statistics, const hr_entry *entry)
{
    statistics->record_count++;
    /* In JSON, the same key may hold 1 in one record and 1.5 in the next. */
    if (statistics->dtype == HR_ANY ||
        (statistics->dtype == HR_INT64 && entry->dtype == HR_FLOAT32))
        statistics->dtype = entry->dtype;
    for (size_t step = 0; step < (entry->sequence ? entry->steps : 1); step++) {
        int64_t length = entry->sequence ? entry->step_lengths[step] : (int64_t)entry->count;
        statistics->min_length = HR_MIN(statistics->min_length, length);
        statistics->max_length = HR_MAX(statistics->max_length, length);
    }
}

static hr_status infer_schema(const records_options *self, hr_recipe *recipe,
                              inferred_schema *schema, hr_error *err)
{
    HR_NEED(schema->keys = recipe->alloc(recipe, MAX_FEATURES * sizeof(key_statistics)), err);
    size_t byte_count = 0;
    while (self->infer == INFER_ALL || byte_count < MIN_SAMPLED_BYTES ||
           schema->record_count < MIN_SAMPLED_RECORDS) {
        const hr_record *record;
        HR_PASS(recipe->peek(recipe, &record, err));
        if (!record)
            break;
        byte_count += record->payload.size + 16; /* including TFRecord's framing */
        schema->record_count += record->is_example || schema->count == 0;
        for (size_t i = 0; i < record->entry_count; i++) {
            key_statistics *statistics;
            HR_PASS(find_or_add_key(schema, recipe, &record->entries[i], &statistics, err));
            update_statistics(statistics, &record->entries[i]);
        }
    }
    return HR_OK;
}

static hr_feature make_feature(const key_statistics *statistics, int64_t record_count)
{
    bool is_sometimes_absent = statistics->record_count < record_count;
    bool has_variable_length = statistics->min_length != statistics->max_length ||
                               statistics->max_length == 0 ||
                               (is_sometimes_absent && !statistics->sequence);
    return (hr_feature){statistics->key, statistics->dtype == HR_ANY ? HR_BYTES : statistics->dtype,
                        .shape = has_variable_length          ? HR_SHAPE(-1)
                                 : statistics->max_length > 1 ? HR_SHAPE(statistics->max_length)
                                                              : HR_SCALAR,
                        .sequence = statistics->sequence,
                        .optional = statistics->sequence && !has_variable_length};
}

static hr_status build_records_pipeline(void *state, hr_recipe *recipe, hr_error *err)
{
    recipe->mark_insertion_point(recipe);
    if (recipe->has_features)
        return HR_OK;
    inferred_schema schema = {};
    HR_PASS(infer_schema(state, recipe, &schema, err));
    hr_feature *features = recipe->alloc(recipe, (schema.count + 1) * sizeof *features);
    HR_NEED(features, err);
    for (size_t i = 0; i < schema.count; i++)
        features[i] = make_feature(&schema.keys[i], schema.record_count);
    HR_PASS(assign_field_names(recipe, features, schema.count, err));
    for (size_t i = 0; i < schema.count; i++)
        recipe->feature(recipe, &features[i]);
    recipe->guessed = ((const records_options *)state)->infer == INFER_ALL
                          ? "the features were taken from the data; give `features` to choose"
                          : "the features were taken from the first records; give `features`, or "
                            "the parameter `infer: all` to read them all first";
    return HR_OK;
}

const hr_pipeline records_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "records",
    .help = "Records of any container format, by the config's `features` or by inferred ones.",
    .self_size = sizeof(records_options),
    .params = HR_PARAMS(records_params),
    .build = build_records_pipeline,
};

const hr_pipeline tfrecord_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "tfrecord",
    .help = "Any Examples or SequenceExamples, by the config's `features` or by inferred ones.",
    .self_size = sizeof(records_options),
    .params = HR_PARAMS(records_params),
    .build = build_records_pipeline,
};
