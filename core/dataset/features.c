/* Declaring features. */
#include "dataset/features.h"

#include "base/text.h"
#include "config/params.h"

#include <headrace/numbers.h>

constexpr int MAX_DEFAULT_VALUES = 1 << 26;

static hr_status read_default_value(const feature *f, const hr_node *node, void *values, int64_t i,
                                    hr_error *err)
{
    hr_dtype dtype = f->def.dtype;
    const char *text = node->text ? node->text : "";
    double real;
    bool truth;
    if (dtype == HR_BYTES && node->text) {
        ((hr_bytes *)values)[i] = (hr_bytes){(const uint8_t *)text, strlen(text)};
        return HR_OK;
    }
    if (dtype == HR_INT64 && text_to_int(text, (int64_t *)values + i))
        return HR_OK;
    if (text_to_bool(text, &truth))
        text = truth ? "1" : "0";
    if (dtype == HR_BYTES || !text_to_float64(text, &real) || !hr_number_fits(dtype, real) ||
        (dtype <= HR_INT64 && real != trunc(real)))
        return hr_fail(err, HR_ERR_CONFIG, "default: \"%s\" is not of type %s", text,
                       hr_dtype_name(dtype));
    hr_number_put(dtype, values, (size_t)i, real);
    return HR_OK;
}

/* Reads nested lists in row-major order. */
static hr_status read_default_list(const feature *f, const hr_node *node, void *values,
                                   int64_t *count, hr_error *err)
{
    if (node->kind != HR_NODE_LIST)
        return ++*count > f->row_value_count ? HR_OK
                                             : read_default_value(f, node, values, *count - 1, err);
    for (size_t i = 0; i < node->count; i++)
        HR_PASS(read_default_list(f, &node->items[i], values, count, err));
    return HR_OK;
}

static hr_status read_default(feature *f, arena *a, hr_error *err)
{
    if (f->is_ragged || f->def.sequence || f->row_value_count > MAX_DEFAULT_VALUES)
        return hr_fail(err, HR_ERR_CONFIG,
                       "a default needs a fixed shape of at most %d values, and no `sequence`",
                       MAX_DEFAULT_VALUES);
    size_t width = hr_dtype_size(f->def.dtype);
    uint8_t *values = arena_alloc_zeroed(a, (size_t)f->row_value_count, width);
    HR_NEED(f->default_values = values, err);
    int64_t count = 0;
    HR_PASS(read_default_list(f, f->default_node, values, &count, err));
    if (count != f->row_value_count && count != 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "default: has %" PRId64 " values, but the shape holds %" PRId64, count,
                       f->row_value_count);
    for (; count < f->row_value_count; count++)
        memcpy(values + (size_t)count * width, values, width);
    return HR_OK;
}

static hr_status check_feature(feature *f, arena *a, hr_error *err)
{
    const hr_feature *def = &f->def;
    bool is_stored = def->dtype == HR_INT64 || def->dtype == HR_FLOAT32 || def->dtype == HR_BYTES;
    if (def->raw ? def->dtype < 0 || def->dtype >= HR_BYTES : !is_stored)
        return hr_fail(err, HR_ERR_CONFIG,
                       "records store int64, float32 and bytes; other numbers need `raw: true` if "
                       "they lie in a byte string, or else a cast stage");
    if (def->shape.rank < 0 || def->shape.rank + def->sequence >= HR_MAX_RANK)
        return hr_fail(err, HR_ERR_CONFIG, "has more than %d axes", HR_MAX_RANK - 1);
    hr_shape row = def->shape;
    f->is_ragged = row.rank > 0 && row.dims[0] == -1;
    if (f->is_ragged)
        row.dims[0] = 1;
    f->row_value_count = hr_shape_count(&row);
    if (f->row_value_count < f->is_ragged)
        return hr_fail(err, HR_ERR_CONFIG, "shape %s: only the first size may be -1",
                       hr_shape_format(&def->shape).text);
    return f->default_node ? read_default(f, a, err) : HR_OK;
}

static hr_status add_feature(feature_map *map, arena *a, const hr_feature *def,
                             const hr_node *default_node, hr_error *err)
{
    feature f = {.def = *def, .default_node = default_node};
    f.def.key = arena_strdup(a, def->key);
    f.def.name = def->name ? arena_strdup(a, def->name) : f.def.key;
    HR_NEED(f.def.key && f.def.name, err);
    HR_TRY(check_feature(&f, a, err), err, "feature %s", def->key);
    for (size_t i = 0; i < map->features.count; i++)
        if (strcmp(map->features.items[i].def.name, f.def.name) == 0) {
            map->features.items[i] = f;
            return HR_OK;
        }
    LIST_PUSH(a, map->features, f, err);
    return HR_OK;
}

