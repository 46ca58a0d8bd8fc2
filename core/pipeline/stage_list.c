#include "pipeline/stage_list.h"

#include "base/text.h"
#include "config/params.h"
#include "pipeline/limits.h"

#include <stdlib.h>

/* A list in place of the parameters is the value of the first, if that is positional. */
static hr_status name_positional_list(arena *a, hr_params table, const hr_node **params,
                                      hr_error *err)
{
    const hr_node *list = *params;
    if (list->kind != HR_NODE_LIST || table.count == 0 ||
        !(params_get(table, 0).flags & HR_POSITIONAL))
        return HR_OK;
    hr_node *nodes = ARENA_NEW(a, hr_node, 2);
    HR_NEED(*params = nodes, err);
    nodes[0] = (hr_node){HR_NODE_MAP, list->line, list->origin, .items = &nodes[1], .count = 1};
    nodes[1] = *list;
    nodes[1].key = params_get(table, 0).name;
    return HR_OK;
}

static hr_status append_stage(context *c, const plugin *requester, const char *name,
                              const hr_node *params, const hr_node *node, stage_list *stages,
                              hr_error *err)
{
    configured_stage stage = {.node = node};
    hr_status status =
        registry_resolve(&c->registry, requester, ENTRY_STAGE, name, &stage.entry, err);
    if (status != HR_OK) {
        node_locate(node, err);
        return status;
    }
    HR_PASS(name_positional_list(&c->arena, stage.entry->params, &params, err));
    HR_PASS(limits_instantiate(c, stage.entry, params, &stage.self, err));
    HR_NEED(stage.given = arena_copy(&c->arena, stage.self, stage.entry->self_size), err);
    LIST_PUSH(&c->arena, *stages, stage, err);
    return HR_OK;
}

hr_status stages_append(context *c, const plugin *requester, const char *name,
                        const hr_node *params, stage_list *stages, hr_error *err)
{
    return append_stage(c, requester, name, params, nullptr, stages, err);
}

static hr_status read_stage(context *c, const hr_node *node, stage_list *stages, hr_error *err)
{
    const hr_node no_params = {HR_NODE_NULL, node->line, node->origin};
    if (node->kind == HR_NODE_TEXT)
        return append_stage(c, nullptr, node->text, &no_params, node, stages, err);
    if (node->kind == HR_NODE_MAP && node->count == 1)
        return append_stage(c, nullptr, node->items[0].key, &node->items[0], node, stages, err);
    return node_fail(node, err,
                     "a stage is \"- name\" or \"- name: {parameter: value}\"; parameters on lines "
                     "of their own are indented further than the name");
}

hr_status stages_read(context *c, const hr_node *config, stage_list *stages, hr_error *err)
{
    if (config && config->kind != HR_NODE_LIST)
        return read_stage(c, config, stages, err);
    for (size_t i = 0; config && i < config->count; i++)
        HR_PASS(read_stage(c, &config->items[i], stages, err));
    return HR_OK;
}

/* Replaces `removed_count` stages at `index` by `added`. The insertion point stays after the stages
 * that precede it, and after any that are inserted right at it. */
static hr_status splice_stages(arena *a, stage_list *stages, size_t index, size_t removed_count,
                               stage_list added, hr_error *err)
{
    stage_list result = {.has_insertion_point = stages->has_insertion_point,
                         .insertion_index = stages->insertion_index};
    if (index + removed_count <= stages->insertion_index)
        result.insertion_index = stages->insertion_index - removed_count + added.count;
    for (size_t i = 0; i <= stages->count; i++) {
        for (size_t k = 0; i == index && k < added.count; k++)
            LIST_PUSH(a, result, added.items[k], err);
        if (i < stages->count && (i < index || i >= index + removed_count))
            LIST_PUSH(a, result, stages->items[i], err);
    }
    *stages = result;
    return HR_OK;
}

size_t stages_find_batch_stage(const stage_list *stages)
{
    size_t index = 0;
    while (index < stages->count && stages->items[index].entry->stage.kind != HR_STAGE_BATCH)
        index++;
    return index;
}

void stages_move(stage_list *stages, size_t from, size_t to)
{
    configured_stage *items = stages->items, moved = items[from];
    if (from < to)
        memmove(&items[from], &items[from + 1], (to - from) * sizeof moved);
    else
        memmove(&items[to + 1], &items[to], (from - to) * sizeof moved);
    items[to] = moved;
}

bool stages_postpone(stage_list *stages, size_t index)
{
    configured_stage *items = stages->items;
    const size_t end = stages_find_batch_stage(stages);
    const bool is_filter = items[index].entry->stage.kind == HR_STAGE_FILTER;
    size_t count = 0;
    for (; index + count < end && !(is_filter && count > 0); count++) {
        const configured_stage *stage = &items[index + count];
        if (!stage->is_inserted || stage->is_postponed)
            break;
        if (stage->entry->stage.kind == HR_STAGE_AUGMENT)
            return false;
    }
    if (count == 0 || index + count == end)
        return false;
    memcpy(items[index].self, items[index].given, items[index].entry->self_size);
    while (count-- > 0) {
        items[index].is_postponed = true;
        stages_move(stages, index, end - 1);
    }
    return true;
}

