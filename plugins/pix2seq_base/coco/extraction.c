#include "extraction.h"

#include <headrace/coco.h>
#include <headrace/container.h>
#include <headrace/pack/orientation.h>
#include <headrace/vision.h>

const hr_param record_params[] = {
    HR_PARAM(record_options, label_shift, "0", "Added to each stored label.", .min = -MAX_CLASS_ID,
             .max = MAX_CLASS_ID),
    HR_PARAM(record_options, box_unit, nullptr,
             "Unit of the stored boxes. By default that of the shards' manifest. With none it "
             "is the pipeline's default, and a record that looks like the other unit is bad.",
             .choices = HR_BOX_UNITS),
    HR_PARAM(
        record_options, label_map, nullptr,
        "A label_map.pbtxt with the classes' names. By default the one beside the records, if any.",
        .flags = HR_PATH),
    HR_PARAM(record_options, dct, "accurate",
             "JPEG's inverse DCT: Pillow's, or TensorFlow's default.", .choices = "accurate|fast"),
};

const hr_param instance_params[] = {
    HR_PARAM(instance_options, masks, "false", "Add each object's mask."),
    HR_PARAM(instance_options, mask_stride, "1",
             "Masks are this many times smaller than the canvas on each side.", .min = 1,
             .max = 64),
    HR_PARAM(instance_options, keypoints, "false",
             "Add each object's keypoints, in the unit of the boxes."),
    HR_PARAM(instance_options, keypoint_count, nullptr,
             "Keypoints of each object. By default what the data says.", .min = 1,
             .max = HR_COCO_MAX_KEYPOINTS),
    HR_PARAM(instance_options, flip_pairs, nullptr,
             "Indices of the keypoints that a flip swaps, such as [[1, 2], [3, 4]]. By "
             "default what the data says."),
};

static const char *const object_fields[] = {"bbox", "label", "area", "is_crowd", "is_difficult"};
const object_columns OBJECT_COLUMNS = {{object_fields, HR_COUNT(object_fields)},
                                       {object_fields + 3, 2}};

static const char *const coordinate_keys[] = {OBJECT "bbox/ymin", OBJECT "bbox/xmin",
                                              OBJECT "bbox/ymax", OBJECT "bbox/xmax"};

void add_record_features(hr_recipe *recipe)
{
    HR_FEATURE(recipe, "image/encoded", HR_BYTES, .name = "image");
    HR_FEATURE(recipe, "image/source_id", HR_BYTES, .name = "image/id", .fallback = "''");
    HR_FEATURE(recipe, HR_ORIENTATION_KEY, HR_INT64, .fallback = "1");
    for (size_t i = 0; i < HR_COUNT(coordinate_keys); i++)
        HR_FEATURE(recipe, coordinate_keys[i], HR_FLOAT32, HR_DIMS(-1));
    HR_FEATURE(recipe, OBJECT "class/label", HR_INT64, HR_DIMS(-1), .name = "label");
    HR_FEATURE(recipe, OBJECT "area", HR_FLOAT32, HR_DIMS(-1), .name = "area");
    HR_FEATURE(recipe, OBJECT "is_crowd", HR_INT64, HR_DIMS(-1), .name = "is_crowd");
}

static hr_status add_keypoints(const instance_options *options, hr_recipe *recipe, const char *unit,
                               hr_error *err)
{
    static const char *const keys[] = {OBJECT "keypoint/x", OBJECT "keypoint/y",
                                       OBJECT "keypoint/visibility"};
    hr_texts stored_count, stored_pairs;
    HR_PASS(recipe->get_metadata(recipe, HR_METADATA_KEYPOINT_COUNT, &stored_count, err));
    HR_PASS(recipe->get_metadata(recipe, HR_METADATA_FLIP_PAIRS, &stored_pairs, err));
    if (options->keypoint_count == HR_UNSET && stored_count.count == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "keypoints: the data does not say how many each object has: set "
                       "`keypoint_count`, or use annotations with keypoints");
    HR_FEATURE(recipe, keys[0], HR_FLOAT32, HR_DIMS(-1));
    HR_FEATURE(recipe, keys[1], HR_FLOAT32, HR_DIMS(-1));
    HR_FEATURE(recipe, keys[2], HR_INT64, HR_DIMS(-1));
    HR_STAGE(recipe, "attach_keypoints", HR_ARG("from", ((hr_texts){keys, HR_COUNT(keys)})),
             options->keypoint_count == HR_UNSET ? HR_ARG("count", stored_count.items[0])
                                                 : HR_ARG("count", options->keypoint_count),
             HR_ARG("flip_pairs", stored_pairs), HR_ARG("flip_pairs", options->flip_pairs),
             HR_ARG("unit", unit), HR_ARG("output_unit", options->output_unit),
             HR_ARG("boxes", "bbox"));
    return HR_OK;
}

