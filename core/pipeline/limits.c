#include "pipeline/limits.h"

#include "base/text.h"
#include "config/params.h"

static hr_status check_limit(context *c, const hr_node *limit, hr_error *err)
{
    suggestion near = {.typed = limit->key};
    for (size_t i = 0; i < c->registry.entries.count; i++) {
        const registry_entry *o = c->registry.entries.items[i];
        for (size_t k = 0; k < o->params.count; k++) {
            hr_param param = params_get(o->params, k);
            if (!(param.flags & HR_LIMIT) || !param.name)
                continue;
            if (strcmp(param.name, limit->key) != 0) {
                suggestion_add_candidate(&near, param.name);
                continue;
            }
            void *self = arena_alloc(&c->arena, o->self_size);
            HR_NEED(self, err);
            return params_fill(&c->arena, (hr_params){&param, 1, sizeof param},
                               &(hr_node){HR_NODE_MAP, .items = limit, .count = 1}, self, "limits",
                               err);
        }
    }
    if (strcmp(limit->key, "max_record_size") == 0)
        return node_fail(limit, err, "limits: max_record_size belongs beside `limits`, not in it");
    hr_error_set(err, "limits: unknown limit \"%s\"", limit->key);
    suggestion_append(&near, err);
    node_locate(limit, err);
    return HR_ERR_CONFIG;
}

hr_status limits_check(context *c, hr_error *err)
{
    const hr_node *limits = c->settings.limits;
    if (limits && limits->kind != HR_NODE_MAP)
        return node_fail(limits, err, "limits: expected {name: value, ...}");
    for (size_t i = 0; limits && i < limits->count; i++)
        HR_PASS(check_limit(c, &limits->items[i], err));
    return HR_OK;
}

hr_status limits_instantiate(context *c, const registry_entry *o, const hr_node *params,
                             void **self, hr_error *err)
{
    for (size_t i = 0; i < o->params.count; i++) {
        hr_param param = params_get(o->params, i);
        if (!(param.flags & HR_LIMIT) || !param.name || node_get(params, param.name))
            continue;
        const hr_node *limit = node_get(c->settings.limits, param.name);
        if (!limit || (params && params->kind != HR_NODE_MAP && params->kind != HR_NODE_NULL))
            continue;
        hr_node *map = ARENA_NEW(&c->arena, hr_node, 1);
        HR_NEED(map, err);
        *map = (hr_node){HR_NODE_MAP, params ? params->line : 0, params ? params->origin : nullptr,
                         .items = limit, .count = 1};
        HR_PASS(node_merge(&c->arena, params, map, &params, err));
    }
    return registry_instantiate(o, &c->arena, params, self, err);
}
