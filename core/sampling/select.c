#include "sampling/select.h"

#include "base/hash.h"
#include "sampling/buckets.h"
#include "sampling/record_mask.h"
#include "sampling/weights.h"

/* The weight's column comes first, and the bucket's last. */
static key_plan list_key_columns(const source *s)
{
    static const key_kind bucket_kinds[] = {[BUCKET_BY_LENGTH] = KEY_LENGTH,
                                            [BUCKET_BY_ASPECT] = KEY_SIZE,
                                            [BUCKET_BY_VALUE] = KEY_VALUE};
    const sampling_options *options = &s->sampling;
    key_plan plan = {};
    if (options->weight_field)
        plan.columns[plan.column_count++] =
            (key_column){"weights", options->weight_field, KEY_WEIGHT};
    else if (options->balance)
        plan.columns[plan.column_count++] = (key_column){"balance", options->balance, KEY_CLASS};
    if (s->settings->buckets)
        plan.columns[plan.column_count++] =
            (key_column){"buckets", options->buckets.field, bucket_kinds[options->buckets.by]};
    return plan;
}

static bool has_weights(const source *s)
{
    return s->sampling.weight_array || s->sampling.weight_field || s->sampling.balance;
}

hr_status check_key_fields(source *s, hr_error *err)
{
    key_plan plan = list_key_columns(s);
    return plan_keys(s, &plan, err);
}

bool may_select_samples(const source *s)
{
    return s->settings->split || s->settings->indices || s->settings->buckets || has_weights(s) ||
           may_have_subset_filter(s);
}

/* Returns the number of selected samples, and stores them in `samples` unless that is null. */
static int64_t list_samples(const source *s, const uint64_t *record_mask, key_table *keys,
                            uint32_t *samples)
{
    const bool has_filters = keys->plan.has_filters;
    int64_t count = 0, index = 0;
    for (int64_t record = 0; record < s->dataset.record_count; record++) {
        const bool is_chosen = !record_mask || is_bit_set(record_mask, record);
        for (int64_t end = s->first_samples ? s->first_samples[record + 1] : record + 1;
             index < end; index++) {
            if (samples)
                samples[count] = (uint32_t)index;
            count += is_chosen & (!has_filters || key_table_get(keys, index, 0) != KEY_REJECTED);
        }
    }
    return count;
}

static hr_status fail_empty_selection(const source *s, const key_table *keys, int64_t chosen_count,
                                      hr_error *err)
{
    if (chosen_count > 0 && keys->plan.has_filters)
        return hr_fail(err, HR_ERR_CONFIG, "the pipeline's filters reject every record");
    const char *slices = s->sampling.split.text;
    return hr_fail(err, HR_ERR_CONFIG, "%s%s%s%s: none of the %" PRId64 " records is chosen",
                   s->settings->split ? "split" : "", slices ? " " : "", slices ? slices : "",
                   !s->settings->indices ? ""
                   : s->settings->split  ? " and indices"
                                         : "indices",
                   s->dataset.record_count);
}

static uint64_t compute_fingerprint(const selection *selected)
{
    uint64_t hash = selected->samples ? crc32c(selected->samples,
                                               (size_t)selected->count * sizeof *selected->samples)
                                      : 0;
    hash = hash_number(hash, selected->aliases != nullptr);
    for (size_t i = 0; i < selected->bucket_count; i++)
        hash = hash_number(hash_number(hash, (uint64_t)selected->buckets[i].count),
                           (uint64_t)selected->buckets[i].length);
    return hash;
}

static hr_status build_selection(source *s, int64_t batch_size, key_table *keys, hr_error *err)
{
    SCOPED(arena_free) arena scratch = {};
    selection *selected = &s->selection;
    uint64_t *record_mask;
    HR_PASS(make_record_mask(s, &scratch, &record_mask, err));
    HR_PASS(key_table_open(keys, s, err));
    const int64_t count = list_samples(s, record_mask, keys, nullptr);
    if (count == 0)
        return fail_empty_selection(s, keys, list_samples(s, record_mask, &(key_table){}, nullptr),
                                    err);
    if (count < source_get_sample_count(s)) {
        HR_NEED(selected->samples = malloc((size_t)(count + 1) * sizeof *selected->samples), err);
        list_samples(s, record_mask, keys, selected->samples);
    } else if (!s->settings->buckets && !has_weights(s)) {
        return HR_OK;
    }
    HR_NEED(selected->buckets = ARENA_NEW(&s->context->arena, bucket, MAX_BUCKETS), err);
    selected->count = count;
    selected->bucket_count = 1;
    selected->buckets[0] = (bucket){.count = count, .length = count, .batch_size = batch_size};
    if (s->settings->buckets)
        HR_PASS(assign_buckets(s, keys, batch_size, err));
    if (has_weights(s))
        HR_PASS(assign_weights(s, keys, err));
    selected->fingerprint = compute_fingerprint(selected);
    return HR_OK;
}

hr_status select_samples(source *s, int64_t batch_size, hr_error *err)
{
    constexpr int64_t max_count = UINT32_MAX - 1;
    const int64_t count = HR_MAX(source_get_sample_count(s), s->dataset.record_count);
    if (!may_select_samples(s) || source_get_sample_count(s) == 0)
        return HR_OK;
    if (count > max_count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "subsets, weights and buckets take at most %" PRId64 " samples, not %" PRId64
                       "; divide the files among the entries of a `mix`",
                       max_count, count);
    SCOPED(key_table_close) key_table keys = {list_key_columns(s)};
    return build_selection(s, batch_size, &keys, err);
}
