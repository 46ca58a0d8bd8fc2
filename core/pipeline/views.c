#include "pipeline/views.h"

#include "base/hash.h"
#include "base/text.h"
#include "config/params.h"
#include "pipeline/binder.h"
#include "pipeline/duplicate.h"
#include "pipeline/sample.h"
#include "pipeline/value_stack.h"

/* The views of one name, whose copies are stacked. */
typedef struct view_group {
    const char *name;
    int64_t copy_count;
    hr_slot *outputs; /* by field */
} view_group;

typedef struct view {
    const char *name;
    int64_t count;
    const hr_node *stages;

    /* The stages before `views`, and then the view's own. With the former, a stage that infers its
     * outputs can get a first sample. */
    graph graph;
    hr_slot *results; /* in `graph`, by field */
    size_t group_index;
} view;

typedef struct views {
    const hr_node *views;
    const char *field;
    hr_texts also;
    bool keep;

    hr_texts fields;    /* `field`, then `also` */
    size_t first_stage; /* of a view's own */
    size_t input_slot_count;
    view *items;
    size_t item_count;
    LIST(view_group) groups;
} views;

static const hr_param views_params[] = {
    HR_PARAM(views, views, nullptr,
             "List of {name, count, stages}. Each runs its stages `count` times, and stacks the "
             "results in the field `name`.",
             .flags = HR_REQUIRED | HR_POSITIONAL),
    HR_PARAM(views, field, "image", "Field whose copies are the views."),
    HR_PARAM(views, also, nullptr, "Other fields to take from each view, as NAME/FIELD."),
    HR_PARAM(views, keep, "false", "Keep `field` and `also` as they were before this stage."),
};

static const hr_param view_params[] = {
    HR_PARAM(view, name, nullptr, "Field for the results.", .flags = HR_REQUIRED),
    HR_PARAM(view, count, "1", "Number of copies.", .min = 1, .max = 1024),
    HR_PARAM(view, stages, nullptr, "Stages to run on each copy."),
};

/* ---- Binding a view's stages ---- */

static hr_status fork_graph(const graph *outer, size_t added_count, arena *a, graph *fork,
                            hr_error *err)
{
    *fork = (graph){.features = outer->features,
                    .builtin_slot_count = outer->builtin_slot_count,
                    .payload_slot = outer->payload_slot,
                    .source = outer->source,
                    .counters = outer->counters};
    for (size_t i = 0; i < outer->slots.count; i++)
        LIST_PUSH(a, fork->slots, outer->slots.items[i], err);
    HR_NEED(fork->stages.items = ARENA_NEW(a, bound_stage, outer->stages.count + added_count), err);
    for (; fork->stages.count < outer->stages.count; fork->stages.count++)
        fork->stages.items[fork->stages.count] = outer->stages.items[fork->stages.count];
    return HR_OK;
}

static hr_status add_view_stage(binding outer, graph *g, const configured_stage *chosen,
                                hr_error *err)
{
    const hr_stage *def = &chosen->entry->stage;
    if (def->kind == HR_STAGE_FILTER || def->kind == HR_STAGE_BATCH || def->count ||
        get_copy_count(def, chosen->self) > 0)
        return hr_fail(err, HR_ERR_CONFIG, "acts on whole samples, so it cannot be in a view");
    bound_stage *stage = &g->stages.items[g->stages.count];
    *stage = (bound_stage){chosen->entry, chosen->self,
                           hash_number(hash_text(0, chosen->entry->name), chosen->occurrence),
                           .is_from_config = outer.stage->is_from_config};
    const hr_status status = bind_stage(g, outer.recipe, stage, err);
    g->stages.count++; /* after a failure too, so that it is unbound */
    outer.stage->uses_bucket_size |= stage->uses_bucket_size;
    outer.graph->counters = g->counters;
    if (status == HR_OK && g->draws_samples)
        return hr_fail(err, HR_ERR_CONFIG, "reads other samples, so it cannot be in a view");
    return status;
}

static hr_status bind_view(const views *self, binding outer, view *v, hr_error *err)
{
    context *c = outer.recipe->context;
    stage_list stages = {};
    HR_PASS(stages_read(c, v->stages, &stages, err));
    stages_number_occurrences(&stages);
    HR_PASS(fork_graph(outer.graph, stages.count, &c->arena, &v->graph, err));
    for (const configured_stage *s = stages.items; s && s < stages.items + stages.count; s++)
        HR_TRY(add_view_stage(outer, &v->graph, s, err), err, "stage %s", s->entry->name);
    HR_NEED(v->results = ARENA_NEW(&c->arena, hr_slot, self->fields.count), err);
    for (size_t i = 0; i < self->fields.count; i++)
        if ((v->results[i] = graph_find_slot(&v->graph, self->fields.items[i])) == HR_NO_SLOT)
            return hr_fail(err, HR_ERR_CONFIG, "has no field \"%s\", which `%s` names",
                           self->fields.items[i], i == 0 ? "field" : "also");
    return HR_OK;
}

