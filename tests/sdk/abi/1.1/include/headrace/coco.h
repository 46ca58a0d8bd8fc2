/* COCO's annotation files: the service that parses them, and the records that they become. Since
 * ABI 1.1. C only; it needs _DEFAULT_SOURCE. */
#ifndef HEADRACE_COCO_H
#define HEADRACE_COCO_H
#ifndef __cplusplus

#include <headrace/pack/files.h>
#include <headrace/pack/orientation.h>

/* An integer, quoted or not, or any other string. Integers sort before strings. */
typedef struct hr_coco_id {
    const char *string; /* NULL for an integer */
    int64_t integer;
} hr_coco_id;

/* Each of these three starts with its sort key. */
typedef struct hr_coco_category {
    hr_coco_id id;
    const char *name;
    int64_t label;
} hr_coco_category;

typedef struct hr_coco_object {
    hr_coco_id image_id, category_id;
    int64_t index; /* in the file's "annotations" */
    int64_t label, is_crowd;
    hr_bytes class_name;
    float box[4], area, score; /* score is NaN if absent */
    bool is_invalid;
    hr_bytes mask;          /* see <headrace/mask_encoding.h>; it holds no zero byte */
    const float *keypoints; /* x, y and the visibility of each */
    size_t keypoint_count;
    bool has_invalid_keypoints; /* its record then has no keypoints */
} hr_coco_object;

#define HR_COCO_MAX_KEYPOINTS 4096
/* Metadata keys: the members of hr_coco_keypoints. */
#define HR_METADATA_KEYPOINT_COUNT "keypoint_count"
#define HR_METADATA_FLIP_PAIRS "flip_pairs"

/* The keypoints of each object of a dataset. */
typedef struct hr_coco_keypoints {
    size_t count;        /* the most that any object has; the others are padded */
    hr_texts flip_pairs; /* the two indices of each pair in turn; empty if unknown */
} hr_coco_keypoints;

typedef struct hr_coco_image {
    hr_coco_id id;
    int64_t height, width; /* 0 if absent */
    const char *file_name;
    const hr_coco_object *objects;
    size_t object_count;
    bool is_invalid; /* its entry or one of its annotations is in hr_coco_annotations.errors */
} hr_coco_image;

/* The arrays are sorted by id. */
typedef struct hr_coco_annotations {
    hr_coco_image *images;
    hr_coco_object *objects;
    hr_coco_category *categories;
    const char **errors; /* a message for each invalid image entry or annotation */
    size_t image_count, object_count, category_count, error_count;
    bool
        has_generated_labels; /* a category id is a string, so labels count the categories from 1 */
    hr_coco_keypoints keypoints;
} hr_coco_annotations;

#define HR_COCO_SERVICE "coco/1"

typedef struct hr_coco_service {
    uint32_t struct_size;
    /* Modifies `text`, which is zero-terminated. The result is in memory from `worker`. `call` gets
     * the progress, and may be NULL. */
    hr_status (*parse_annotations)(hr_worker *worker, hr_call *call, char *text,
                                   hr_coco_annotations *annotations, hr_error *err);
} hr_coco_service;

/* Returns `id` as a string that lasts as long as the worker's memory, or NULL. */
static inline const char *hr_coco_format_id(hr_coco_id id, hr_worker *worker)
{
    return id.string ? id.string : hr_format(worker, "%" PRId64, id.integer);
}

/* ---- Where the images are ---- */

/* Returns "train2017" for annotations/instances_train2017.json, or NULL. */
static inline const char *hr_coco_get_split_name(const char *source, hr_worker *worker)
{
    const char *name = hr_path_name(source), *underscore = strrchr(name, '_');
    const char *split = underscore ? underscore + 1 : name;
    return hr_format(worker, "%.*s", (int)strcspn(split, "."), split);
}

#define HR_COCO_IMAGE_DIRECTORY_COUNT 7

