/* The host's side of hr_recipe. */
#include "pipeline/recipe.h"

#include "dataset/file_list.h"
#include "io/glob.h"

constexpr int MAX_INCLUDE_DEPTH = 16;

static recipe *get_recipe(hr_recipe *api)
{
    return (recipe *)api;
}

static void api_feature(hr_recipe *api, const hr_feature *def)
{
    recipe *r = get_recipe(api);
    if (r->status == HR_OK)
        r->status = features_add(&r->features, &r->context->arena, def, &r->error);
}

static void api_stage(hr_recipe *api, const char *name, const hr_arg *args)
{
    recipe *r = get_recipe(api);
    hr_node params;
    if (r->status == HR_OK)
        r->status = args_to_node(&r->context->arena, args, &params, &r->error);
    if (r->status == HR_OK)
        r->status =
            stages_append(r->context, r->building_plugin, name, &params, &r->stages, &r->error);
    if (r->inherits_insertion_point)
        r->inherits_insertion_point = r->stages.has_insertion_point = false;
}

static hr_node api_create_map(hr_recipe *api, const hr_arg *args)
{
    recipe *r = get_recipe(api);
    hr_node map = {};
    if (r->status == HR_OK)
        r->status = args_to_node(&r->context->arena, args, &map, &r->error);
    return map;
}

static void api_mark_insertion_point(hr_recipe *api)
{
    recipe *r = get_recipe(api);
    r->stages.has_insertion_point = true;
    r->stages.insertion_index = r->stages.count;
    r->inherits_insertion_point = false;
}

static hr_status add_segment(recipe *r, hr_segment added, hr_error *err)
{
    HR_NEED(added.uri = arena_strdup(&r->context->arena, added.uri), err);
    LIST_PUSH(&r->context->arena, r->segments, added, err);
    return HR_OK;
}

static void api_segment(hr_recipe *api, const hr_segment *added)
{
    recipe *r = get_recipe(api);
    if (r->status == HR_OK)
        r->status = add_segment(r, *added, &r->error);
}

static hr_status build_included(recipe *r, const registry_entry *included, void *self,
                                hr_error *err)
{
    const plugin *outer_plugin = r->building_plugin;
    const bool outer_has_point = r->stages.has_insertion_point && !r->inherits_insertion_point;
    const size_t outer_index = r->stages.insertion_index;
    r->building_plugin = included->plugin;
    r->depth++;
    hr_status status = included->pipeline.build(self, &r->api, err);
    r->depth--;
    r->building_plugin = outer_plugin;
    if (outer_has_point) {
        r->stages.has_insertion_point = true;
        r->stages.insertion_index = outer_index;
    }
    r->inherits_insertion_point = r->stages.has_insertion_point && !outer_has_point;
    return status;
}

static hr_status api_include(hr_recipe *api, const char *name, const hr_arg *args, hr_error *err)
{
    recipe *r = get_recipe(api);
    const registry_entry *included;
    hr_node params;
    void *self;
    if (r->depth == MAX_INCLUDE_DEPTH)
        return hr_fail(err, HR_ERR_PLUGIN,
                       "pipeline %s includes itself; another plugin's is named PLUGIN.%s", name,
                       name);
    HR_PASS(registry_resolve(&r->context->registry, r->building_plugin, ENTRY_PIPELINE, name,
                             &included, err));
    HR_PASS(args_to_node(&r->context->arena, args, &params, err));
    HR_PASS(registry_instantiate(included, &r->context->arena, &params, &self, err));
    return build_included(r, included, self, err);
}

/* The pipeline's own segments, or else those of `files`. */
static hr_status get_segments(recipe *r, hr_segment **segments, size_t *count, hr_error *err)
{
    context *c = r->context;
    bool has_pipeline_segments = r->segments.count > 0;
    if (!has_pipeline_segments && !r->listed)
        HR_PASS(list_segments(&r->reading, &c->arena, r->api.files, c->allows_mixed_splits,
                              &r->listed, &r->listed_count, err));
    *segments = has_pipeline_segments ? r->segments.items : r->listed;
    *count = has_pipeline_segments ? r->segments.count : r->listed_count;
    return HR_OK;
}

static hr_status api_peek(hr_recipe *api, const hr_record **record, hr_error *err)
{
    recipe *r = get_recipe(api);
    if (!r->peeker.options) {
        hr_segment *segments;
        size_t count;
        HR_PASS(get_segments(r, &segments, &count, err));
        peek_start(&r->peeker, &r->reading, segments, count);
    }
    record_location location;
    hr_bytes payload;
    HR_PASS(poll_progress(&r->context->reporter, (hr_progress){}, err));
    HR_PASS(peek_next(&r->peeker, &location, &payload, err));
    *record = location.shard ? &r->peeked_record : nullptr;
    return *record
               ? shard_list_entries(location, payload, &r->peeker.worker, &r->peeked_record, err)
               : HR_OK;
}

