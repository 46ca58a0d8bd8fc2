#include "walk.h"

#include <limits.h>

typedef struct directory_walk {
    hr_indexer *indexer;
    hr_lister *lister;
    hr_worker *worker;
    int64_t file_count; /* that were added */
    bool has_videos;    /* and so no images */
    bool is_stopped;
    hr_texts pending; /* directories with no trailing slash, in descending order */
} directory_walk;

/* ---- Classes ---- */

static bool is_directory_name(const char *name)
{
    return !*hr_path_name(name);
}

static size_t count_matches(hr_texts names, bool (*is_match)(const char *name))
{
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++)
        count += is_match(names.items[i]);
    return count;
}

static hr_status select_classes(hr_worker *worker, hr_texts names, hr_texts *classes, hr_error *err)
{
    *classes = (hr_texts){};
    for (const char *const *name = names.items; names.count-- > 0; name++)
        if (is_directory_name(*name))
            HR_PASS(hr_append_text(worker, classes,
                                   hr_format(worker, "%.*s", (int)strlen(*name) - 1, *name), err));
    hr_sort_texts(classes);
    return HR_OK;
}

static hr_status read_classes(hr_indexer *indexer, const char *path, hr_texts *classes,
                              hr_error *err)
{
    hr_texts names;
    HR_PASS(indexer->lister->list_directory(indexer->lister, path, &names, err));
    return select_classes(indexer->worker, names, classes, err);
}

/* Splits that were read as classes would mix training and test data. */
static hr_status check_for_splits(const directory_walk *walk, hr_texts classes, hr_error *err)
{
    for (size_t i = 0; i < classes.count; i++)
        if (!hr_is_split_name(classes.items[i], strlen(classes.items[i])))
            return HR_OK;
    if (classes.count == 0 || walk->lister->class_names.count > 0)
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG,
                   "holds splits, not classes; give one of them, such as %s%s, or list the classes "
                   "in `class_names`",
                   walk->lister->path, classes.items[0]);
}

/* ---- Files ---- */

/* `directory` is empty or ends in "/". The first one with media decides on images or videos. */
static hr_status add_files(directory_walk *walk, const char *directory, hr_texts names,
                           int32_t label, hr_error *err)
{
    if (walk->file_count == 0)
        walk->has_videos =
            count_matches(names, hr_is_video_name) > count_matches(names, hr_is_image_name);
    alignas(file_record) char buffer[sizeof(file_record) + PATH_MAX] = {};
    file_record *record = (file_record *)buffer;
    record->label = label;
    record->is_video = walk->has_videos;
    for (size_t i = 0; i < names.count && !walk->is_stopped; i++) {
        if (!(walk->has_videos ? hr_is_video_name : hr_is_image_name)(names.items[i]))
            continue;
        const char *path = record->name;
        size_t length = strlen(directory) + strlen(names.items[i]);
        if (length >= PATH_MAX)
            return hr_fail(err, HR_ERR_IO, "the path of %s exceeds %d bytes", names.items[i],
                           PATH_MAX);
        strcpy(stpcpy(record->name, directory), names.items[i]);
        hr_bytes data = {(const uint8_t *)buffer, offsetof(file_record, name) + length};
        HR_PASS(walk->lister->add_record(walk->lister, data, "", (hr_texts){&path, 1}, err));
        walk->file_count++;
        walk->is_stopped = walk->indexer->request_stop(walk->indexer);
    }
    return HR_OK;
}

static hr_status push_directory(directory_walk *walk, const char *path, hr_error *err)
{
    HR_PASS(hr_append_text(walk->worker, &walk->pending, path, err));
    const char **items = (const char **)walk->pending.items;
    size_t index = walk->pending.count - 1;
    for (; index > 0 && strcmp(items[index - 1], path) < 0; index--)
        items[index] = items[index - 1];
    items[index] = path;
    return HR_OK;
}

/* Visits the directories of a class by sorted path, which is not quite depth first. */
static hr_status add_class(directory_walk *walk, const char *name, int32_t label, hr_error *err)
{
    HR_PASS(push_directory(walk, name, err));
    while (walk->pending.count > 0 && !walk->is_stopped) {
        hr_texts names;
        const char *directory =
            hr_format(walk->worker, "%s/", walk->pending.items[--walk->pending.count]);
        HR_NEED(directory, err);
        HR_PASS(walk->lister->list_directory(walk->lister, directory, &names, err));
        HR_PASS(add_files(walk, directory, names, label, err));
        for (size_t i = names.count; i-- > 0;)
            if (is_directory_name(names.items[i]))
                HR_PASS(push_directory(walk,
                                       hr_format(walk->worker, "%s%.*s", directory,
                                                 (int)strlen(names.items[i]) - 1, names.items[i]),
                                       err));
    }
    return HR_OK;
}

/* An empty subdirectory that is no class, such as logs/, would shift the labels after it. */
static hr_status add_classes(directory_walk *walk, hr_texts classes, hr_error *err)
{
    hr_class_labels assigned;
    const char *empty_class = nullptr;
    HR_PASS(hr_assign_labels(walk->indexer, classes, read_classes, &assigned, err));
    for (size_t i = 0; i < classes.count && !walk->is_stopped; i++) {
        int64_t previous_count = walk->file_count;
        HR_PASS(add_class(walk, classes.items[i], (int32_t)assigned.labels[i], err));
        if (walk->file_count == previous_count)
            empty_class = classes.items[i];
        else if (assigned.labels[i] < 0)
            return hr_fail(err, HR_ERR_CONFIG, "the class '%s' is not among `class_names`",
                           classes.items[i]);
    }
    if (walk->file_count == 0)
        return HR_OK;
    if (empty_class && !assigned.is_shared)
        return hr_fail(err, HR_ERR_CONFIG,
                       "the class directory '%s' holds no %s; remove it, or list the classes in "
                       "`class_names`",
                       empty_class, walk->has_videos ? "videos" : "images");
    return hr_store_texts(walk->indexer, assigned.names, err);
}

hr_status build_directory_index(hr_indexer *indexer, hr_error *err)
{
    directory_walk walk = {indexer, indexer->lister, indexer->worker};
    hr_texts names, classes;
    if (!is_directory_name(walk.lister->path))
        return hr_fail(err, HR_ERR_CONFIG, "is not a directory, which `format: directory` reads");
    HR_PASS(walk.lister->list_directory(walk.lister, "", &names, err));
    size_t loose_count = count_matches(names, hr_is_image_name);
    HR_PASS(select_classes(walk.worker, names, &classes, err));
    HR_PASS(check_for_splits(&walk, classes, err));
    if (classes.count > 0) {
        HR_PASS(add_classes(&walk, classes, err));
        if (walk.file_count == 0)
            HR_PASS(walk.lister->list_directory(walk.lister, "", &names, err));
    }
    if (walk.file_count == 0)
        HR_PASS(add_files(&walk, "", names, -1, err));
    else if (!walk.is_stopped && !walk.has_videos && (int64_t)loose_count > walk.file_count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "holds %zu images beside class directories that hold %" PRId64
                       "; move either elsewhere, or name the files in a manifest",
                       loose_count, walk.file_count);
    return walk.file_count > 0 ? HR_OK : hr_fail(err, HR_ERR_IO, "holds no images or videos");
}
