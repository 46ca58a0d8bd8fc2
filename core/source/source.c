#include "source/source.h"

#include "base/hash.h"
#include "base/text.h"

int64_t source_get_sample_count(const source *s)
{
    return s->first_samples ? s->first_samples[s->dataset.record_count] : s->dataset.record_count;
}

int64_t source_get_epoch_length(const source *s)
{
    return s->selection.bucket_count > 0 ? s->selection.count : source_get_sample_count(s);
}

uint64_t source_compute_fingerprint(const source *s, int64_t sample_count)
{
    return hash_number(dataset_compute_fingerprint(&s->dataset), (uint64_t)sample_count);
}

int64_t source_find_record(const source *s, int64_t sample)
{
    if (!s->first_samples)
        return sample;
    int64_t low = 0, high = s->dataset.record_count - 1;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (s->first_samples[middle] <= sample)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

int64_t get_skip_limit(const source *s)
{
    constexpr int64_t min_default_limit = 100;
    int64_t configured_limit = s->context->settings.max_skipped;
    return configured_limit != HR_UNSET
               ? configured_limit
               : HR_MAX(min_default_limit, source_get_sample_count(s) / 100);
}

hr_status fail_too_many_skips(const source *s, hr_error *err)
{
    hr_error_prefix(err, "more than max_skipped, %" PRId64 ", bad records; the last",
                    get_skip_limit(s));
    return HR_ERR_DATA;
}

json_t *source_describe_work(const source *s, size_t stage_count)
{
    json_t *stages = json_array();
    for (size_t i = 0; i < stage_count; i++) {
        const configured_stage *stage = &s->recipe.stages.items[i];
        stages = json_append(
            stages,
            json_with(json_object(), registry_get_config_name(&s->context->registry, stage->entry),
                      params_describe_values(stage->entry->params, stage->given)));
    }
    return json_pack("{so,so}", "features", features_describe(&s->recipe.features), "stages",
                     stages);
}
