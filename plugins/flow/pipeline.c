/* The pipeline `flow`: FlowNet2's loader, with the settings for FlyingChairs as its defaults. */
#include "flow.h"
#include "sampling.h"
#include "stages.h"

static constexpr int64_t DEFAULT_BATCH_SIZE = 8;

typedef struct {
    dimensions crop;
    original_layout original;
    pair_distributions distributions;
} flow;

static const hr_param flow_params[] = {
    HR_PARAM_INCLUDE(flow, crop, crop_params, nullptr),
    HR_PARAM_INCLUDE(flow, original, original_layout_params, nullptr),
    HR_PARAM_INCLUDE(flow, distributions, pair_distributions_params, nullptr),
};

/* Returns a compact record's height or width. An invalid one gives MAX_SIDE, and is reported by
 * decode_flow. */
static int64_t get_stored_side(const hr_record *record, const char *key)
{
    const hr_entry *entry = hr_record_entry(record, key);
    bool is_number = entry && entry->dtype == HR_INT64 && entry->count == 1;
    int64_t side = is_number ? *(const int64_t *)entry->values : 0;
    return side < MIN_SIDE ? MAX_SIDE : side;
}

static hr_status check_crop_fits(const flow *self, hr_recipe *recipe, hr_error *err)
{
    const hr_record *first;
    HR_PASS(hr_peek_example(recipe, &first, err));
    if (first && hr_record_entry(first, VERSION_KEY)) {
        dimensions stored = {get_stored_side(first, "height"), get_stored_side(first, "width")};
        return check_crop(self->crop, stored, HR_ERR_CONFIG, err);
    }
    if (!first ||
        check_crop(self->crop, get_original_size(&self->original), HR_ERR_CONFIG, err) == HR_OK)
        return HR_OK;
    hr_error_append(err, ", as `source_height` and `source_width` give it");
    return HR_ERR_CONFIG;
}

static hr_status flow_build(void *state, hr_recipe *recipe, hr_error *err)
{
    flow *self = state;
    HR_PASS(check_distributions(&self->distributions, err));
    HR_PASS(check_crop_fits(self, recipe, err));
    if (recipe->batch_size == 0)
        recipe->batch_size = DEFAULT_BATCH_SIZE;
    HR_FEATURE(recipe, "image_a", HR_BYTES);
    HR_FEATURE(recipe, "image_b", HR_BYTES);
    HR_FEATURE(recipe, "flow", HR_BYTES);
    HR_FEATURE(recipe, VERSION_KEY, HR_INT64, .fallback = "0");
    HR_FEATURE(recipe, "height", HR_INT64, .fallback = "0");
    HR_FEATURE(recipe, "width", HR_INT64, .fallback = "0");

    hr_arg crop = HR_ARG_GROUP(nullptr, &self->crop, crop_params);
    HR_STAGE(recipe, "decode_flow", HR_ARG_GROUP(nullptr, &self->original, original_layout_params));
    hr_arg applied = HR_ARG("preset", "none"); /* a preset would restore removed entries */
    if (recipe->training)
        HR_STAGE(recipe, "augment_flow", crop,
                 HR_ARG_GROUP(nullptr, &self->distributions, pair_distributions_params), applied);
    else
        HR_STAGE(recipe, "crop_flow", crop);
    recipe->mark_insertion_point(recipe);
    return HR_OK;
}

const hr_pipeline flow_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "flow",
    .help = "Optical flow: FlowNet2's warps, colours and noise to train, centre crops to evaluate.",
    .self_size = sizeof(flow),
    .params = HR_PARAMS(flow_params),
    .build = flow_build,
};
