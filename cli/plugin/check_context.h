/* The state of one check of `plugin check`, in the process that has loaded the plugin. */
#pragma once

#include "../catalog.h"

#include <headrace/plugin.h>

typedef struct check_context {
    const char *file;
    const hr_plugin *plugin;
    json_t *catalog;     /* includes `plugin` */
    hr_config *config;   /* includes `plugin` */
    const char *records; /* the path for synthetic records */
    int64_t timeout;     /* in seconds */

    uint64_t digest; /* of all delivered batches */
    int64_t rows;
    hr_error rejection; /* why the plugin rejected synthetic input, if it did */
} check_context;
