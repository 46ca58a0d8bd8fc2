/* The pipeline `kinetics`: clips of video files, with a class label for each. */
#include "frame_selection.h"
#include "video.h"

typedef struct {
    frame_selection selection;
    int64_t size, resize_pre_crop, clips;
    hr_reals area;
    double flip;
    const char *filter, *dtype, *layout;
    hr_reals mean, std;
    const char *video_key, *label_key;
} kinetics;

static const hr_param kinetics_params[] = {
    HR_PARAM_INCLUDE(kinetics, selection, frame_selection_params, "{frames: 16, stride: 4}"),
    HR_PARAM(kinetics, size, "224", "Side of the frames.", .min = 1, .max = 8192),
    HR_PARAM(kinetics, resize_pre_crop, nullptr,
             "Shorter side before evaluation's centre crop. By default 8/7 of `size`.", .min = 1,
             .max = 16384),
    HR_PARAM(kinetics, clips, "1",
             "Clips of each video in evaluation. With several, `video` gets an axis for them.",
             .min = 1, .max = 1024),
    HR_PARAM(kinetics, area, "[0.08, 1]", "Fraction of a frame that a training crop covers.",
             .min = 0, .max = 1, .min_count = 2, .max_count = 2),
    HR_PARAM(kinetics, flip, "0.5", "Probability of mirroring a training clip.", .min = 0,
             .max = 1),
    HR_PARAM(kinetics, filter, "antialias", "Filter of the resizing.",
             .choices = HR_FILTER_CHOICES),
    HR_PARAM(kinetics, dtype, nullptr,
             "Type of the frames: by default uint8, or float32 with `mean` or `std`. The float "
             "types start from 0 to 1.",
             .choices = "uint8|float32|float16|bfloat16"),
    HR_PARAM(kinetics, mean, nullptr, "Value subtracted from each channel, on the scale of 0 to 1.",
             .min = 0, .max = 1, .max_count = 3),
    HR_PARAM(kinetics, std, nullptr, "Divisor of each channel, on the same scale.", .min = 1e-6,
             .max = 1, .max_count = 3),
    HR_PARAM(kinetics, layout, "HWC", "Order of a frame's axes.", .choices = "HWC|CHW"),
    HR_PARAM(kinetics, video_key, nullptr, "Key of the video file. By default it is detected."),
    HR_PARAM(kinetics, label_key, nullptr, "Key of the label. By default it is detected."),
};

/* Returns the first of `keys` that `record` has, or null. If `record` is null, returns keys[0]. */
static const char *find_first_key(const hr_record *record, hr_texts keys)
{
    for (size_t i = 0; i < keys.count; i++)
        if (!record || hr_record_entry(record, keys.items[i]))
            return keys.items[i];
    return nullptr;
}

static hr_status fail_missing_key(const hr_record *record, const char *name, hr_error *err)
{
    hr_error_set(err, "%s: record %" PRId64 ": has no '%s'; set `%s_key` to one of its keys:",
                 record->file, record->number, name, name);
    for (size_t i = 0; i < record->entry_count; i++)
        hr_error_append(err, "%s %s", i ? "," : "", record->entries[i].key);
    return HR_ERR_CONFIG;
}

static hr_status add_features(kinetics *self, hr_recipe *recipe, hr_error *err)
{
    const hr_record *record;
    HR_PASS(hr_peek_example(recipe, &record, err));
    if (!self->video_key)
        self->video_key = find_first_key(record, HR_TEXTS("video", "video/encoded"));
    /* The samples of a WebDataset may differ in their video's extension. */
    if (!self->video_key &&
        find_first_key(record, HR_TEXTS("mp4", "webm", "mkv", "mov", "m4v", "avi")))
        self->video_key = "mp4;webm;mkv;mov;m4v;avi";
    /* A manifest whose labels are names numbers them in another key. */
    if (!self->label_key && record && hr_record_entry(record, "label/index"))
        self->label_key = "label/index";
    if (!self->label_key)
        self->label_key = find_first_key(record, HR_TEXTS("label", "cls", "labels"));
    if (!self->video_key || !self->label_key)
        return fail_missing_key(record, self->video_key ? "label" : "video", err);
    HR_FEATURE(recipe, self->video_key, HR_BYTES, .name = "video");
    HR_FEATURE(recipe, self->label_key, HR_INT64, .name = "label");
    const char *name_key =
        find_first_key(record, HR_TEXTS("filename", "file_name", "video/path", "path", "__key__"));
    if (name_key)
        HR_FEATURE(recipe, name_key, HR_BYTES, .name = "filename", .fallback = "''");
    return HR_OK;
}

