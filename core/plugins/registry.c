#include "plugins/registry.h"

#include "base/text.h"
#include "config/params.h"

#include <headrace/codec.h>

static const struct {
    const char *name, *plural, *required_members;
} kinds[ENTRY_KIND_COUNT] = {
    [ENTRY_PIPELINE] = {"pipeline", "pipelines", "build"},
    [ENTRY_STAGE] = {"stage", "stages", "kind, bind"},
    [ENTRY_COMMAND] = {"command", "commands", "run"},
    [ENTRY_SERVICE] = {"service", "services", "table"},
    [ENTRY_CONTAINER] =
        {"container", "containers",
         "index_suffix, probe_format, build_index, validate_index, locate_record, list_entries"},
};

/* ---- Registration ---- */

static const void *get_definition(const hr_plugin *def, entry_kind kind, size_t index)
{
    switch (kind) {
    case ENTRY_PIPELINE: return def->pipelines ? def->pipelines[index] : nullptr;
    case ENTRY_STAGE: return def->stages ? def->stages[index] : nullptr;
    case ENTRY_COMMAND: return def->commands ? def->commands[index] : nullptr;
    case ENTRY_CONTAINER: return def->containers ? def->containers[index] : nullptr;
    default: return def->services ? def->services[index] : nullptr;
    }
}

#define COPY_DEFINITION(entry, def, from)                                                          \
    (copy_sized(&(entry)->def, sizeof(entry)->def, from), (entry)->name = (entry)->def.name,       \
     (entry)->help = (entry)->def.help, (entry)->params = (entry)->def.params,                     \
     (entry)->self_size = (entry)->def.self_size)

/* Returns whether `definition` has the required members of its kind. */
static bool copy_definition(registry_entry *entry, const void *definition)
{
    switch (entry->kind) {
    case ENTRY_PIPELINE: COPY_DEFINITION(entry, pipeline, definition); return entry->pipeline.build;
    case ENTRY_COMMAND: COPY_DEFINITION(entry, command, definition); return entry->command.run;
    case ENTRY_STAGE:
        COPY_DEFINITION(entry, stage, definition);
        return entry->stage.bind && entry->stage.kind >= HR_STAGE_DECODE &&
               entry->stage.kind <= HR_STAGE_BATCH;
    case ENTRY_CONTAINER: {
        hr_container *def = &entry->container;
        copy_sized(def, sizeof *def, definition);
        entry->name = def->name;
        entry->help = def->help;
        return def->index_suffix && def->probe_format && def->build_index && def->validate_index &&
               (def->locate_record || def->refers_to_files) && def->list_entries;
    }
    default:
        copy_sized(&entry->service, sizeof entry->service, definition);
        entry->name = entry->service.id;
        entry->help = entry->service.help;
        return entry->service.table;
    }
}

static hr_status check_params(hr_params params, size_t self_size, hr_error *err)
{
    static const uint8_t sizes[] = {0,
                                    sizeof(bool),
                                    sizeof(int64_t),
                                    sizeof(double),
                                    sizeof(char *),
                                    sizeof(hr_choice),
                                    sizeof(hr_ints),
                                    sizeof(hr_reals),
                                    sizeof(hr_texts),
                                    sizeof(hr_node *),
                                    0};
    for (size_t i = 0; i < params.count; i++) {
        hr_param param = params_get(params, i);
        if (param.type < HR_PARAM_BOOL || param.type > HR_PARAM_STRUCT ||
            (param.type != HR_PARAM_STRUCT && !param.name))
            return hr_fail(err, HR_ERR_PLUGIN, "parameter %zu has no name or no valid type", i);
        if (param.offset + sizes[param.type] > self_size)
            return hr_fail(err, HR_ERR_PLUGIN, "has a parameter outside its self_size");
        if (param.type == HR_PARAM_CHOICE && !param.choices)
            return hr_fail(err, HR_ERR_PLUGIN,
                           "parameter %s is an int or an hr_choice, but has no `choices`; declare "
                           "an integer as int64_t",
                           param.name);
        HR_PASS(check_params(param.members, self_size - param.offset, err));
    }
    return HR_OK;
}

static hr_status add_entries(registry *r, const plugin *p, entry_kind kind, hr_error *err)
{
    const void *definition;
    for (size_t i = 0; (definition = get_definition(&p->def, kind, i)); i++) {
        registry_entry *entry = ARENA_NEW(r->arena, registry_entry, 1);
        HR_NEED(entry, err);
        *entry = (registry_entry){.kind = kind, .plugin = p};
        if (!copy_definition(entry, definition) || !entry->name)
            return hr_fail(err, HR_ERR_PLUGIN, "%s %s lacks one of struct_size, name, %s",
                           kinds[kind].name, entry->name ? entry->name : "(unnamed)",
                           kinds[kind].required_members);
        HR_TRY(check_params(entry->params, entry->self_size, err), err, "%s %s", kinds[kind].name,
               entry->name);
        entry->qualified_name = arena_format(r->arena, "%s.%s", p->def.name, entry->name);
        HR_NEED(entry->qualified_name, err);
        LIST_PUSH(r->arena, r->entries, entry, err);
    }
    return HR_OK;
}

