/* The container `mask_directory`: images, each with a mask in a parallel directory.
 *
 * Part 0 of a record is the image's relative path, part 1 the image, and part 2 the mask. */
#include "manifest.h"

#include <limits.h>

/* The conventional names of the two directories. */
static const char *const image_directories[] = {"images",  "imgs",       "img",        "image",
                                                "img_dir", "JPEGImages", "leftImg8bit"};
static const char *const mask_directories[] = {
    "masks",   "mask",   "annotations",       "labels",
    "ann_dir", "gtFine", "SegmentationClass", "annotations/trimaps"};
/* What a mask's name may add to its image's, in order of precedence. */
static const char *const mask_suffixes[] = {
    "", "_mask", "_seg", "_label", "_gt", "_gtFine_labelTrainIds", "_gtFine_labelIds"};
constexpr int32_t PROBE_SCORE = 25; /* above `directory`, and below `yolo` */
static const char CITYSCAPES_SUFFIX[] = "_leftImg8bit";
static const char VOC_LIST_DIRECTORY[] = "ImageSets/Segmentation/";

/* ---- Layout ---- */

/* The images are in root/directory/subdirectory, and the masks in a counterpart of `directory`.
 * `root` is relative to the shard, and it and `subdirectory` are empty or end in "/". */
typedef struct {
    char root[PATH_MAX];
    const char *directory, *subdirectory;
} image_location;

/* Finds the last component of `path` that is one of image_directories. */
static bool locate_above(const char *path, image_location *location)
{
    const char *host = strstr(path, "://"), *at = strchr(host ? host + 3 : path, '/');
    *location = (image_location){};
    for (; at && 3 * strlen(at) < PATH_MAX; at = strchr(at + 1, '/'))
        for (size_t i = 0; i < HR_COUNT(image_directories); i++) {
            const size_t length = strlen(image_directories[i]);
            if (strncmp(at + 1, image_directories[i], length) == 0 && at[length + 1] == '/')
                *location = (image_location){"../", image_directories[i], at + length + 2};
        }
    char *end = location->root + strlen(location->root);
    for (at = location->subdirectory; at && (at = strchr(at, '/')); at++)
        end = stpcpy(end, "../");
    return location->directory;
}

/* Returns the length of an image's path without its extension and Cityscapes' suffix. */
static int get_stem_length(const char *image)
{
    const size_t length = (size_t)(strrchr(image, '.') - image);
    const size_t suffix_length = strlen(CITYSCAPES_SUFFIX);
    const bool has_suffix = length > suffix_length && memcmp(image + length - suffix_length,
                                                             CITYSCAPES_SUFFIX, suffix_length) == 0;
    return (int)(has_suffix ? length - suffix_length : length);
}

/* ---- Detection ---- */

static int32_t probe_format(const char *uri, hr_bytes)
{
    return strstr(uri, VOC_LIST_DIRECTORY) && hr_has_extension(uri, HR_TEXTS("txt")) ? 30 : 0;
}

/* Each test may be a request to a server, so only the most common names are tried. */
static bool has_mask(hr_directory_probe *probe, const image_location *location, const char *image)
{
    const bool is_cityscapes = strstr(image, CITYSCAPES_SUFFIX);
    const char *const endings[] = {is_cityscapes ? "_gtFine_labelIds.png" : ".png",
                                   is_cityscapes ? "_gtFine_labelTrainIds.png" : "_mask.png",
                                   strrchr(image, '.')};
    for (size_t k = 0; k < HR_COUNT(endings); k++)
        for (size_t i = 0; i < HR_COUNT(mask_directories); i++) {
            char path[PATH_MAX];
            if (snprintf(path, sizeof path, "%s%s/%s%.*s%s", location->root, mask_directories[i],
                         location->subdirectory, get_stem_length(image), image,
                         endings[k]) < PATH_MAX &&
                probe->has_file(probe, path))
                return true;
        }
    return false;
}

