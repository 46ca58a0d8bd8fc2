/* The pipeline `imagenet`: selects features by the records' keys, and adds generic stages. */
#include "imagenet.h"

#include <headrace/container.h>
#include <headrace/record_keys.h>
#include <headrace/vision.h>

enum : hr_choice { CROP_REGNET, CROP_TORCHVISION, CROP_REGNET_ORIGINAL };
enum : hr_choice { POLICY_NONE, POLICY_RAND, POLICY_TRIVIAL };

typedef struct {
    hr_choice recipe;
    hr_texts split;
    const char *image_key, *label_key;
    int64_t label_offset, num_classes;
    bool augment;
    int64_t batch_duplicates, crop_size, resize_pre_crop;
    hr_choice crop;
    double area_factor, flip;
    const char *interpolation;
    bool antialias;
    bool color_jitter;
    hr_reals brightness, contrast, hue, saturation;
    hr_choice auto_augment;
    int64_t rand_layers;
    double rand_magnitude, rand_magnitude_std;
    bool mixup;
    double mixup_alpha, cutmix_alpha, cutmix_p, mixup_p, label_smoothing;
    bool pca_jitter;
    double random_erasing;
    const char *dct, *dtype, *layout;
    bool normalize, orient;
    hr_reals mean, std;
} imagenet;

static const double imagenet_mean[] = {0.485, 0.456, 0.406}, imagenet_std[] = {0.229, 0.224, 0.225};

#define AS_TORCHVISION                                                                             \
    "crop: torchvision, antialias: true, pca_jitter: false, normalize: true, layout: CHW"
#define AS_TIMM                                                                                    \
    AS_TORCHVISION ", interpolation: bicubic, auto_augment: rand, cutmix_alpha: 1, "               \
                   "label_smoothing: 0.1, batch_duplicates: 3"

static const char *const recipes[] = {
    nullptr,
    "{" AS_TORCHVISION ", mixup: false}",
    "{" AS_TIMM ", mixup_alpha: 0.8, random_erasing: 0.25}",
    "{" AS_TIMM ", rand_magnitude: 7, resize_pre_crop: 235}",
};

#define UNIT_INTERVAL .min = 0, .max = 1
#define RANGE(low, high) .min = (low), .max = (high), .min_count = 2, .max_count = 2

