/* `pack imagenet`: writes labelled images as records. Every image is decoded before any is written,
 * so that a corrupt one fails here and not during training. */
#include "imagenet.h"
#include "label_file.h"
#include "shards.h"
#include "splits.h"

#include <strings.h>

typedef struct {
    hr_pack pack;
    const char *classes, *label_file;

    hr_image_reader reader;
    hr_tree tree;    /* after check_files, it lists only the valid images */
    int64_t *labels; /* indexed like tree.folders */
    int64_t bytes, other_count;
} pack;

static const hr_param pack_params[] = {
    HR_PACK_PARAMS(pack, "Directory with a directory of images for each class."),
    HR_PARAM(
        pack, classes, nullptr,
        "Class names in label order: a text file, or a directory of class directories. By default "
        "those of the training split, if one is found, or else the source's own.",
        .flags = HR_PATH),
    HR_PARAM_NAMED("labels", pack, label_file, nullptr,
                   "For a source without class directories: a table of images and class names, "
                   "such as LOC_val_solution.csv, or one class name on each line.",
                   .flags = HR_PATH),
};

static bool is_split_name(const char *name)
{
    static const char *const splits[] = {"train", "training",   "val",  "valid",
                                         "eval",  "validation", "test", "testing"};
    for (size_t i = 0; i < HR_COUNT(splits); i++)
        if (strcasecmp(name, splits[i]) == 0)
            return true;
    return false;
}

static hr_status check_layout(const pack *self, hr_error *err)
{
    const hr_tree *tree = &self->tree;
    if (tree->folders.count == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: has no class directories; move the images to %s/CLASS/, or give their "
                       "classes with labels=FILE",
                       self->pack.source, self->pack.source);
    for (size_t i = 0; i < tree->folders.count; i++)
        if (!is_split_name(tree->folders.items[i]))
            return HR_OK;
    for (size_t i = 0; i < tree->file_count; i++)
        if (strchr(tree->files[i].name, '/'))
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s: holds splits, not classes; pack each by itself, such as %s/%s",
                           self->pack.source, self->pack.source,
                           tree->folders.items[tree->files[i].folder]);
    return HR_OK;
}

static hr_status assign_labels(pack *self, hr_call *call, class_list *classes, hr_error *err)
{
    class_list found;
    HR_PASS(class_list_make(call, self->tree.folders, self->pack.source, &found, err));
    if (self->classes)
        HR_PASS(class_list_read(call, self->classes, &found, classes, err));
    else
        HR_PASS(
            find_training_classes(call, &found, self->pack.source, self->pack.out, classes, err));
    if (!self->classes && classes->origin != found.origin)
        call->note(call, "labels follow %s", classes->origin);
    if (self->label_file)
        HR_TRY(check_numeric_class_names(&found, classes, err), err, "%s", self->label_file);

    self->labels = call->worker->alloc(call->worker, found.names.count * sizeof *self->labels);
    HR_NEED(self->labels, err);
    for (size_t i = 0; i < found.names.count; i++) {
        self->labels[i] = class_list_find(classes, found.names.items[i]);
        if (self->labels[i] < 0)
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s: the class '%s' is not among the %zu of %s; give a full list, one "
                           "name a line, as `classes`",
                           self->pack.source, found.names.items[i], classes->names.count,
                           classes->origin);
    }
    return HR_OK;
}

/* Leaves `*size` at 0 for a file that is not an image. */
static hr_status check_file(void *state, int64_t item, int64_t *size, hr_worker *worker,
                            hr_error *err)
{
    const pack *self = state;
    const hr_tree_file *file = &self->tree.files[item];
    if (!hr_image_is_meant(&self->reader, file->path))
        return HR_OK;
    if (file->folder < 0 && self->label_file)
        return hr_fail(err, HR_ERR_DATA, "%s: has no label in %s", file->path, self->label_file);
    if (file->folder < 0)
        return hr_fail(err, HR_ERR_DATA, "%s: is in no class directory", file->path);
    hr_image_file image;
    hr_codec_rows pixels;
    HR_PASS(hr_image_decode(&self->reader, file->path, &image, &pixels, worker, err));
    *size = (int64_t)image.encoded.size;
    return HR_OK;
}

/* Removes all but the valid images from the tree, and counts the other files. */
static hr_status check_files(pack *self, hr_error *err)
{
    const int64_t total = (int64_t)self->tree.file_count, *sizes;
    HR_PASS(hr_pack_check(&self->pack, total, check_file, self, &sizes, err));
    HR_PASS(hr_pack_verdict(&self->pack, err));
    self->tree.file_count = 0;
    for (int64_t i = 0; i < total; i++) {
        self->other_count += sizes[i] == 0;
        if (sizes[i] > 0) {
            self->tree.files[self->tree.file_count++] = self->tree.files[i];
            self->bytes += sizes[i];
        }
    }
    if (self->tree.file_count == 0)
        return hr_fail(err, HR_ERR_DATA, "%s: contains no JPEG or PNG image", self->pack.source);
    return HR_OK;
}

static void log_empty_classes(const pack *self, hr_call *call)
{
    const hr_tree *tree = &self->tree;
    size_t file = 0, message_count = 0;
    for (size_t directory = 0; directory < tree->folders.count; directory++) {
        size_t first = file;
        while (file < tree->file_count && tree->files[file].folder == (int64_t)directory)
            file++;
        if (file == first && message_count++ < HR_PACK_MAX_NOTES)
            call->note(call, "the class '%s' has no images; it keeps the label %" PRId64,
                       tree->folders.items[directory], self->labels[directory]);
    }
}

static hr_status get_image(const void *source, int64_t index, labelled_image *image,
                           hr_worker *worker, hr_error *err)
{
    const pack *self = source;
    const hr_tree_file *file = &self->tree.files[index];
    image->name = file->name;
    image->label = self->labels[file->folder];
    return hr_image_read(&self->reader, file->path, &image->file, worker, err);
}

static hr_status run_pack(void *state, hr_call *call, hr_error *err)
{
    pack *self = state;
    class_list classes;
    HR_PASS(hr_image_reader_open(call, &self->reader, err));
    self->reader.limits = self->pack.limits;
    HR_PASS(hr_pack_begin(&self->pack, call, err));
    HR_PASS(hr_tree_read(call, self->pack.source, 0, &self->tree, err));
    if (self->label_file)
        HR_PASS(
            apply_label_file(&self->reader, self->label_file, self->pack.source, &self->tree, err));
    else
        HR_PASS(check_layout(self, err));
    HR_PASS(assign_labels(self, call, &classes, err));
    HR_PASS(check_files(self, err));
    if (!self->label_file)
        log_empty_classes(self, call);

    shard_set set = {.pack = &self->pack,
                     .classes = &classes,
                     .count = (int64_t)self->tree.file_count,
                     .bytes = self->bytes,
                     .get = get_image,
                     .source = self};
    HR_PASS(shard_set_write(&set, err));
    call->report(call, HR_ARG("skipped_images", self->pack.faults));
    call->report(call, HR_ARG("other_files", self->other_count));
    return HR_OK;
}

const hr_command pack_command = {
    .struct_size = sizeof(hr_command),
    .name = "pack imagenet",
    .help = "Packs directories of JPEG and PNG images, one for each class, into sharded records.",
    .self_size = sizeof(pack),
    .params = HR_PARAMS(pack_params),
    .run = run_pack,
};