hr_status registry_add(registry *r, const hr_plugin *def, const char *file, plugin_origin origin,
                       hr_error *err)
{
    for (size_t i = 0; i < r->plugins.count; i++)
        if (r->plugins.items[i]->identity == def) {
            plugin *loaded = r->plugins.items[i];
            if (loaded->origin != ORIGIN_BUILTIN)
                loaded->origin = HR_MAX(loaded->origin, origin);
            return HR_OK;
        }
    if (def->abi_major != HR_ABI_MAJOR || def->abi_minor > HR_ABI_MINOR)
        return hr_fail(err, HR_ERR_PLUGIN,
                       "built for plugin ABI %d.%d, but this headrace has %d.%d", def->abi_major,
                       def->abi_minor, HR_ABI_MAJOR, HR_ABI_MINOR);
    plugin *p = ARENA_NEW(r->arena, plugin, 1);
    HR_NEED(p && (p->file = arena_strdup(r->arena, file)), err);
    p->identity = def;
    p->origin = origin;
    copy_sized(&p->def, sizeof p->def, def);
    if (!p->def.name || !p->def.version)
        return hr_fail(err, HR_ERR_PLUGIN, "the plugin lacks a name or a version");

    size_t previous_count = r->entries.count;
    for (entry_kind kind = 0; kind < ENTRY_KIND_COUNT; kind++) {
        hr_status status = add_entries(r, p, kind, err);
        if (status != HR_OK) {
            r->entries.count = previous_count;
            return status;
        }
    }
    LIST_PUSH(r->arena, r->plugins, p, err);
    return HR_OK;
}

/* ---- Name resolution ---- */

typedef struct name_match {
    const registry_entry *best;
    const registry_entry *tied; /* another entry with the same precedence, or null */
} name_match;

static int get_precedence(const registry_entry *entry, const plugin *requester)
{
    if (entry->plugin == requester)
        return ORIGIN_CONFIG + 2;
    if (requester && entry->plugin->origin == ORIGIN_BUILTIN)
        return ORIGIN_CONFIG + 1;
    return entry->plugin->origin;
}

static name_match match_name(const registry *r, const plugin *requester, entry_kind kind,
                             const char *name, bool is_qualified)
{
    name_match match = {};
    int best_precedence = -1;
    for (size_t i = 0; i < r->entries.count; i++) {
        const registry_entry *entry = r->entries.items[i];
        if (entry->kind != kind ||
            strcmp(is_qualified ? entry->qualified_name : entry->name, name) != 0)
            continue;
        int precedence = get_precedence(entry, requester);
        if (precedence == best_precedence)
            match.tied = entry;
        if (precedence > best_precedence) {
            match = (name_match){entry};
            best_precedence = precedence;
        }
    }
    return match;
}

/* Scores `name` by the lengths of its underscore-separated words: those that occur in `typed` add
 * twice their length, and the others subtract theirs. */
static int score_common_words(const char *name, const char *typed)
{
    int score = 0;
    for (const char *rest = name; *rest; rest += *rest == '_') {
        char word[64];
        int length = (int)strcspn(rest, "_");
        snprintf(word, sizeof word, "%.*s", length, rest);
        score += length > 2 && strcasestr(typed, word) ? 2 * length : -length;
        rest += length;
    }
    return score;
}

static hr_status fail_unknown_name(const registry *r, entry_kind kind, const char *name,
                                   hr_error *err)
{
    suggestion near = {.typed = name};
    const char *similar = nullptr;
    int best_score = 0;
    for (size_t i = 0; i < r->entries.count; i++) {
        const registry_entry *entry = r->entries.items[i];
        if (entry->kind != kind)
            continue;
        const char *candidate = strchr(name, '.') ? entry->qualified_name : entry->name;
        suggestion_add_candidate(&near, candidate);
        int score = score_common_words(entry->name, name);
        if (score > best_score) {
            similar = candidate;
            best_score = score;
        }
    }
    hr_error_set(err, "unknown %s \"%s\"", kinds[kind].name, name);
    if (near.nearest || kind != ENTRY_STAGE)
        suggestion_append(&near, err);
    else if (similar)
        hr_error_append(err, "; did you mean \"%s\"? `headrace list` shows all stages", similar);
    else
        hr_error_append(err, "; `headrace list` shows all stages");
    for (size_t i = 0; i < r->broken.count; i++)
        hr_error_append(err, " (it may be in plugin %s: %s)", r->broken.items[i].file,
                        r->broken.items[i].error);
    return HR_ERR_CONFIG;
}

static hr_status fail_ambiguous_name(const char *name, name_match match, hr_error *err)
{
    hr_error_set(err, "%s \"%s\" is defined twice, by %s and by %s; ", kinds[match.best->kind].name,
                 name, match.best->plugin->file, match.tied->plugin->file);
    if (strcmp(match.best->qualified_name, match.tied->qualified_name) == 0)
        hr_error_append(err, "remove one of the definitions");
    else
        hr_error_append(err, "write \"%s\" or \"%s\"", match.best->qualified_name,
                        match.tied->qualified_name);
    return HR_ERR_PLUGIN;
}

