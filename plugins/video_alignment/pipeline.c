/* The pipeline `video_alignment`: selects features by the first record, and adds generic stages. */
#include "video_alignment.h"

#define SWITCH_CHOICES "auto|true|false"
enum : hr_choice { AUTO, ON, OFF };
enum : hr_choice { SVM, SVR, SVC };

typedef struct {
    int64_t image_size;
    sampling sampling_config;
    bool opticalflow;
    hr_choice frame_labels, linear_model_type;

    bool random_crop;
    hr_choice random_flip;
    bool brightness, contrast, hue, saturation;
    double brightness_max_delta, contrast_lower, contrast_upper;
    double hue_max_delta, saturation_lower, saturation_upper;

    double per_dataset_fraction;
    const char *datasets, *split;
    bool per_class;
    const char *dct, *dtype, *layout;

    bool is_video_file[2]; /* of each clip; otherwise it is a list of images */
    const char *name_key, *label_key, *length_key;
} alignment;

static const hr_param alignment_params[] = {
    HR_PARAM(alignment, image_size, "224", "Side of the frames.", .min = 1, .max = 8192),
    HR_PARAM_INCLUDE(alignment, sampling_config, sampling_params, nullptr),
    HR_PARAM(alignment, opticalflow, "false",
             "The key video holds flow images, and rgb_video the RGB frames."),
    HR_PARAM(alignment, frame_labels, "auto",
             "Read a label for each frame. By default, if the first record has them.",
             .choices = SWITCH_CHOICES),
    HR_PARAM(alignment, linear_model_type, nullptr,
             "Frame labels are classes (svm, svc) or real numbers (svr). By default as stored.",
             .choices = "svm|svr|svc"),
    HR_PARAM(alignment, random_crop, "false",
             "Crop a square: a random one in training, the largest central one in evaluation."),
    HR_PARAM(alignment, random_flip, "auto",
             "Mirror half of the videos. By default, unless there is optical flow.",
             .choices = SWITCH_CHOICES),
    HR_PARAM(alignment, brightness, "true", "Change the brightness at random."),
    HR_PARAM(alignment, brightness_max_delta, "0.12549019607843137",
             "Maximum offset, on the scale of 0 to 1.", .min = 0, .max = 1),
    HR_PARAM(alignment, contrast, "true", "Change the contrast at random."),
    HR_PARAM(alignment, contrast_lower, "0.5", "Minimum factor of contrast.", .min = 0, .max = 100),
    HR_PARAM(alignment, contrast_upper, "1.5", "Maximum factor of contrast.", .min = 0, .max = 100),
    HR_PARAM(alignment, hue, "false", "Shift the hue at random."),
    HR_PARAM(alignment, hue_max_delta, "0.2", "Maximum hue shift, as a fraction of 360 degrees.",
             .min = 0, .max = 0.5),
    HR_PARAM(alignment, saturation, "false", "Change the saturation at random."),
    HR_PARAM(alignment, saturation_lower, "0.5", "Minimum factor of saturation.", .min = 0,
             .max = 100),
    HR_PARAM(alignment, saturation_upper, "1.5", "Maximum factor of saturation.", .min = 0,
             .max = 100),
    HR_PARAM(alignment, per_dataset_fraction, "1",
             "Train on only this leading fraction of the videos.", .min = 0, .max = 1),
    HR_PARAM(alignment, datasets, nullptr,
             "A dataset's name: `files` is then a directory, and NAME_SPLIT* in it is read."),
    HR_PARAM(alignment, per_class, "false",
             "`files` is a directory with files for each class, and *SPLIT* in it is read."),
    HR_PARAM(alignment, split, nullptr,
             "SPLIT for `datasets` and `per_class`. By default train, or val to evaluate."),
    HR_PARAM(alignment, dct, "accurate", "JPEG's inverse DCT: Pillow's, or TensorFlow's default.",
             .choices = "accurate|fast"),
    HR_PARAM(alignment, dtype, "float32", "Type of the frames.",
             .choices = "float32|float16|bfloat16"),
    HR_PARAM(alignment, layout, "HWC", "Order of a frame's axes.", .choices = "HWC|CHW"),
};

