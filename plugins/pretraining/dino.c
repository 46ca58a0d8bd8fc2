/* The pipeline `dino`: one stage `views`, with the views of DINO, SimCLR or MAE. */
#include "pretraining.h"

constexpr int MAX_GLOBAL_COUNT = 16;
constexpr int MAX_VIEW_STAGE_COUNT = 7;

typedef struct {
    hr_choice recipe;
    int64_t global_count, global_size, local_count, local_size;
    hr_reals global_area, local_area;
    double flip, color_jitter, brightness, contrast, saturation, hue, grey;
    hr_reals global_blur, global_solarize, blur_sigma;
    double local_blur;
    int64_t blur_kernel_size;
    image_options image;
} dino;

static const char *const recipes[] = {
    nullptr,
    "{local_count: 0, global_area: [0.08, 1], brightness: 0.8, contrast: 0.8, saturation: 0.8, "
    "hue: 0.2, global_blur: 0.5, global_solarize: 0, blur_kernel_size: 23}",
    "{local_count: 0, global_count: 1, global_area: [0.2, 1], color_jitter: 0, grey: 0, "
    "global_blur: 0, global_solarize: 0}",
};

static const hr_param dino_params[] = {
    HR_PARAM(dino, recipe, "dino", "A published recipe: other defaults for what follows.",
             .choices = "dino|simclr|mae", .presets = recipes),
    HR_PARAM(dino, global_count, "2", "Number of views in `global`.", .min = 1,
             .max = MAX_GLOBAL_COUNT),
    HR_PARAM(dino, global_size, "224", "Side of a global view.", .min = 1, .max = 8192),
    HR_PARAM(dino, global_area, "[0.4, 1]", "Range of a global view's fraction of the image.",
             AREA_RANGE),
    HR_PARAM(dino, local_count, "8", "Number of views in `local`. With 0 there is no such field.",
             .min = 0, .max = 1024),
    HR_PARAM(dino, local_size, "96", "Side of a local view.", .min = 1, .max = 8192),
    HR_PARAM(dino, local_area, "[0.05, 0.4]", "Range of a local view's fraction of the image.",
             AREA_RANGE),
    HR_PARAM(dino, flip, "0.5", "Probability of mirroring a view.", UNIT_INTERVAL),
    HR_PARAM(dino, color_jitter, "0.8",
             "Probability of changing a view's colours, as torchvision's ColorJitter does.",
             UNIT_INTERVAL),
    HR_PARAM(dino, brightness, "0.4",
             "Brightness is scaled by up to this much more or less than 1.", .min = 0, .max = 99),
    HR_PARAM(dino, contrast, "0.4", "The same for contrast.", .min = 0, .max = 99),
    HR_PARAM(dino, saturation, "0.2", "The same for saturation.", .min = 0, .max = 99),
    HR_PARAM(dino, hue, "0.1", "Largest hue shift, as a fraction of 360 degrees.", .min = 0,
             .max = 0.5),
    HR_PARAM(dino, grey, "0.2", "Probability of making a view grey.", UNIT_INTERVAL),
    HR_PARAM(dino, global_blur, "[1, 0.1]",
             "Probability of blurring each global view. A shorter list repeats.", UNIT_INTERVAL,
             .min_count = 1),
    HR_PARAM(dino, global_solarize, "[0, 0.2]", "The same for solarizing.", UNIT_INTERVAL,
             .min_count = 1),
    HR_PARAM(dino, local_blur, "0.5", "Probability of blurring a local view.", UNIT_INTERVAL),
    HR_PARAM(dino, blur_sigma, "[0.1, 2]", "Range of the blur's standard deviation, in pixels.",
             .min = 1e-3, .max = 1000, .min_count = 2, .max_count = 2),
    HR_PARAM(dino, blur_kernel_size, "9", "Odd side of the blur's kernel.", .min = 1, .max = 63),
    HR_PARAM_INCLUDE(dino, image, image_option_params, nullptr),
};