static void add_geometry(const kinetics *self, hr_recipe *recipe)
{
    const hr_arg field = HR_ARG("field", "video"), filter = HR_ARG("filter", self->filter);
    if (!recipe->training) {
        HR_STAGE(recipe, "resize", field, HR_ARG("size", self->resize_pre_crop),
                 HR_ARG("fit", "shorter"), filter);
        HR_STAGE(recipe, "center_crop", field, HR_ARG("size", self->size),
                 HR_ARG("rounding", "even"));
        return;
    }
    HR_STAGE(recipe, "random_resized_crop", field, HR_ARG("size", self->size),
             HR_ARG("area", self->area), filter);
    if (self->flip > 0)
        HR_STAGE(recipe, "random_flip", field, HR_ARG("p", self->flip));
}

static hr_status resolve_params(kinetics *self, const hr_recipe *recipe, hr_error *err)
{
    if (self->selection.frames == HR_UNSET)
        return hr_fail(err, HR_ERR_CONFIG, "`frames` needs a value");
    if (self->resize_pre_crop == HR_UNSET)
        self->resize_pre_crop = self->size * 8 / 7;
    if (self->resize_pre_crop < self->size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "resize_pre_crop (%" PRId64 ") is less than size (%" PRId64 ")",
                       self->resize_pre_crop, self->size);
    const bool is_shifted = self->mean.count || self->std.count;
    if (!self->dtype)
        self->dtype = is_shifted ? "float32" : "uint8";
    if (is_shifted && strcmp(self->dtype, "uint8") == 0)
        return hr_fail(err, HR_ERR_CONFIG, "`mean` and `std` need a float `dtype`, not uint8");
    if (recipe->training)
        self->clips = 1;
    return HR_OK;
}

static hr_status build_kinetics(void *state, hr_recipe *recipe, hr_error *err)
{
    kinetics *self = state;
    HR_PASS(resolve_params(self, recipe, err));
    if (recipe->batch_size == 0)
        recipe->batch_size = 8;
    hr_texts class_names = {};
    HR_PASS(recipe->get_metadata(recipe, HR_METADATA_CLASSES, &class_names, err));
    HR_PASS(add_features(self, recipe, err));
    HR_STAGE(recipe, "decode_video", HR_ARG("clips", self->clips),
             HR_ARG_GROUP(nullptr, &self->selection, frame_selection_params));
    if (class_names.count > 0)
        HR_STAGE(recipe, "tag", HR_ARG("field", "label"), HR_ARG("key", HR_TAG_CLASS_NAMES),
                 HR_ARG("value", class_names));
    HR_STAGE(recipe, "tag", HR_ARG("field", "label"), HR_ARG("key", HR_TAG_LABELS),
             HR_ARG("value", "video"));
    add_geometry(self, recipe);
    recipe->mark_insertion_point(recipe);

    const bool is_planar = strcmp(self->layout, "CHW") == 0;
    if (is_planar || strcmp(self->dtype, "uint8") != 0)
        HR_STAGE(recipe, "normalize", HR_ARG("field", "video"), HR_ARG("mean", self->mean),
                 HR_ARG("std", self->std), HR_ARG("dtype", self->dtype),
                 HR_ARG("layout", self->layout));
    if (self->clips > 1)
        HR_STAGE(
            recipe, "reshape", HR_ARG("field", "video"),
            HR_ARG("shape", HR_INTS(self->clips, self->selection.frames, is_planar ? 3 : self->size,
                                    self->size, is_planar ? self->size : 3)));
    return HR_OK;
}

const hr_pipeline kinetics_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "kinetics",
    .help = "Video classification: a random clip and crop to train, central ones to evaluate.",
    .self_size = sizeof(kinetics),
    .params = HR_PARAMS(kinetics_params),
    .build = build_kinetics,
};
