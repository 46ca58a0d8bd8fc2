/* A config made ready for use: what every entry point of the library starts from. */
#pragma once

#include "base/progress.h"
#include "config/settings.h"
#include "dataset/options.h"
#include "plugins/registry.h"

typedef struct context {
    arena arena; /* for all that lasts as long as the context */
    hr_config *config;
    settings settings;
    registry registry;
    storage storage;
    read_options reading;
    progress_reporter reporter;
    bool allows_mixed_splits; /* in one pattern: for tools, which neither train nor evaluate */
    bool publishes;           /* what it counts */
} context;

/* Returns `reading` with the container that the source's `format` names. */
hr_status context_get_read_options(const context *c, const source_settings *source,
                                   read_options *options, hr_error *err);