static hr_status add_files(const alignment *self, hr_recipe *recipe, hr_error *err)
{
    if (!self->per_class && !self->datasets)
        return self->split ? hr_fail(err, HR_ERR_CONFIG, "`split` needs `datasets` or `per_class`")
                           : HR_OK;
    const char *split = self->split ? self->split : recipe->training ? "train" : "val";
    for (size_t i = 0; i < recipe->files.count; i++) {
        const char *directory = recipe->files.items[i];
        const char *pattern =
            self->per_class ? recipe->format(recipe, "%s/*%s*", directory, split)
                            : recipe->format(recipe, "%s/%s_%s*", directory, self->datasets, split);
        HR_NEED(pattern, err);
        hr_texts paths;
        HR_TRY(recipe->list_record_files(recipe, pattern, &paths, err), err,
               "with `datasets` or `per_class`, `files` is a directory");
        for (size_t k = 0; k < paths.count; k++)
            recipe->segment(recipe, &(hr_segment){paths.items[k], .take = -1, .records = -1});
    }
    return HR_OK;
}

static bool has_video_file(const hr_record *record, const char *key)
{
    const hr_entry *entry = record ? hr_record_entry(record, key) : nullptr;
    return entry && !entry->sequence && entry->dtype == HR_BYTES && entry->count == 1;
}

/* Video files may come from a directory or a manifest, which have other keys and no length. */
static void resolve_keys(alignment *self, const hr_record *record)
{
    self->is_video_file[0] = has_video_file(record, "video");
    self->is_video_file[1] = has_video_file(record, "rgb_video");
    self->name_key = self->is_video_file[0] ? "name;filename;file_name;path;video/path" : "name";
    self->label_key =
        self->is_video_file[0] && hr_record_entry(record, "label/index") ? "label/index" : "label";
    self->length_key = !self->is_video_file[0] || hr_record_entry(record, "len") ? "len" : nullptr;
}

/* Resolves the keys, `frame_labels` and `linear_model_type` from the first record. */
static hr_status resolve_record_params(alignment *self, hr_recipe *recipe, hr_error *err)
{
    const hr_record *record;
    HR_PASS(hr_peek_example(recipe, &record, err));
    resolve_keys(self, record);
    const hr_entry *labels = record ? hr_record_entry(record, "frame_labels") : nullptr;
    if (self->frame_labels == AUTO)
        self->frame_labels = !record || (labels && labels->count) ? ON : OFF;
    if (self->linear_model_type < 0)
        self->linear_model_type = labels && labels->dtype == HR_FLOAT32 ? SVR : SVM;
    return HR_OK;
}

static void add_features(const alignment *self, hr_recipe *recipe)
{
    HR_FEATURE(recipe, "video", HR_BYTES, .name = "frames", .sequence = !self->is_video_file[0]);
    if (self->opticalflow)
        HR_FEATURE(recipe, "rgb_video", HR_BYTES, .name = "video_frames",
                   .sequence = !self->is_video_file[1]);
    if (self->frame_labels == ON)
        HR_FEATURE(recipe, "frame_labels", self->linear_model_type == SVR ? HR_FLOAT32 : HR_INT64,
                   .sequence = true);
    HR_FEATURE(recipe, self->label_key, HR_INT64, .name = "seq_labels", .fallback = "-1");
    HR_FEATURE(recipe, self->name_key, HR_BYTES, .name = "name",
               .fallback = self->is_video_file[0] ? "''" : nullptr);
    if (self->length_key)
        HR_FEATURE(recipe, self->length_key, HR_INT64);
}

/* Resampling and colour changes are faster in uint8, which rounds the resized frames. The result
 * stays within one level of TensorFlow's unless a colour change amplifies the error. */
static bool needs_floats(const alignment *self, const hr_recipe *recipe)
{
    bool has_high_contrast = self->contrast && self->contrast_upper > 1.5;
    return recipe->training && (self->hue || self->saturation || has_high_contrast);
}

