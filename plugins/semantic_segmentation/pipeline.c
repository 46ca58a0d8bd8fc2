/* The pipeline `segmentation`. */
#include "segmentation.h"

#include <headrace/vision.h>

typedef struct {
    hr_ints size;
    hr_reals scale;
    bool flip, reduce_zero_label, orient;
    int64_t ignore, threshold;
    hr_ints class_map;
    const char *filter, *image_key, *mask_key;
} segmentation;

static const hr_param segmentation_params[] = {
    HR_PARAM(segmentation, size, "512", "Side of the images and masks, or [height, width].",
             .min = 1, .max = 1 << 14, .min_count = 1, .max_count = 2),
    HR_PARAM(segmentation, scale, "[0.5, 2]",
             "In training, the range of the factor on the size that fits `size`.", .min = 0.01,
             .max = 100, .min_count = 2, .max_count = 2),
    HR_PARAM(segmentation, flip, "true", "In training, mirror half of the images."),
    HR_PARAM(segmentation, filter, "bilinear", "How images are resampled. Masks never blend.",
             .choices = HR_FILTER_CHOICES),
    HR_PARAM(segmentation, ignore, "255", "Class of the padding, which the loss should ignore.",
             .min = 0, .max = CLASS_COUNT - 1),
    HR_PARAM(segmentation, reduce_zero_label, "false",
             "Stored 0 becomes `ignore`, and the other classes count from 0, as ADE20K needs."),
    HR_PARAM(segmentation, threshold, nullptr,
             "For binary masks: stored values from this on become 1, and the others 0.", .min = 1,
             .max = CLASS_COUNT - 1),
    HR_PARAM(segmentation, class_map, nullptr,
             "The class of each stored value, from 0 on. Values beyond it become `ignore`.",
             .min = 0, .max = CLASS_COUNT - 1, .max_count = CLASS_COUNT),
    HR_PARAM(segmentation, orient, "false",
             "Apply the EXIF orientation, for masks that were drawn on the displayed image."),
    HR_PARAM(segmentation, image_key, nullptr, "Key of the image. By default it is detected."),
    HR_PARAM(segmentation, mask_key, nullptr, "Key of the mask. By default it is detected."),
};

/* In order of precedence. A WebDataset's "png" is the mask if there is another image. */
static const char *const image_keys[] = {
    "image", "image/encoded", "pixel_values", "img",       "jpg",
    "jpeg",  "webp",          "image.jpg",    "image.png", "png"};
static const char *const mask_keys[] = {"mask",
                                        "image/segmentation/class/encoded",
                                        "segmentation_mask",
                                        "segmentation",
                                        "semantic_segmentation",
                                        "annotation",
                                        "label",
                                        "mask.png",
                                        "seg.png",
                                        "label.png",
                                        "png"};

/* Unless `key` is set, sets it to the first of `candidates` that holds bytes and is not `taken`. */
static hr_status detect_key(const hr_record *record, const char *parameter, hr_texts candidates,
                            const char *taken, const char **key, hr_error *err)
{
    for (size_t i = 0; i < candidates.count && !*key; i++) {
        const char *candidate = candidates.items[i];
        const hr_entry *entry = record ? hr_record_entry(record, candidate) : nullptr;
        if (!record || (entry && entry->dtype == HR_BYTES && strcmp(candidate, taken) != 0))
            *key = candidate;
    }
    if (*key || !record)
        return HR_OK;
    hr_error_set(err, "%s: record %" PRId64 ": has no key '%s'; set `%s` to one of its keys:",
                 record->file, record->number, candidates.items[0], parameter);
    for (size_t i = 0; i < record->entry_count; i++)
        hr_error_append(err, "%s %s", i ? "," : "", record->entries[i].key);
    if (hr_record_entry(record, "filename"))
        hr_error_append(err, "; for directories of images and masks, set `format: mask_directory`");
    return HR_ERR_CONFIG;
}

