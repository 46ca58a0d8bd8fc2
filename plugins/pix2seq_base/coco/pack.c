/* `pack coco`: converts an annotation file and its images to records. Every image is decoded before
 * it is written, so that a corrupt one fails the packing and not the training. */
#include "image_paths.h"
#include "label_map.h"
#include "objects.h"

#include <headrace/pack.h>
#include <headrace/pack/orientation.h>

#include <errno.h>
#include <unistd.h>

#define GENERATED_LABELS_COMMENT "# The ids number the categories of the annotation file from 1.\n"

typedef struct {
    hr_pack pack;
    const char *images, *orientation;

    hr_image_reader reader;
    image_locator locator;
    hr_coco_annotations annotations;
    const hr_coco_image **selected; /* the valid images, and after the check those to write */
    int32_t *orientations;          /* by index in annotations.images */
    bool has_orientations;
    const char *label_map_path;
    hr_bytes label_map;
} pack;

static const hr_param pack_params[] = {
    HR_PACK_PARAMS(pack, "Annotation file, such as annotations/instances_train2017.json."),
    HR_PARAM(pack, images, nullptr,
             "Directory of the images. By default where COCO's archives put it, or beside the "
             "annotations.",
             .flags = HR_PATH),
    HR_ORIENTATION_PARAM(pack),
};

/* If `out` is a directory, the shards are named after the split. */
static hr_status set_output_paths(pack *self, hr_worker *worker, hr_error *err)
{
    const char *split = hr_coco_get_split_name(self->pack.source, worker), *out = self->pack.out;
    HR_NEED(split, err);
    bool ends_in_slash = !*hr_path_name(out);
    if (ends_in_slash || hr_is_folder(out))
        HR_NEED(out = hr_format(worker, "%s%s%s", out, ends_in_slash ? "" : "/", split), err);
    self->pack.out = out;
    HR_NEED(self->label_map_path = hr_format(worker, "%s." LABEL_MAP, out), err);
    return HR_OK;
}

/* ---- The label map ---- */

static hr_status format_label_map(pack *self, hr_worker *worker, hr_error *err)
{
    const hr_coco_annotations *annotations = &self->annotations;
    size_t capacity = sizeof GENERATED_LABELS_COMMENT;
    for (size_t i = 0; i < annotations->category_count; i++)
        capacity += 48 + 4 * strlen(annotations->categories[i].name);
    char *text = worker->alloc(worker, capacity);
    HR_NEED(text, err);
    char *end = stpcpy(text, annotations->has_generated_labels ? GENERATED_LABELS_COMMENT : "");
    for (size_t i = 0; i < annotations->category_count; i++)
        end = format_label_map_item(end, annotations->categories[i].label,
                                    annotations->categories[i].name);
    self->label_map = (hr_bytes){(const uint8_t *)text, (size_t)(end - text)};
    return HR_OK;
}

/* Generated labels depend on the set of categories, so all splits must have the same set. */
static hr_status check_other_splits(const pack *self, hr_call *call, hr_error *err)
{
    const char *own_path = self->label_map_path, *name = hr_path_name(own_path);
    const char *pattern =
        hr_format(call->worker, "%.*s*." LABEL_MAP, (int)(name - own_path), own_path);
    HR_NEED(pattern, err);
    hr_texts paths;
    HR_PASS(call->glob(call->worker, pattern, &paths, err));
    for (size_t i = 0; i < paths.count; i++) {
        hr_bytes content;
        HR_PASS(call->read_file(call->worker, paths.items[i], &content, err));
        const char *text = (const char *)content.data;
        if (strcmp(hr_path_name(paths.items[i]), name) != 0 &&
            strstr(text, GENERATED_LABELS_COMMENT) &&
            strcmp(text, (const char *)self->label_map.data) != 0)
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s: its categories have string ids and would get other labels than in "
                           "%s; list the same \"categories\" in every split, or pack an unrelated "
                           "dataset into another directory",
                           self->pack.source, paths.items[i]);
    }
    return HR_OK;
}

static hr_status write_label_map(void *state, hr_error *err)
{
    const pack *self = state;
    if (self->label_map.size > 0)
        return self->pack.call->client->write_file(self->label_map_path, &self->label_map, 1, err);
    if (unlink(self->label_map_path) != 0 && errno != ENOENT) /* that of an earlier output */
        return hr_fail(err, HR_ERR_IO, "%s: %s", self->label_map_path, strerror(errno));
    return HR_OK;
}

/* ---- Images ---- */

static hr_status check_image(void *state, int64_t item, int64_t *size, hr_worker *worker,
                             hr_error *err)
{
    const pack *self = state;
    const hr_coco_image *image = self->selected[item];
    const char *path;
    hr_image_file file;
    hr_codec_rows pixels;
    HR_PASS(locate_image(&self->locator, image->file_name, &path, worker, err));
    HR_PASS(hr_image_decode(&self->reader, path, &file, &pixels, worker, err));
    *size = (int64_t)file.encoded.size;

    const hr_image_size annotated = {(double)image->width, (double)image->height};
    int32_t *orientation = &self->orientations[image - self->annotations.images];
    HR_TRY(hr_coco_select_orientation(&file.header, annotated, self->orientation, orientation, err),
           err, "%s", path);
    return HR_OK;
}

