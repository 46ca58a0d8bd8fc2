/* The pipelines `coco` and `object_detection`, which read the same records and share most stages.
 */
#include "extraction.h"
#include "objects.h"

#include <headrace/vision.h>

/* ---- Common stages ---- */

typedef struct {
    hr_ints image_size;
    hr_reals jitter_scale;
    bool flip;
    double color_jitter_strength;
    int64_t batch_duplicates;
    record_options records;
    const char *layout;
} detection;

static const hr_param detection_params[] = {
    HR_PARAM(detection, image_size, "640", "Side of the canvas, or [height, width].", .min = 1,
             .max = 1 << 14, .min_count = 1, .max_count = 2),
    HR_PARAM(detection, jitter_scale, "[0.3, 2]",
             "In training, the range of the factor on the size that fits the canvas.", .min = 0,
             .max = 100, .min_count = 2, .max_count = 2),
    HR_PARAM(detection, flip, "true", "In training, mirror half of the images."),
    HR_PARAM(detection, color_jitter_strength, "0",
             "In training, the strength of the colour changes; 0.5 is typical.", .min = 0,
             .max = 1.25),
    HR_PARAM(detection, batch_duplicates, "1",
             "In training, rows made from each decoded sample, each with its own random values.",
             .min = 1, .max = 1024),
    HR_PARAM_INCLUDE(detection, records, record_params, nullptr),
    HR_PARAM(detection, layout, "HWC", "Order of an image's axes.", .choices = "HWC|CHW"),
};

static void add_color_jitter(double strength, hr_recipe *recipe)
{
    hr_reals factor = HR_REALS(fmax(1 - 0.8 * strength, 0), 1 + 0.8 * strength);
    HR_STAGE(recipe, "color_jitter", HR_ARG("gain", factor), HR_ARG("contrast", factor),
             HR_ARG("saturation", factor), HR_ARG("hue", HR_REALS(-0.2 * strength, 0.2 * strength)),
             HR_ARG("order", "random"), HR_ARG("p", 0.8));
    HR_STAGE(recipe, "random_grey", HR_ARG("p", 0.2));
}

/* Produces a float image that is no larger than `image_size`. */
static void add_image_transforms(const detection *options, hr_recipe *recipe)
{
    if (recipe->training && options->batch_duplicates > 1)
        HR_STAGE(recipe, "duplicate", HR_ARG("copies", options->batch_duplicates));
    if (recipe->training) {
        HR_STAGE(recipe, "scale_jitter", HR_ARG("size", options->image_size),
                 HR_ARG("scale", options->jitter_scale));
        HR_STAGE(recipe, "random_crop", HR_ARG("size", options->image_size),
                 HR_ARG("pad", (bool)false), HR_ARG("offset", "crop_offset"));
        if (options->flip)
            HR_STAGE(recipe, "random_flip");
        HR_STAGE(recipe, "normalize"); /* last, since uint8 resamples faster */
    } else {
        HR_STAGE(recipe, "normalize");
        HR_STAGE(recipe, "resize", HR_ARG("size", options->image_size), HR_ARG("fit", "within"),
                 HR_ARG("filter", "antialias"));
    }
    if (recipe->training && options->color_jitter_strength > 0)
        add_color_jitter(options->color_jitter_strength, recipe);
    recipe->mark_insertion_point(recipe);
    HR_STAGE(recipe, "image_size", HR_ARG("to", "unpadded_image_size"));
}

static void add_padding(const detection *options, hr_recipe *recipe)
{
    HR_STAGE(recipe, "pad_image", HR_ARG("size", options->image_size), HR_ARG("fill", 0.3));
    if (strcmp(options->layout, "HWC") != 0)
        HR_STAGE(recipe, "normalize", HR_ARG("layout", options->layout));
}

/* ---- coco ---- */

typedef struct {
    detection detection;
    int64_t max_instances_per_image;
    const char *object_order;
    bool noise_boxes, tokens;
    token_options token_options;
} coco;

static const hr_param coco_params[] = {
    HR_PARAM_INCLUDE(coco, detection, detection_params, nullptr),
    HR_PARAM(coco, max_instances_per_image, "100",
             "Rows of objects: fewer are padded, and more are cut.", .min = 1, .max = 1 << 20),
    HR_PARAM(coco, object_order, "random", "Order of the objects in training.",
             .choices = ORDER_CHOICES),
    HR_PARAM(coco, noise_boxes, "true", "In training, fill the unused rows with synthetic boxes."),
    HR_PARAM(coco, tokens, "true", "Add the token sequences."),
    HR_PARAM_INCLUDE(coco, token_options, token_options_params, nullptr),
};

