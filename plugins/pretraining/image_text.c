/* The pipeline `image_text`: an image and its caption, for CLIP and for diffusion models. */
#include "pretraining.h"

#include <headrace/record_keys.h>

enum : hr_choice { CROP_RANDOM_RESIZED, CROP_RANDOM, CROP_CENTER };

typedef struct {
    hr_choice recipe;
    hr_ints size;
    bool use_buckets;
    hr_choice crop;
    hr_reals area;
    double flip;
    const char *caption_key, *default_caption;
    double caption_dropout;
    image_options image;
} image_text;

static const char *const recipes[] = {
    "{mean: [0.48145466, 0.4578275, 0.40821073], std: [0.26862954, 0.26130258, 0.27577711]}",
    "{size: 512, crop: random, interpolation: bilinear, mean: 0.5, std: 0.5}",
};

static const hr_param image_text_params[] = {
    HR_PARAM(image_text, recipe, "clip", "A kind of model: other defaults for what follows.",
             .choices = "clip|diffusion", .presets = recipes),
    HR_PARAM(image_text, size, "224", "Side, or [height, width], of the images.", .min = 1,
             .max = 8192, .min_count = 1, .max_count = 2),
    HR_PARAM(image_text, use_buckets, "false",
             "Give each batch the size of its aspect bucket instead. It needs the setting "
             "`buckets`."),
    HR_PARAM(image_text, crop, "random_resized",
             "Training crop: a random region of `area`, resized; or a random or central part of "
             "the image, resized to cover `size`. Evaluation takes the centre.",
             .choices = "random_resized|random|center"),
    HR_PARAM(image_text, area, "[0.9, 1]", "Range of that region's fraction of the image.",
             AREA_RANGE),
    HR_PARAM(image_text, flip, "0", "Probability of mirroring a training image.", UNIT_INTERVAL),
    HR_PARAM(image_text, caption_key, nullptr,
             "Key of the caption, or of a list of captions. By default it is detected."),
    HR_PARAM(image_text, default_caption, nullptr,
             "Caption of a record that has none. Without it, such a record is bad."),
    HR_PARAM(image_text, caption_dropout, "0", "Probability that a training caption is empty.",
             UNIT_INTERVAL),
    HR_PARAM_INCLUDE(image_text, image, image_option_params, nullptr),
};

static void add_geometry(const image_text *self, hr_recipe *recipe)
{
    const hr_choice crop = recipe->training ? self->crop : CROP_CENTER;
    const hr_ints size = self->use_buckets ? (hr_ints){} : self->size;
    const char *filter = get_filter_name(&self->image);
    if (crop == CROP_RANDOM_RESIZED)
        HR_STAGE(recipe, "random_resized_crop", HR_ARG("size", size), HR_ARG("area", self->area),
                 HR_ARG("filter", filter));
    else /* `shorter` rounds as torchvision's Resize does */
        HR_STAGE(recipe, "resize", HR_ARG("size", size),
                 HR_ARG("fit", size.count == 1 ? "shorter" : "cover"), HR_ARG("filter", filter));
    if (crop == CROP_RANDOM)
        HR_STAGE(recipe, "random_crop", HR_ARG("size", size));
    if (crop == CROP_CENTER)
        HR_STAGE(recipe, "center_crop", HR_ARG("size", size), HR_ARG("rounding", "even"));
    if (recipe->training && self->flip > 0)
        HR_STAGE(recipe, "random_flip", HR_ARG("p", self->flip));
}

static hr_status image_text_build(void *state, hr_recipe *recipe, hr_error *err)
{
    image_text *self = state;
    const hr_record *record;
    HR_PASS(hr_peek_example(recipe, &record, err));
    HR_PASS(add_image_decoding(&self->image, record, recipe, err));
    HR_PASS(hr_resolve_key(record, "caption_key",
                           HR_TEXTS("caption", "txt", "text", "captions", "json/caption",
                                    "json/text", "json/captions", "image/caption", "prompt"),
                           &self->caption_key, err));
    HR_FEATURE(recipe, self->caption_key, HR_BYTES, HR_DIMS(-1), .name = "caption");
    HR_STAGE(recipe, "choose_caption", HR_ARG("default", self->default_caption),
             HR_ARG("random", recipe->training),
             HR_ARG("dropout", recipe->training ? self->caption_dropout : 0));
    add_geometry(self, recipe);
    recipe->mark_insertion_point(recipe);
    hr_arg normalize_args[NORMALIZE_ARG_COUNT];
    if (get_normalize_args(&self->image, normalize_args))
        recipe->stage(recipe, "normalize", normalize_args);
    return HR_OK;
}

const hr_pipeline image_text_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "image_text",
    .help = "Images with captions, for CLIP and for diffusion models.",
    .self_size = sizeof(image_text),
    .params = HR_PARAMS(image_text_params),
    .build = image_text_build,
};
