/* The pipeline `detection`: a feature map, and stages by name. */
#include "anchors.h"
#include "detection.h"

#include <headrace/pack/orientation.h>
#include <headrace/vision.h>

typedef struct {
    int64_t sequence_length, image_size, num_classes, max_boxes;
    anchor_options anchors;
    bool random_flip;
    const char *box_unit, *filter, *dct;
    hr_reals mean;
    const char *dtype, *layout;
} detection;

static const hr_param detection_params[] = {
    SEQUENCE_LENGTH_PARAM(detection),
    HR_PARAM(detection, image_size, "229", "Side of the frames.", .min = 2, .max = 8192),
    NUM_CLASSES_PARAM(detection),
    MAX_BOXES_PARAM(detection),
    HR_PARAM_INCLUDE(detection, anchors, anchor_params, nullptr),
    HR_PARAM(detection, box_unit, nullptr,
             "Unit of the stored boxes. By default fractions, and a coordinate above 2 makes the "
             "record bad.",
             .choices = HR_BOX_UNITS),
    HR_PARAM(detection, random_flip, "false", "Mirror half of the training clips."),
    HR_PARAM(detection, filter, "legacy",
             "Resize as TensorFlow 1 does, with half-pixel centres as TensorFlow 2 does, or as "
             "Pillow does.",
             .choices = "legacy|bilinear|antialias"),
    HR_PARAM(detection, dct, "accurate", "JPEG's inverse DCT: Pillow's, or TensorFlow's default.",
             .choices = "accurate|fast"),
    HR_PARAM(detection, mean, "[123, 117, 104]", "What is subtracted from each channel, of 255.",
             .min = 0, .max = 255, .max_count = 3),
    HR_PARAM(detection, dtype, "float32", "Type of the frames.",
             .choices = "float32|float16|bfloat16"),
    HR_PARAM(detection, layout, "HWC", "Order of a frame's axes.", .choices = "HWC|CHW"),
};

static hr_status build_detection_pipeline(void *state, hr_recipe *recipe, hr_error *err)
{
    const detection *self = state;
    if (recipe->batch_size == 0)
        recipe->batch_size = 64;
    const hr_record *record;
    HR_PASS(hr_peek_example(recipe, &record, err));
    const bool has_video_file =
        record && !hr_record_entry(record, "images") && hr_record_entry(record, "video");
    HR_FEATURE(recipe, has_video_file ? "video" : "images", HR_BYTES, .name = "images",
               .sequence = !has_video_file);
    HR_FEATURE(recipe, "anno/bboxes", HR_FLOAT32, HR_DIMS(-1, 4), "boxes", .sequence = true);
    HR_FEATURE(recipe, "anno/label", HR_INT64, HR_DIMS(-1), "labels", .sequence = true);
    HR_FEATURE(recipe, "length", HR_INT64);
    HR_FEATURE(recipe, HR_ORIENTATION_KEY, HR_INT64, .fallback = "1");

    const hr_arg images = HR_ARG("field", "images"),
                 max_boxes = HR_ARG("max_boxes", self->max_boxes);
    if (has_video_file)
        HR_STAGE(recipe, "decode_video", HR_ARG("from", "images"));
    HR_STAGE(recipe, "choose_clip", HR_ARG("sequence_length", self->sequence_length));
    if (!has_video_file)
        HR_STAGE(recipe, "decode_image", HR_ARG("from", "images"), HR_ARG("dct", self->dct));
    HR_STAGE(recipe, "attach_boxes", HR_ARG("image", "images"), HR_ARG("unit", self->box_unit));
    HR_STAGE(recipe, "check_objects", HR_ARG("length", "length"),
             HR_ARG("num_classes", self->num_classes), max_boxes);
    HR_STAGE(recipe, "orient_image", images, HR_ARG("orientation", HR_ORIENTATION_KEY));
    if (self->random_flip && recipe->training)
        HR_STAGE(recipe, "random_flip", images);
    HR_STAGE(recipe, "resize", images, HR_ARG("size", self->image_size),
             HR_ARG("filter", self->filter));
    recipe->mark_insertion_point(recipe);
    HR_STAGE(recipe, "normalize", images, HR_ARG("scale", 1), HR_ARG("mean", self->mean),
             HR_ARG("dtype", self->dtype));
    /* After the means are subtracted, so that the frames that pad a short clip are zeros. */
    HR_STAGE(recipe, "pick_frames", images, HR_ARG("indices", "frame_numbers"),
             HR_ARG("also", "labels"));
    HR_STAGE(recipe, "pad_objects", max_boxes);
    HR_STAGE(recipe, "anchor_targets", HR_ARG_GROUP(nullptr, &self->anchors, anchor_params));
    if (strcmp(self->layout, "HWC") != 0)
        HR_STAGE(recipe, "normalize", images, HR_ARG("dtype", self->dtype),
                 HR_ARG("layout", self->layout));
    return HR_OK;
}

const hr_pipeline detection_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "detection",
    .help = "Clips of video with boxes, and RetinaNet's class and box targets for each anchor.",
    .self_size = sizeof(detection),
    .params = HR_PARAMS(detection_params),
    .build = build_detection_pipeline,
};