hr_status add_extraction(const record_options *options, hr_recipe *recipe, const label_map *map,
                         object_columns columns, const instance_options *instances,
                         const char *default_unit, int64_t max_label, hr_error *err)
{
    hr_texts names;
    HR_PASS(get_class_names(recipe, map, options->label_shift, &names, err));
    if (names.count == 0 && options->label_shift == 0)
        HR_PASS(recipe->get_metadata(recipe, HR_METADATA_CLASSES, &names, err));
    hr_texts known_unit = {&options->box_unit, 1};
    if (!options->box_unit)
        HR_PASS(recipe->get_metadata(recipe, "box_unit", &known_unit, err));
    const char *unit = known_unit.count > 0 ? known_unit.items[0] : default_unit;
    HR_STAGE(recipe, "cast", HR_ARG("field", columns.flags), HR_ARG("dtype", "bool"));
    HR_STAGE(recipe, "decode_image", HR_ARG("dct", options->dct));
    HR_STAGE(recipe, "attach_boxes",
             HR_ARG("from", ((hr_texts){coordinate_keys, HR_COUNT(coordinate_keys)})),
             HR_ARG("to", "bbox"), HR_ARG("unit", unit), HR_ARG("labels", "label"),
             HR_ARG("also", get_extra_columns(columns)));
    if (instances->keypoints)
        HR_PASS(add_keypoints(instances, recipe, unit, err));
    HR_STAGE(recipe, "orient_image", HR_ARG("orientation", HR_ORIENTATION_KEY));
    HR_STAGE(recipe, "complete_objects", HR_ARG("also", get_extra_columns(columns)),
             HR_ARG("optional", columns.flags), HR_ARG("area", "area"),
             HR_ARG("label_shift", options->label_shift), HR_ARG("max_label", max_label),
             HR_ARG("check_unit", (bool)(known_unit.count == 0)));
    if (instances->masks) {
        HR_FEATURE(recipe, OBJECT "mask", HR_BYTES, HR_DIMS(-1), .name = "masks");
        HR_STAGE(recipe, "decode_masks", HR_ARG("boxes", "bbox"));
    }
    if (names.count)
        HR_STAGE(recipe, "tag", HR_ARG("field", "label"), HR_ARG("key", HR_TAG_CLASS_NAMES),
                 HR_ARG("value", names));
    if (strcmp(unit, "fraction") != 0)
        HR_STAGE(recipe, "convert_boxes", HR_ARG("field", "bbox"), HR_ARG("unit", "fraction"));
    HR_STAGE(recipe, "image_size", HR_ARG("to", "orig_image_size"));
    HR_STAGE(recipe, "track_source");
    return HR_OK;
}

hr_status add_object_extraction(const record_options *options, const instance_options *instances,
                                hr_recipe *recipe, hr_error *err)
{
    label_map map;
    HR_PASS(read_label_map(recipe, options->label_map, &map, err));

    add_record_features(recipe);
    HR_FEATURE(recipe, OBJECT "difficult", HR_INT64, HR_DIMS(-1), .name = "is_difficult");
    if (map.names.count) {
        HR_FEATURE(recipe, OBJECT "class/text", HR_BYTES, HR_DIMS(-1), .name = "class_text");
        HR_STAGE(recipe, "look_up_classes", HR_ARG("names", map.names), HR_ARG("ids", map.ids),
                 HR_ARG("replace", (bool)options->label_map));
    }
    return add_extraction(options, recipe, &map, OBJECT_COLUMNS, instances, "fraction", HR_UNSET,
                          err);
}

static hr_status add_mask_stride(int64_t stride, hr_ints size, hr_recipe *recipe, hr_error *err)
{
    const int64_t height = size.items[0], width = size.items[size.count - 1];
    if (height % stride != 0 || width % stride != 0)
        return hr_fail(err, HR_ERR_CONFIG, "mask_stride: %" PRId64 " does not divide image_size",
                       stride);
    HR_STAGE(recipe, "resize", HR_ARG("field", "masks"),
             HR_ARG("size", HR_INTS(height / stride, width / stride)), HR_ARG("filter", "nearest"));
    return HR_OK;
}

hr_status add_object_outputs(const instance_options *instances, hr_ints image_size,
                             hr_texts columns, const char *box_format, int64_t row_count,
                             hr_recipe *recipe, hr_error *err)
{
    const char **fields = recipe->alloc(recipe, (columns.count + 2) * sizeof *fields);
    HR_NEED(fields, err);
    size_t field_count = 0;
    for (; field_count < columns.count; field_count++)
        fields[field_count] = columns.items[field_count];
    if (instances->masks && instances->mask_stride > 1)
        HR_PASS(add_mask_stride(instances->mask_stride, image_size, recipe, err));
    if (instances->masks)
        fields[field_count++] = "masks";
    if (instances->keypoints)
        fields[field_count++] = "keypoints";
    HR_STAGE(recipe, "convert_boxes", HR_ARG("field", "bbox"), HR_ARG("format", box_format));
    HR_STAGE(recipe, "pad_fields", HR_ARG("field", ((hr_texts){fields, field_count})),
             HR_ARG("length", row_count), HR_ARG("count", "num_boxes"));
    return HR_OK;
}
