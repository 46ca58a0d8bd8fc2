#include "source/work_hash.h"

#include "base/hash.h"
#include "pipeline/views.h"
#include "plugins/build_hash.h"

static bool is_stage_needed(const work_description *work, size_t index)
{
    return !work->is_needed || work->is_needed[index];
}

/* Hashes the code that the work may run: the stages' plugins, and those with services, such as
 * codecs. In a published name, a built-in plugin counts only by its version, since the machines
 * that share the name may have different builds of one release. */
static uint64_t hash_plugin_builds(const source *s, const work_description *work, uint64_t hash)
{
    const context *c = s->context;
    bool may_be_published = s->dataset.is_remote || c->reading.cache.published_url;
    for (size_t i = 0; i < c->registry.plugins.count; i++) {
        const plugin *p = c->registry.plugins.items[i];
        bool is_used = false;
        for (size_t k = 0; k < work->stage_count; k++)
            is_used |= is_stage_needed(work, k) && s->graph.stages.items[k].entry->plugin == p;
        if (may_be_published ? is_used && p->origin != ORIGIN_BUILTIN : is_used || p->def.services)
            hash = hash_number(hash, compute_build_hash(p->identity));
    }
    return hash;
}

hr_status hash_work(const source *s, const work_description *work, work_hash *hash, hr_error *err)
{
    json_t *json = source_describe_work(s, work->stage_count);
    for (size_t i = work->stage_count; i-- > 0;)
        if (!is_stage_needed(work, i))
            json_array_remove(json_object_get(json, "stages"), i);
    char *text = json_dumps(json, 0);
    json_decref(json);
    HR_NEED(text, err);
    uint64_t value = hash_text(work->is_training, text);
    free(text);
    hash->is_cacheable = true;
    for (size_t i = 0; i < work->stage_count; i++) {
        const bound_stage *stage = &s->graph.stages.items[i];
        if (!is_stage_needed(work, i))
            continue;
        value = hash_text(value, stage->entry->plugin->def.version);
        if (stage->file_hash)
            value = hash_number(value, stage->file_hash);
        if (i < work->rng_stage_count &&
            (stage->is_random || stage->entry->stage.kind >= HR_STAGE_FILTER))
            value = hash_number(value, stage->key);
        hash->is_cacheable &=
            !stage->entry->stage.user && stage->entry->stage.bind != views_stage.bind;
    }
    /* The defaults add nothing, which keeps the names of published entries. */
    if (s->recipe.features.max_record_size != DEFAULT_MAX_RECORD_SIZE)
        value = hash_number(value, (uint64_t)s->recipe.features.max_record_size);
    if (s->dataset.container != s->context->reading.containers.items[0])
        value = hash_text(value, s->dataset.container->index_suffix);
    hash->value = hash_plugin_builds(s, work, value);
    return HR_OK;
}