static const hr_param imagenet_params[] = {
    HR_PARAM(imagenet, recipe, "regnet", "A published recipe: other defaults for what follows.",
             .choices = "regnet|basic|deit|resnet_a1", .presets = recipes),
    HR_PARAM(imagenet, num_classes, nullptr,
             "Number of classes. By default that of the data's class list, or else 1000.", .min = 1,
             .max = 1 << 24),
    HR_PARAM(imagenet, augment, "true",
             "Off gives the images as they are decoded, padded to the batch's largest."),
    HR_PARAM(
        imagenet, batch_duplicates, "1",
        "Training rows from each image, each augmented independently. A batch has `batch_size` "
        "images, so this many times as many rows.",
        .min = 1, .max = 1024),
    HR_PARAM(imagenet, crop, "regnet",
             "Which implementation the training and evaluation crops follow.",
             .choices = "regnet|torchvision|regnet_original"),
    HR_PARAM(imagenet, crop_size, "224", "Side of the images.", .min = 1, .max = 8192),
    HR_PARAM(imagenet, resize_pre_crop, "256", "Shorter side before evaluation's centre crop.",
             .min = 1, .max = 16384),
    HR_PARAM(imagenet, area_factor, "0.08",
             "Minimum fraction of an image that a training crop covers.", .min = 0, .max = 1),
    HR_PARAM(imagenet, interpolation, "bilinear", "Filter of the resizing. Bicubic is Pillow's.",
             .choices = "bilinear|bicubic|nearest"),
    HR_PARAM(imagenet, antialias, "false",
             "Resize with Pillow's bilinear filter, not TensorFlow's, and evaluate as torchvision "
             "does."),
    HR_PARAM(imagenet, flip, "0.5", "Probability of mirroring a training image.", UNIT_INTERVAL),
    HR_PARAM(imagenet, color_jitter, "false", "Change the colours by the next four ranges."),
    HR_PARAM(imagenet, brightness, "[-0.5, 0.5]", "Offset, on the scale of 0 to 1.", RANGE(-1, 1)),
    HR_PARAM(imagenet, contrast, "[0.75, 1.25]", "Factor of contrast.", RANGE(0, 100)),
    HR_PARAM(imagenet, hue, "[-0.25, 0.25]", "Hue shift, as a fraction of 360 degrees.",
             RANGE(-1, 1)),
    HR_PARAM(imagenet, saturation, "[0.75, 3.75]", "Factor of saturation.", RANGE(0, 100)),
    HR_PARAM(imagenet, auto_augment, "none", "Add timm's RandAugment, or TrivialAugmentWide.",
             .choices = "none|rand|trivial"),
    HR_PARAM(imagenet, rand_magnitude, "9", "RandAugment's strength.", .min = 0, .max = 10),
    HR_PARAM(imagenet, rand_magnitude_std, "0.5", "Standard deviation of rand_magnitude.", .min = 0,
             .max = 100),
    HR_PARAM(imagenet, rand_layers, "2", "Number of RandAugment operations.", .min = 1, .max = 16),
    HR_PARAM(imagenet, mixup, "true",
             "Mix each row with another of its batch, by mixup or CutMix."),
    HR_PARAM(imagenet, mixup_alpha, "0.2",
             "Mixup's weight is sampled from Beta(alpha, alpha); 0 is off.", .min = 0, .max = 1000),
    HR_PARAM(imagenet, cutmix_alpha, "0", "The same for CutMix.", .min = 0, .max = 1000),
    HR_PARAM(imagenet, cutmix_p, "0.5", "Probability that a batch gets CutMix, if both are on.",
             UNIT_INTERVAL),
    HR_PARAM(imagenet, mixup_p, "1", "Probability of mixing a batch at all.", UNIT_INTERVAL),
    HR_PARAM(imagenet, label_smoothing, "0",
             "Fraction of a training target that is spread over all classes.", UNIT_INTERVAL),
    HR_PARAM(imagenet, pca_jitter, "true", "Add AlexNet's lighting noise."),
    HR_PARAM(imagenet, random_erasing, "0", "Probability of filling a rectangle with noise.",
             UNIT_INTERVAL),
    HR_PARAM(
        imagenet, dtype, nullptr,
        "Type of the images: by default uint8, or float32 with any of the next three. The float "
        "types start from 0 to 1.",
        .choices = "uint8|float32|float16|bfloat16"),
    HR_PARAM(imagenet, normalize, "false",
             "In a float type, `mean` and `std` default to ImageNet's."),
    HR_PARAM(imagenet, mean, nullptr, "Value subtracted from each channel, on the scale of 0 to 1.",
             .min = 0, .max = 1, .max_count = 3),
    HR_PARAM(imagenet, std, nullptr, "Divisor of each channel, on the same scale.", .min = 1e-6,
             .max = 1, .max_count = 3),
    HR_PARAM(imagenet, layout, "HWC", "Order of an image's axes.", .choices = "HWC|CHW"),
    HR_PARAM(imagenet, dct, "accurate", "JPEG's inverse DCT: Pillow's, or TensorFlow's default.",
             .choices = "accurate|fast"),
    HR_PARAM(imagenet, orient, "false",
             "Apply the EXIF orientation, as Hugging Face does and torchvision does not."),
    HR_PARAM(imagenet, split, nullptr,
             "If `files` is a TensorFlow Datasets directory: its split, as in the pipeline tfds."),
    HR_PARAM(imagenet, image_key, nullptr, "Key of the encoded image. By default it is detected."),
    HR_PARAM(imagenet, label_key, nullptr, "Key of the label. By default it is detected."),
    HR_PARAM(imagenet, label_offset, nullptr,
             "Stored label of the first class. By default 1 for image/class/label, else 0.",
             .min = INT32_MIN, .max = INT32_MAX),
};

/* A TensorFlow Datasets directory contains the shards of all its splits, so one must be selected.
 */
static hr_status select_split(const imagenet *self, hr_recipe *recipe, hr_error *err)
{
    if (!self->split.count) {
        if (recipe->files.count != 1 || strpbrk(recipe->files.items[0], "*?"))
            return HR_OK;
        const char *info = recipe->format(recipe, "%s/dataset_info.json", recipe->files.items[0]);
        hr_texts found;
        HR_NEED(info, err);
        hr_status status = recipe->glob(recipe, info, &found, err);
        /* A server may deny access to a missing object. If the path itself is an object, it is not
         * a directory. */
        if (status == HR_ERR_IO &&
            recipe->glob(recipe, recipe->files.items[0], &found, &(hr_error){""}) == HR_OK &&
            found.count > 0)
            return HR_OK;
        if (status != HR_OK || found.count == 0)
            return status;
    }
    const hr_arg args[] = {HR_ARG("split", self->split), HR_ARG("schema", (bool)false),
                           HR_ARGS_END};
    return recipe->include(recipe, "tfds", args, err);
}

static void add_string_feature(hr_recipe *recipe, const hr_record *record, const char *name,
                               hr_texts keys)
{
    const char *key = hr_find_first_key(record, keys);
    if (key)
        HR_FEATURE(recipe, key, HR_BYTES, .name = name, .fallback = "''");
}

