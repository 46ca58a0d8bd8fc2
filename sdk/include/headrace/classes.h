/* Class lists for containers that use hr_lister. It is no part of the ABI: all of it is compiled
 * into the plugin. C only; it needs _DEFAULT_SOURCE. */
#ifndef HEADRACE_CLASSES_H
#define HEADRACE_CLASSES_H
#ifndef __cplusplus

#include <headrace/pack/files.h>

#include <headrace/container.h>

#include <ctype.h>

/* ---- Lists of strings, in a worker's memory ---- */

static inline hr_status hr_append_text(hr_worker *worker, hr_texts *list, const char *text,
                                       hr_error *err)
{
    const char **items = hr_grow(worker, (void *)list->items, list->count, sizeof *items);
    HR_NEED(text && items, err);
    items[list->count++] = text;
    list->items = items;
    return HR_OK;
}

/* For qsort and bsearch on elements that start with a string. */
static inline int hr_compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorts a list that hr_append_text built, and removes duplicates. */
static inline void hr_sort_texts(hr_texts *list)
{
    const char **items = (const char **)list->items;
    size_t count = 0;
    if (list->count > 0)
        qsort((void *)items, list->count, sizeof *items, hr_compare_texts);
    for (size_t i = 0; i < list->count; i++)
        if (count == 0 || strcmp(items[count - 1], items[i]) != 0)
            items[count++] = items[i];
    list->count = count;
}

/* Returns the index of `text` in a sorted list, or -1. */
static inline int64_t hr_find_text(hr_texts sorted, const char *text)
{
    const char *const *found = sorted.count == 0
                                   ? NULL
                                   : bsearch((const void *)&text, (const void *)sorted.items,
                                             sorted.count, sizeof text, hr_compare_texts);
    return found ? found - sorted.items : -1;
}

/* Appends zero-terminated strings to the index's table. */
static inline hr_status hr_store_texts(hr_indexer *indexer, hr_texts texts, hr_error *err)
{
    for (size_t i = 0; i < texts.count; i++)
        HR_PASS(indexer->append_table(indexer, texts.items[i], strlen(texts.items[i]) + 1, err));
    return HR_OK;
}

/* Returns whether hr_load_texts can read `stored`. */
static inline bool hr_validate_texts(hr_bytes stored)
{
    return stored.size == 0 || stored.data[stored.size - 1] == 0;
}

static inline hr_status hr_load_texts(hr_bytes stored, hr_worker *worker, hr_texts *texts,
                                      hr_error *err)
{
    *texts = (hr_texts){NULL, 0};
    for (size_t at = 0; at < stored.size; at += strlen((const char *)stored.data + at) + 1)
        HR_PASS(hr_append_text(worker, texts, (const char *)stored.data + at, err));
    return HR_OK;
}

/* ---- Splits ---- */

#define HR_SPLIT_NAMES                                                                             \
    HR_TEXTS("train", "training", "trainval", "val", "valid", "validation", "dev", "eval",         \
             "evaluation", "test", "testing")

static inline bool hr_is_split_name(const char *word, size_t length)
{
    const hr_texts splits = HR_SPLIT_NAMES;
    for (size_t i = 0; i < splits.count; i++)
        if (strncasecmp(splits.items[i], word, length) == 0 && !splits.items[i][length])
            return true;
    return false;
}

/* Finds the split's name in the last component of `path`, as in seg_train/ or val.csv, or else at
 * the start of its parent, as in val/images/ or train2017/metadata.csv. Returns its length or 0. */
static inline size_t hr_find_split_name_(const char *path, const char **word)
{
    const char *host = strstr(path, "://"), *root = strchr(host ? host + 3 : path, '/');
    const char *end = path + strlen(path) - !*hr_path_name(path), *start = end;
    while (start > root && start[-1] != '/')
        start--;
    for (*word = start; start > root && *word < end;) {
        size_t length = 0;
        while (isalpha((unsigned char)(*word)[length]))
            length++;
        if (hr_is_split_name(*word, length))
            return length;
        *word += HR_MAX(length, 1);
    }
    if (start <= root + 1)
        return 0;
    for (*word = start - 1; (*word)[-1] != '/';)
        --*word;
    size_t length = strcspn(*word, "0123456789/");
    return hr_is_split_name(*word, length) ? length : 0;
}

/* Sets `classes` to the sorted classes of another split's directory or manifest, in memory from
 * the indexer's worker. One that does not exist has none. */
typedef hr_status (*hr_class_reader)(hr_indexer *indexer, const char *path, hr_texts *classes,
                                     hr_error *err);