/* Adds the stages that sample and decode `clips`. The second clip gets the first one's geometry. */
static void add_clips(const alignment *self, hr_recipe *recipe, hr_texts clips)
{
    const char *lists[2];
    hr_texts also = {lists, 0};
    if (self->opticalflow)
        lists[also.count++] = "video_frames";
    if (self->frame_labels == ON)
        lists[also.count++] = "frame_labels";
    for (size_t i = 0; i < clips.count; i++)
        if (self->is_video_file[i])
            HR_STAGE(recipe, "decode_video", HR_ARG("from", clips.items[i]));
    HR_STAGE(recipe, "choose_steps", HR_ARG("length", self->length_key), HR_ARG("also", also),
             HR_ARG("labels", "frame_labels"),
             HR_ARG_GROUP(nullptr, &self->sampling_config, sampling_params));
    for (size_t i = 0; i < clips.count; i++) {
        if (!self->is_video_file[i])
            HR_STAGE(recipe, "decode_image", HR_ARG("from", clips.items[i]),
                     HR_ARG("dct", self->dct));
        if (needs_floats(self, recipe))
            HR_STAGE(recipe, "normalize", HR_ARG("field", clips.items[i]));
    }
    if (self->opticalflow)
        HR_STAGE(recipe, "attach_twin", HR_ARG("field", "video_frames"), HR_ARG("image", "frames"));
    HR_STAGE(recipe, "pick_frames", HR_ARG("field", "frames"), HR_ARG("indices", "frame_numbers"),
             HR_ARG("also", also));
}

static void add_geometry(const alignment *self, hr_recipe *recipe)
{
    if (self->random_crop)
        HR_STAGE(recipe, recipe->training ? "random_square_crop" : "center_crop",
                 HR_ARG("field", "frames"));
    HR_STAGE(recipe, "resize", HR_ARG("field", "frames"), HR_ARG("size", self->image_size));
    bool flip = self->random_flip == AUTO ? !self->opticalflow : self->random_flip == ON;
    if (flip && recipe->training)
        HR_STAGE(recipe, "random_flip", HR_ARG("field", "frames"));
}

static hr_reals make_optional_range(bool is_enabled, const double bounds[2])
{
    return (hr_reals){bounds, is_enabled ? 2 : 0};
}

static void add_color_jitter(const alignment *self, hr_recipe *recipe, const char *clip)
{
    const double brightness[] = {-self->brightness_max_delta, self->brightness_max_delta};
    const double contrast[] = {self->contrast_lower, self->contrast_upper};
    const double hue[] = {-self->hue_max_delta, self->hue_max_delta};
    const double saturation[] = {self->saturation_lower, self->saturation_upper};
    if (self->brightness || self->contrast || self->hue || self->saturation)
        HR_STAGE(recipe, "color_jitter", HR_ARG("field", clip), HR_ARG("clamp", "last"),
                 HR_ARG("dtype", "float32"),
                 HR_ARG("brightness", make_optional_range(self->brightness, brightness)),
                 HR_ARG("contrast", make_optional_range(self->contrast, contrast)),
                 HR_ARG("hue", make_optional_range(self->hue, hue)),
                 HR_ARG("saturation", make_optional_range(self->saturation, saturation)));
}

static hr_status build_alignment(void *state, hr_recipe *recipe, hr_error *err)
{
    alignment *self = state;
    if (recipe->batch_size == 0)
        recipe->batch_size = self->sampling_config.whole_video ? 1 : 2;
    if (self->sampling_config
            .whole_video) /* one video may take gigabytes, and occupies all workers */
        recipe->prefetch = 1;
    if (recipe->training && !self->sampling_config.whole_video)
        recipe->fraction = self->per_dataset_fraction;
    HR_PASS(add_files(self, recipe, err));
    HR_PASS(resolve_record_params(self, recipe, err));
    add_features(self, recipe);

    static const char *const names[] = {"frames", "video_frames"};
    const hr_texts clips = {names, self->opticalflow ? 2 : 1};
    add_clips(self, recipe, clips);
    add_geometry(self, recipe);
    if (recipe->training) /* only the RGB frames: the colours of flow images encode motion */
        add_color_jitter(self, recipe, names[clips.count - 1]);
    recipe->mark_insertion_point(recipe);
    for (size_t i = 0; i < clips.count; i++)
        HR_STAGE(recipe, "normalize", HR_ARG("field", names[i]), HR_ARG("mean", 0.5),
                 HR_ARG("std", 0.5), HR_ARG("dtype", self->dtype), HR_ARG("layout", self->layout));
    return HR_OK;
}

const hr_pipeline video_alignment_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "video_alignment",
    .help = "Frames sampled from videos, for temporal cycle-consistency and its relatives.",
    .self_size = sizeof(alignment),
    .params = HR_PARAMS(alignment_params),
    .build = build_alignment,
};