/* Returns one of the conventional directories of the images of `source`, or NULL. */
static inline const char *hr_coco_get_image_directory(const char *source, size_t index,
                                                      hr_worker *worker)
{
    /* The first three end in the split's name. */
    static const char *const prefixes[HR_COCO_IMAGE_DIRECTORY_COUNT] = {
        "../", "../images/", "", ".", "images", "../images", ".."};
    const char *split = index < 3 ? hr_coco_get_split_name(source, worker) : "";
    return split ? hr_format(worker, "%.*s%s%s", (int)(hr_path_name(source) - source), source,
                             prefixes[index], split)
                 : NULL;
}

/* ---- Records ---- */

/* As hr_select_orientation, and fails unless the image then has its `annotated` size. */
static inline hr_status hr_coco_select_orientation(const hr_codec_header *header,
                                                   hr_image_size annotated, const char *parameter,
                                                   int32_t *orientation, hr_error *err)
{
    HR_PASS(hr_select_orientation(header, annotated, parameter, orientation, err));
    const hr_image_size actual = hr_get_oriented_size(header, *orientation);
    if (hr_matches_size(annotated, actual))
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "is %.0f wide and %.0f high, but its boxes were drawn on %.0f by %.0f",
                   actual.width, actual.height, annotated.width, annotated.height);
}

typedef struct hr_coco_record {
    hr_bytes encoded, id, file_name;
    int64_t orientation;   /* in which the boxes were drawn */
    size_t keypoint_count; /* of each object */

    /* Set by hr_coco_list_entries. The entries point into this struct. */
    int64_t height, width;
    hr_entry entries[19];
    size_t entry_count;
} hr_coco_record;

static inline hr_status hr_coco_add_objects_(hr_coco_record *record, const hr_coco_object *objects,
                                             size_t count, hr_worker *worker, hr_error *err)
{
    /* The score is last, since it is optional. */
    static const struct {
        const char *key;
        hr_dtype dtype;
        size_t offset;
    } columns[] = {
        {"image/object/bbox/ymin", HR_FLOAT32, offsetof(hr_coco_object, box[0])},
        {"image/object/bbox/xmin", HR_FLOAT32, offsetof(hr_coco_object, box[1])},
        {"image/object/bbox/ymax", HR_FLOAT32, offsetof(hr_coco_object, box[2])},
        {"image/object/bbox/xmax", HR_FLOAT32, offsetof(hr_coco_object, box[3])},
        {"image/object/class/label", HR_INT64, offsetof(hr_coco_object, label)},
        {"image/object/class/text", HR_BYTES, offsetof(hr_coco_object, class_name)},
        {"image/object/area", HR_FLOAT32, offsetof(hr_coco_object, area)},
        {"image/object/is_crowd", HR_INT64, offsetof(hr_coco_object, is_crowd)},
        {"image/object/score", HR_FLOAT32, offsetof(hr_coco_object, score)},
    };
    bool has_scores = true;
    for (size_t i = 0; i < count; i++)
        has_scores = has_scores && !isnan(objects[i].score);
    for (size_t column = 0; column < HR_COUNT(columns) - !has_scores; column++) {
        size_t size = hr_dtype_size(columns[column].dtype);
        char *values = worker->alloc(worker, count * size);
        HR_NEED(values, err);
        for (size_t i = 0; i < count; i++)
            memcpy(values + i * size, (const char *)&objects[i] + columns[column].offset, size);
        record->entries[record->entry_count++] = (hr_entry){
            columns[column].key, columns[column].dtype, .values = values, .count = count};
    }
    return HR_OK;
}

static inline hr_status hr_coco_add_masks_(hr_coco_record *record, const hr_coco_object *objects,
                                           size_t count, hr_worker *worker, hr_error *err)
{
    hr_bytes *masks = worker->alloc(worker, count * sizeof *masks);
    HR_NEED(masks, err);
    bool has_masks = false;
    for (size_t i = 0; i < count; i++) {
        masks[i] = objects[i].mask.size > 0 ? objects[i].mask : hr_bytes_of("");
        has_masks = has_masks || masks[i].size > 0;
    }
    if (has_masks)
        record->entries[record->entry_count++] =
            (hr_entry){"image/object/mask", HR_BYTES, .values = masks, .count = count};
    return HR_OK;
}