static hr_status join_group(views *self, view *v, arena *a, hr_error *err)
{
    while (v->group_index < self->groups.count &&
           strcmp(self->groups.items[v->group_index].name, v->name) != 0)
        v->group_index++;
    if (v->group_index == self->groups.count)
        LIST_PUSH(a, self->groups, (view_group){v->name}, err);
    self->groups.items[v->group_index].copy_count += v->count;
    return HR_OK;
}

/* ---- Inputs and outputs ---- */

static bool reads_slot(const views *self, const view *v, hr_slot index)
{
    for (size_t i = self->first_stage; i < v->graph.stages.count; i++)
        for (size_t k = 0; k < v->graph.stages.items[i].inputs.count; k++)
            if (v->graph.stages.items[i].inputs.items[k] == index)
                return true;
    for (size_t i = 0; i < self->fields.count; i++)
        if (v->results[i] == index)
            return true;
    return false;
}

/* A field that several copies read is computed first, and so only once. */
static hr_status bind_inputs(const views *self, hr_binder *binder, hr_error *err)
{
    for (hr_slot index = 0; index < binder->slot_count(binder); index++) {
        int64_t reader_count = 0;
        for (const view *v = self->items; v < self->items + self->item_count; v++)
            reader_count += reads_slot(self, v, index) ? v->count : 0;
        hr_slot unused;
        if (reader_count > 0)
            HR_PASS((reader_count > 1 ? binder->input : binder->lazy_input)(
                binder, binder->field(binder, index)->name, HR_ANY, HR_ANY, &unused, err));
    }
    return HR_OK;
}

static bool are_stackable(const hr_field *a, const hr_field *b)
{
    bool are_equal =
        a->dtype == b->dtype && a->shape.rank == b->shape.rank && a->tag_count == b->tag_count;
    for (int32_t axis = 0; are_equal && axis < a->shape.rank; axis++)
        are_equal = a->shape.dims[axis] == b->shape.dims[axis];
    for (size_t i = 0; are_equal && i < a->tag_count; i++)
        are_equal = hr_field_has_tag(b, a->tags[i].key, a->tags[i].value);
    return are_equal;
}

/* Sets `stacked` to the declaration of a group's copies of field number `field_index`. */
static hr_status get_stacked_field(const views *self, size_t group_index, size_t field_index,
                                   hr_field *stacked, hr_error *err)
{
    const int64_t copy_count = self->groups.items[group_index].copy_count;
    const hr_field *first = nullptr;
    for (const view *v = self->items; v < self->items + self->item_count; v++) {
        const hr_field *field = v->graph.slots.items[v->results[field_index]].field;
        if (v->group_index != group_index)
            continue;
        if (copy_count > 1 && hr_shape_count(&field->shape) < 0)
            return hr_fail(err, HR_ERR_CONFIG,
                           "\"%s\" has the varying shape %s, so its copies cannot be stacked: give "
                           "it a fixed size, or give each copy its own name",
                           field->name, hr_shape_format(&field->shape).text);
        if (first && !are_stackable(first, field))
            return hr_fail(err, HR_ERR_CONFIG,
                           "views of one name must give \"%s\" the same type, shape and tags, but "
                           "one is %s %s and another %s %s",
                           field->name, hr_dtype_name(first->dtype),
                           hr_shape_format(&first->shape).text, hr_dtype_name(field->dtype),
                           hr_shape_format(&field->shape).text);
        first = field;
        *stacked = *field;
        stacked->shape = (hr_shape){field->shape.rank + 1, {copy_count}};
        memcpy(stacked->shape.dims + 1, field->shape.dims,
               (size_t)field->shape.rank * sizeof(int64_t));
    }
    return HR_OK;
}

/* A tag that names another of the view's fields gets the name of that field's output. */
static hr_status rename_references(const views *self, const view_group *group, size_t field_index,
                                   hr_binder *binder, hr_error *err)
{
    const hr_slot index = group->outputs[field_index];
    const hr_field *field = binder->field(binder, index);
    for (size_t i = 0; i < field->tag_count; i++)
        for (size_t other = 0; other < self->fields.count; other++)
            if (other != field_index &&
                strcmp(field->tags[i].value, self->fields.items[other]) == 0)
                HR_PASS(binder->tag(binder, index, field->tags[i].key,
                                    binder->field(binder, group->outputs[other])->name, err));
    return HR_OK;
}

static hr_status bind_outputs(views *self, size_t group_index, hr_binder *binder, arena *a,
                              hr_error *err)
{
    view_group *group = &self->groups.items[group_index];
    HR_NEED(group->outputs = ARENA_NEW(a, hr_slot, self->fields.count), err);
    for (size_t i = 0; i < self->fields.count; i++) {
        hr_field field = {};
        HR_PASS(get_stacked_field(self, group_index, i, &field, err));
        field.name = i == 0 ? group->name : arena_format(a, "%s/%s", group->name, field.name);
        HR_NEED(field.name, err);
        if (binder->find(binder, field.name) != HR_NO_SLOT)
            return hr_fail(err, HR_ERR_CONFIG, "there is a field \"%s\" already", field.name);
        HR_PASS(binder->output(binder, &field, &group->outputs[i], err));
    }
    for (size_t i = 0; i < self->fields.count; i++)
        HR_PASS(rename_references(self, group, i, binder, err));
    return HR_OK;
}

