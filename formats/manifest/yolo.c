/* The container `yolo`: a directory of images, each with a text file of boxes.
 *
 * Part 0 of a record is the image's zero-terminated relative path, part 1 the image, and part 2 its
 * labels, unless it is a background image with none. */
#include "boxes.h"
#include "yolo_labels.h"

#include <limits.h>

/* ---- Layout ---- */

/* Sets `out` to the directory that has "labels" in place of the last "images" in `directory`,
 * relative to `directory`. Returns false if there is no such component. */
static bool format_label_directory(const char *directory, char out[static PATH_MAX])
{
    const char *images = nullptr;
    for (const char *at = directory; (at = strstr(at, "/images/")); at++)
        images = at == directory || at[-1] != '/' ? at : images; /* not a bucket's name */
    if (!images || 4 * strlen(images) >= PATH_MAX)
        return false;
    for (const char *at = images + 1; (at = strchr(at, '/')); at++)
        out = stpcpy(out, "../");
    strcpy(stpcpy(out, "labels"), images + strlen("/images"));
    return true;
}

static bool format_label_path(const char *directory, const char *image, char out[static PATH_MAX])
{
    return snprintf(out, PATH_MAX, "%s%.*s.txt", directory, (int)(strrchr(image, '.') - image),
                    image) < PATH_MAX;
}

static int32_t probe_format(const char *, hr_bytes)
{
    return 0;
}

/* Text files beside the images may be captions, so only a "labels" directory is evidence. */
static int32_t probe_directory(hr_directory_probe *probe)
{
    constexpr int max_tried_images = 8;
    char directory[PATH_MAX], path[PATH_MAX];
    int tried_count = 0;
    if (!format_label_directory(probe->path, directory))
        return 0;
    for (size_t i = 0; i < probe->files.count && tried_count < max_tried_images; i++) {
        if (!hr_is_image_name(probe->files.items[i]))
            continue;
        tried_count++;
        if (format_label_path(directory, probe->files.items[i], path) &&
            probe->has_file(probe, path))
            return 30;
    }
    return 0;
}

/* ---- Indexing ---- */

static hr_status read_class_lines(hr_bytes content, hr_worker *worker, hr_texts *names,
                                  hr_error *err)
{
    HR_PASS(hr_require_text("the file", &content, err));
    hr_lines lines = {hr_format(worker, "%s", (const char *)content.data)};
    HR_NEED(lines.rest, err);
    for (const char *line; (line = hr_lines_next(&lines));)
        HR_PASS(hr_append_text(worker, names, line, err));
    return HR_OK;
}

static hr_status find_class_names(hr_indexer *indexer, const char *label_directory, hr_texts *names,
                                  hr_error *err)
{
    hr_lister *lister = indexer->lister;
    const char *beside_labels = hr_format(indexer->worker, "%sclasses.txt", label_directory);
    /* The others are outside the images' directory, so only the conventional layout has them. */
    const char *paths[] = {beside_labels, "../data.yaml", "../../data.yaml", "../classes.txt"};
    HR_NEED(beside_labels, err);
    *names = lister->class_names;
    for (size_t i = 0; i < (*label_directory ? HR_COUNT(paths) : 1) && names->count == 0; i++) {
        hr_bytes content;
        HR_PASS(lister->read_file(lister, paths[i], &content, err));
        if (content.data)
            HR_TRY(strstr(paths[i], ".yaml")
                       ? parse_yolo_list(content, "names", indexer->worker, names, err)
                       : read_class_lines(content, indexer->worker, names, err),
                   err, "%s", paths[i]);
    }
    return HR_OK;
}

static hr_status find_keypoint_layout(hr_indexer *indexer, object_metadata *metadata, hr_error *err)
{
    static const char *const paths[] = {"../data.yaml", "../../data.yaml"};
    for (size_t i = 0; i < HR_COUNT(paths) && metadata->keypoints.count == 0; i++) {
        hr_bytes content;
        HR_PASS(indexer->lister->read_file(indexer->lister, paths[i], &content, err));
        if (content.data)
            HR_TRY(parse_yolo_keypoint_layout(content, indexer->worker, &metadata->keypoints,
                                              &metadata->keypoint_size, err),
                   err, "%s", paths[i]);
    }
    return HR_OK;
}

static bool is_label_name(const char *name)
{
    return hr_has_extension(name, HR_TEXTS("txt"));
}

