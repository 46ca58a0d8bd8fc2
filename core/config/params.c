/* Fills a plugin's struct from config nodes. */
#include "config/params.h"

#include "base/text.h"
#include "base/url.h"

#include <stdlib.h>
#include <strings.h>

/* Returns whether the initializers after a number's help designate `member`, such as ".min". */
static bool has_initializer(const char *initializers, const char *member)
{
    const char *help_end = strrchr(initializers, '"'), *match = help_end ? help_end : initializers;
    while ((match = strstr(match, member))) {
        match += strlen(member);
        if (*match == ' ' || *match == '=')
            return true;
    }
    return false;
}

/* Makes a bound that was left out infinite, except that a positive `max` keeps 0 as its minimum. */
static void resolve_bounds(hr_param *param)
{
    bool has_min = has_initializer(param->initializers, ".min"),
         has_max = has_initializer(param->initializers, ".max");
    if (has_min && !has_max && param->max == 0)
        param->max = INFINITY;
    if (has_max && !has_min && param->max <= 0)
        param->min = -INFINITY;
}

hr_param params_get(hr_params params, size_t i)
{
    hr_param param = {};
    memcpy(&param, (const char *)params.items + i * params.stride,
           HR_MIN(sizeof param, params.stride));
    if (param.initializers)
        resolve_bounds(&param);
    return param;
}

const char *param_get_choice(const hr_param *param, hr_choice choice, size_t *length)
{
    const char *word = choice < 0 ? nullptr : param->choices;
    for (; word && choice > 0; choice--) {
        word = strchr(word, '|');
        word = word ? word + 1 : nullptr;
    }
    *length = word ? strcspn(word, "|") : 0;
    return word;
}

/* ---- Single values ---- */

static hr_status reject_value(const hr_param *param, const hr_node *node, const char *expected,
                              hr_error *err)
{
    hr_error_set(err, "must be %s", expected);
    if (node->kind == HR_NODE_LIST || node->kind == HR_NODE_MAP)
        hr_error_append(err, ", not a %s", node->kind == HR_NODE_LIST ? "list" : "map");
    else if (node->text && !(param->flags & HR_SECRET))
        hr_error_append(err, ", not \"%.200s\"", node->text);
    return HR_ERR_CONFIG;
}

static hr_status check_range(const hr_param *param, const hr_node *node, double value,
                             hr_error *err)
{
    if ((param->min == 0 && param->max == 0) || (value >= param->min && value <= param->max))
        return HR_OK;
    char expected[96];
    /* A table that sets only `min` leaves `max` at zero. */
    if (isinf(param->max) || param->max < param->min) {
        if (value >= param->min)
            return HR_OK;
        snprintf(expected, sizeof expected, "at least %s", float64_to_text(param->min).text);
    } else {
        snprintf(expected, sizeof expected, "from %s to %s", float64_to_text(param->min).text,
                 float64_to_text(param->max).text);
    }
    return reject_value(param, node, expected, err);
}

static hr_status read_choice(arena *a, const hr_param *param, const hr_node *node,
                             hr_choice *choice, hr_error *err)
{
    const char *text = node->text ? node->text : "", *word;
    bool bool_value;
    bool is_bool = text_to_bool(text, &bool_value);
    suggestion near = {.typed = text};
    size_t length;
    for (*choice = 0; (word = param_get_choice(param, *choice, &length)); ++*choice) {
        HR_NEED(word = arena_strndup(a, word, length), err);
        if (strcasecmp(word, text) == 0 ||
            (is_bool && !strcmp(word, bool_value ? "true" : "false")))
            return HR_OK;
        suggestion_add_candidate(&near, word);
    }
    hr_error expected;
    hr_error_set(&expected, "one of %s", near.all.message);
    reject_value(param, node, expected.message, err);
    if (near.nearest && !(param->flags & HR_SECRET))
        suggestion_append(&near, err);
    return HR_ERR_CONFIG;
}

const char *resolve_path(arena *a, const hr_node *node)
{
    const char *path = node->text, *home = getenv("HOME");
    const char *slash = node->origin ? strrchr(node->origin, '/') : nullptr;
    if (home && path[0] == '~' && (path[1] == '/' || path[1] == 0))
        return arena_format(a, "%s%s", home, path + 1);
    if (!slash || !path[0] || path[0] == '/' || is_url(path))
        return path;
    return arena_format(a, "%.*s/%s", (int)(slash - node->origin), node->origin, path);
}

