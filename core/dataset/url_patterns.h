/* Prepares the URLs in the setting `files`, before any message can contain them. */
#pragma once

#include "dataset/options.h"

/* Splits the patterns that "::" joins, as in WebDataset's shard lists. `node`, which may be null,
 * is the setting that they came from. */
hr_status split_joined_patterns(arena *a, const hr_node *node, hr_texts *patterns, hr_error *err);

/* Replaces each URL that stands for a list by those names, and moves its password and query to the
 * storage's secrets. */
hr_status extract_url_secrets(const read_options *options, arena *a, hr_texts *patterns,
                              hr_error *err);