static int32_t probe_directory(hr_directory_probe *probe)
{
    const char *first_image = nullptr;
    for (size_t i = 0; i < probe->files.count; i++) {
        const char *file = probe->files.items[i];
        if (!hr_is_image_name(file))
            continue;
        first_image = first_image ? first_image : file;
        for (size_t k = 0; k < HR_COUNT(image_directories); k++) {
            const size_t length = strlen(image_directories[k]);
            if (strncmp(file, image_directories[k], length) == 0 && file[length] == '/')
                return has_mask(probe, &(image_location){"", image_directories[k], ""},
                                file + length + 1)
                           ? PROBE_SCORE
                           : 0;
        }
    }
    image_location location;
    return first_image && locate_above(probe->path, &location) &&
                   has_mask(probe, &location, first_image)
               ? PROBE_SCORE
               : 0;
}

/* ---- Indexing ---- */

typedef struct {
    const char *stem, *name; /* the relative path without its extension, and with it */
} mask_file;

typedef struct {
    hr_indexer *indexer;
    const char *root, *image_directory, *mask_directory, *suffix;
    hr_texts images;
    mask_file *masks; /* sorted by stem */
    size_t mask_count;
} pairing;

static hr_status add_pair(hr_indexer *indexer, const char *root, const char *name,
                          const char *image, const char *mask, hr_error *err)
{
    HR_NEED(image && mask, err);
    return indexer->lister->add_record(indexer->lister, hr_bytes_of(name), root,
                                       HR_TEXTS(image, mask), err);
}

/* PASCAL VOC lists each split's names, since most of its images have no mask. */
static hr_status index_voc_list(hr_indexer *indexer, hr_error *err)
{
    constexpr uint64_t max_list_size = 256 << 20;
    hr_worker *worker = indexer->worker;
    hr_lines lines = {};
    HR_PASS(read_manifest(indexer, max_list_size, &lines.rest, err));
    for (const char *name; (name = hr_lines_next(&lines));)
        HR_PASS(add_pair(indexer, "../../", name, hr_format(worker, "JPEGImages/%s.jpg", name),
                         hr_format(worker, "SegmentationClass/%s.png", name), err));
    return HR_OK;
}

static hr_status list_directory_images(const pairing *self, const char *directory, hr_texts *names,
                                       hr_error *err)
{
    const char *path = hr_format(self->indexer->worker, "%s%s", self->root, directory);
    HR_NEED(directory && path, err);
    return list_files(self->indexer, path, hr_is_image_name, names, err);
}

static hr_status locate_images(pairing *self, image_location *location, hr_error *err)
{
    hr_lister *lister = self->indexer->lister;
    hr_texts names;
    HR_PASS(lister->list_directory(lister, "", &names, err));
    for (size_t i = 0; i < HR_COUNT(image_directories); i++) {
        const char *name = hr_format(self->indexer->worker, "%s/", image_directories[i]);
        HR_NEED(name, err);
        *location = (image_location){"", image_directories[i], ""};
        if (hr_find_text(names, name) >= 0)
            return HR_OK;
    }
    if (locate_above(lister->path, location))
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG,
                   "neither has nor lies in a directory `images`; pair the images with their masks "
                   "in a CSV file with the columns image and mask");
}

static hr_status list_masks(pairing *self, hr_error *err)
{
    hr_worker *worker = self->indexer->worker;
    hr_texts names;
    HR_PASS(list_directory_images(self, self->mask_directory, &names, err));
    HR_NEED(self->masks = worker->alloc(worker, (names.count + 1) * sizeof(mask_file)), err);
    self->mask_count = names.count;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        self->masks[i] =
            (mask_file){hr_format(worker, "%.*s", (int)(strrchr(name, '.') - name), name), name};
        HR_NEED(self->masks[i].stem, err);
    }
    qsort(self->masks, self->mask_count, sizeof(mask_file), hr_compare_texts);
    return HR_OK;
}

static const mask_file *find_mask(const pairing *self, const char *image)
{
    char stem[PATH_MAX];
    snprintf(stem, sizeof stem, "%.*s%s", get_stem_length(image), image, self->suffix);
    return bsearch((const void *)&(const char *){stem}, self->masks, self->mask_count,
                   sizeof(mask_file), hr_compare_texts);
}