void stages_number_occurrences(stage_list *stages)
{
    for (size_t i = 0; i < stages->count; i++)
        for (size_t k = 0; k < i; k++)
            stages->items[i].occurrence +=
                strcmp(stages->items[k].entry->name, stages->items[i].entry->name) == 0;
}

hr_status stages_insert(arena *a, stage_list *stages, stage_list added, hr_error *err)
{
    const size_t batch_index = stages_find_batch_stage(stages);
    const size_t insertion_index = HR_MIN(stages->insertion_index, batch_index);
    HR_PASS(splice_stages(a, stages, batch_index, 0, added, err));
    /* Before any stage moves, so that no random value depends on the insertion point. */
    stages_number_occurrences(stages);
    const size_t moved_count = stages->has_insertion_point ? stages_find_batch_stage(&added) : 0;
    for (size_t i = 0; i < moved_count; i++) {
        stages->items[batch_index + i].is_inserted = true;
        stages_move(stages, batch_index + i, insertion_index + i);
    }
    return HR_OK;
}

static const hr_param edit_table[] = {
    HR_PARAM(stage_edit, remove, nullptr, "The stage to take out."),
    HR_PARAM(stage_edit, replace, nullptr, "The stage to take out for those of `with`."),
    HR_PARAM(stage_edit, with, nullptr, "One stage, or a list."),
    HR_PARAM(stage_edit, insert, nullptr, "One stage, or a list."),
    HR_PARAM(stage_edit, before, nullptr, "The stage that follows those of `insert`."),
    HR_PARAM(stage_edit, after, nullptr, "The stage that those of `insert` follow."),
};

static hr_status read_edit(context *c, const hr_node *node, edit_list *edits, hr_error *err)
{
    stage_edit e = {.node = node};
    HR_PASS(params_fill(&c->arena, (hr_params)HR_PARAMS(edit_table), node, &e, "edit", err));
    if (!!e.remove + !!e.replace + !!e.before + !!e.after != 1 || !e.replace != !e.with ||
        !(e.before || e.after) != !e.insert)
        return node_fail(node, err,
                         "an edit is {remove: NAME}, {replace: NAME, with: STAGE}, "
                         "{insert: STAGE, before: NAME} or {insert: STAGE, after: NAME}");
    HR_PASS(stages_read(c, e.with ? e.with : e.insert, &e.added, err));
    LIST_PUSH(&c->arena, *edits, e, err);
    return HR_OK;
}

hr_status edits_read(context *c, const hr_node *config, edit_list *edits, hr_error *err)
{
    if (config && config->kind != HR_NODE_LIST)
        return read_edit(c, config, edits, err);
    for (size_t i = 0; config && i < config->count; i++)
        HR_PASS(read_edit(c, &config->items[i], edits, err));
    return HR_OK;
}

/* Finds "name", or "name#2" for the second stage of that name. */
static hr_status find_target(arena *a, const stage_edit *e, stage_list stages, size_t *index,
                             hr_error *err)
{
    const char *target = e->remove    ? e->remove
                         : e->replace ? e->replace
                         : e->before  ? e->before
                                      : e->after;
    const char *separator = strchrnul(target, '#');
    int64_t occurrence = *separator ? strtoll(separator + 1, nullptr, 10) : 1, match_count = 0;
    suggestion near = {.typed = arena_strndup(a, target, (size_t)(separator - target))};
    HR_NEED(near.typed, err);
    for (size_t i = 0; i < stages.count; i++) {
        const registry_entry *entry = stages.items[i].entry;
        bool matches =
            strcmp(entry->name, near.typed) == 0 || strcmp(entry->qualified_name, near.typed) == 0;
        if (matches && ++match_count == occurrence)
            *index = i;
        suggestion_add_candidate(&near, entry->name);
    }
    if (match_count > 1 && !*separator)
        return node_fail(e->node, err,
                         "edit: the pipeline has %" PRId64
                         " stages \"%s\"; choose one, as in \"%s#2\"",
                         match_count, target, target);
    if (occurrence >= 1 && occurrence <= match_count)
        return HR_OK;
    hr_error_set(err, "edit: the pipeline has no stage \"%s\"", target);
    suggestion_append(&near, err);
    node_locate(e->node, err);
    return HR_ERR_CONFIG;
}

hr_status edits_apply(arena *a, edit_list edits, stage_list *stages, hr_error *err)
{
    for (size_t i = 0; i < edits.count; i++) {
        const stage_edit *e = &edits.items[i];
        size_t index = 0;
        HR_PASS(find_target(a, e, *stages, &index, err));
        HR_PASS(
            splice_stages(a, stages, index + !!e->after, e->remove || e->replace, e->added, err));
    }
    return HR_OK;
}