static hr_status add_features(segmentation *self, hr_recipe *recipe, hr_error *err)
{
    const hr_record *record;
    HR_PASS(hr_peek_example(recipe, &record, err));
    HR_PASS(detect_key(record, "image_key", (hr_texts){image_keys, HR_COUNT(image_keys)},
                       self->mask_key ? self->mask_key : "", &self->image_key, err));
    HR_PASS(detect_key(record, "mask_key", (hr_texts){mask_keys, HR_COUNT(mask_keys)},
                       self->image_key, &self->mask_key, err));
    HR_FEATURE(recipe, self->image_key, HR_BYTES, .name = "image");
    HR_FEATURE(recipe, self->mask_key, HR_BYTES, .name = "mask");
    static const char *const name_keys[] = {"filename", "image/filename", "file_name", "__key__"};
    for (size_t i = 0; record && i < HR_COUNT(name_keys); i++)
        if (hr_record_entry(record, name_keys[i])) {
            HR_FEATURE(recipe, name_keys[i], HR_BYTES, .name = "filename", .fallback = "''");
            break;
        }
    return HR_OK;
}

static hr_status add_class_mapping(const segmentation *self, hr_recipe *recipe, hr_error *err)
{
    const bool has_threshold = self->threshold != HR_UNSET;
    const int mapping_count = self->reduce_zero_label + has_threshold + (self->class_map.count > 0);
    if (mapping_count > 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "give only one of reduce_zero_label, threshold and class_map");
    int64_t table[CLASS_COUNT];
    for (int64_t stored = 0; stored < CLASS_COUNT; stored++)
        table[stored] = has_threshold                              ? stored >= self->threshold
                        : stored == 0 || stored == CLASS_COUNT - 1 ? self->ignore
                                                                   : stored - 1;
    const hr_ints classes = self->class_map.count ? self->class_map : (hr_ints){table, CLASS_COUNT};
    if (mapping_count > 0)
        HR_STAGE(recipe, "map_classes", HR_ARG("classes", classes), HR_ARG("other", self->ignore));
    return HR_OK;
}

static hr_status build_pipeline(void *state, hr_recipe *recipe, hr_error *err)
{
    segmentation *self = state;
    HR_PASS(add_features(self, recipe, err));
    HR_STAGE(recipe, "decode_image", HR_ARG("orient", self->orient));
    HR_STAGE(recipe, "decode_image", HR_ARG("from", "mask"), HR_ARG("channels", 1),
             HR_ARG("values", true));
    HR_PASS(add_class_mapping(self, recipe, err));
    HR_STAGE(recipe, "attach_mask", HR_ARG("field", "mask"), HR_ARG("fill", self->ignore),
             HR_ARG("check_size", true), HR_ARG("check_grey", (bool)(self->threshold == HR_UNSET)));
    const hr_arg size = HR_ARG("size", self->size), filter = HR_ARG("filter", self->filter);
    if (recipe->training) {
        HR_STAGE(recipe, "scale_jitter", size, HR_ARG("scale", self->scale), filter);
        if (self->flip)
            HR_STAGE(recipe, "random_flip");
        HR_STAGE(recipe, "random_crop", size);
    } else {
        HR_STAGE(recipe, "image_size", HR_ARG("to", "orig_image_size"));
        HR_STAGE(recipe, "resize", size, HR_ARG("fit", "within"), filter);
        HR_STAGE(recipe, "image_size", HR_ARG("to", "unpadded_image_size"));
        HR_STAGE(recipe, "pad_image", size);
    }
    recipe->mark_insertion_point(recipe);
    return HR_OK;
}

const hr_pipeline segmentation_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "segmentation",
    .help = "Images with masks of classes: scaled, flipped and cropped, or fitted and padded.",
    .self_size = sizeof(segmentation),
    .params = HR_PARAMS(segmentation_params),
    .build = build_pipeline,
};
