#include "pipeline/binder.h"

#include "base/hash.h"
#include "base/text.h"
#include "pipeline/sample.h"
#include "plugins/load.h"

typedef struct binder {
    hr_binder api;
    graph *graph;
    recipe *recipe;
    arena *arena;
    bound_stage *stage;
    bool inputs_are_parsed;

    /* For first_sample. */
    peeker peeker;
    worker worker;
    sample sample;
    const hr_value *row;
    record_location first_record; /* that the stage was given */
} binder;

static binder *get_binder(const hr_binder *api)
{
    return (binder *)api;
}

binding get_binding(const hr_binder *api)
{
    const binder *b = get_binder(api);
    return (binding){b->graph, b->recipe, b->stage};
}

static hr_status fail_unknown_field(const graph *g, const char *name, hr_error *err)
{
    suggestion nearest = {.typed = name};
    for (size_t i = 0; i < g->slots.count; i++)
        if (!g->slots.items[i].dropped)
            suggestion_add_candidate(&nearest, g->slots.items[i].field->name);
    hr_error_set(err, "there is no field \"%s\"", name);
    suggestion_append(&nearest, err);
    return HR_ERR_CONFIG;
}

static hr_status api_lazy_input(hr_binder *api, const char *name, hr_dtype dtype, int32_t rank,
                                hr_slot *index, hr_error *err)
{
    binder *b = get_binder(api);
    if (!name)
        return hr_fail(err, HR_ERR_CONFIG, "the name of a field is missing");
    *index = graph_find_slot(b->graph, name);
    if (*index == HR_NO_SLOT)
        return fail_unknown_field(b->graph, name, err);
    const slot *found = &b->graph->slots.items[*index];
    const hr_field *field = found->field;
    if (dtype != HR_ANY && field->dtype != dtype)
        return hr_fail(err, HR_ERR_CONFIG, "field \"%s\" must be %s, but is %s", name,
                       hr_dtype_name(dtype), hr_dtype_name(field->dtype));
    if (rank != HR_ANY && field->shape.rank != rank)
        return hr_fail(err, HR_ERR_CONFIG, "field \"%s\" must have %d axes, but has shape %s", name,
                       rank, hr_shape_format(&field->shape).text);
    LIST_PUSH(b->arena, b->stage->inputs, *index, err);
    if (*index == RECORD_SLOT && !b->graph->counting)
        b->graph->counts_by_record = true;
    b->inputs_are_parsed = b->inputs_are_parsed && found->key;
    if (found->key)
        b->stage->metadata_inputs = hash_text(b->stage->metadata_inputs, found->key);
    return HR_OK;
}

static hr_status api_input(hr_binder *api, const char *name, hr_dtype dtype, int32_t rank,
                           hr_slot *index, hr_error *err)
{
    binder *b = get_binder(api);
    HR_PASS(api_lazy_input(api, name, dtype, rank, index, err));
    LIST_PUSH(b->arena, b->stage->computed_inputs, *index, err);
    return HR_OK;
}

static hr_status check_declaration(const hr_field *field, hr_error *err)
{
    if (!field->name || !*field->name)
        return hr_fail(err, HR_ERR_CONFIG, "the name of a field is missing");
    if (field->dtype < 0 || field->dtype > HR_BYTES)
        return hr_fail(err, HR_ERR_PLUGIN, "declares \"%s\" with no valid type", field->name);
    if (field->shape.rank < 0 || field->shape.rank >= HR_MAX_RANK)
        return hr_fail(err, HR_ERR_CONFIG, "\"%s\" would have more than %d axes", field->name,
                       HR_MAX_RANK - 1);
    hr_shape known = field->shape;
    for (int32_t axis = 0; axis < known.rank; axis++)
        known.dims[axis] = known.dims[axis] == -1 ? 1 : known.dims[axis];
    if (hr_shape_count(&known) < 0)
        return hr_fail(err, HR_ERR_CONFIG, "\"%s\" cannot have the shape %s", field->name,
                       hr_shape_format(&field->shape).text);
    if (!hr_number_fits(field->dtype, field->padding))
        return hr_fail(err, HR_ERR_CONFIG, "\"%s\" is %s, which cannot be padded with %g",
                       field->name, hr_dtype_name(field->dtype), field->padding);
    return HR_OK;
}

