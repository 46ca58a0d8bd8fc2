#include "loader/sources.h"

#include "pipeline/graph_builder.h"
#include "pipeline/setup.h"
#include "sampling/select.h"
#include "source/record_metadata.h"
#include "source/sample_counts.h"

constexpr int DEFAULT_BATCH_SIZE = 32;

hr_status sources_open(sources *all, const hr_config *config, hr_choice mode, hr_error *err)
{
    context *c = &all->context;
    HR_PASS(context_open(c, config, err));
    if (c->settings.mode < 0)
        c->settings.mode = mode;
    if (c->settings.mode < 0)
        return hr_fail(err, HR_ERR_CONFIG, "mode: is required (train or eval)");
    HR_NEED(all->items = ARENA_NEW(&c->arena, source, c->settings.source_count), err);
    all->count = c->settings.source_count;
    for (size_t i = 0; i < all->count; i++) {
        source *s = &all->items[i];
        s->context = c;
        s->settings = &c->settings.sources[i];
        HR_PASS(sampling_options_read(&c->arena, c->config, &c->settings, s->settings, &s->sampling,
                                      err));
        HR_PASS(recipe_build(&s->recipe, c, s->settings, err));
        s->recipe.buckets = &s->sampling.buckets;
        HR_PASS(graph_bind(&s->graph, &s->recipe, (int64_t)i, err));
        HR_PASS(check_key_fields(s, err));
        if (c->settings.batch_size == HR_UNSET && s->recipe.api.batch_size > 0)
            c->settings.batch_size = s->recipe.api.batch_size;
        if (c->settings.prefetch == HR_UNSET && s->recipe.api.prefetch > 0)
            c->settings.prefetch = s->recipe.api.prefetch;
    }
    all->batch_size =
        c->settings.batch_size == HR_UNSET ? DEFAULT_BATCH_SIZE : c->settings.batch_size;
    return HR_OK;
}

hr_status sources_open_indexed(sources *all, const hr_config *config, hr_choice mode, hr_error *err)
{
    HR_PASS(sources_open(all, config, mode, err));
    for (size_t i = 0; i < all->count; i++) {
        HR_PASS(source_open_files(&all->items[i], err));
        HR_PASS(dataset_index(&all->items[i].dataset, &all->context.reporter, err));
    }
    return HR_OK;
}

void sources_close(sources *all)
{
    for (size_t i = 0; i < all->count; i++) {
        source *s = &all->items[i];
        close_record_metadata(s);
        dataset_close(&s->dataset);
        graph_close(&s->graph);
        free(s->first_samples);
        free(s->selection.samples);
        free(s->selection.aliases);
    }
    context_close(&all->context);
}

hr_status source_open_files(source *s, hr_error *err)
{
    context *c = s->context;
    HR_PASS(dataset_open(&s->dataset, &c->arena, &s->recipe.reading, s->recipe.segments.items,
                         s->recipe.segments.count, err));
    HR_PASS(graph_bind_container(&s->graph, s->dataset.container, err));
    dataset_set_feature_state(&s->dataset, s->graph.parser.state);
    return open_record_metadata(s, err);
}

/* If the recipe's `fraction` leaves fewer records than one training step, makes each of them
 * several samples. */
static hr_status repeat_records(source *s, hr_error *err)
{
    int64_t record_count = s->dataset.record_count;
    int64_t step_size = s->recipe.api.batch_size * s->context->settings.world_size;
    if (!s->recipe.api.training || record_count == 0 || record_count >= step_size)
        return HR_OK;
    s->first_samples = calloc((size_t)record_count + 1, sizeof *s->first_samples);
    HR_NEED(s->first_samples, err);
    for (int64_t i = 0; i <= record_count; i++)
        s->first_samples[i] = i * step_size / record_count;
    return HR_OK;
}

hr_status source_count(source *s, hr_error *err)
{
    dataset *d = &s->dataset;
    HR_PASS(dataset_wait_for_records(d, INT64_MAX, &s->context->reporter, err));
    double fraction = s->recipe.api.fraction;
    if (fraction < 1)
        dataset_truncate(d, HR_MAX(1, (int64_t)(fraction * (double)d->record_count * (1 + 1e-15))));
    if (s->graph.counting)
        return count_samples(s, err);
    return fraction < 1 ? repeat_records(s, err) : HR_OK;
}
