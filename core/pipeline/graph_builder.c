#include "pipeline/graph_builder.h"

#include "base/hash.h"
#include "pipeline/binder.h"
#include "pipeline/duplicate.h"

/* ---- Features ---- */

static hr_status declare_feature(graph *g, arena *a, feature *f, hr_error *err)
{
    hr_field field = feature_get_field(f);
    HR_PASS(graph_declare_field(g, a, &field, &f->slot, err));
    g->slots.items[f->slot].key = f->def.key;
    if (!f->def.sequence || !f->is_ragged)
        return HR_OK;
    field = (hr_field){arena_format(a, "%s/row_lengths", f->def.name), HR_INT64,
                       HR_FIELD_NO_LENGTHS, HR_DIMS(-1)};
    HR_NEED(field.name, err);
    return graph_declare_field(g, a, &field, &f->lengths_slot, err);
}

static hr_status declare_parsed(graph *g, recipe *r, hr_error *err)
{
    arena *a = &r->context->arena;
    hr_slot unused;
    HR_PASS(
        graph_declare_field(g, a, &(hr_field){"record", HR_INT64, .padding = -1}, &unused, err));
    if (r->context->settings.mix)
        HR_PASS(graph_declare_field(
            g, a, &(hr_field){"source", HR_INT64, .padding = (double)g->source}, &unused, err));
    g->builtin_slot_count = (hr_slot)g->slots.count;
    g->payload_slot = HR_NO_SLOT;
    if (r->features.features.count == 0) {
        HR_PASS(graph_declare_field(g, a, &(hr_field){"payload", HR_BYTES}, &g->payload_slot, err));
        g->slots.items[g->payload_slot].key = "";
    }
    for (size_t i = 0; i < r->features.features.count; i++)
        HR_PASS(declare_feature(g, a, &r->features.features.items[i], err));
    for (size_t i = 0; i < g->slots.count; i++)
        g->slots.items[i].parsed_field = g->slots.items[i].field;
    return HR_OK;
}

/* ---- Stages ---- */

static hr_status end_phase(graph *g, arena *a, hr_error *err)
{
    phase p = {g->phases.count ? g->phases.items[g->phases.count - 1].end : 0, g->stages.count};
    for (size_t i = 0; i < g->slots.count; i++)
        if (!g->slots.items[i].dropped)
            LIST_PUSH(a, p.live, (hr_slot)i, err);
    LIST_PUSH(a, g->phases, p, err);
    return HR_OK;
}

/* Keyed by name, so that adding one stage leaves the random values of the others unchanged. */
static uint64_t compute_stage_key(const graph *g, const configured_stage *stage, int64_t seed)
{
    uint64_t key = hash_number(hash_number(0, (uint64_t)seed), (uint64_t)g->source);
    return hash_number(hash_text(key, stage->entry->name), stage->occurrence);
}

static hr_status check_position(const graph *g, const hr_stage *def, bool duplicates, hr_error *err)
{
    if (g->phases.count > 0 && (def->kind == HR_STAGE_FILTER || def->count || duplicates))
        return hr_fail(err, HR_ERR_CONFIG, "cannot be or follow a batch stage");
    if (g->copies > 1 && (def->count || duplicates))
        return hr_fail(err, HR_ERR_CONFIG, "cannot follow the stage duplicate");
    if (g->draws_samples && def->count)
        return hr_fail(err, HR_ERR_CONFIG, "cannot follow a stage that reads other samples");
    if (g->counting && def->count)
        return hr_fail(err, HR_ERR_CONFIG, "stage %s makes several samples of a record already",
                       g->counting->entry->name);
    return HR_OK;
}

static hr_status add_stage(graph *g, recipe *r, const configured_stage *chosen, hr_error *err)
{
    const hr_stage *def = &chosen->entry->stage;
    if (def->kind == HR_STAGE_BATCH)
        HR_PASS(end_phase(g, &r->context->arena, err));
    int64_t copy_count = get_copy_count(def, chosen->self);
    HR_PASS(check_position(g, def, copy_count > 0, err));
    bound_stage *stage = &g->stages.items[g->stages.count];
    *stage = (bound_stage){chosen->entry, chosen->self,
                           compute_stage_key(g, chosen, r->context->settings.seed),
                           .is_from_config = chosen->node != nullptr};
    hr_status status = bind_stage(g, r, stage, err);
    if (status != HR_OK) {
        if (def->unbind)
            def->unbind(stage->self);
        return status;
    }
    g->stages.count++;
    if (def->count)
        g->counting = stage;
    if (copy_count > 0) {
        g->copies = copy_count;
        g->first_copied_stage = g->stages.count;
    }
    return HR_OK;
}

/* ---- The config's stages at a pipeline's insertion point ---- */

static bool can_precede(const bound_stage *filter, const bound_stage *other)
{
    if (filter->outputs.count > 0 || filter->entry->stage.count || other->entry->stage.count)
        return false;
    for (size_t i = 0; i < other->outputs.count; i++)
        for (size_t k = 0; k < filter->inputs.count; k++)
            if (other->outputs.items[i].slot == filter->inputs.items[k])
                return false;
    return true;
}

/* Moves the filter that was bound last to just after the last stage that sets one of its inputs. */
static void hoist_filter(graph *g, stage_list *stages)
{
    bound_stage *items = g->stages.items;
    for (size_t i = g->stages.count - 1; i > 0 && can_precede(&items[i], &items[i - 1]); i--) {
        const bound_stage filter = items[i];
        items[i] = items[i - 1];
        items[i - 1] = filter;
        stages_move(stages, i, i - 1);
        g->first_copied_stage += g->first_copied_stage == i;
    }
}