hr_status features_add(feature_map *map, arena *a, const hr_feature *def, hr_error *err)
{
    static const hr_node empty = {.kind = HR_NODE_TEXT, .text = ""};
    const hr_node *default_node = def->fallback ? &empty : nullptr;
    if (def->fallback && *def->fallback)
        HR_PASS(node_parse(a, def->fallback, strlen(def->fallback), nullptr, &default_node, err));
    return add_feature(map, a, def, default_node, err);
}

typedef struct feature_config {
    const char *type;
    hr_ints shape;
    const hr_node *default_node;
    hr_feature def;
} feature_config;

static const hr_param feature_table[] = {
    HR_PARAM(feature_config, type, nullptr, "int64, float32 or bytes", .flags = HR_REQUIRED,
             .choices = HR_DTYPE_CHOICES "|float|int|string"),
    HR_PARAM(feature_config, shape, nullptr, "Its sizes; the first may be -1.", .min = -1,
             .max = INFINITY, .max_count = HR_MAX_RANK - 1),
    HR_PARAM_NAMED("default", feature_config, default_node, nullptr,
                   "The values of an absent key."),
    HR_PARAM_NAMED("key", feature_config, def.key, nullptr,
                   "In the record, if not the field's name."),
    HR_PARAM_NAMED("name", feature_config, def.name, nullptr, "Of the field, if not the key."),
    HR_PARAM_NAMED("sequence", feature_config, def.sequence, nullptr, "It is a feature list."),
    HR_PARAM_NAMED("optional", feature_config, def.optional, nullptr, "The list may be absent."),
    HR_PARAM_NAMED("raw", feature_config, def.raw, nullptr, "The values lie in a byte string."),
};

static hr_dtype parse_dtype(const char *name)
{
    for (hr_dtype dtype = 0; dtype <= HR_BYTES; dtype++)
        if (strcmp(hr_dtype_name(dtype), name) == 0)
            return dtype;
    return name[0] == 'f' ? HR_FLOAT32 : name[0] == 'i' ? HR_INT64 : HR_BYTES;
}

static hr_status add_configured_feature(feature_map *map, arena *a, const hr_node *node,
                                        hr_error *err)
{
    /* `label: int64` is short for `label: {type: int64}`. */
    hr_node type = *node, expanded = *node;
    type.key = "type";
    if (node->kind == HR_NODE_TEXT)
        expanded = (hr_node){HR_NODE_MAP, node->line, node->origin, .items = &type, .count = 1};
    feature_config config = {};
    const char *owner = arena_format(a, "feature %s", node->key);
    HR_NEED(owner, err);
    HR_PASS(params_fill(a, (hr_params)HR_PARAMS(feature_table), &expanded, &config, owner, err));

    hr_feature *def = &config.def;
    def->key = def->key ? def->key : node->key;
    def->name = def->name ? def->name : node->key;
    def->dtype = parse_dtype(config.type);
    for (; (size_t)def->shape.rank < config.shape.count; def->shape.rank++)
        def->shape.dims[def->shape.rank] = config.shape.items[def->shape.rank];
    hr_status status = add_feature(map, a, def, config.default_node, err);
    if (status != HR_OK)
        node_locate(node, err);
    return status;
}

hr_status features_add_config(feature_map *map, arena *a, const hr_node *config, hr_error *err)
{
    if (config && config->kind != HR_NODE_MAP)
        return node_fail(config, err, "features: must be a map, such as {label: {type: int64}}");
    for (size_t i = 0; config && i < config->count; i++)
        HR_PASS(add_configured_feature(map, a, &config->items[i], err));
    return HR_OK;
}

hr_field feature_get_field(const feature *f)
{
    hr_field field = {.name = f->def.name, .dtype = f->def.dtype, .shape = f->def.shape};
    if (f->def.sequence) {
        memmove(field.shape.dims + 1, field.shape.dims,
                (size_t)field.shape.rank++ * sizeof(int64_t));
        field.shape.dims[0] = -1;
    }
    return field;
}

json_t *features_describe(const feature_map *map)
{
    json_t *all = json_object();
    for (size_t i = 0; i < map->features.count; i++) {
        const feature *f = &map->features.items[i];
        bool renamed = strcmp(f->def.key, f->def.name) != 0;
        const hr_arg args[] = {
            HR_ARG("key", renamed ? f->def.key : nullptr),
            HR_ARG("type", hr_dtype_name(f->def.dtype)),
            HR_ARG("shape", ((hr_ints){f->def.shape.dims, (size_t)f->def.shape.rank})),
            HR_ARG("default", f->default_node),
            HR_ARG("sequence", f->def.sequence),
            HR_ARG("optional", f->def.optional),
            HR_ARG("raw", f->def.raw),
        };
        json_t *json = json_object();
        for (size_t k = 0; k < HR_COUNT(args); k++)
            if (args[k].type != HR_PARAM_BOOL || args[k].as.integer)
                json = json_with_arg(json, &args[k]);
        all = json_with(all, f->def.name, json);
    }
    return all;
}
