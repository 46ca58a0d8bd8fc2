/* What a config expands to, as JSON. */
#pragma once

#include "source/source.h"

json_t *sources_describe(const sources *all);
/* See hr_loader_get_metadata. */
hr_status sources_get_metadata(sources *all, const char *key, char **json, hr_error *err);