static bool quotes_name(const char *message, const char *name)
{
    const size_t length = strlen(name);
    for (const char *quote = message; (quote = strpbrk(quote, "'\"")); quote++)
        if (strncmp(quote + 1, name, length) == 0 && quote[1 + length] == *quote)
            return true;
    return false;
}

/* After the stage at `failed_index` failed to bind: binds the pipeline's later stages, to find one
 * that makes a field that the message names. */
static void suggest_later_position(graph *g, recipe *r, size_t failed_index, hr_error *err)
{
    for (size_t i = failed_index + 1; i < r->stages.count; i++) {
        const configured_stage *later = &r->stages.items[i];
        size_t new_slot = g->slots.count;
        if (later->is_inserted)
            continue;
        if (add_stage(g, r, later, &(hr_error){}) != HR_OK)
            return;
        for (; new_slot < g->slots.count; new_slot++) {
            const char *name = g->slots.items[new_slot].field->name;
            if (!quotes_name(err->message, name))
                continue;
            hr_error_append(err,
                            " (the pipeline makes \"%s\" only after `stages` have run; move this "
                            "stage to `edit: {insert: STAGE, after: %s}`)",
                            name, later->entry->name);
            return;
        }
    }
}

static hr_status add_stages(graph *g, recipe *r, hr_error *err)
{
    bool follows_inserted = false;
    while (g->stages.count < r->stages.count) {
        const size_t index = g->stages.count;
        const configured_stage stage = r->stages.items[index];
        const bool is_inserted_filter =
            stage.is_inserted && stage.entry->stage.kind == HR_STAGE_FILTER;
        hr_status status = add_stage(g, r, &stage, err);
        if (status == HR_OK) {
            follows_inserted |= stage.is_inserted && !is_inserted_filter;
            if (is_inserted_filter)
                hoist_filter(g, &r->stages);
            continue;
        }
        if (status == HR_ERR_CONFIG && stages_postpone(&r->stages, index))
            continue;
        if (stage.is_inserted)
            suggest_later_position(g, r, index, err);
        else if (follows_inserted && !stage.node)
            hr_error_append(err, " (`stages` run before this stage of the pipeline; to run one "
                                 "later, move it to `edit: {insert: STAGE, after: NAME}`)");
        hr_error_prefix(err, "stage %s (plugin %s)", stage.entry->name,
                        stage.entry->plugin->def.name);
        node_locate(stage.node, err);
        return status;
    }
    return HR_OK;
}

/* ---- Outputs ---- */

static hr_status add_output(graph *g, arena *a, output added, hr_error *err)
{
    added.row_size = hr_value_size(&(hr_value){added.field.dtype, added.field.shape});
    LIST_PUSH(a, g->outputs, added, err);
    return HR_OK;
}

static hr_status add_field_outputs(graph *g, arena *a, hr_slot index, hr_error *err)
{
    const hr_field *field = g->slots.items[index].field;
    int64_t varying = 0;
    for (int32_t axis = 0; axis < field->shape.rank; axis++)
        varying += field->shape.dims[axis] < 0;
    bool staged = varying > 0 || field->dtype == HR_BYTES;
    output added = {staged ? OUTPUT_STAGED : OUTPUT_DIRECT, index, *field,
                    .staged_index = g->staged_outputs};
    g->staged_outputs += staged;
    HR_PASS(add_output(g, a, added, err));
    if (varying == 0 || field->flags & HR_FIELD_NO_LENGTHS)
        return HR_OK;
    hr_field lengths = {arena_format(a, "%s/lengths", field->name), HR_INT64,
                        .shape = {varying > 1, {varying}}};
    HR_NEED(lengths.name, err);
    if (graph_find_slot(g, lengths.name) != HR_NO_SLOT)
        return fail_reserved_name(lengths.name, err);
    return add_output(
        g, a, (output){OUTPUT_LENGTHS, index, lengths, .staged_index = added.staged_index}, err);
}

static hr_status add_outputs(graph *g, context *c, hr_error *err)
{
    for (size_t i = 0; i < g->slots.count; i++) {
        size_t index =
            (i + (size_t)g->builtin_slot_count) % g->slots.count; /* the host's fields come last */
        if (!g->slots.items[index].dropped)
            HR_PASS(add_field_outputs(g, &c->arena, (hr_slot)index, err));
    }
    if (!c->settings.pad)
        return HR_OK;
    if (graph_find_slot(g, "valid") != HR_NO_SLOT)
        return fail_reserved_name("valid", err);
    return add_output(g, &c->arena, (output){OUTPUT_VALID, HR_NO_SLOT, {"valid", HR_BOOL}}, err);
}

hr_status graph_bind(graph *g, recipe *r, int64_t source, hr_error *err)
{
    arena *a = &r->context->arena;
    g->features = &r->features;
    g->source = source;
    g->copies = 1;
    HR_NEED(g->stages.items = ARENA_NEW(a, bound_stage, r->stages.count), err);
    HR_PASS(declare_parsed(g, r, err));
    HR_PASS(add_stages(g, r, err));
    for (size_t i = 0; g->counting && &g->stages.items[i] < g->counting; i++)
        if (g->stages.items[i].entry->stage.kind == HR_STAGE_FILTER)
            g->record_stage_count = i + 1;
    HR_PASS(end_phase(g, a, err));
    return add_outputs(g, r->context, err);
}
