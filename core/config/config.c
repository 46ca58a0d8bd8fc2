/* The client's handle on a config: a tree that is built up from files and single settings. */
#include "config/config.h"

#include <stdlib.h>

const char *hr_version(void)
{
    return HR_VERSION;
}

hr_config *hr_config_new(void)
{
    return calloc(1, sizeof(hr_config));
}

void hr_config_free(hr_config *config)
{
    if (config)
        arena_free(&config->arena);
    free(config);
}

static hr_status copy_into(hr_config *copy, const hr_config *config, hr_error *err)
{
    copy->hooks = config->hooks;
    copy->framework_group = config->framework_group;
    for (size_t i = 0; i < config->plugins.count; i++)
        HR_PASS(hr_config_add_plugin(copy, config->plugins.items[i], err));
    for (size_t i = 0; i < config->plugin_directories.count; i++)
        HR_PASS(hr_config_add_plugin_folder(copy, config->plugin_directories.items[i], err));
    for (size_t i = 0; i < config->memory_files.count; i++) {
        const memory_file *added = &config->memory_files.items[i];
        HR_PASS(hr_config_add_memory_file(copy, added->name, added->content, err));
    }
    if (config->origin)
        HR_PASS(hr_config_set_origin(copy, config->origin, err));
    if (!config->root)
        return HR_OK;
    hr_node *root = ARENA_NEW(&copy->arena, hr_node, 1);
    HR_NEED(copy->root = root, err);
    return node_copy(&copy->arena, config->root, root, err);
}

hr_config *hr_config_copy(const hr_config *config)
{
    hr_error err;
    hr_config *copy = hr_config_new();
    if (copy && copy_into(copy, config, &err) == HR_OK)
        return copy;
    hr_config_free(copy);
    return nullptr;
}

constexpr size_t MAX_KEY_DEPTH = 32;

/* Wraps a value in one map for each part of a dotted key, from the inside out, and merges it in. */
static hr_status merge_value(hr_config *config, const char *key, const hr_node *value,
                             hr_error *err)
{
    arena *a = &config->arena;
    for (size_t end = key ? strlen(key) : 0, depth = 0; end > 0; depth++) {
        const char *dot = depth < MAX_KEY_DEPTH ? memrchr(key, '.', end) : nullptr;
        size_t start = dot ? (size_t)(dot - key) + 1 : 0;
        hr_node *nodes = ARENA_NEW(a, hr_node, 2);
        HR_NEED(nodes, err);
        nodes[0] = (hr_node){.kind = HR_NODE_MAP, .items = &nodes[1], .count = 1};
        nodes[1] = *value;
        HR_NEED(nodes[1].key = arena_strndup(a, key + start, end - start), err);
        value = nodes;
        end = dot ? start - 1 : 0;
    }
    if (value->kind == HR_NODE_NULL)
        return HR_OK;
    if (value->kind != HR_NODE_MAP)
        return hr_fail(err, HR_ERR_CONFIG, "expected settings, such as \"mode: train\"");
    const hr_node *merged;
    HR_PASS(node_merge(a, config->root, value, &merged, err));
    config->root = merged;
    return HR_OK;
}

hr_status hr_config_load(hr_config *config, const char *path, hr_error *err)
{
    if (strstr(path, "://")) /* the message omits the URL, which may hold a secret */
        return hr_fail(err, HR_ERR_CONFIG,
                       "a config is a local file; a URL of records goes in `files`");
    const hr_node *root;
    HR_PASS(node_load(&config->arena, path, &root, err));
    return merge_value(config, nullptr, root, err);
}

hr_status hr_config_set(hr_config *config, const char *key, const char *yaml, hr_error *err)
{
    const hr_node *value;
    HR_TRY(node_parse(&config->arena, yaml, strlen(yaml), config->origin, &value, err), err, "%s",
           key ? key : "config");
    return merge_value(config, key, value, err);
}

hr_status hr_config_set_text(hr_config *config, const char *key, const char *const *texts,
                             size_t count, hr_error *err)
{
    hr_node *items = ARENA_NEW(&config->arena, hr_node, count);
    HR_NEED(items, err);
    for (size_t i = 0; i < count; i++) {
        items[i] = (hr_node){HR_NODE_TEXT, .origin = config->origin};
        HR_NEED(items[i].text = arena_strdup(&config->arena, texts[i]), err);
    }
    hr_node list = {.kind = HR_NODE_LIST, .items = items, .count = count};
    return merge_value(config, key, count == 1 ? items : &list, err);
}

hr_status hr_config_set_origin(hr_config *config, const char *path, hr_error *err)
{
    HR_NEED(config->origin = arena_strdup(&config->arena, path), err);
    return HR_OK;
}

static const hr_node *find_setting(const hr_config *config, const char *key)
{
    const hr_node *node = config->root;
    for (const char *rest = key; node && *rest; rest += *rest == '.') {
        char part[256];
        size_t length = strcspn(rest, ".");
        snprintf(part, sizeof part, "%.*s", (int)length, rest);
        node = node_get(node, part);
        rest += length;
    }
    return node;
}

bool hr_config_has(const hr_config *config, const char *key)
{
    return find_setting(config, key) != nullptr;
}

hr_status hr_config_append(hr_config *config, const char *key, const char *yaml, hr_error *err)
{
    const hr_node *parts[2] = {find_setting(config, key)};
    HR_TRY(node_parse(&config->arena, yaml, strlen(yaml), config->origin, &parts[1], err), err,
           "%s", key);
    LIST(hr_node) items = {};
    for (size_t i = 0; i < HR_COUNT(parts); i++) {
        if (!parts[i] || parts[i]->kind == HR_NODE_NULL)
            continue;
        bool is_list = parts[i]->kind == HR_NODE_LIST;
        for (size_t k = 0; k < (is_list ? parts[i]->count : 1); k++)
            LIST_PUSH(&config->arena, items, is_list ? parts[i]->items[k] : *parts[i], err);
    }
    hr_node list = {.kind = HR_NODE_LIST, .items = items.items, .count = items.count};
    return merge_value(config, key, &list, err);
}

hr_status hr_config_set_process_group(hr_config *config, int64_t rank, int64_t world_size,
                                      hr_error *err)
{
    if (rank < 0 || rank >= world_size || world_size > MAX_WORLD_SIZE)
        return hr_fail(err, HR_ERR_USAGE,
                       "rank=%" PRId64 " and world_size=%" PRId64 " are not a valid process group",
                       rank, world_size);
    config->framework_group = (process_group){rank, world_size};
    return HR_OK;
}

void hr_config_set_hooks(hr_config *config, const hr_hooks *hooks)
{
    copy_sized(&config->hooks, sizeof config->hooks, hooks);
}

hr_status hr_config_add_plugin(hr_config *config, const hr_plugin *plugin, hr_error *err)
{
    LIST_PUSH(&config->arena, config->plugins, plugin, err);
    return HR_OK;
}

hr_status hr_config_add_plugin_folder(hr_config *config, const char *path, hr_error *err)
{
    HR_NEED(path = arena_strdup(&config->arena, path), err);
    LIST_PUSH(&config->arena, config->plugin_directories, path, err);
    return HR_OK;
}

hr_status hr_config_add_memory_file(hr_config *config, const char *name, hr_bytes content,
                                    hr_error *err)
{
    HR_NEED(name = arena_strdup(&config->arena, name), err);
    LIST_PUSH(&config->arena, config->memory_files, ((memory_file){name, content}), err);
    return HR_OK;
}
