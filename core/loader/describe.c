#include "loader/describe.h"

#include "base/text.h"
#include "loader/sources.h"

static json_t *describe_field(const hr_field *field)
{
    json_t *shape = json_array(), *tags = json_object();
    for (int32_t axis = 0; axis < field->shape.rank; axis++)
        shape = json_append(shape, json_integer(field->shape.dims[axis]));
    for (size_t i = 0; i < field->tag_count; i++)
        tags = json_with(tags, field->tags[i].key, json_text(field->tags[i].value));
    return json_pack("{so,ss,so,so}", "name", json_text(field->name), "dtype",
                     hr_dtype_name(field->dtype), "shape", shape, "tags", tags);
}

static json_t *describe_buckets(const source *s)
{
    json_t *list = json_array();
    for (size_t i = 0; i < s->selection.bucket_count; i++) {
        const bucket *b = &s->selection.buckets[i];
        json_t *json = b->height > 0 ? json_pack("{s[II]}", "size", (json_int_t)b->height,
                                                 (json_int_t)b->width)
                                     : json_pack("{sI}", "boundary", (json_int_t)b->boundary);
        json = json_with(json, "samples", json_integer(b->length));
        list = json_append(list, json_with(json, "batch_size", json_integer(b->batch_size)));
    }
    return list;
}

static json_t *describe_source(const source *s)
{
    const registry_entry *pipeline = s->recipe.pipeline;
    json_t *outputs = json_array();
    for (size_t i = 0; i < s->graph.outputs.count; i++)
        outputs = json_append(outputs, describe_field(&s->graph.outputs.items[i].field));
    json_t *json = source_describe_work(s, s->recipe.stages.count);
    json = json_with(
        json, "pipeline",
        json_text(pipeline ? registry_get_config_name(&s->context->registry, pipeline) : nullptr));
    json = json_with(json, "params",
                     pipeline ? params_describe_values(pipeline->params, s->recipe.self)
                              : json_object());
    json = json_with(json, "weight", json_real(s->settings->weight));
    json = json_with(json, "outputs", outputs);
    if (s->settings->buckets)
        json = json_with(json, "buckets", describe_buckets(s));
    if (s->selection.aliases)
        json = json_with(json, "weights_checksum", json_integer(s->selection.weight_checksum));
    return json_with(json, "samples",
                     s->dataset.is_complete ? json_integer(source_get_epoch_length(s))
                                            : json_null());
}

json_t *sources_describe(const sources *all)
{
    const settings *s = &all->context.settings;
    json_t *list = json_array();
    for (size_t i = 0; i < all->count; i++)
        list = json_append(list, describe_source(&all->items[i]));
    return json_pack(
        "{ss,sI,sI,sI,sI,sI,sb,sb,ss,so}", "mode", s->mode == MODE_TRAIN ? "train" : "eval",
        "batch_size", (json_int_t)all->batch_size, "rank", (json_int_t)s->rank, "world_size",
        (json_int_t)s->world_size, "threads", (json_int_t)s->threads, "seed", (json_int_t)s->seed,
        "repeat", s->repeat, "drop_last", s->drop_last, "mix_unit",
        s->mix_unit == MIX_UNIT_SAMPLE ? "sample" : "batch", "sources", list);
}

hr_status sources_get_metadata(sources *all, const char *key, char **json, hr_error *err)
{
    json_auto_t *lists = json_array();
    for (size_t i = 0; i < all->count; i++) {
        hr_recipe *api = &all->items[i].recipe.api;
        hr_texts values;
        HR_PASS(api->get_metadata(api, key, &values, err));
        json_t *list = json_array();
        for (size_t k = 0; k < values.count; k++)
            list = json_append(list, json_text(values.items[k]));
        lists = json_append(lists, list);
    }
    return json_serialize(json_incref(lists), json, err);
}

hr_status hr_describe(const hr_config *config, char **json, hr_error *err)
{
    SCOPED(sources_close) sources all = {};
    HR_PASS(sources_open(&all, config, MODE_TRAIN, err));
    return json_serialize(sources_describe(&all), json, err);
}