static hr_status views_bind(void *state, hr_binder *binder, hr_error *err)
{
    views *self = state;
    const binding outer = get_binding(binder);
    arena *a = &outer.recipe->context->arena;
    if (self->views->kind != HR_NODE_LIST || self->views->count == 0)
        return hr_fail(err, HR_ERR_CONFIG, "expected a list of {name, count, stages}");
    const char **fields = ARENA_NEW(a, const char *, self->also.count + 1);
    HR_NEED(fields && (self->items = ARENA_NEW(a, view, self->views->count)), err);
    for (size_t i = 0; i <= self->also.count; i++)
        fields[i] = i == 0 ? self->field : self->also.items[i - 1];
    self->fields = (hr_texts){fields, self->also.count + 1};
    self->first_stage = outer.graph->stages.count;
    self->input_slot_count = outer.graph->slots.count;

    for (size_t i = 0; i < self->views->count; i++) {
        view *v = &self->items[self->item_count++];
        HR_PASS(params_fill(a, (hr_params)HR_PARAMS(view_params), &self->views->items[i], v, "view",
                            err));
        HR_TRY(bind_view(self, outer, v, err), err, "view %s", v->name);
        HR_PASS(join_group(self, v, a, err));
    }
    HR_PASS(bind_inputs(self, binder, err));
    for (size_t i = 0; !self->keep && i < self->fields.count; i++)
        binder->drop(binder, binder->find(binder, fields[i]));
    for (size_t i = 0; i < self->groups.count; i++)
        HR_TRY(bind_outputs(self, i, binder, a, err), err, "view %s", self->groups.items[i].name);
    return HR_OK;
}

static void views_unbind(void *state)
{
    views *self = state;
    for (size_t i = 0; i < self->item_count; i++)
        graph_close_from(&self->items[i].graph, self->first_stage);
}

/* ---- Running ---- */

/* Runs copy number `copy_index` of a group, and sets results[field * stride]. */
static hr_status run_copy(const views *self, view *v, sample *outer, int64_t copy_index,
                          hr_value *results, int64_t stride, hr_error *err)
{
    const uint64_t copy_key = hash_number(hash_text(0, v->name), (uint64_t)copy_index);
    hr_rng rng = outer->api.rng(&outer->api), batch_rng = outer->api.batch_rng(&outer->api);
    sample copy = *outer;
    copy.graph = &v->graph;
    copy.key = (rng_key){.position = (int64_t)rng.bits(&rng), .copy = (int64_t)copy_key};
    copy.batch_position = (int64_t)batch_rng.bits(&batch_rng);
    copy.batch_epoch = (int64_t)copy_key;
    copy.weight = 0; /* its time counts as that of `views` */
    copy.api.values =
        ARENA_NEW(&get_worker(outer->api.worker)->scratch, hr_value, v->graph.slots.count);
    HR_NEED(copy.api.values, err);
    memcpy(copy.api.values, outer->api.values, self->input_slot_count * sizeof(hr_value));
    HR_PASS(sample_run(&copy, self->first_stage, v->graph.stages.count, err));
    for (size_t i = 0; i < self->fields.count; i++)
        results[(int64_t)i * stride] = copy.api.values[v->results[i]];
    return HR_OK;
}

/* The outputs have new slots, so setting them leaves the inputs of later groups unchanged. */
static hr_status run_group(const views *self, size_t group_index, sample *s, hr_error *err)
{
    const view_group *group = &self->groups.items[group_index];
    const int64_t count = group->copy_count;
    hr_worker *w = s->api.worker;
    hr_value *results = w->alloc(w, self->fields.count * (size_t)count * sizeof *results);
    HR_NEED(results, err);
    int64_t copy_index = 0;
    for (view *v = self->items; v < self->items + self->item_count; v++)
        for (int64_t i = 0; v->group_index == group_index && i < v->count; i++, copy_index++)
            HR_PASS(run_copy(self, v, s, copy_index, &results[copy_index], count, err));
    for (size_t i = 0; i < self->fields.count; i++)
        HR_PASS(stack_values(&results[(int64_t)i * count], count, &s->api.values[group->outputs[i]],
                             w, err));
    return HR_OK;
}

static hr_status views_process(const void *state, hr_sample *api, hr_error *err)
{
    const views *self = state;
    for (size_t i = 0; i < self->groups.count; i++)
        HR_TRY(run_group(self, i, (sample *)api, err), err, "view %s", self->groups.items[i].name);
    return HR_OK;
}

HR_DEFINE_STAGE(views, HR_STAGE_AUGMENT,
                "Makes several differently augmented copies of a field, from one decoding.",
                .unbind = views_unbind);