static hr_status api_output(hr_binder *api, const hr_field *field, hr_slot *index, hr_error *err)
{
    binder *b = get_binder(api);
    HR_PASS(check_declaration(field, err));
    HR_PASS(graph_declare_field(b->graph, b->arena, field, index, err));
    declared now = {*index, b->graph->slots.items[*index].field};
    for (size_t i = 0; i < b->stage->outputs.count; i++)
        if (b->stage->outputs.items[i].slot == *index) {
            b->stage->outputs.items[i] = now;
            return HR_OK;
        }
    LIST_PUSH(b->arena, b->stage->outputs, now, err);
    return HR_OK;
}

static const hr_field *api_field(const hr_binder *api, hr_slot index)
{
    const graph *g = get_binder(api)->graph;
    bool exists = index >= 0 && (size_t)index < g->slots.count && !g->slots.items[index].dropped;
    return exists ? g->slots.items[index].field : nullptr;
}

static hr_status api_tag(hr_binder *api, hr_slot index, const char *key, const char *value,
                         hr_error *err)
{
    binder *b = get_binder(api);
    const hr_field *old = api_field(api, index);
    if (!old)
        return hr_fail(err, HR_ERR_PLUGIN, "tags a field that does not exist");
    hr_field *field = arena_copy(b->arena, old, sizeof *old);
    hr_tag *tags = ARENA_NEW(b->arena, hr_tag, old->tag_count + 1);
    HR_NEED(field && tags, err);
    field->tags = tags;
    field->tag_count = 0;
    for (size_t i = 0; i < old->tag_count; i++)
        if (strcmp(old->tags[i].key, key) != 0)
            tags[field->tag_count++] = old->tags[i];
    if (value) {
        hr_tag added = {arena_strdup(b->arena, key), arena_strdup(b->arena, value)};
        HR_NEED(added.key && added.value, err);
        tags[field->tag_count++] = added;
    }
    b->graph->slots.items[index].field = field;
    return HR_OK;
}

static void api_drop(hr_binder *api, hr_slot index)
{
    graph *g = get_binder(api)->graph;
    if (index >= g->builtin_slot_count && api_field(api, index))
        g->slots.items[index].dropped = true;
}

static bool is_stage_input(const graph *g, hr_slot index)
{
    for (size_t i = 0; i < g->stages.count; i++)
        for (size_t k = 0; k < g->stages.items[i].inputs.count; k++)
            if (g->stages.items[i].inputs.items[k] == index)
                return true;
    return false;
}

hr_status bind_ranged_input(hr_binder *api, const char *name, hr_slot *index, hr_error *err)
{
    binder *b = get_binder(api);
    const graph *g = b->graph;
    HR_PASS(api_input(api, name, HR_BYTES, 0, index, err));
    api_drop(api, *index);
    slot *input = &g->slots.items[*index];
    input->is_ranged = input->key && *input->key && g->phases.count == 0 &&
                       !is_stage_input(g, *index) && !b->recipe->reading.keeps_records;
    b->recipe->reading.defers_large_files |= input->is_ranged;
    return HR_OK;
}

static hr_slot api_find(const hr_binder *api, const char *name)
{
    return name ? graph_find_slot(get_binder(api)->graph, name) : HR_NO_SLOT;
}

static hr_slot api_slot_count(const hr_binder *api)
{
    return (hr_slot)get_binder(api)->graph->slots.count;
}

static void *api_alloc(hr_binder *api, size_t size)
{
    return arena_alloc_zeroed(get_binder(api)->arena, 1, size);
}

static hr_status api_service(hr_binder *api, const char *id, const void **table, hr_error *err)
{
    const binder *b = get_binder(api);
    return registry_load_service(&b->recipe->context->registry, b->stage->entry->plugin, id, table,
                                 err);
}

static const void *api_service_at(const hr_binder *api, const char *prefix, size_t index)
{
    const registry *r = &get_binder(api)->recipe->context->registry;
    const registry_entry *entry = registry_get_entry(r, ENTRY_SERVICE, prefix, index);
    return entry ? entry->service.table : nullptr;
}

static hr_status api_counter(hr_binder *api, const char *name, int32_t *counter, hr_error *err)
{
    binder *b = get_binder(api);
    for (*counter = 0; (size_t)*counter < b->graph->counters.count; ++*counter)
        if (strcmp(b->graph->counters.items[*counter], name) == 0)
            return HR_OK;
    HR_NEED(name = arena_strdup(b->arena, name), err);
    LIST_PUSH(b->arena, b->graph->counters, name, err);
    return HR_OK;
}

static bool api_use_bucket_size(hr_binder *api)
{
    binder *b = get_binder(api);
    return b->stage->uses_bucket_size = b->recipe->buckets->size_count > 0;
}