static hr_status read_text(arena *a, const hr_param *param, const hr_node *node, const char **text,
                           hr_error *err)
{
    if (param->choices) {
        hr_choice choice;
        size_t length;
        HR_PASS(read_choice(a, param, node, &choice, err));
        const char *word = param_get_choice(param, choice, &length);
        *text = arena_strndup(a, word, length);
    } else if (node->kind == HR_NODE_TEXT) {
        *text = param->flags & HR_PATH ? resolve_path(a, node) : node->text;
    } else {
        return reject_value(param, node, "text", err);
    }
    HR_NEED(*text, err);
    return HR_OK;
}

static hr_status read_item(arena *a, const hr_param *param, const hr_node *node, void *out,
                           hr_error *err)
{
    const char *text = node->text ? node->text : "";
    switch (param->type) {
    case HR_PARAM_BOOL:
        return text_to_bool(text, out) ? HR_OK : reject_value(param, node, "true or false", err);
    case HR_PARAM_INT:
    case HR_PARAM_INTS:
        if (!text_to_int(text, out))
            return reject_value(param, node, "an integer", err);
        return check_range(param, node, (double)*(int64_t *)out, err);
    case HR_PARAM_REAL:
    case HR_PARAM_REALS:
        if (!text_to_float64(text, out) || isnan(*(double *)out))
            return reject_value(param, node, "a number", err);
        return check_range(param, node, *(double *)out, err);
    case HR_PARAM_CHOICE: return read_choice(a, param, node, out, err);
    default: return read_text(a, param, node, out, err);
    }
}

static hr_status read_list(arena *a, const hr_param *param, const hr_node *node, void *out,
                           hr_error *err)
{
    bool is_list = node->kind == HR_NODE_LIST;
    size_t count = is_list ? node->count : 1;
    if (count < param->min_count)
        return hr_fail(err, HR_ERR_CONFIG, "needs %s%u values, not %zu",
                       param->min_count == param->max_count ? "" : "at least ", param->min_count,
                       count);
    if (param->max_count && count > param->max_count)
        return hr_fail(err, HR_ERR_CONFIG, "takes at most %u values, not %zu", param->max_count,
                       count);
    size_t item_size = param->type == HR_PARAM_TEXTS ? sizeof(char *) : sizeof(int64_t);
    void *items = arena_alloc_zeroed(a, count, item_size);
    HR_NEED(items, err);
    for (size_t i = 0; i < count; i++)
        HR_PASS(read_item(a, param, is_list ? &node->items[i] : node, (char *)items + i * item_size,
                          err));
    if (param->type == HR_PARAM_INTS)
        *(hr_ints *)out = (hr_ints){items, count};
    else if (param->type == HR_PARAM_REALS)
        *(hr_reals *)out = (hr_reals){items, count};
    else
        *(hr_texts *)out = (hr_texts){items, count};
    return HR_OK;
}

static hr_status read_value(arena *a, const hr_param *param, const hr_node *node, void *out,
                            hr_error *err)
{
    if (!node && param->flags & HR_REQUIRED)
        return hr_fail(err, HR_ERR_CONFIG, "is required (%s)", param->help);
    if (param->type == HR_PARAM_NODE)
        *(const hr_node **)out = node;
    else if (node && param->type >= HR_PARAM_INTS)
        return read_list(a, param, node, out, err);
    else if (node)
        return read_item(a, param, node, out, err);
    else if (param->type == HR_PARAM_INT)
        *(int64_t *)out = HR_UNSET;
    else if (param->type == HR_PARAM_REAL)
        *(double *)out = NAN;
    else if (param->type == HR_PARAM_CHOICE)
        *(hr_choice *)out = -1;
    return HR_OK;
}

/* ---- Tables ---- */

static hr_status parse_default(arena *a, const char *yaml, const hr_node **node, hr_error *err)
{
    static const hr_node empty = {.kind = HR_NODE_TEXT, .text = ""};
    *node = yaml ? &empty : nullptr;
    if (!yaml || !*yaml)
        return HR_OK;
    HR_TRY(node_parse(a, yaml, strlen(yaml), nullptr, node, err), err, "its declared default");
    if ((*node)->kind == HR_NODE_NULL)
        *node = nullptr;
    return HR_OK;
}