/* Chooses the first directory and suffix that give any image a mask. */
static hr_status locate_masks(pairing *self, const char *subdirectory, hr_error *err)
{
    for (size_t i = 0; i < HR_COUNT(mask_directories); i++) {
        self->mask_directory =
            hr_format(self->indexer->worker, "%s/%s", mask_directories[i], subdirectory);
        HR_PASS(list_masks(self, err));
        for (size_t k = 0; k < HR_COUNT(mask_suffixes) && self->mask_count > 0; k++) {
            self->suffix = mask_suffixes[k];
            for (size_t image = 0; image < self->images.count; image++)
                if (find_mask(self, self->images.items[image]))
                    return HR_OK;
        }
    }
    return hr_fail(err, HR_ERR_IO,
                   "no image has a mask, such as masks/train/1.png for images/train/1.jpg");
}

static hr_status add_image(const pairing *self, const char *image, hr_error *err)
{
    hr_indexer *indexer = self->indexer;
    hr_worker *worker = indexer->worker;
    const mask_file *mask = find_mask(self, image);
    const bool is_ambiguous =
        mask &&
        ((mask > self->masks && strcmp(mask[-1].stem, mask->stem) == 0) ||
         (mask + 1 < self->masks + self->mask_count && strcmp(mask[1].stem, mask->stem) == 0));
    if (mask && !is_ambiguous)
        return add_pair(indexer, self->root, image,
                        hr_format(worker, "%s%s", self->image_directory, image),
                        hr_format(worker, "%s%s", self->mask_directory, mask->name), err);
    const char *message = hr_format(worker, "%s%s: has %s %s%.*s%s.*", self->image_directory, image,
                                    mask ? "several masks" : "no mask", self->mask_directory,
                                    get_stem_length(image), image, self->suffix);
    HR_NEED(message, err);
    return indexer->lister->add_bad_record(indexer->lister, message, err);
}

static hr_status build_index(hr_indexer *indexer, hr_error *err)
{
    if (*hr_path_name(indexer->lister->path))
        return index_voc_list(indexer, err);
    image_location location;
    pairing self = {indexer, location.root};
    HR_PASS(locate_images(&self, &location, err));
    self.image_directory =
        hr_format(indexer->worker, "%s/%s", location.directory, location.subdirectory);
    HR_PASS(list_directory_images(&self, self.image_directory, &self.images, err));
    HR_PASS(reject_several_splits(indexer, *location.root ? "" : self.image_directory, self.images,
                                  err));
    HR_PASS(locate_masks(&self, location.subdirectory, err));
    for (size_t i = 0; i < self.images.count; i++)
        HR_PASS(add_image(&self, self.images.items[i], err));
    return HR_OK;
}

/* ---- Reading ---- */

static bool validate_index(const hr_shard *shard)
{
    return shard->table.size == 0;
}

static hr_status list_entries(const hr_shard *, hr_record *record, hr_worker *worker, hr_error *err)
{
    static const char *const keys[] = {"filename", "image", "mask"};
    hr_entry *entries = worker->alloc(worker, HR_COUNT(keys) * sizeof *entries);
    hr_bytes *parts = worker->alloc(worker, HR_COUNT(keys) * sizeof *parts);
    HR_NEED(entries && parts, err);
    for (size_t i = 0; i < HR_COUNT(keys); i++) {
        parts[i] = hr_get_record_part(record->payload, i);
        entries[i] = (hr_entry){keys[i], HR_BYTES, .values = &parts[i], .count = 1};
    }
    set_record_entries(record, entries, HR_COUNT(keys));
    return HR_OK;
}

const hr_container mask_directory_container = {
    .struct_size = sizeof(hr_container),
    .name = "mask_directory",
    .help = "A directory of images, with their masks in a parallel directory.",
    .index_suffix = "masks1",
    .probe_format = probe_format,
    .build_index = build_index,
    .validate_index = validate_index,
    .list_entries = list_entries,
    .probe_directory = probe_directory,
    .refers_to_files = true,
};