static hr_status api_use_other_samples(hr_binder *api, hr_error *err)
{
    binder *b = get_binder(api);
    if (b->graph->phases.count > 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "reads other samples, so it cannot be or follow a batch stage");
    b->stage->draws_samples = b->graph->draws_samples = true;
    return HR_OK;
}

static hr_status api_read_file(hr_binder *api, const char *uri, hr_bytes *content, hr_error *err)
{
    binder *b = get_binder(api);
    if (!uri)
        return hr_fail(err, HR_ERR_CONFIG, "the name of a file is missing");
    HR_PASS(b->recipe->api.read_file(&b->recipe->api, uri, content, err));
    b->stage->file_hash = hash_number(hash_number(b->stage->file_hash, content->size),
                                      crc32c(content->data, content->size));
    return HR_OK;
}

static hr_status try_record(binder *b, record_location location, hr_bytes payload, hr_error *err)
{
    sample *s = &b->sample;
    arena_reset(&b->worker.scratch);
    HR_PASS(sample_begin(s, b->graph, &b->worker, err));
    HR_PASS(graph_bind_container(b->graph, location.shard->container, err));
    HR_PASS(sample_parse(s, location, payload, location.number, err));
    s->api.rows = 1;
    s->api.bucket_height = b->recipe->buckets->heights[0];
    s->api.bucket_width = b->recipe->buckets->widths[0];
    s->rows = &b->row;
    for (size_t i = 0; i <= b->graph->stages.count && !s->api.rejected; i++) {
        HR_PASS(sample_realize(s, err));
        b->row =
            arena_copy(&b->worker.scratch, s->api.values, b->graph->slots.count * sizeof *b->row);
        HR_NEED(b->row, err);
        if (i < b->graph->stages.count)
            HR_PASS(sample_run(s, i, i + 1, err));
    }
    s->stage = b->stage;
    return HR_OK;
}

static hr_status api_first_sample(hr_binder *api, hr_sample **first, hr_error *err)
{
    binder *b = get_binder(api);
    context *c = b->recipe->context;
    b->first_record = (record_location){};
    peek_stop(&b->peeker);
    peek_start(&b->peeker, &b->recipe->reading, b->recipe->segments.items,
               b->recipe->segments.count);
    *first = &b->sample.api;
    for (;;) {
        record_location location;
        hr_bytes payload;
        HR_PASS(poll_progress(&c->reporter, (hr_progress){}, err));
        HR_PASS(peek_next(&b->peeker, &location, &payload, err));
        if (!location.shard)
            return hr_fail(err, HR_ERR_CONFIG,
                           "needs a sample, but no record of `files` reaches it");
        hr_status status = try_record(b, location, payload, err);
        if (status == HR_OK && !b->sample.api.rejected) {
            b->first_record = location;
            return HR_OK;
        }
        if (status != HR_OK && (status != HR_ERR_DATA || c->settings.on_error == ON_ERROR_STOP)) {
            add_record_context(location, err);
            return status;
        }
    }
}

hr_status bind_stage(graph *g, recipe *r, bound_stage *stage, hr_error *err)
{
    const registry_entry *o = stage->entry;
    binder b = {.api = {sizeof(hr_binder),
                        r->api.training,
                        o->stage.user,
                        api_input,
                        api_lazy_input,
                        api_output,
                        api_tag,
                        api_drop,
                        api_find,
                        api_slot_count,
                        api_field,
                        api_alloc,
                        api_service,
                        api_counter,
                        api_first_sample,
                        api_service_at,
                        .is_from_config = stage->is_from_config,
                        .use_bucket_size = api_use_bucket_size,
                        .use_other_samples = api_use_other_samples,
                        .read_file = api_read_file},
                .graph = g,
                .recipe = r,
                .arena = &r->context->arena,
                .stage = stage,
                .inputs_are_parsed = true};
    b.worker = make_worker(nullptr);
    stage->metadata_inputs =
        hash_text(hash_text(hash_text(0, o->plugin->def.name), o->plugin->def.version), o->name);
    hr_status status = o->stage.bind(stage->self, &b.api, err);
    if (status != HR_OK && b.first_record.shard)
        add_record_context(b.first_record, err);
    if (!b.inputs_are_parsed || !o->stage.annotate || b.api.no_notes || g->phases.count > 0)
        stage->metadata_inputs = 0;
    peek_stop(&b.peeker);
    worker_free(&b.worker);
    return status;
}
