/* The expansion of one pipeline of a config: segments, a feature map and a list of stages. */
#pragma once

#include "dataset/features.h"
#include "dataset/peek.h"
#include "pipeline/sampling_options.h"
#include "pipeline/stage_list.h"

typedef struct recipe {
    hr_recipe api;
    context *context;
    read_options reading;
    const registry_entry *pipeline; /* nullptr if the config names none */
    void *self;
    LIST(hr_segment) segments; /* none if there are no files */
    feature_map features;
    stage_list stages;
    const bucket_options *buckets; /* set it before the stages bind */

    hr_segment *listed; /* what `files` names, once that was needed */
    size_t listed_count;
    peeker peeker;
    hr_record peeked_record;
    const plugin *building_plugin; /* of the pipeline whose `build` is running */
    bool inherits_insertion_point; /* it is an included pipeline's, and no stage follows yet */
    int depth;                     /* of included pipelines */
    hr_status status;              /* the first failure of a call that returns nothing */
    hr_error error;
} recipe;

hr_status recipe_build(recipe *r, context *c, const source_settings *source, hr_error *err);
