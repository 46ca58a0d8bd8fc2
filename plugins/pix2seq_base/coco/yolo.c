/* The pipeline `yolo`. Its parameters have Ultralytics' names and defaults. */
#include "extraction.h"

#include <headrace/vision.h>

typedef struct {
    hr_ints image_size;
    double mosaic, degrees, translate, scale, shear, distortion_scale;
    double hsv_h, hsv_s, hsv_v, fliplr, flipud;
    int64_t mosaic_stop_epoch, max_instances_per_image;
    bool upscale;
    const char *box_format, *layout;
    record_options records;
    instance_options instances;
} yolo;

#define FRACTION_PARAM(member, yaml, help) HR_PARAM(yolo, member, yaml, help, .min = 0, .max = 1)

static const hr_param yolo_params[] = {
    HR_PARAM(yolo, image_size, "640", "Side of the images, or [height, width].", .min = 1,
             .max = 1 << 14, .min_count = 1, .max_count = 2),
    FRACTION_PARAM(mosaic, "1", "In training, the probability of a mosaic of four images."),
    HR_PARAM(yolo, mosaic_stop_epoch, nullptr,
             "The first epoch, counted from 0, that has no mosaics.", .min = 0, .max = 0x1p62),
    HR_PARAM(yolo, degrees, "0", "In training, the largest angle of rotation.", .min = 0,
             .max = 180),
    FRACTION_PARAM(translate, "0.1", "In training, the largest shift, as a fraction of a side."),
    HR_PARAM(yolo, scale, "0.5", "In training, the scale factor is within this of 1.", .min = 0,
             .max = 0.99),
    HR_PARAM(yolo, shear, "0", "In training, the largest angle of shear along each axis.", .min = 0,
             .max = 89),
    FRACTION_PARAM(distortion_scale, "0", "In training, that of random_perspective."),
    FRACTION_PARAM(hsv_h, "0.015", "In training, the largest shift of the hue, in revolutions."),
    FRACTION_PARAM(hsv_s, "0.7", "In training, the factor on the saturation is within this of 1."),
    FRACTION_PARAM(hsv_v, "0.4", "In training, the factor on the value is within this of 1."),
    FRACTION_PARAM(fliplr, "0.5", "In training, the probability of swapping left and right."),
    FRACTION_PARAM(flipud, "0", "In training, the probability of swapping top and bottom."),
    HR_PARAM(yolo, upscale, "true", "In evaluation, enlarge an image smaller than `image_size`."),
    HR_PARAM(yolo, box_format, "cxcywh", "Order of the numbers of the batch's boxes.",
             .choices = HR_BOX_FORMATS),
    HR_PARAM_NAMED("output_unit", yolo, instances.output_unit, "fraction",
                   "Their unit: fractions of the image's sides, or pixels.",
                   .choices = HR_BOX_UNITS),
    HR_PARAM(yolo, max_instances_per_image, nullptr,
             "Rows of objects, to pad or cut to. By default the maximum in each batch.", .min = 1,
             .max = 1 << 20),
    HR_PARAM(yolo, layout, "HWC", "Order of an image's axes.", .choices = "HWC|CHW"),
    HR_PARAM_INCLUDE(yolo, records, record_params, nullptr),
    HR_PARAM_INCLUDE(yolo, instances, instance_params, nullptr),
};

static void add_augmentation(const yolo *self, hr_recipe *recipe)
{
    const hr_ints size = self->image_size;
    const hr_arg fill = HR_ARG("fill", 114);
    HR_STAGE(recipe, "resize", HR_ARG("size", size), HR_ARG("fit", "within"));
    if (self->mosaic > 0)
        HR_STAGE(recipe, "mosaic",
                 HR_ARG("size", HR_INTS(2 * size.items[0], 2 * size.items[size.count - 1])),
                 HR_ARG("p", self->mosaic), HR_ARG("stop_epoch", self->mosaic_stop_epoch));
    HR_STAGE(recipe, "random_affine", HR_ARG("size", size), HR_ARG("degrees", self->degrees),
             HR_ARG("translate", self->translate),
             HR_ARG("scale", HR_REALS(1 - self->scale, 1 + self->scale)),
             HR_ARG("shear", HR_REALS(-self->shear, self->shear, -self->shear, self->shear)), fill);
    if (self->distortion_scale > 0)
        HR_STAGE(recipe, "random_perspective", HR_ARG("distortion_scale", self->distortion_scale),
                 HR_ARG("p", 1), fill);
    if (self->hsv_h > 0 || self->hsv_s > 0 || self->hsv_v > 0)
        HR_STAGE(recipe, "random_hsv", HR_ARG("hue", self->hsv_h),
                 HR_ARG("saturation", self->hsv_s), HR_ARG("value", self->hsv_v));
    if (self->fliplr > 0)
        HR_STAGE(recipe, "random_flip", HR_ARG("p", self->fliplr));
    if (self->flipud > 0)
        HR_STAGE(recipe, "random_flip", HR_ARG("p", self->flipud), HR_ARG("vertical", (bool)true));
}

static void add_training_stages(const yolo *self, hr_recipe *recipe)
{
    HR_STAGE(recipe, "select",
             HR_ARG("drop", HR_TEXTS("to_source", "orig_image_size", "area", "is_difficult")));
    HR_STAGE(recipe, "attach_boxes", HR_ARG("from", "bbox"), HR_ARG("unit", "fraction"),
             HR_ARG("visibility", "visibility"));
    add_augmentation(self, recipe);
    recipe->mark_insertion_point(recipe);
    HR_STAGE(recipe, "filter_boxes", HR_ARG("field", "bbox"), HR_ARG("flag", "is_crowd"),
             HR_ARG("min_size", 2), HR_ARG("min_visibility", 0.1), HR_ARG("max_aspect_ratio", 100));
    HR_STAGE(recipe, "select", HR_ARG("drop", HR_TEXTS("visibility", "is_crowd")));
}

static hr_status build_yolo_pipeline(void *state, hr_recipe *recipe, hr_error *err)
{
    const yolo *self = state;
    if (recipe->batch_size == 0)
        recipe->batch_size = 16;
    HR_PASS(add_object_extraction(&self->records, &self->instances, recipe, err));
    if (recipe->training) {
        add_training_stages(self, recipe);
    } else {
        HR_STAGE(recipe, "letterbox", HR_ARG("size", self->image_size),
                 HR_ARG("upscale", self->upscale));
        recipe->mark_insertion_point(recipe);
    }
    HR_STAGE(recipe, "convert_boxes", HR_ARG("field", "bbox"),
             HR_ARG("unit", self->instances.output_unit));
    HR_PASS(add_object_outputs(&self->instances, self->image_size,
                               recipe->training ? HR_TEXTS("bbox", "label") : OBJECT_COLUMNS.all,
                               self->box_format, self->max_instances_per_image, recipe, err));
    if (strcmp(self->layout, "HWC") != 0)
        HR_STAGE(recipe, "normalize", HR_ARG("layout", self->layout), HR_ARG("dtype", "uint8"));
    return HR_OK;
}

const hr_pipeline yolo_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "yolo",
    .help = "Detection as YOLO feeds it: mosaics, affine warps and HSV changes, or letterboxing.",
    .self_size = sizeof(yolo),
    .params = HR_PARAMS(yolo_params),
    .build = build_yolo_pipeline,
};
