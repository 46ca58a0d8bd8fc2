/* What the pipelines of this plugin share. */
#pragma once

#include <headrace/plugin.h>

extern const hr_pipeline dino_pipeline, image_text_pipeline;
extern const hr_stage choose_caption_stage;

#define UNIT_INTERVAL .min = 0, .max = 1
#define AREA_RANGE UNIT_INTERVAL, .min_count = 2, .max_count = 2

/* How images are found, decoded, resized and delivered. */
typedef struct {
    const char *image_key;
    bool orient;
    hr_choice interpolation;
    const char *dtype, *layout;
    hr_reals mean, std;
} image_options;

constexpr int NORMALIZE_ARG_COUNT = 5; /* with HR_ARGS_END */

extern const hr_param image_option_params[7];

/* Adds the feature `image` and the stage that decodes it. `record` may be null. */
hr_status add_image_decoding(const image_options *options, const hr_record *record,
                             hr_recipe *recipe, hr_error *err);
/* Returns the `filter` of the stages that resize. */
const char *get_filter_name(const image_options *options);
/* Sets `args` to the arguments of the stage `normalize`. Returns false if it is not needed. */
bool get_normalize_args(const image_options *options, hr_arg args[static NORMALIZE_ARG_COUNT]);