static hr_status add_features(imagenet *self, hr_recipe *recipe, hr_error *err)
{
    const hr_record *record;
    HR_PASS(hr_peek_example(recipe, &record, err));
    HR_PASS(hr_resolve_image_key(record, &self->image_key, err));
    /* A manifest whose labels are names numbers them in another key. */
    if (!self->label_key && record && hr_record_entry(record, "label/index"))
        self->label_key = "label/index";
    HR_PASS(hr_resolve_key(record, "label_key",
                           HR_TEXTS("label", "image/class/label", "cls", "labels", "fine_label"),
                           &self->label_key, err));
    if (self->label_offset == HR_UNSET)
        self->label_offset = strcmp(self->label_key, "image/class/label") == 0;
    HR_FEATURE(recipe, self->image_key, HR_BYTES, .name = "image");
    HR_FEATURE(recipe, self->label_key, HR_INT64, .name = "label");
    const char *path_key = recipe->format(recipe, "%s/path", self->image_key);
    HR_NEED(path_key, err);
    add_string_feature(recipe, record, "synset", HR_TEXTS("synset", "image/class/synset"));
    add_string_feature(
        recipe, record, "filename",
        HR_TEXTS("filename", "image/filename", "file_name", path_key, "path", "__key__"));
    return HR_OK;
}

static const char *get_filter_name(const imagenet *self)
{
    return self->antialias && strcmp(self->interpolation, "bilinear") == 0 ? "antialias"
                                                                           : self->interpolation;
}

static void add_evaluation(const imagenet *self, hr_recipe *recipe)
{
    HR_STAGE(recipe, "resize", HR_ARG("size", self->resize_pre_crop), HR_ARG("fit", "shorter"),
             HR_ARG("filter", get_filter_name(self)));
    /* Antialiasing implies PyTorch weights, which were evaluated with torchvision's rounding. */
    bool as_torchvision = self->antialias || self->crop == CROP_TORCHVISION;
    HR_STAGE(recipe, "center_crop", HR_ARG("size", self->crop_size),
             HR_ARG("rounding", as_torchvision ? "even" : "up"));
}

static void add_policy(const imagenet *self, hr_recipe *recipe)
{
    if (self->auto_augment == POLICY_TRIVIAL)
        HR_STAGE(recipe, "trivial_augment", HR_ARG("filter", self->interpolation));
    if (self->auto_augment != POLICY_RAND)
        return;
    hr_reals mean = self->mean.count ? self->mean : (hr_reals){imagenet_mean, 3};
    double fill[3];
    for (size_t c = 0; c < mean.count; c++)
        fill[c] = rint(255 * mean.items[c]);
    HR_STAGE(recipe, "rand_augment", HR_ARG("magnitude", self->rand_magnitude),
             HR_ARG("magnitude_std", self->rand_magnitude_std), HR_ARG("layers", self->rand_layers),
             HR_ARG("filter", self->interpolation), HR_ARG("fill", ((hr_reals){fill, mean.count})));
}

static void add_training(const imagenet *self, hr_recipe *recipe)
{
    if (self->batch_duplicates > 1)
        HR_STAGE(recipe, "duplicate", HR_ARG("copies", self->batch_duplicates));
    bool regnet = self->crop == CROP_REGNET;
    if (self->crop == CROP_REGNET_ORIGINAL)
        HR_STAGE(recipe, "regnet_original_crop", HR_ARG("size", self->crop_size),
                 HR_ARG("min_area", self->area_factor),
                 HR_ARG("fallback_size", self->resize_pre_crop),
                 HR_ARG("filter", get_filter_name(self)));
    else
        HR_STAGE(recipe, "random_resized_crop", HR_ARG("size", self->crop_size),
                 HR_ARG("area", HR_REALS(self->area_factor, 1)),
                 HR_ARG("draw", regnet ? "uniform" : "log_uniform"),
                 HR_ARG("fallback_size", regnet ? self->resize_pre_crop : HR_UNSET),
                 HR_ARG("filter", get_filter_name(self)));
    if (self->flip > 0)
        HR_STAGE(recipe, "random_flip", HR_ARG("p", self->flip));
    if (self->color_jitter)
        HR_STAGE(recipe, "color_jitter", HR_ARG("brightness", self->brightness),
                 HR_ARG("contrast", self->contrast), HR_ARG("hue", self->hue),
                 HR_ARG("saturation", self->saturation));
    add_policy(self, recipe);
}

/* Adds the insertion point, `target` and mixup. The lighting noise follows mixup if there is one,
 * and otherwise precedes the insertion point like the other colour stages. */
