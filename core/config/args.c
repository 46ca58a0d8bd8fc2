/* Converts typed values to nodes, from which another table is filled, and to JSON. */
#include "base/text.h"
#include "config/params.h"

constexpr size_t MAX_CHOICE_SIZE = 64;

/* Converts a member of `self` to an argument. A choice becomes its name, stored in `word`. */
static hr_arg member_to_arg(const hr_param *param, const void *self, char word[MAX_CHOICE_SIZE])
{
    const void *member = (const char *)self + param->offset;
    const char *name = param->name;
    switch (param->type) {
    case HR_PARAM_BOOL: return hr_arg_bool(name, *(const bool *)member);
    case HR_PARAM_INT: return hr_arg_int(name, *(const int64_t *)member);
    case HR_PARAM_REAL: return hr_arg_real(name, *(const double *)member);
    case HR_PARAM_TEXT: return hr_arg_text(name, *(const char *const *)member);
    case HR_PARAM_INTS: return hr_arg_ints(name, *(const hr_ints *)member);
    case HR_PARAM_REALS: return hr_arg_reals(name, *(const hr_reals *)member);
    case HR_PARAM_TEXTS: return hr_arg_texts(name, *(const hr_texts *)member);
    case HR_PARAM_NODE: return hr_arg_node(name, *(const hr_node *const *)member);
    case HR_PARAM_STRUCT: return hr_arg_group(name, member, param->members);
    default: break;
    }
    size_t length;
    const char *chosen = param_get_choice(param, *(const hr_choice *)member, &length);
    snprintf(word, MAX_CHOICE_SIZE, "%.*s", (int)length, chosen ? chosen : "");
    return hr_arg_text(name, chosen ? word : nullptr);
}

static size_t get_list_length(const hr_arg *arg)
{
    switch (arg->type) {
    case HR_PARAM_INTS: return arg->as.ints.count;
    case HR_PARAM_REALS: return arg->as.reals.count;
    case HR_PARAM_TEXTS: return arg->as.texts.count;
    default: return 0;
    }
}

static hr_arg get_list_item(const hr_arg *arg, size_t i)
{
    switch (arg->type) {
    case HR_PARAM_INTS: return hr_arg_int(nullptr, arg->as.ints.items[i]);
    case HR_PARAM_REALS: return hr_arg_real(nullptr, arg->as.reals.items[i]);
    default: return hr_arg_text(nullptr, arg->as.texts.items[i]);
    }
}

static bool is_set(const hr_arg *arg)
{
    switch (arg->type) {
    case HR_PARAM_BOOL:
    case HR_PARAM_STRUCT: return true;
    case HR_PARAM_INT: return arg->as.integer != HR_UNSET;
    case HR_PARAM_REAL: return !isnan(arg->as.real);
    case HR_PARAM_TEXT: return arg->as.text;
    case HR_PARAM_NODE: return arg->as.node;
    default: return get_list_length(arg) > 0;
    }
}

/* ---- To nodes ---- */

typedef LIST(hr_node) node_list;

static hr_status add_arg(arena *a, node_list *items, const hr_arg *arg, hr_error *err);

static hr_status add_members(arena *a, node_list *items, const hr_arg *group, hr_error *err)
{
    for (size_t i = 0; i < group->as.group.members.count; i++) {
        char word[MAX_CHOICE_SIZE];
        hr_param param = params_get(group->as.group.members, i);
        hr_arg member = member_to_arg(&param, group->as.group.values, word);
        HR_PASS(add_arg(a, items, &member, err));
    }
    return HR_OK;
}

static const char *format_scalar(arena *a, const hr_arg *arg)
{
    switch (arg->type) {
    case HR_PARAM_BOOL: return arg->as.integer ? "true" : "false";
    case HR_PARAM_INT: return arena_format(a, "%" PRId64, arg->as.integer);
    case HR_PARAM_REAL: return arena_strdup(a, float64_to_text(arg->as.real).text);
    default: return arena_strdup(a, arg->as.text ? arg->as.text : "");
    }
}