static hr_status api_glob(hr_recipe *api, const char *pattern, hr_texts *paths, hr_error *err)
{
    context *c = get_recipe(api)->context;
    return glob_find_paths(&c->storage, &c->arena, pattern, paths, err);
}

static hr_status api_list_record_files(hr_recipe *api, const char *pattern, hr_texts *paths,
                                       hr_error *err)
{
    recipe *r = get_recipe(api);
    context *c = r->context;
    return list_record_files(&r->reading, &c->arena, (hr_texts){&pattern, 1}, true, paths, err);
}

static hr_status api_get_metadata(hr_recipe *api, const char *key, hr_texts *values, hr_error *err)
{
    recipe *r = get_recipe(api);
    hr_segment *segments;
    size_t count;
    HR_PASS(get_segments(r, &segments, &count, err));
    return peek_metadata(&r->reading, &r->context->arena, segments, count, key, values, err);
}

static hr_status api_read_file(hr_recipe *api, const char *uri, hr_bytes *content, hr_error *err)
{
    context *c = get_recipe(api)->context;
    return file_read_contents(&c->storage, &c->arena, uri, content, err);
}

static void *api_alloc(hr_recipe *api, size_t size)
{
    return arena_alloc_zeroed(&get_recipe(api)->context->arena, 1, size);
}

HR_PRINTF(2, 3) static const char *api_format(hr_recipe *api, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = arena_vformat(&get_recipe(api)->context->arena, format, args);
    va_end(args);
    return text;
}

static hr_status choose_pipeline(recipe *r, const source_settings *source, hr_error *err)
{
    context *c = r->context;
    if (!source->pipeline)
        return source->params && (source->params->count || source->params->text)
                   ? node_fail(source->params, err, "params: there is no `pipeline` to take them")
                   : HR_OK;
    hr_status status =
        registry_find(&c->registry, ENTRY_PIPELINE, source->pipeline, &r->pipeline, err);
    if (status == HR_OK)
        return registry_instantiate(r->pipeline, &c->arena, source->params, &r->self, err);
    node_locate(node_get(source->node, "pipeline"), err);
    return status;
}

static hr_status run_pipeline(recipe *r, hr_error *err)
{
    r->building_plugin = r->pipeline->plugin;
    hr_status status = r->pipeline->pipeline.build(r->self, &r->api, err);
    peek_stop(&r->peeker);
    r->features.inference_advice = r->api.guessed;
    if (r->status == HR_OK)
        return status;
    *err = r->error;
    return r->status;
}

static hr_texts get_builtin_field_names(const settings *s)
{
    static const char *const names[] = {"source", "record", "valid"};
    return (hr_texts){names + !s->mix, 1 + !!s->mix + s->pad};
}

hr_status recipe_build(recipe *r, context *c, const source_settings *source, hr_error *err)
{
    const settings *s = &c->settings;
    *r = (recipe){.context = c};
    r->api = (hr_recipe){.struct_size = sizeof(hr_recipe),
                         .training = s->mode == MODE_TRAIN,
                         .has_features = source->features && source->features->count > 0,
                         .files = source->files,
                         .batch_size = s->batch_size == HR_UNSET ? 0 : s->batch_size,
                         .fraction = 1,
                         .feature = api_feature,
                         .stage = api_stage,
                         .segment = api_segment,
                         .include = api_include,
                         .peek = api_peek,
                         .glob = api_glob,
                         .read_file = api_read_file,
                         .alloc = api_alloc,
                         .format = api_format,
                         .own_names = get_builtin_field_names(s),
                         .mark_insertion_point = api_mark_insertion_point,
                         .get_metadata = api_get_metadata,
                         .list_record_files = api_list_record_files,
                         .create_map = api_create_map};

    /* The config is validated before the pipeline can read any data. */
    feature_map features = {};
    stage_list stages = {};
    edit_list edits = {};
    HR_PASS(choose_pipeline(r, source, err));
    HR_PASS(context_get_read_options(c, source, &r->reading, err));
    HR_PASS(features_add_config(&features, &c->arena, source->features, err));
    HR_PASS(stages_read(c, source->stages, &stages, err));
    if (s->mix)
        HR_PASS(stages_read(c, s->top.stages, &stages, err));
    HR_PASS(edits_read(c, source->edit, &edits, err));

    if (r->pipeline)
        HR_TRY(run_pipeline(r, err), err, "pipeline %s", r->pipeline->name);
    HR_PASS(features_add_config(&r->features, &c->arena, source->features, err));
    r->features.max_record_size = c->settings.max_record_size;
    HR_PASS(edits_apply(&c->arena, edits, &r->stages, err));
    HR_PASS(stages_insert(&c->arena, &r->stages, stages, err));
    return get_segments(r, &r->segments.items, &r->segments.count, err);
}