static void add_targets(const imagenet *self, hr_recipe *recipe, bool is_training)
{
    bool has_mixup =
        is_training && self->mixup && (self->mixup_alpha > 0 || self->cutmix_alpha > 0);
    if (is_training && self->pca_jitter && !has_mixup)
        HR_STAGE(recipe, "pca_jitter");
    recipe->mark_insertion_point(recipe);
    HR_STAGE(recipe, "one_hot", HR_ARG("classes", self->num_classes),
             HR_ARG("smoothing", is_training ? self->label_smoothing : 0));
    if (!has_mixup)
        return;
    HR_STAGE(recipe, "mixup", HR_ARG("alpha", self->mixup_alpha),
             HR_ARG("cutmix_alpha", self->cutmix_alpha), HR_ARG("cutmix_p", self->cutmix_p),
             HR_ARG("p", self->mixup_p));
    if (self->pca_jitter)
        HR_STAGE(recipe, "pca_jitter");
}

static bool has_float_output(const imagenet *self)
{
    return strcmp(self->dtype, "uint8") != 0;
}

static hr_status resolve_output_params(imagenet *self, hr_error *err)
{
    bool shifted = self->mean.count || self->std.count;
    if (!self->dtype)
        self->dtype = shifted || self->normalize ? "float32" : "uint8";
    if (shifted && !has_float_output(self))
        return hr_fail(err, HR_ERR_CONFIG, "`mean` and `std` need a float `dtype`, not uint8");
    if (self->normalize && has_float_output(self) && !self->mean.count)
        self->mean = (hr_reals){imagenet_mean, 3};
    if (self->normalize && has_float_output(self) && !self->std.count)
        self->std = (hr_reals){imagenet_std, 3};
    return HR_OK;
}

/* The noise is standard normal in a normalised image, and is scaled to match in any other. */
static void add_erasing(const imagenet *self, hr_recipe *recipe)
{
    double white = has_float_output(self) ? 1 : 255;
    HR_STAGE(recipe, "random_erasing", HR_ARG("p", self->random_erasing),
             HR_ARG("mean", self->mean.count ? 0 : 0.45 * white),
             HR_ARG("std", self->std.count ? 1 : 0.225 * white));
}

/* Sets `names` only if they determine `num_classes`. */
static hr_status resolve_class_count(imagenet *self, hr_recipe *recipe, hr_texts *names,
                                     hr_error *err)
{
    if (self->num_classes != HR_UNSET)
        return HR_OK;
    HR_PASS(recipe->get_metadata(recipe, HR_METADATA_CLASSES, names, err));
    self->num_classes = names->count > 0 ? (int64_t)names->count : 1000;
    return HR_OK;
}

static hr_status imagenet_build(void *state, hr_recipe *recipe, hr_error *err)
{
    imagenet *self = state;
    bool is_training = self->augment && recipe->training;
    bool uses_center_crop = self->augment && (!is_training || self->crop != CROP_TORCHVISION);
    if (uses_center_crop && self->resize_pre_crop < self->crop_size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "resize_pre_crop (%" PRId64 ") is less than crop_size (%" PRId64
                       "); %" PRId64 " is typical for that size",
                       self->resize_pre_crop, self->crop_size, self->crop_size * 8 / 7);
    HR_PASS(resolve_output_params(self, err));
    HR_PASS(select_split(self, recipe, err));
    hr_texts class_names = {};
    HR_PASS(resolve_class_count(self, recipe, &class_names, err));
    HR_PASS(add_features(self, recipe, err));
    if (self->label_offset != 0)
        HR_STAGE(recipe, "shift_label", HR_ARG("label_offset", self->label_offset));
    else if (class_names.count > 0)
        HR_STAGE(recipe, "tag", HR_ARG("field", "label"), HR_ARG("key", HR_TAG_CLASS_NAMES),
                 HR_ARG("value", class_names));
    HR_STAGE(recipe, "decode_image", HR_ARG("dct", self->dct), HR_ARG("orient", self->orient));
    if (self->augment)
        (is_training ? add_training : add_evaluation)(self, recipe);
    add_targets(self, recipe, is_training);
    if (has_float_output(self) || strcmp(self->layout, "HWC") != 0)
        HR_STAGE(recipe, "normalize", HR_ARG("mean", self->mean), HR_ARG("std", self->std),
                 HR_ARG("dtype", self->dtype), HR_ARG("layout", self->layout));
    if (is_training && self->random_erasing > 0)
        add_erasing(self, recipe);
    return HR_OK;
}

const hr_pipeline imagenet_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "imagenet",
    .help = "Image classification: random crops and mixup to train, centre crops to evaluate.",
    .self_size = sizeof(imagenet),
    .params = HR_PARAMS(imagenet_params),
    .build = imagenet_build,
};