static hr_status arg_to_node(arena *a, const hr_arg *arg, hr_node *node, hr_error *err)
{
    if (arg->type == HR_PARAM_NODE)
        return node_copy(a, arg->as.node, node, err);
    if (arg->type < HR_PARAM_INTS) {
        *node = (hr_node){.kind = HR_NODE_TEXT, .text = format_scalar(a, arg)};
        HR_NEED(node->text, err);
        return HR_OK;
    }
    node_list items = {};
    if (arg->type == HR_PARAM_STRUCT)
        HR_PASS(add_members(a, &items, arg, err));
    for (size_t i = 0; i < get_list_length(arg); i++) {
        hr_arg item = get_list_item(arg, i);
        HR_PASS(arg_to_node(a, &item, node, err));
        LIST_PUSH(a, items, *node, err);
    }
    *node = (hr_node){.kind = arg->type == HR_PARAM_STRUCT ? HR_NODE_MAP : HR_NODE_LIST,
                      .items = items.items,
                      .count = items.count};
    return HR_OK;
}

/* A later argument replaces an earlier one of its name, so one member of a group can be changed. */
static hr_status add_arg(arena *a, node_list *items, const hr_arg *arg, hr_error *err)
{
    if (!is_set(arg))
        return HR_OK;
    if (!arg->name && arg->type == HR_PARAM_STRUCT)
        return add_members(a, items, arg, err);
    hr_node node;
    HR_PASS(arg_to_node(a, arg, &node, err));
    HR_NEED(node.key = arena_strdup(a, arg->name ? arg->name : ""), err);
    for (size_t i = 0; i < items->count; i++)
        if (strcmp(items->items[i].key, node.key) == 0) {
            items->items[i] = node;
            return HR_OK;
        }
    LIST_PUSH(a, *items, node, err);
    return HR_OK;
}

hr_status args_to_node(arena *a, const hr_arg *args, hr_node *map, hr_error *err)
{
    node_list items = {};
    for (; args && args->type; args++)
        HR_PASS(add_arg(a, &items, args, err));
    *map = (hr_node){.kind = HR_NODE_MAP, .items = items.items, .count = items.count};
    return HR_OK;
}

/* ---- To JSON ---- */

static json_t *node_to_json(const hr_node *node)
{
    if (node->kind == HR_NODE_NULL || node->kind == HR_NODE_TEXT)
        return json_text(node->kind == HR_NODE_TEXT ? node->text : nullptr);
    json_t *json = node->kind == HR_NODE_MAP ? json_object() : json_array();
    for (size_t i = 0; i < node->count; i++) {
        json_t *item = node_to_json(&node->items[i]);
        json = node->kind == HR_NODE_MAP ? json_with(json, node->items[i].key, item)
                                         : json_append(json, item);
    }
    return json;
}

static json_t *double_to_json(double value)
{
    return isfinite(value) ? json_real(value) : json_text(float64_to_text(value).text);
}

static json_t *arg_to_json(const hr_arg *arg)
{
    switch (arg->type) {
    case HR_PARAM_BOOL: return json_boolean(arg->as.integer);
    case HR_PARAM_INT: return json_integer(arg->as.integer);
    case HR_PARAM_REAL: return double_to_json(arg->as.real);
    case HR_PARAM_TEXT: return json_text(arg->as.text);
    case HR_PARAM_NODE: return node_to_json(arg->as.node);
    case HR_PARAM_STRUCT:
        return params_describe_values(arg->as.group.members, arg->as.group.values);
    default: break;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < get_list_length(arg); i++) {
        hr_arg item = get_list_item(arg, i);
        list = json_append(list, arg_to_json(&item));
    }
    return list;
}

static json_t *json_with_members(json_t *object, hr_params params, const void *self)
{
    for (size_t i = 0; i < params.count; i++) {
        char word[MAX_CHOICE_SIZE];
        hr_param param = params_get(params, i);
        hr_arg arg = member_to_arg(&param, self, word);
        if (param.flags & HR_SECRET && is_set(&arg))
            arg = hr_arg_text(param.name, "(secret)");
        object = json_with_arg(object, &arg);
    }
    return object;
}