/* `displayed` is the image's size in the record's orientation. */
static inline hr_status hr_coco_add_keypoints_(hr_coco_record *record, hr_image_size displayed,
                                               const hr_coco_object *objects, size_t count,
                                               hr_worker *worker, hr_error *err)
{
    const size_t total = count * record->keypoint_count;
    float *x = worker->alloc(worker, 2 * total * sizeof *x);
    int64_t *visibility = worker->alloc(worker, total * sizeof *visibility);
    HR_NEED(x && visibility, err);
    float *y = x + total;
    for (size_t i = 0; i < total; i++) {
        const hr_coco_object *object = &objects[i / record->keypoint_count];
        const size_t index = i % record->keypoint_count;
        if (object->has_invalid_keypoints)
            return HR_OK;
        const float *point = index < object->keypoint_count ? object->keypoints + 3 * index : NULL;
        x[i] = y[i] = 0;
        visibility[i] = 0;
        if (!point || !(point[2] > 0) || isnan(point[0] + point[1]))
            continue;
        float corners[4] = {point[1], point[0], point[1], point[0]};
        hr_map_box_to_stored(corners, displayed, (int32_t)record->orientation);
        y[i] = corners[0];
        x[i] = corners[1];
        visibility[i] = (int64_t)ceilf(fminf(point[2], INT16_MAX));
    }
    const hr_entry entries[] = {
        {"image/object/keypoint/x", HR_FLOAT32, .values = x, .count = total},
        {"image/object/keypoint/y", HR_FLOAT32, .values = y, .count = total},
        {"image/object/keypoint/visibility", HR_INT64, .values = visibility, .count = total},
    };
    memcpy(record->entries + record->entry_count, entries, sizeof entries);
    record->entry_count += HR_COUNT(entries);
    return HR_OK;
}

/* Lists the keys of an image with `count` objects, whose boxes and keypoints it maps to the stored
 * pixels. Masks stay in the record's orientation. */
static inline hr_status hr_coco_list_entries(hr_coco_record *record, const hr_codec_header *header,
                                             const hr_coco_object *objects, size_t count,
                                             bool lists_orientation, hr_worker *worker,
                                             hr_error *err)
{
    const hr_entry entries[] = {
        {"image/encoded", HR_BYTES, .values = &record->encoded, .count = 1},
        {"image/source_id", HR_BYTES, .values = &record->id, .count = 1},
        {"image/filename", HR_BYTES, .values = &record->file_name, .count = 1},
        {"image/height", HR_INT64, .values = &record->height, .count = 1},
        {"image/width", HR_INT64, .values = &record->width, .count = 1},
        {HR_ORIENTATION_KEY, HR_INT64, .values = &record->orientation, .count = 1},
    };
    memcpy(record->entries, entries, sizeof entries);
    record->entry_count = HR_COUNT(entries) - !lists_orientation;
    record->height = header->height;
    record->width = header->width;
    if (count == 0)
        return HR_OK;
    const int32_t orientation = (int32_t)record->orientation;
    hr_coco_object *mapped = worker->alloc(worker, count * sizeof *mapped);
    HR_NEED(mapped, err);
    for (size_t i = 0; i < count; i++) {
        mapped[i] = objects[i];
        hr_map_box_to_stored(mapped[i].box, hr_get_oriented_size(header, orientation), orientation);
    }
    HR_PASS(hr_coco_add_objects_(record, mapped, count, worker, err));
    HR_PASS(hr_coco_add_masks_(record, objects, count, worker, err));
    return record->keypoint_count == 0
               ? HR_OK
               : hr_coco_add_keypoints_(record, hr_get_oriented_size(header, orientation), objects,
                                        count, worker, err);
}

#endif
#endif
