/* Semantic segmentation: images with PNG masks of class numbers, in the records of DeepLab. */
#include <headrace/plugin.h>
#include <headrace/vision.h>

typedef struct {
    const char *field;
    int64_t by;
    const hr_vision *vision;
    hr_slot mask;
} shift_classes;

static const hr_param shift_classes_params[] = {
    HR_PARAM(shift_classes, field, "mask", "Mask of uint8, [height, width, 1]."),
    HR_PARAM(shift_classes, by, "1", "Offset to add, modulo 256.", .min = -255, .max = 255),
};

static hr_status shift_classes_bind(void *state, hr_binder *binder, hr_error *err)
{
    shift_classes *self = state;
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    HR_PASS(binder->lazy_input(binder, self->field, HR_UINT8, 3, &self->mask, err));
    const hr_field *mask = binder->field(binder, self->mask);
    if (mask->shape.dims[2] != 1)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' must have one channel", self->field);
    return binder->output(binder, mask, &self->mask, err);
}

static void shift_row(const void *state, const void *in, void *out, int64_t x, int64_t y,
                      int64_t pixels)
{
    uint8_t by = (uint8_t)((const shift_classes *)state)->by;
    for (int64_t i = 0; i < pixels; i++)
        ((uint8_t *)out)[i] = (uint8_t)(((const uint8_t *)in)[i] + by);
}

/* This only appends an operation to the mask's plan, so rows outside a later crop cost nothing. */
static hr_status shift_classes_process(const void *state, hr_sample *sample, hr_error *err)
{
    const shift_classes *self = state;
    return self->vision->map(&sample->values[self->mask], shift_row, self, sample->worker, err);
}

static const hr_stage shift_classes_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "shift_classes",
    .help = "Adds a number to each class of a mask.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(shift_classes),
    .params = HR_PARAMS(shift_classes_params),
    .bind = shift_classes_bind,
    .process = shift_classes_process,
};

typedef struct {
    int64_t size, ignore, class_shift;
    hr_reals scale;
} segmentation;

static const hr_param segmentation_params[] = {
    HR_PARAM(segmentation, size, "512", "Side of the images and masks.", .min = 1, .max = 8192),
    HR_PARAM(segmentation, scale, "[0.5, 2]", "Range of the longer side in training, in `size`s.",
             .min = 0.01, .max = 100, .min_count = 2, .max_count = 2),
    HR_PARAM(segmentation, ignore, "255", "Class of the padding.", .min = 0, .max = 255),
    HR_PARAM(segmentation, class_shift, "0", "Added to each stored class. -1 maps class 0 to 255.",
             .min = -255, .max = 255),
};

static hr_status segmentation_build(void *state, hr_recipe *recipe, hr_error *err)
{
    const segmentation *self = state;
    HR_FEATURE(recipe, "image/encoded", HR_BYTES, .name = "image");
    HR_FEATURE(recipe, "image/segmentation/class/encoded", HR_BYTES, .name = "mask");

    HR_STAGE(recipe, "decode_image");
    HR_STAGE(recipe, "decode_image", HR_ARG("from", "mask"), HR_ARG("channels", 1),
             HR_ARG("values", true));
    if (self->class_shift != 0)
        HR_STAGE(recipe, "shift_classes", HR_ARG("by", self->class_shift));
    HR_STAGE(recipe, "attach_mask", HR_ARG("field", "mask"), HR_ARG("fill", self->ignore));

    if (recipe->training) {
        HR_STAGE(recipe, "scale_jitter", HR_ARG("size", self->size), HR_ARG("scale", self->scale));
        HR_STAGE(recipe, "random_flip");
        HR_STAGE(recipe, "random_crop", HR_ARG("size", self->size));
    } else {
        HR_STAGE(recipe, "resize", HR_ARG("size", self->size), HR_ARG("fit", "within"));
        HR_STAGE(recipe, "pad_image", HR_ARG("size", self->size));
    }
    recipe->mark_insertion_point(recipe);
    return HR_OK;
}

static const hr_pipeline segmentation_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "segmentation",
    .help =
        "Images and masks: scaled, flipped and cropped to train, fitted and padded to evaluate.",
    .self_size = sizeof(segmentation),
    .params = HR_PARAMS(segmentation_params),
    .build = segmentation_build,
};

HR_PLUGIN(.name = "segmentation", .version = "1.0",
          .stages = HR_LIST(hr_stage, &shift_classes_stage),
          .pipelines = HR_LIST(hr_pipeline, &segmentation_pipeline));