static hr_status build_coco_pipeline(void *state, hr_recipe *recipe, hr_error *err)
{
    const coco *self = state;
    const detection *options = &self->detection;
    static const char *const fields[] = {"bbox", "label", "area", "is_crowd", "score"};
    bool has_scores = recipe->training && strcmp(self->object_order, "scores") == 0;
    object_columns columns = {{fields, HR_COUNT(fields) - !has_scores}, HR_TEXTS("is_crowd")};
    hr_arg also = HR_ARG("also", get_extra_columns(columns));
    label_map map;
    HR_PASS(read_label_map(recipe, options->records.label_map, &map, err));
    if (recipe->batch_size == 0)
        recipe->batch_size = recipe->training ? 32 : 8;

    add_record_features(recipe);
    if (has_scores)
        HR_FEATURE(recipe, OBJECT "score", HR_FLOAT32, HR_DIMS(-1), .name = "score");
    if (recipe->training)
        HR_STAGE(recipe, "filter", HR_ARG("field", OBJECT "bbox/ymin"), HR_ARG("min_length", 1));
    HR_STAGE(recipe, "cast", HR_ARG("field", "image/id"), HR_ARG("dtype", "int64"),
             HR_ARG("invalid", -1));
    int64_t max_label =
        self->tokens ? self->token_options.coord_vocab_shift - CLASS_TOKENS - 1 : INT32_MAX;
    HR_PASS(add_extraction(&options->records, recipe, &map, columns, &(instance_options){}, "pixel",
                           max_label, err));
    add_image_transforms(options, recipe);
    if (recipe->training) {
        HR_STAGE(recipe, "drop_objects", also, HR_ARG("flag", "is_crowd"));
        HR_STAGE(recipe, "order_objects", also, HR_ARG("by", self->object_order));
        if (self->noise_boxes)
            HR_STAGE(recipe, "noise_boxes", also, HR_ARG("count", self->max_instances_per_image));
    }
    add_padding(options, recipe);
    HR_STAGE(recipe, "pad_fields", HR_ARG("field", columns.all),
             HR_ARG("length", self->max_instances_per_image));
    if (self->tokens)
        HR_STAGE(recipe, "box_tokens",
                 HR_ARG_GROUP(nullptr, &self->token_options, token_options_params));
    return HR_OK;
}

const hr_pipeline coco_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "coco",
    .help = "COCO detection as Pix2Seq feeds it: scale jitter, noise boxes and token sequences.",
    .self_size = sizeof(coco),
    .params = HR_PARAMS(coco_params),
    .build = build_coco_pipeline,
};

/* ---- object_detection ---- */

typedef struct {
    detection detection;
    instance_options instances;
    const char *box_format;
    int64_t max_instances_per_image;
    bool keep_crowds;
} object_detection;

static const hr_param object_detection_params[] = {
    HR_PARAM_INCLUDE(object_detection, detection, detection_params, nullptr),
    HR_PARAM(object_detection, box_format, "xyxy", "Order of the numbers of the batch's boxes.",
             .choices = HR_BOX_FORMATS),
    HR_PARAM_NAMED("output_unit", object_detection, instances.output_unit, "pixel",
                   "Their unit: pixels of the canvas, or fractions of it.",
                   .choices = HR_BOX_UNITS),
    HR_PARAM(object_detection, max_instances_per_image, nullptr,
             "Rows of objects, to pad or cut to. By default the maximum in each batch.", .min = 1,
             .max = 1 << 20),
    HR_PARAM(object_detection, keep_crowds, "false", "Keep crowds in training too."),
    HR_PARAM_INCLUDE(object_detection, instances, instance_params, nullptr),
};

static hr_status build_object_detection_pipeline(void *state, hr_recipe *recipe, hr_error *err)
{
    const object_detection *self = state;
    const detection *options = &self->detection;
    const instance_options *instances = &self->instances;
    HR_PASS(add_object_extraction(&options->records, instances, recipe, err));
    add_image_transforms(options, recipe);
    add_padding(options, recipe);
    /* Converts the unit before drop_objects, since rounding may give a thin box zero area. */
    HR_STAGE(recipe, "convert_boxes", HR_ARG("field", "bbox"),
             HR_ARG("unit", instances->output_unit));
    const hr_arg flag = HR_ARG("flag", self->keep_crowds ? nullptr : "is_crowd");
    if (recipe->training && instances->masks) /* it computes no mask that it drops */
        HR_STAGE(recipe, "filter_boxes", HR_ARG("field", "bbox"), flag);
    else if (recipe->training)
        HR_STAGE(recipe, "drop_objects", HR_ARG("also", get_extra_columns(OBJECT_COLUMNS)), flag);
    return add_object_outputs(instances, options->image_size, OBJECT_COLUMNS.all, self->box_format,
                              self->max_instances_per_image, recipe, err);
}

const hr_pipeline object_detection_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "object_detection",
    .help = "Records of the TensorFlow Object Detection API, as padded images with their boxes.",
    .self_size = sizeof(object_detection),
    .params = HR_PARAMS(object_detection_params),
    .build = build_object_detection_pipeline,
};
