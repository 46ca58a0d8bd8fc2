/* The plugins that one config can see, and their definitions by name. */
#pragma once

#include "config/config.h"

#include <headrace/plugin.h>

#include <jansson.h>

typedef enum entry_kind : uint8_t {
    ENTRY_PIPELINE,
    ENTRY_STAGE,
    ENTRY_COMMAND,
    ENTRY_SERVICE,
    ENTRY_CONTAINER,
    ENTRY_KIND_COUNT,
} entry_kind;

/* Where a plugin comes from, in ascending order of precedence. */
typedef enum plugin_origin : uint8_t {
    ORIGIN_BUILTIN,   /* part of headrace */
    ORIGIN_INSTALLED, /* private: in the install directory, HEADRACE_PLUGIN_PATH or a package */
    ORIGIN_CONFIG,    /* the setting `plugins`, or the program */
} plugin_origin;

typedef struct plugin {
    hr_plugin def;
    const hr_plugin *identity;
    const char *file;
    plugin_origin origin;
} plugin;

/* A plugin's definition, zero-extended to this host's version of its struct. */
typedef struct registry_entry {
    entry_kind kind;
    const char *name, *help;
    const char *qualified_name; /* "plugin.name" */
    hr_params params;
    size_t self_size;
    const plugin *plugin;
    union {
        hr_pipeline pipeline;
        hr_stage stage;
        hr_command command;
        hr_service service;
        hr_container container;
    };
} registry_entry;

typedef struct broken_plugin {
    const char *file, *error;
} broken_plugin;

typedef struct registry {
    arena *arena;
    LIST(plugin *) plugins;
    LIST(const registry_entry *) entries;
    LIST(broken_plugin) broken;
    LIST(const char *) private_directories; /* that were searched for plugins */
} registry;

/* Validates a plugin and registers its definitions. Adding the same `def` again can only raise
 * the origin of a private plugin. */
[[nodiscard]] hr_status registry_add(registry *r, const hr_plugin *def, const char *file,
                                     plugin_origin origin, hr_error *err);

/* Resolves a name that a config gives, qualified or not: the highest plugin_origin wins, and a tie
 * is an error. */
[[nodiscard]] hr_status registry_find(const registry *r, entry_kind kind, const char *name,
                                      const registry_entry **found, hr_error *err);
/* Resolves a name that the plugin `requester` gives: its own definition wins, then the built-in
 * one. A null `requester` stands for the config. */
[[nodiscard]] hr_status registry_resolve(const registry *r, const plugin *requester,
                                         entry_kind kind, const char *name,
                                         const registry_entry **found, hr_error *err);
[[nodiscard]] hr_status registry_get_service(const registry *r, const plugin *requester,
                                             const char *id, const void **table, hr_error *err);
/* Enumerates the entries whose names start with `prefix`, by descending plugin_origin and then in
 * load order, except those that a higher origin overrides. Returns null past the last `index`. */
const registry_entry *registry_get_entry(const registry *r, entry_kind kind, const char *prefix,
                                         size_t index);
/* The name by which a config selects `entry`: qualified only if it has to be. */
const char *registry_get_config_name(const registry *r, const registry_entry *entry);

/* Allocates the entry's `self`, and fills its parameters from the map `params`. */
[[nodiscard]] hr_status registry_instantiate(const registry_entry *entry, arena *a,
                                             const hr_node *params, void **self, hr_error *err);

json_t *registry_describe(const registry *r);
