#include "pipeline/setup.h"

#include "base/system.h"
#include "base/text.h"
#include "dataset/url_patterns.h"
#include "pipeline/duplicate.h"
#include "pipeline/limits.h"
#include "pipeline/ranged_input.h"
#include "pipeline/views.h"
#include "plugins/load.h"
#include "shard_sets/plugin.h"
#include "tfrecord/container.h"

constexpr int MIN_IO_THREADS = 64;
constexpr int IO_THREADS_PER_WORKER = 4;
constexpr int CONNECTIONS_PER_IO_THREAD = 8;

static const hr_plugin core_plugin = {
    .struct_size = sizeof(hr_plugin),
    .abi_major = HR_ABI_MAJOR,
    .abi_minor = HR_ABI_MINOR,
    .name = "core",
    .version = HR_VERSION,
    .stages = HR_LIST(hr_stage, &duplicate_stage, &views_stage),
    .services = HR_LIST(hr_service, &ranged_input_service),
};

static const hr_plugin *const linked_plugins[] = {&core_plugin, &tfrecord_plugin,
                                                  &shard_sets_plugin};

static hr_status open_local_cache(context *c, hr_error *err)
{
    local_cache_settings given = c->settings.local_cache;
    if (!given.directory && given.max_bytes == HR_UNSET)
        return HR_OK;
    if (!given.directory || !*given.directory || is_url(given.directory) ||
        given.max_bytes == HR_UNSET)
        return hr_fail(err, HR_ERR_CONFIG,
                       "local_cache: needs a local `directory` and `max_bytes`");
    remote *r = &c->storage.remote;
    HR_PASS(registry_load_service(&c->registry, nullptr, HR_LOCAL_CACHE_SERVICE,
                                  (const void **)&r->cache_service, err));
    HR_TRY(r->cache_service->open(given.directory, given.max_bytes, &r->cache, err), err,
           "local_cache");
    return HR_OK;
}

static hr_status open_storage(context *c, hr_error *err)
{
    settings *s = &c->settings;
    int64_t readers =
        HR_MAX(IO_THREADS_PER_WORKER * s->threads, s->connections / CONNECTIONS_PER_IO_THREAD);
    c->storage =
        (storage){.remote = {&c->registry,
                             &c->reporter,
                             {sizeof(hr_storage_options), s->connections, s->remote_timeout},
                             .lock = PTHREAD_MUTEX_INITIALIZER},
                  .cpu_thread_count = s->threads,
                  .max_thread_count =
                      clamp(system_get_descriptor_limit() / 4, 1, HR_MAX(MIN_IO_THREADS, readers))};
    if (s->published) {
        url_secret secret;
        HR_PASS(url_take_secret(&c->arena, &s->published, &secret, err));
        HR_PASS(url_keep_secret(&c->storage.remote.secrets, &c->arena, &s->published, secret, err));
    }
    c->reading = (read_options){&c->storage, {s->index, s->published}, s->max_record_size};
    return pool_open(0, &c->storage.io_pool, err);
}

static hr_status prepare_patterns(context *c, hr_error *err)
{
    const settings *s = &c->settings;
    HR_PASS(registry_get_service(&c->registry, nullptr, HR_SHARD_SETS_SERVICE,
                                 (const void **)&c->reading.shard_sets, err));
    for (source_settings *from = s->sources; from < s->sources + s->source_count; from++) {
        HR_PASS(split_joined_patterns(&c->arena, node_get(from->node, "files"), &from->files, err));
        HR_PASS(extract_url_secrets(&c->reading, &c->arena, &from->files, err));
    }
    return HR_OK;
}

/* An unknown pipeline is reported later, by the entry points that need it. */
static hr_status check_setting_names(const context *c, const source_settings *source, hr_error *err)
{
    const registry_entry *pipeline = nullptr;
    bool is_known = source->pipeline && registry_find(&c->registry, ENTRY_PIPELINE,
                                                      source->pipeline, &pipeline, err) == HR_OK;
    return settings_check_names(&c->settings, source, is_known ? pipeline->params : (hr_params){},
                                err);
}

static hr_status list_containers(context *c, hr_error *err)
{
    const registry_entry *default_entry, *entry;
    container_list *containers = &c->reading.containers;
    HR_PASS(registry_find(&c->registry, ENTRY_CONTAINER, tfrecord_plugin.containers[0]->name,
                          &default_entry, err));
    LIST_PUSH(&c->arena, *containers, &default_entry->container, err);
    for (size_t i = 0; (entry = registry_get_entry(&c->registry, ENTRY_CONTAINER, "", i)); i++)
        if (entry != default_entry)
            LIST_PUSH(&c->arena, *containers, &entry->container, err);
    return HR_OK;
}

hr_status context_open(context *c, const hr_config *config, hr_error *err)
{
    HR_NEED(c->config = hr_config_copy(config), err);
    c->reporter.hooks = config->hooks;
    c->reporter.last_poll = get_time_ns();
    HR_PASS(settings_read(&c->arena, c->config->root, config->framework_group, &c->settings, err));
    HR_PASS(open_storage(c, err));
    HR_PASS(registry_open(&c->registry, &c->arena, c->config, c->settings.plugins, err));
    for (size_t i = 0; i < HR_COUNT(linked_plugins); i++)
        HR_PASS(registry_add(&c->registry, linked_plugins[i], "(built in)", ORIGIN_BUILTIN, err));
    HR_PASS(list_containers(c, err));
    HR_PASS(prepare_patterns(c, err));
    HR_PASS(open_local_cache(c, err));
    HR_PASS(check_setting_names(c, &c->settings.top, err));
    for (size_t i = 0; c->settings.mix && i < c->settings.source_count; i++)
        HR_PASS(check_setting_names(c, &c->settings.sources[i], err));
    return limits_check(c, err);
}

void context_close(context *c)
{
    storage_close(&c->storage);
    hr_config_free(c->config);
    arena_free(&c->arena);
}

hr_status hr_list(const hr_config *config, char **json, hr_error *err)
{
    SCOPED(context_close) context c = {};
    HR_PASS(context_open(&c, config, err));
    return json_serialize(json_with(registry_describe(&c.registry), "settings",
                                    params_describe_declarations(settings_params)),
                          json, err);
}
