#include "pretraining.h"

#include <headrace/record_keys.h>

const hr_param image_option_params[7] = {
    HR_PARAM(image_options, image_key, nullptr,
             "Key of the encoded image. By default it is detected."),
    HR_PARAM(image_options, orient, "false",
             "Apply the EXIF orientation, as Hugging Face does and torchvision does not."),
    HR_PARAM(image_options, interpolation, "bicubic", "Filter of the resizing, as in Pillow.",
             .choices = "bilinear|bicubic"),
    HR_PARAM(image_options, dtype, "uint8",
             "Type of the images. A float type is normalised by `mean` and `std`.",
             .choices = "uint8|float32|float16|bfloat16"),
    HR_PARAM(image_options, layout, "HWC", "Order of an image's axes.", .choices = "HWC|CHW"),
    HR_PARAM(image_options, mean, "[0.485, 0.456, 0.406]",
             "In a float type: subtracted from each channel, on the scale of 0 to 1.",
             UNIT_INTERVAL, .min_count = 1, .max_count = 3),
    HR_PARAM(image_options, std, "[0.229, 0.224, 0.225]",
             "In a float type: divisor of each channel, on the same scale.", .min = 1e-6, .max = 1,
             .min_count = 1, .max_count = 3),
};

hr_status add_image_decoding(const image_options *options, const hr_record *record,
                             hr_recipe *recipe, hr_error *err)
{
    const char *key = options->image_key;
    HR_PASS(hr_resolve_image_key(record, &key, err));
    HR_FEATURE(recipe, key, HR_BYTES, .name = "image");
    HR_STAGE(recipe, "decode_image", HR_ARG("orient", options->orient));
    return HR_OK;
}

const char *get_filter_name(const image_options *options)
{
    return options->interpolation == 0 ? "antialias" : "bicubic";
}

bool get_normalize_args(const image_options *options, hr_arg args[static NORMALIZE_ARG_COUNT])
{
    const bool is_float = strcmp(options->dtype, "uint8") != 0;
    args[0] = HR_ARG("mean", is_float ? options->mean : (hr_reals){});
    args[1] = HR_ARG("std", is_float ? options->std : (hr_reals){});
    args[2] = HR_ARG("dtype", options->dtype);
    args[3] = HR_ARG("layout", options->layout);
    args[4] = (hr_arg)HR_ARGS_END;
    return is_float || strcmp(options->layout, "HWC") != 0;
}
