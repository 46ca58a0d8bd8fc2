#pragma once

#include "base/launcher.h"
#include "config/node.h"

#include <headrace.h>

typedef struct memory_file {
    const char *name;
    hr_bytes content; /* the program's own memory */
} memory_file;

struct hr_config {
    arena arena;
    const hr_node *root; /* a map, or null */
    const char *origin;  /* the file that later values are attributed to, or null */
    hr_hooks hooks;
    process_group framework_group;
    LIST(const hr_plugin *) plugins;
    LIST(const char *) plugin_directories;
    LIST(memory_file) memory_files;
};

/* For SCOPED. */
static inline void config_release(hr_config **config)
{
    hr_config_free(*config);
}

/* Copies a struct that starts with `struct_size`, which may be of another ABI version. Members that
 * `from` lacks are zeroed. */
static inline void copy_sized(void *to, size_t size, const void *from)
{
    size_t source_size = from ? *(const uint32_t *)from : 0;
    memset(to, 0, size);
    if (from)
        memcpy(to, from, HR_MIN(size, source_size));
}