hr_status registry_resolve(const registry *r, const plugin *requester, entry_kind kind,
                           const char *name, const registry_entry **found, hr_error *err)
{
    name_match match = match_name(r, requester, kind, name, false);
    if (!match.best) /* second, since an unqualified name may contain a dot too */
        match = match_name(r, requester, kind, name, true);
    *found = match.tied ? nullptr : match.best;
    if (match.tied)
        return fail_ambiguous_name(name, match, err);
    return match.best ? HR_OK : fail_unknown_name(r, kind, name, err);
}

hr_status registry_find(const registry *r, entry_kind kind, const char *name,
                        const registry_entry **found, hr_error *err)
{
    return registry_resolve(r, nullptr, kind, name, found, err);
}

hr_status registry_get_service(const registry *r, const plugin *requester, const char *id,
                               const void **table, hr_error *err)
{
    /* A built-in stage looks up a codec on behalf of the config that names it. */
    if (requester && requester->origin == ORIGIN_BUILTIN &&
        strncmp(id, HR_CODEC_PREFIX, strlen(HR_CODEC_PREFIX)) == 0)
        requester = nullptr;
    const registry_entry *entry;
    HR_PASS(registry_resolve(r, requester, ENTRY_SERVICE, id, &entry, err));
    *table = entry->service.table;
    return HR_OK;
}

static bool is_overridden(const registry *r, const registry_entry *entry)
{
    name_match match = match_name(r, nullptr, entry->kind, entry->name, false);
    return match.best && match.best->plugin->origin > entry->plugin->origin;
}

const registry_entry *registry_get_entry(const registry *r, entry_kind kind, const char *prefix,
                                         size_t index)
{
    for (int origin = ORIGIN_CONFIG; origin >= ORIGIN_BUILTIN; origin--)
        for (size_t i = 0; i < r->entries.count; i++) {
            const registry_entry *entry = r->entries.items[i];
            if (entry->kind == kind && entry->plugin->origin == origin &&
                strncmp(entry->name, prefix, strlen(prefix)) == 0 && !is_overridden(r, entry) &&
                index-- == 0)
                return entry;
        }
    return nullptr;
}

const char *registry_get_config_name(const registry *r, const registry_entry *entry)
{
    name_match match = match_name(r, nullptr, entry->kind, entry->name, false);
    return match.best == entry && !match.tied ? entry->name : entry->qualified_name;
}

hr_status registry_instantiate(const registry_entry *entry, arena *a, const hr_node *params,
                               void **self, hr_error *err)
{
    const char *owner = arena_format(a, "%s %s", kinds[entry->kind].name, entry->name);
    *self = arena_alloc_zeroed(a, 1, entry->self_size);
    HR_NEED(owner && *self, err);
    return params_fill(a, entry->params, params, *self, owner, err);
}

/* ---- JSON ---- */

static json_t *describe_entries(const registry *r, entry_kind kind)
{
    static const char *const stage_kinds[] = {"",       "decode",  "extract",
                                              "filter", "augment", "batch"};
    json_t *list = json_array();
    for (size_t i = 0; i < r->entries.count; i++) {
        const registry_entry *entry = r->entries.items[i];
        if (entry->kind != kind)
            continue;
        json_t *json = json_pack(
            "{so,so,so,so}", "name", json_text(registry_get_config_name(r, entry)), "help",
            json_text(entry->help ? entry->help : ""), "plugin", json_text(entry->plugin->def.name),
            "params", params_describe_declarations(entry->params));
        if (kind == ENTRY_STAGE)
            json = json_with(json, "kind", json_string(stage_kinds[entry->stage.kind]));
        if (kind == ENTRY_COMMAND)
            json = json_with(json, "takes_pipeline", json_boolean(entry->command.takes_pipeline));
        list = json_append(list, json);
    }
    return list;
}

json_t *registry_describe(const registry *r)
{
    json_t *plugins = json_array(), *broken = json_array();
    for (size_t i = 0; i < r->plugins.count; i++) {
        const plugin *p = r->plugins.items[i];
        json_t *json = json_pack("{so,so,so}", "name", json_text(p->def.name), "version",
                                 json_text(p->def.version), "file", json_text(p->file));
        if (p->def.details)
            json = json_with(json, "details", json_text(p->def.details()));
        plugins = json_append(plugins, json);
    }
    for (size_t i = 0; i < r->broken.count; i++)
        broken =
            json_append(broken, json_pack("{so,so}", "file", json_text(r->broken.items[i].file),
                                          "error", json_text(r->broken.items[i].error)));
    json_t *json = json_pack("{ss,so,so,so}", "version", hr_version(), "abi",
                             json_sprintf("%d.%d", HR_ABI_MAJOR, HR_ABI_MINOR), "plugins", plugins,
                             "broken", broken);
    for (entry_kind kind = 0; kind < ENTRY_KIND_COUNT; kind++)
        json = json_with(json, kinds[kind].plural, describe_entries(r, kind));
    return json;
}