/* Reads the classes of the split whose path has `split` in place of `word`, in the same case. */
static inline hr_status hr_read_sibling_classes_(hr_indexer *indexer, hr_class_reader read_classes,
                                                 const char *word, size_t length, const char *split,
                                                 hr_texts *classes, hr_error *err)
{
    const char *own_path = indexer->lister->path;
    int offset = (int)(word - own_path);
    char *path = hr_format(indexer->worker, "%.*s%s%s", offset, own_path, split, word + length);
    HR_NEED(path, err);
    for (size_t i = 0; split[i]; i++)
        if (isupper((unsigned char)word[i > 0]))
            path[(size_t)offset + i] = (char)(split[i] - 'a' + 'A');
    *classes = (hr_texts){NULL, 0};
    if (strcmp(path, own_path) != 0)
        HR_TRY(read_classes(indexer, path, classes, err), err,
               "cannot read the classes of the other splits, which `class_names` would replace");
    return HR_OK;
}

/* Adds the classes of the splits beside the shard to the sorted `classes`. A split that has no
 * class in common with them is unrelated, such as test/unknown/, and is left out. */
static inline hr_status hr_merge_sibling_classes_(hr_indexer *indexer, hr_class_reader read_classes,
                                                  hr_texts *classes, bool *is_shared, hr_error *err)
{
    const hr_texts splits = HR_SPLIT_NAMES;
    const char *word = NULL;
    size_t length = hr_find_split_name_(indexer->lister->path, &word);
    if (length == 0)
        return HR_OK;
    hr_texts *siblings = indexer->worker->alloc(indexer->worker, splits.count * sizeof *siblings);
    HR_NEED(siblings, err);
    for (size_t i = 0; i < splits.count; i++)
        HR_PASS(hr_read_sibling_classes_(indexer, read_classes, word, length, splits.items[i],
                                         &siblings[i], err));
    /* A merged split may relate another one, so the search then starts again. */
    for (size_t i = 0; i < splits.count;) {
        bool is_related = false;
        for (size_t k = 0; !is_related && k < siblings[i].count; k++)
            is_related = hr_find_text(*classes, siblings[i].items[k]) >= 0;
        for (; is_related && siblings[i].count > 0; siblings[i].count--)
            HR_PASS(hr_append_text(indexer->worker, classes,
                                   siblings[i].items[siblings[i].count - 1], err));
        hr_sort_texts(classes);
        *is_shared |= is_related;
        i = is_related ? 0 : i + 1;
    }
    return HR_OK;
}

/* ---- Labels ---- */

typedef struct hr_class_labels {
    hr_texts names;  /* in label order */
    int64_t *labels; /* of each of the shard's own classes; -1 if it is not among `names` */
    bool is_shared;  /* `names` are not from the shard alone */
} hr_class_labels;

/* Numbers the shard's sorted `own_classes` by the setting `class_names`, or else by the sorted
 * union of the classes of all splits. */
static inline hr_status hr_assign_labels(hr_indexer *indexer, hr_texts own_classes,
                                         hr_class_reader read_classes, hr_class_labels *result,
                                         hr_error *err)
{
    hr_worker *worker = indexer->worker;
    const hr_texts given = indexer->lister->class_names;
    const hr_texts initial = given.count > 0 ? given : own_classes;
    hr_texts sorted = {NULL, 0};
    for (size_t i = 0; i < initial.count; i++)
        HR_PASS(hr_append_text(worker, &sorted, initial.items[i], err));
    hr_sort_texts(&sorted);
    if (sorted.count < initial.count)
        return hr_fail(err, HR_ERR_CONFIG, "class_names: has a name twice");
    *result = (hr_class_labels){given, worker->alloc(worker, (own_classes.count + 1) * 8),
                                given.count > 0};
    HR_NEED(result->labels, err);
    if (given.count == 0 && own_classes.count > 0) {
        HR_PASS(hr_merge_sibling_classes_(indexer, read_classes, &sorted, &result->is_shared, err));
        result->names = sorted;
    }
    for (size_t i = 0; i < own_classes.count; i++)
        result->labels[i] = -1;
    for (size_t label = 0; label < result->names.count; label++) {
        int64_t index = hr_find_text(own_classes, result->names.items[label]);
        if (index >= 0)
            result->labels[index] = (int64_t)label;
    }
    return HR_OK;
}

/* ---- Media files ---- */

static inline bool hr_has_extension(const char *path, hr_texts extensions)
{
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < extensions.count; i++)
        if (strcasecmp(dot + 1, extensions.items[i]) == 0)
            return true;
    return false;
}

static inline bool hr_is_image_name(const char *path)
{
    return hr_has_extension(path, HR_TEXTS("jpg", "jpeg", "png", "webp", "bmp", "ppm", "pgm", "tif",
                                           "tiff", "gif", "avif"));
}

#endif
#endif
