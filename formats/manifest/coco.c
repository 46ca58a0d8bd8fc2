/* The container `coco`: an annotation file, with its images where COCO's archives put them.
 *
 * Part 0 of a record is a stored_image, its objects, their keypoints, and then as zero-terminated
 * strings its id, its file name, and each object's class name and mask. */
#include "boxes.h"
#include "coco_parser.h"

constexpr uint64_t MAX_ANNOTATIONS_SIZE = UINT64_C(2) << 30;
constexpr size_t KEYPOINT_SIZE = 3 * sizeof(float);
constexpr int64_t MAX_NAMED_LABEL = 65535;

typedef struct stored_object {
    int64_t label, is_crowd;
    float box[4], area, score;
    uint32_t keypoint_count, has_invalid_keypoints;
} stored_object;

typedef struct stored_image {
    int64_t width, height;                 /* as annotated */
    uint64_t object_count, keypoint_count; /* the latter of all objects */
    stored_object objects[];
} stored_image;

static int32_t probe_format(const char *uri, hr_bytes first_bytes)
{
    static const char *const keys[] = {"\"images\"", "\"annotations\"", "\"categories\"",
                                       "\"info\"", "\"licenses\""};
    for (size_t i = 0; i < HR_COUNT(keys) && hr_has_extension(uri, HR_TEXTS("json")); i++)
        if (memmem(first_bytes.data, first_bytes.size, keys[i], strlen(keys[i])))
            return 15;
    return 0;
}

/* ---- Indexing ---- */

/* Chooses the first conventional directory that has one of the first images. */
static hr_status find_image_directory(hr_indexer *indexer, const hr_coco_annotations *annotations,
                                      const char **directory, hr_error *err)
{
    constexpr size_t max_tried_images = 16;
    hr_lister *lister = indexer->lister;
    const char *first_name = nullptr;
    for (size_t i = 0; i < HR_MIN(annotations->image_count, max_tried_images); i++) {
        const char *name = annotations->images[i].file_name;
        if (!name || *name == '/' || strstr(name, "://") || strstr(name, "../"))
            continue; /* the host decides whether those may be read */
        first_name = first_name ? first_name : name;
        for (size_t k = 0; k < HR_COCO_IMAGE_DIRECTORY_COUNT; k++) {
            const char *candidate =
                hr_coco_get_image_directory(hr_path_name(lister->path), k, indexer->worker);
            HR_NEED(candidate && (*directory = hr_format(indexer->worker, "%s/", candidate)), err);
            const char *path = hr_format(indexer->worker, "%s%s", *directory, name);
            bool exists;
            HR_NEED(path, err);
            HR_PASS(lister->find_file(lister, path, &exists, err));
            if (exists)
                return HR_OK;
        }
    }
    *directory = "";
    return first_name ? hr_fail(err, HR_ERR_IO,
                                "its first image, %s, is in none of the conventional directories; "
                                "link the images' directory beside it as `images`",
                                first_name)
                      : HR_OK;
}

/* Labels that number the categories of one file would differ between splits that lack some. */
static hr_status relabel_by_name(hr_indexer *indexer, const hr_coco_annotations *annotations,
                                 hr_error *err)
{
    hr_texts given = indexer->lister->class_names;
    int64_t *labels = indexer->worker->alloc(indexer->worker, annotations->category_count * 8);
    HR_NEED(labels, err);
    for (size_t i = 0; i < annotations->category_count; i++) {
        hr_coco_category *category = &annotations->categories[i];
        size_t index = 0;
        while (index < given.count && strcmp(given.items[index], category->name) != 0)
            index++;
        if (index == given.count)
            return hr_fail(err, HR_ERR_CONFIG,
                           "its categories have string ids, so `class_names` must list them in "
                           "label order, but it lacks '%s'",
                           category->name);
        labels[i] = category->label = (int64_t)index + 1;
    }
    for (size_t i = 0; i < annotations->object_count; i++)
        if (annotations->objects[i].label > 0)
            annotations->objects[i].label = labels[annotations->objects[i].label - 1];
    return HR_OK;
}