/* Merges the value that `given` has for `param` over its default. */
static hr_status resolve_node(arena *a, const hr_param *param, const hr_node *given,
                              const hr_node **node, hr_error *err)
{
    const hr_node *fallback, *explicit_value = param->name ? node_get(given, param->name) : given;
    HR_PASS(parse_default(a, param->fallback, &fallback, err));
    return node_merge(a, param->type == HR_PARAM_NODE && explicit_value ? nullptr : fallback,
                      explicit_value, node, err);
}

static bool find_name(hr_params params, suggestion *near)
{
    for (size_t i = 0; i < params.count; i++) {
        hr_param param = params_get(params, i);
        if (param.name ? strcmp(param.name, near->typed) == 0 : find_name(param.members, near))
            return true;
        if (param.name)
            suggestion_add_candidate(near, param.name);
    }
    return false;
}

static hr_status add_context(const hr_node *node, const char *owner, hr_status status,
                             hr_error *err)
{
    if (owner)
        hr_error_prefix(err, "%s", owner);
    node_locate(node, err);
    return status;
}

bool params_has_name(hr_params params, const char *name)
{
    return find_name(params, &(suggestion){.typed = name});
}

hr_status params_check_names(hr_params params, const hr_node *given, const char *owner,
                             hr_error *err)
{
    if (given && given->kind != HR_NODE_MAP && given->kind != HR_NODE_NULL)
        return add_context(given, owner, hr_fail(err, HR_ERR_CONFIG, "expected {name: value, ...}"),
                           err);
    for (size_t i = 0; given && i < given->count; i++) {
        const char *key = given->items[i].key;
        suggestion near = {.typed = key};
        if (find_name(params, &near))
            continue;
        /* What follows a colon is a value, and may be a secret. */
        int length = (int)strcspn(key, ":");
        hr_error_set(err, "unknown %s \"%.*s\"", owner ? "parameter" : "setting", length, key);
        if (key[length])
            hr_error_append(err, "; put a space after the colon");
        else
            suggestion_append(&near, err);
        return add_context(&given->items[i], owner, HR_ERR_CONFIG, err);
    }
    return HR_OK;
}

/* Merges `given` over the presets that its choices select. An invalid choice is reported later. */
static hr_status apply_presets(arena *a, hr_params params, const hr_node **given, hr_error *err)
{
    for (size_t i = 0; i < params.count; i++) {
        hr_param param = params_get(params, i);
        const hr_node *node, *preset;
        hr_choice choice;
        if (!param.presets)
            continue;
        HR_PASS(resolve_node(a, &param, *given, &node, err));
        if (!node || read_choice(a, &param, node, &choice, err) != HR_OK)
            continue;
        HR_PASS(parse_default(a, param.presets[choice], &preset, err));
        if (preset && preset->kind == HR_NODE_MAP)
            HR_PASS(node_merge(a, preset, *given, given, err));
    }
    return HR_OK;
}

hr_status params_fill_known(arena *a, hr_params params, const hr_node *given, void *self,
                            const char *owner, hr_error *err)
{
    if (given && given->kind == HR_NODE_NULL)
        given = nullptr;
    HR_PASS(apply_presets(a, params, &given, err));
    for (size_t i = 0; i < params.count; i++) {
        hr_param param = params_get(params, i);
        const char *path = owner;
        if (param.name)
            HR_NEED(path = owner ? arena_format(a, "%s: %s", owner, param.name) : param.name, err);
        const hr_node *node;
        hr_status status = resolve_node(a, &param, given, &node, err);
        if (status != HR_OK)
            return add_context(nullptr, path, status, err);
        if (param.type == HR_PARAM_STRUCT) {
            if (param.name)
                HR_PASS(params_check_names(param.members, node, path, err));
            HR_PASS(
                params_fill_known(a, param.members, node, (char *)self + param.offset, path, err));
            continue;
        }
        status = read_value(a, &param, node, (char *)self + param.offset, err);
        if (status != HR_OK)
            return add_context(node ? node : given, path, status, err);
    }
    return HR_OK;
}

hr_status params_fill(arena *a, hr_params params, const hr_node *given, void *self,
                      const char *owner, hr_error *err)
{
    HR_PASS(params_check_names(params, given, owner, err));
    return params_fill_known(a, params, given, self, owner, err);
}
