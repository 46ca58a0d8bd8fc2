/* Feature maps: which keys to parse from a record, and into what. */
#pragma once

#include "config/node.h"

#include <headrace/pipeline.h>
#include <headrace/stage.h>

#include <jansson.h>

typedef struct feature {
    hr_feature def;              /* with `name` always set */
    const hr_node *default_node; /* as it was given */
    const void *default_values;
    bool is_ragged;          /* its first size, after the steps, varies */
    int64_t row_value_count; /* the product of the fixed sizes */
    hr_slot slot, lengths_slot;
} feature;

typedef struct feature_map {
    LIST(feature) features;
    const char *inference_advice; /* hr_recipe.guessed */
    int64_t max_record_size;      /* also limits a padded sequence */
} feature_map;

/* A feature replaces an earlier one of the same name. */
hr_status features_add(feature_map *map, arena *a, const hr_feature *def, hr_error *err);
/* Adds a config's `features`. */
hr_status features_add_config(feature_map *map, arena *a, const hr_node *config, hr_error *err);

hr_field feature_get_field(const feature *f);
/* In the form of a config's `features`. */
json_t *features_describe(const feature_map *map);