/* A label that no category has gets an empty name. */
static hr_status list_class_names(hr_indexer *indexer, const hr_coco_annotations *annotations,
                                  hr_texts *result, hr_error *err)
{
    int64_t count = 0;
    for (size_t i = 0; i < annotations->category_count; i++)
        count = HR_MAX(count, HR_MIN(annotations->categories[i].label, MAX_NAMED_LABEL + 1) + 1);
    if (count == 0 || count > MAX_NAMED_LABEL + 1)
        return HR_OK;
    const char **names = indexer->worker->alloc(indexer->worker, (size_t)count * sizeof *names);
    HR_NEED(names, err);
    for (int64_t label = 0; label < count; label++)
        names[label] = "";
    for (size_t i = 0; i < annotations->category_count; i++)
        names[annotations->categories[i].label] = annotations->categories[i].name;
    *result = (hr_texts){names, (size_t)count};
    return HR_OK;
}

static hr_status add_image(hr_indexer *indexer, const hr_coco_image *image, const char *directory,
                           hr_error *err)
{
    const char *id = hr_coco_format_id(image->id, indexer->worker);
    HR_NEED(id, err);
    size_t size = sizeof(stored_image) + strlen(id) + strlen(image->file_name) + 2;
    size_t keypoint_count = 0;
    for (size_t i = 0; i < image->object_count; i++) {
        const hr_coco_object *object = &image->objects[i];
        size += sizeof(stored_object) + object->class_name.size + object->mask.size + 2;
        keypoint_count += object->keypoint_count;
    }
    size += keypoint_count * KEYPOINT_SIZE;
    stored_image *stored = calloc(1, size);
    HR_NEED(stored, err);
    *stored = (stored_image){image->width, image->height, image->object_count, keypoint_count};
    char *keypoints = (char *)(stored->objects + image->object_count);
    char *text = keypoints + keypoint_count * KEYPOINT_SIZE;
    text = stpcpy(stpcpy(text, id) + 1, image->file_name) + 1;
    for (size_t i = 0; i < image->object_count; i++) {
        const hr_coco_object *object = &image->objects[i];
        stored->objects[i] =
            (stored_object){object->label,
                            object->is_crowd,
                            .area = object->area,
                            .score = object->score,
                            .keypoint_count = (uint32_t)object->keypoint_count,
                            .has_invalid_keypoints = object->has_invalid_keypoints};
        if (object->keypoint_count > 0)
            keypoints =
                mempcpy(keypoints, object->keypoints, object->keypoint_count * KEYPOINT_SIZE);
        memcpy(stored->objects[i].box, object->box, sizeof object->box);
        text = (char *)mempcpy(text, object->class_name.data, object->class_name.size) + 1;
        text = (char *)mempcpy(text, object->mask.data, object->mask.size) + 1;
    }
    hr_status status =
        indexer->lister->add_record(indexer->lister, (hr_bytes){(uint8_t *)stored, size}, directory,
                                    (hr_texts){&image->file_name, 1}, err);
    free(stored);
    return status;
}

static hr_status build_index(hr_indexer *indexer, hr_error *err)
{
    char *text;
    const char *directory;
    hr_coco_annotations annotations;
    HR_PASS(read_manifest(indexer, MAX_ANNOTATIONS_SIZE, &text, err));
    HR_PASS(coco_parse_annotations(indexer->worker, nullptr, text, &annotations, err));
    for (size_t i = 0; i < annotations.image_count; i++)
        if (annotations.images[i].file_name)
            normalize_separators((char *)annotations.images[i].file_name);
    HR_PASS(find_image_directory(indexer, &annotations, &directory, err));
    if (annotations.has_generated_labels)
        HR_PASS(relabel_by_name(indexer, &annotations, err));
    object_metadata metadata = {.keypoints = annotations.keypoints};
    HR_PASS(list_class_names(indexer, &annotations, &metadata.class_names, err));
    HR_PASS(store_object_metadata(indexer, &metadata, err));
    for (size_t i = 0; i < annotations.image_count; i++)
        if (!annotations.images[i].is_invalid)
            HR_PASS(add_image(indexer, &annotations.images[i], directory, err));
    /* Each invalid entry is a bad record, which stands for the image that it made invalid. */
    for (size_t i = 0; i < annotations.error_count; i++)
        HR_PASS(indexer->lister->add_bad_record(indexer->lister, annotations.errors[i], err));
    return HR_OK;
}