/* The paths of a record are relative to the directory that holds both the images and the labels. */
static hr_status add_images(hr_indexer *indexer, const char *label_directory, hr_texts images,
                            hr_texts labels, hr_error *err)
{
    hr_lister *lister = indexer->lister;
    size_t depth = strspn(label_directory, "./") / 3, labelled_count = 0;
    const char *label_prefix = label_directory + 3 * depth;
    const char *image_prefix = lister->path + strlen(lister->path) - strlen(label_prefix);
    const char *root = hr_format(indexer->worker, "%.*s", (int)(3 * depth), label_directory);
    HR_NEED(root, err);
    for (const char *const *name = images.items; images.count-- > 0; name++) {
        char image[PATH_MAX], label[PATH_MAX];
        if (snprintf(image, sizeof image, "%s%s", image_prefix, *name) >= PATH_MAX ||
            !format_label_path(label_prefix, *name, label))
            return hr_fail(err, HR_ERR_IO, "the path of %s exceeds %d bytes", *name, PATH_MAX);
        bool has_labels = hr_find_text(labels, label + strlen(label_prefix)) >= 0;
        labelled_count += has_labels;
        HR_PASS(lister->add_record(lister, (hr_bytes){(const uint8_t *)*name, strlen(*name) + 1},
                                   root, (hr_texts){(const char *[]){image, label}, 1 + has_labels},
                                   err));
    }
    return labelled_count > 0 ? HR_OK
                              : hr_fail(err, HR_ERR_IO,
                                        "no image has a label file, such as labels/train/1.txt for "
                                        "images/train/1.jpg, or 1.txt beside 1.jpg");
}

static hr_status build_index(hr_indexer *indexer, hr_error *err)
{
    char label_directory[PATH_MAX];
    hr_texts images, labels = {};
    object_metadata metadata = {};
    if (*hr_path_name(indexer->lister->path))
        return hr_fail(err, HR_ERR_CONFIG,
                       "is not a directory; give the images of one split, such as images/train");
    if (format_label_directory(indexer->lister->path, label_directory))
        HR_PASS(list_files(indexer, label_directory, is_label_name, &labels, err));
    if (labels.count == 0) {
        *label_directory = 0;
        HR_PASS(list_files(indexer, "", is_label_name, &labels, err));
    }
    HR_PASS(list_files(indexer, "", hr_is_image_name, &images, err));
    HR_PASS(reject_several_splits(indexer, "", images, err));
    HR_PASS(find_class_names(indexer, label_directory, &metadata.class_names, err));
    if (*label_directory)
        HR_PASS(find_keypoint_layout(indexer, &metadata, err));
    HR_PASS(store_object_metadata(indexer, &metadata, err));
    return add_images(indexer, label_directory, images, labels, err);
}

/* ---- Reading ---- */

static hr_status name_objects(hr_texts names, const annotated_image *image, hr_worker *worker,
                              hr_error *err)
{
    for (size_t i = 0; i < image->object_count; i++) {
        int64_t label = image->objects[i].label;
        if (names.count > 0 && (size_t)label >= names.count)
            return hr_fail(err, HR_ERR_DATA, "has the class %" PRId64 ", but there are %zu names",
                           label, names.count);
        const char *name = names.count ? names.items[label] : hr_format(worker, "%" PRId64, label);
        HR_NEED(name, err);
        image->objects[i].class_name = hr_bytes_of(name);
    }
    return HR_OK;
}

static hr_status list_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err)
{
    hr_bytes name = hr_get_record_part(record->payload, 0);
    if (name.size == 0 || !hr_validate_texts(name))
        return hr_fail(err, HR_ERR_DATA, "its entry in the index is damaged");
    object_metadata metadata;
    HR_PASS(load_object_metadata(shard, worker, &metadata, err));
    annotated_image image = {.file_name = (const char *)name.data,
                             .keypoint_count = metadata.keypoints.count};
    const char *extension = strrchr(image.file_name, '.');
    image.id = hr_format(worker, "%.*s", extension ? (int)(extension - image.file_name) : 0,
                         image.file_name);
    HR_NEED(image.id, err);
    HR_PASS(read_image_header(shard, record, &image, worker, err));
    /* YOLO's loaders apply the EXIF orientation, so its boxes refer to the displayed image. */
    image.orientation = image.header.orientation;
    const yolo_layout layout = {hr_get_oriented_size(&image.header, image.orientation),
                                metadata.keypoints.count, metadata.keypoint_size};
    HR_TRY(parse_yolo_labels(hr_get_record_part(record->payload, 2), layout, worker, &image.objects,
                             &image.object_count, err),
           err, "%s.txt", image.id);
    HR_TRY(name_objects(metadata.class_names, &image, worker, err), err, "%s.txt", image.id);
    return list_box_entries(&image, record, worker, err);
}

const hr_container yolo_container = {
    .struct_size = sizeof(hr_container),
    .name = "yolo",
    .help = "A directory of images with YOLO's text labels, in `labels` or beside them.",
    .index_suffix = "yolo2",
    .probe_format = probe_format,
    .build_index = build_index,
    .validate_index = validate_object_metadata,
    .list_entries = list_entries,
    .get_metadata = get_box_metadata,
    .probe_directory = probe_directory,
    .refers_to_files = true,
};