json_t *json_with_arg(json_t *object, const hr_arg *arg)
{
    if (!arg->name && arg->type == HR_PARAM_STRUCT)
        return json_with_members(object, arg->as.group.members, arg->as.group.values);
    return is_set(arg) ? json_with(object, arg->name, arg_to_json(arg)) : object;
}

json_t *params_describe_values(hr_params params, const void *self)
{
    return json_with_members(json_object(), params, self);
}

/* ---- Declarations ---- */

/* Adds the default as YAML text. An enclosing group's `defaults` override the parameter's. */
static json_t *add_default(json_t *json, const hr_param *param, const hr_node *defaults)
{
    const hr_node *node = node_get(defaults, param->name);
    if (!node)
        return param->fallback ? json_with(json, "default", json_text(param->fallback)) : json;
    json_t *value = node_to_json(node);
    char *text = node->text ? nullptr : json_dumps(value, 0);
    json = json_with(json, "default", json_text(node->text ? node->text : text));
    json_decref(value);
    hr_free(text);
    return json;
}

static json_t *add_constraints(json_t *json, const hr_param *param)
{
    if (param->choices) {
        json_t *choices = json_array(), *presets = json_object();
        const char *word;
        size_t length;
        for (hr_choice i = 0; (word = param_get_choice(param, i, &length)); i++) {
            json_t *choice = json_stringn(word, length);
            if (choice && param->presets && param->presets[i])
                presets =
                    json_with(presets, json_string_value(choice), json_text(param->presets[i]));
            choices = json_append(choices, choice);
        }
        json = json_with(json, "choices", choices);
        if (param->presets)
            json = json_with(json, "presets", json_incref(presets));
        json_decref(presets);
    }
    bool has_range = param->min != 0 || param->max != 0;
    if (has_range && isfinite(param->min))
        json = json_with(json, "min", json_real(param->min));
    if (has_range && isfinite(param->max) && param->max >= param->min)
        json = json_with(json, "max", json_real(param->max));
    if (param->min_count)
        json = json_with(json, "min_count", json_integer(param->min_count));
    if (param->max_count)
        json = json_with(json, "max_count", json_integer(param->max_count));
    return json;
}

static json_t *append_declarations(json_t *list, hr_params params, const hr_node *defaults,
                                   arena *a)
{
    static const char *const types[] = {"",     "bool",  "int",   "real", "text", "choice",
                                        "ints", "reals", "texts", "yaml", "map"};
    for (size_t i = 0; i < params.count; i++) {
        hr_param param = params_get(params, i);
        const hr_node *inner = nullptr;
        hr_error err;
        if (param.type == HR_PARAM_STRUCT && param.fallback &&
            node_parse(a, param.fallback, strlen(param.fallback), nullptr, &inner, &err) != HR_OK)
            inner = nullptr;
        node_merge(a, inner, param.name ? node_get(defaults, param.name) : defaults, &inner, &err);
        if (!param.name) {
            list = append_declarations(list, param.members, inner, a);
            continue;
        }
        json_t *json = json_pack("{so,ss,so}", "name", json_text(param.name), "type",
                                 types[param.type], "help", json_text(param.help));
        json = add_constraints(add_default(json, &param, defaults), &param);
        if (param.flags & HR_REQUIRED)
            json = json_with(json, "required", json_true());
        if (param.flags & HR_POSITIONAL)
            json = json_with(json, "positional", json_true());
        if (param.type == HR_PARAM_STRUCT)
            json = json_with(json, "members",
                             append_declarations(json_array(), param.members, inner, a));
        list = json_append(list, json);
    }
    return list;
}

json_t *params_describe_declarations(hr_params params)
{
    SCOPED(arena_free) arena scratch = {};
    return append_declarations(json_array(), params, nullptr, &scratch);
}