/* ---- Reading ---- */

/* Returns the next string before `end`, where the last string ends; then the empty string. */
static const char *take_string(const char **next, const char *end)
{
    const char *text = *next;
    *next = HR_MIN(text + strlen(text) + 1, end);
    return text;
}

static hr_status load_objects(hr_bytes data, annotated_image *image, hr_worker *worker,
                              hr_error *err)
{
    const stored_image *stored = (const stored_image *)data.data;
    if (data.size <= sizeof *stored || data.data[data.size - 1] != 0 ||
        stored->object_count > (data.size - sizeof *stored - 1) / sizeof(stored_object) ||
        stored->keypoint_count >
            (data.size - sizeof *stored - 1 - stored->object_count * sizeof(stored_object)) /
                KEYPOINT_SIZE)
        return hr_fail(err, HR_ERR_DATA, "its entry in the index is damaged");
    const float *keypoints = (const float *)(stored->objects + stored->object_count);
    const float *keypoints_end = keypoints + 3 * stored->keypoint_count;
    const char *next = (const char *)keypoints_end;
    const char *end = (const char *)data.data + data.size - 1;
    image->id = take_string(&next, end);
    image->file_name = take_string(&next, end);
    image->object_count = stored->object_count;
    image->objects = worker->alloc(worker, (stored->object_count + 1) * sizeof *image->objects);
    HR_NEED(image->objects, err);
    for (size_t i = 0; i < stored->object_count; i++) {
        const stored_object *object = &stored->objects[i];
        image->objects[i] =
            (hr_coco_object){.label = object->label,
                             .is_crowd = object->is_crowd,
                             .class_name = hr_bytes_of(take_string(&next, end)),
                             .area = object->area,
                             .score = object->score,
                             .keypoints = keypoints,
                             .keypoint_count = HR_MIN(object->keypoint_count,
                                                      (size_t)(keypoints_end - keypoints) / 3),
                             .has_invalid_keypoints = object->has_invalid_keypoints};
        image->objects[i].mask = hr_bytes_of(take_string(&next, end));
        keypoints += 3 * image->objects[i].keypoint_count;
        memcpy(image->objects[i].box, object->box, sizeof object->box);
    }
    return HR_OK;
}

static hr_status list_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err)
{
    annotated_image image = {.keypoint_count = get_keypoint_count(shard)};
    hr_bytes data = hr_get_record_part(record->payload, 0);
    HR_PASS(load_objects(data, &image, worker, err));
    HR_PASS(read_image_header(shard, record, &image, worker, err));
    const stored_image *stored = (const stored_image *)data.data;
    const hr_image_size annotated = {(double)stored->width, (double)stored->height};
    hr_status status =
        hr_coco_select_orientation(&image.header, annotated, nullptr, &image.orientation, err);
    if (status != HR_OK && strstr(err->message, "orientation="))
        hr_error_append(err, " in `pack coco`");
    HR_TRY(status, err, "%s", image.file_name);
    return list_box_entries(&image, record, worker, err);
}

const hr_container coco_container = {
    .struct_size = sizeof(hr_container),
    .name = "coco",
    .help = "A COCO annotation file, whose images are read where they are.",
    .index_suffix = "coco2",
    .probe_format = probe_format,
    .build_index = build_index,
    .validate_index = validate_object_metadata,
    .list_entries = list_entries,
    .get_metadata = get_box_metadata,
    .refers_to_files = true,
};