typedef struct {
    const char *name;
    int64_t count, size;
    hr_reals area;
    double blur, solarize;
} view_settings;

typedef struct {
    hr_recipe *recipe;
    hr_node items[MAX_VIEW_STAGE_COUNT];
    size_t count;
} stage_nodes;

#define ARGS(...) ((const hr_arg[]){__VA_ARGS__, HR_ARGS_END})

static void append_stage(stage_nodes *stages, const char *name, const hr_arg *args)
{
    hr_recipe *recipe = stages->recipe;
    const hr_node params = recipe->create_map(recipe, args);
    stages->items[stages->count++] = recipe->create_map(recipe, ARGS(HR_ARG(name, &params)));
}

/* The stages' names are qualified, so that no other plugin's stage of that name replaces one. */
static hr_node create_view(const dino *self, view_settings view, hr_recipe *recipe)
{
    stage_nodes stages = {recipe};
    append_stage(&stages, "vision.random_resized_crop",
                 ARGS(HR_ARG("size", view.size), HR_ARG("area", view.area),
                      HR_ARG("filter", get_filter_name(&self->image))));
    if (self->flip > 0)
        append_stage(&stages, "vision.random_flip", ARGS(HR_ARG("p", self->flip)));
    if (self->color_jitter > 0)
        append_stage(&stages, "vision.color_jitter",
                     ARGS(HR_ARG("style", "torchvision"), HR_ARG("brightness", self->brightness),
                          HR_ARG("contrast", self->contrast),
                          HR_ARG("saturation", self->saturation), HR_ARG("hue", self->hue),
                          HR_ARG("p", self->color_jitter)));
    if (self->grey > 0)
        append_stage(&stages, "vision.random_grey", ARGS(HR_ARG("p", self->grey)));
    if (view.blur > 0)
        append_stage(&stages, "vision.gaussian_blur",
                     ARGS(HR_ARG("sigma", self->blur_sigma),
                          HR_ARG("kernel_size", self->blur_kernel_size), HR_ARG("p", view.blur)));
    if (view.solarize > 0)
        append_stage(&stages, "vision.random_solarize", ARGS(HR_ARG("p", view.solarize)));
    hr_arg normalize_args[NORMALIZE_ARG_COUNT];
    if (get_normalize_args(&self->image, normalize_args))
        append_stage(&stages, "vision.normalize", normalize_args);
    const hr_node list = {HR_NODE_LIST, .items = stages.items, .count = stages.count};
    return recipe->create_map(recipe, ARGS(HR_ARG("name", view.name), HR_ARG("count", view.count),
                                           HR_ARG("stages", &list)));
}

static hr_status dino_build(void *state, hr_recipe *recipe, hr_error *err)
{
    const dino *self = state;
    const hr_record *record;
    HR_PASS(hr_peek_example(recipe, &record, err));
    HR_PASS(add_image_decoding(&self->image, record, recipe, err));
    recipe->mark_insertion_point(recipe);

    hr_node views[MAX_GLOBAL_COUNT + 1];
    size_t count = 0;
    for (; count < (size_t)self->global_count; count++)
        views[count] = create_view(
            self,
            (view_settings){"global", 1, self->global_size, self->global_area,
                            self->global_blur.items[count % self->global_blur.count],
                            self->global_solarize.items[count % self->global_solarize.count]},
            recipe);
    if (self->local_count > 0)
        views[count++] = create_view(self,
                                     (view_settings){"local", self->local_count, self->local_size,
                                                     self->local_area, self->local_blur},
                                     recipe);
    const hr_node list = {HR_NODE_LIST, .items = views, .count = count};
    HR_STAGE(recipe, "views", HR_ARG("views", &list));
    return HR_OK;
}

const hr_pipeline dino_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "dino",
    .help = "Self-supervised learning: several augmented views of each image, as in DINO, SimCLR "
            "or MAE.",
    .self_size = sizeof(dino),
    .params = HR_PARAMS(dino_params),
    .build = dino_build,
};