/* Leaves the images to write in `selected`, and their count and size in `records`. */
static hr_status select_images(pack *self, hr_pack_records *records, hr_error *err)
{
    hr_worker *worker = self->pack.call->worker;
    const hr_coco_annotations *annotations = &self->annotations;
    self->selected = worker->alloc(worker, annotations->image_count * sizeof(hr_coco_image *));
    self->orientations = worker->alloc(worker, annotations->image_count * sizeof(int32_t));
    HR_NEED(self->selected && self->orientations, err);
    int64_t valid_count = 0;
    for (size_t i = 0; i < annotations->image_count; i++)
        if (!annotations->images[i].is_invalid)
            self->selected[valid_count++] = &annotations->images[i];

    const int64_t *sizes;
    HR_PASS(hr_pack_check(&self->pack, valid_count, check_image, self, &sizes, err));
    HR_PASS(hr_pack_verdict(&self->pack, err));
    for (int64_t i = 0; i < valid_count; i++)
        if (sizes[i] != HR_PACK_BAD) {
            const hr_coco_image *image = self->selected[records->count++] = self->selected[i];
            records->bytes += sizes[i];
            self->has_orientations |= self->orientations[image - annotations->images] != 1;
        }
    if (records->count == 0)
        return hr_fail(err, HR_ERR_DATA, "%s: none of its images can be packed", self->pack.source);
    return HR_OK;
}

/* ---- Records ---- */

static hr_status add_record(void *state, int64_t record, hr_writer *writer, hr_worker *worker,
                            hr_error *err)
{
    const pack *self = state;
    const hr_coco_image *image = self->selected[record];
    const char *path, *id_string = hr_coco_format_id(image->id, worker);
    hr_image_file file;
    HR_NEED(id_string, err);
    HR_PASS(locate_image(&self->locator, image->file_name, &path, worker, err));
    HR_PASS(hr_image_read(&self->reader, path, &file, worker, err));

    hr_coco_record out = {file.encoded, hr_bytes_of(id_string), hr_bytes_of(image->file_name),
                          self->orientations[image - self->annotations.images],
                          self->annotations.keypoints.count};
    HR_PASS(hr_coco_list_entries(&out, &file.header, image->objects, image->object_count,
                                 self->has_orientations, worker, err));
    return self->pack.call->client->writer_add_example(writer, out.entries, out.entry_count, err);
}

/* ---- The command ---- */

static hr_status read_annotations(pack *self, hr_call *call, hr_error *err)
{
    const char *path = self->pack.source;
    const hr_coco_service *parser;
    hr_bytes content;
    HR_PASS(call->service(call, HR_COCO_SERVICE, (const void **)&parser, err));
    HR_PASS(call->read_file(call->worker, path, &content, err));
    HR_PASS(hr_require_text(path, &content, err));
    /* `content` is in this worker's memory, so it is modified in place rather than copied. */
    HR_TRY(parser->parse_annotations(call->worker, call, (char *)content.data, &self->annotations,
                                     err),
           err, "%s", path);
    for (size_t i = 0; i < self->annotations.error_count; i++) {
        hr_error error;
        hr_error_set(&error, "%s: %s", self->pack.source, self->annotations.errors[i]);
        hr_pack_fault(&self->pack, &error);
    }
    HR_PASS(hr_pack_verdict(&self->pack, err));
    HR_PASS(format_label_map(self, call->worker, err));
    return self->annotations.has_generated_labels ? check_other_splits(self, call, err) : HR_OK;
}

static hr_status run_pack(void *state, hr_call *call, hr_error *err)
{
    pack *self = state;
    const hr_coco_annotations *annotations = &self->annotations;
    if (hr_is_folder(self->pack.source))
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: is a directory; give an annotation file, such as "
                       "annotations/instances_train2017.json",
                       self->pack.source);
    HR_PASS(set_output_paths(self, call->worker, err));
    HR_PASS(hr_pack_begin(&self->pack, call, err));
    HR_PASS(hr_image_reader_open(call, &self->reader, err));
    self->reader.limits = self->pack.limits;
    HR_PASS(read_annotations(self, call, err));
    HR_PASS(init_image_locator(&self->locator, self->pack.source, self->images, annotations,
                               call->worker, err));

    hr_pack_records records = {.add = add_record, .state = self, .finish = write_label_map};
    HR_PASS(select_images(self, &records, err));
    const char *keypoint_count = hr_format(call->worker, "%zu", annotations->keypoints.count);
    HR_NEED(keypoint_count, err);
    /* A null key ends the list. */
    self->pack.metadata = (const hr_metadata[]){
        {"box_unit", HR_TEXTS("pixel")},
        {annotations->keypoints.count > 0 ? HR_METADATA_KEYPOINT_COUNT : nullptr,
         {&keypoint_count, 1}},
        {HR_METADATA_FLIP_PAIRS, annotations->keypoints.flip_pairs},
        {}};
    HR_PASS(hr_pack_write(&self->pack, &records, err));
    int64_t object_count = 0;
    for (int64_t i = 0; i < records.count; i++)
        object_count += (int64_t)self->selected[i]->object_count;
    call->report(call, HR_ARG("skipped_images", (int64_t)annotations->image_count - records.count));
    call->report(call, HR_ARG("objects", object_count));
    call->report(call, HR_ARG("classes", (int64_t)annotations->category_count));
    if (self->label_map.size > 0)
        call->report(call, HR_ARG("label_map", self->label_map_path));
    return HR_OK;
}

const hr_command pack_command = {
    .struct_size = sizeof(hr_command),
    .name = "pack coco",
    .help = "Packs a COCO annotation file and its images into sharded records.",
    .self_size = sizeof(pack),
    .params = HR_PARAMS(pack_params),
    .run = run_pack,
};
