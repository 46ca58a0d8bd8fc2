#include "config/node.h"

static const hr_node *find_entry(const hr_node *map, const char *key)
{
    for (size_t i = 0; map && map->kind == HR_NODE_MAP && i < map->count; i++)
        if (strcmp(map->items[i].key, key) == 0)
            return &map->items[i];
    return nullptr;
}

const hr_node *node_get(const hr_node *map, const char *key)
{
    const hr_node *node = find_entry(map, key);
    return node && node->kind != HR_NODE_NULL ? node : nullptr;
}

hr_status node_merge(arena *a, const hr_node *base, const hr_node *overrides,
                     const hr_node **merged, hr_error *err)
{
    *merged = overrides ? overrides : base;
    if (!base || !overrides || base->kind != HR_NODE_MAP || overrides->kind != HR_NODE_MAP)
        return HR_OK;
    hr_node *map = ARENA_NEW(a, hr_node, 1 + base->count + overrides->count);
    HR_NEED(map, err);
    hr_node *items = map + 1;
    *map = *overrides;
    map->items = items;
    map->count = base->count;
    for (size_t i = 0; i < base->count; i++)
        items[i] = base->items[i];
    for (size_t i = 0; i < overrides->count; i++) {
        const hr_node *base_entry = find_entry(base, overrides->items[i].key), *item;
        HR_PASS(node_merge(a, base_entry, &overrides->items[i], &item, err));
        items[base_entry ? (size_t)(base_entry - base->items) : map->count++] = *item;
    }
    *merged = map;
    return HR_OK;
}

static hr_status copy_text(arena *a, const char **text, hr_error *err)
{
    if (*text)
        HR_NEED(*text = arena_strdup(a, *text), err);
    return HR_OK;
}

hr_status node_copy(arena *a, const hr_node *node, hr_node *copy, hr_error *err)
{
    hr_node *items = ARENA_NEW(a, hr_node, node->count);
    HR_NEED(items, err);
    for (size_t i = 0; i < node->count; i++)
        HR_PASS(node_copy(a, &node->items[i], &items[i], err));
    *copy = *node;
    copy->items = items;
    HR_PASS(copy_text(a, &copy->origin, err));
    HR_PASS(copy_text(a, &copy->key, err));
    return copy_text(a, &copy->text, err);
}

void node_locate(const hr_node *node, hr_error *err)
{
    const char *slash = node && node->origin ? strrchr(node->origin, '/') : nullptr;
    if (node && node->origin && !(slash && slash[1] == 0))
        hr_error_prefix(err, "%s:%d", node->origin, node->line);
}
