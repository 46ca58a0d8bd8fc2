/* The plugin ABI: include this header, and link to nothing.
 *
 *     HR_PLUGIN(.name = "pets", .version = "1.0", .stages = HR_LIST(hr_stage, &blur, &sharpen));
 *
 * A plugin is never unloaded. Its definitions are constant, and may serve many loaders at once. */
#ifndef HEADRACE_PLUGIN_H
#define HEADRACE_PLUGIN_H

#include <headrace/command.h>
#include <headrace/container.h>
#include <headrace/numbers.h>
#include <headrace/pipeline.h>
#include <headrace/stage.h>

/* A host loads plugins of its own major version, up to its own minor version. */
#define HR_ABI_MAJOR 1
#define HR_ABI_MINOR 1

/* A table of functions for other plugins. A new layout gets a new id. */
typedef struct hr_service {
    uint32_t struct_size;
    const char *id; /* such as "vision/1" */
    const char *help;
    const void *table;
} hr_service;

/* Each list ends with NULL, and may itself be NULL. */
struct hr_plugin {
    uint32_t struct_size;
    uint16_t abi_major, abi_minor;
    const char *name, *version;
    const hr_stage *const *stages;
    const hr_pipeline *const *pipelines;
    const hr_command *const *commands;
    const hr_service *const *services;
    /* [any thread] Optional: a line for `headrace --version`, such as the libraries in use. */
    const char *(*details)(void);
    const hr_container *const *containers; /* since ABI 1.1 */
};

#ifdef __cplusplus
#define HR_ENTRY_ extern "C" __attribute__((visibility("default")))
#else
#define HR_ENTRY_ __attribute__((visibility("default")))
#define HR_LIST(type, ...) ((const type *const[]){__VA_ARGS__, NULL})
#endif

/* Defines the plugin's one exported symbol. */
#define HR_PLUGIN(...)                                                                             \
    HR_ENTRY_ const hr_plugin headrace_plugin = {.struct_size = sizeof(hr_plugin),                 \
                                                 .abi_major = HR_ABI_MAJOR,                        \
                                                 .abi_minor = HR_ABI_MINOR,                        \
                                                 __VA_ARGS__}

#endif
