#include "pipeline/graph.h"

hr_status field_copy(arena *a, const hr_field *field, hr_field *copy, hr_error *err)
{
    hr_tag *tags = ARENA_NEW(a, hr_tag, field->tag_count);
    HR_NEED(tags, err);
    for (size_t i = 0; i < field->tag_count; i++) {
        tags[i] =
            (hr_tag){arena_strdup(a, field->tags[i].key), arena_strdup(a, field->tags[i].value)};
        HR_NEED(tags[i].key && tags[i].value, err);
    }
    *copy = *field;
    copy->tags = tags;
    HR_NEED(copy->name = arena_strdup(a, field->name), err);
    return HR_OK;
}

hr_slot graph_find_slot(const graph *g, const char *name)
{
    for (size_t i = 0; i < g->slots.count; i++)
        if (!g->slots.items[i].dropped && strcmp(g->slots.items[i].field->name, name) == 0)
            return (hr_slot)i;
    return HR_NO_SLOT;
}

field_version graph_find_version(const graph *g, hr_slot index, size_t stage_count)
{
    for (; stage_count > 0; stage_count--) {
        const bound_stage *stage = &g->stages.items[stage_count - 1];
        for (size_t i = 0; i < stage->outputs.count; i++)
            if (stage->outputs.items[i].slot == index)
                return (field_version){stage->outputs.items[i].field, stage_count};
    }
    return (field_version){g->slots.items[index].parsed_field};
}

hr_status fail_reserved_name(const char *name, hr_error *err)
{
    return hr_fail(
        err, HR_ERR_CONFIG,
        "the field name \"%s\" is the loader's own; choose another (a feature takes `name`)", name);
}

hr_status graph_declare_field(graph *g, arena *a, const hr_field *field, hr_slot *index,
                              hr_error *err)
{
    hr_field *copy = ARENA_NEW(a, hr_field, 1);
    HR_NEED(copy, err);
    HR_PASS(field_copy(a, field, copy, err));
    *index = graph_find_slot(g, field->name);
    if (*index == HR_NO_SLOT) {
        *index = (hr_slot)g->slots.count;
        LIST_PUSH(a, g->slots, (slot){}, err);
    } else if (*index < g->builtin_slot_count) {
        return fail_reserved_name(field->name, err);
    }
    g->slots.items[*index].field = copy;
    g->slots.items[*index].key = nullptr;
    return HR_OK;
}

hr_status graph_bind_container(graph *g, const hr_container *container, hr_error *err)
{
    parser_close(&g->parser);
    return parser_open(&g->parser, g->features, container, err);
}

void graph_close(graph *g)
{
    graph_close_from(g, 0);
}

void graph_close_from(graph *g, size_t first_stage)
{
    parser_close(&g->parser);
    for (size_t i = first_stage; i < g->stages.count; i++) {
        const bound_stage *stage = &g->stages.items[i];
        if (stage->entry->stage.unbind)
            stage->entry->stage.unbind(stage->self);
    }
}
