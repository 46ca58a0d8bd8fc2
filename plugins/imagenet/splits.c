#include "splits.h"

#include <dirent.h>
#include <fnmatch.h>

typedef struct {
    hr_call *call;
    const class_list *source_classes;
    class_list *selected;
    const char *own_list;    /* the name of the list that this run saves */
    bool is_held_out;        /* whether the source or the output is named as a held-out split */
    const char *conflicting; /* the origin of a list that gives the same classes other labels */
} class_search;

typedef hr_status path_visitor(class_search *search, const char *path, hr_error *err);

/* ---- Split names, as patterns for fnmatch ---- */

#define WORD_START "?(*[!a-z])"
#define TRAINING_NAME "*train*"
#define HELD_OUT_NAME WORD_START "@(val|test|eval|dev|hold?([-_])out|held?([-_])out)*"

/* A parent directory counts as a split only if that is its entire name. */
#define HELD_OUT_DIRECTORY "@(val|valid|validation|test|testing|eval|dev|holdout)*([0-9])"
#define SPLIT_DIRECTORY "@(train?(ing)*([0-9])|" HELD_OUT_DIRECTORY ")"

static bool matches_pattern(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool is_held_out_name(const char *name)
{
    return matches_pattern(HELD_OUT_NAME, name) && !matches_pattern(TRAINING_NAME, name);
}

/* Returns the part of `path` before its last slash, which is "." if it has none; or null. */
static const char *get_parent(hr_call *call, const char *path)
{
    int length = (int)(hr_path_name(path) - path);
    return length ? hr_format(call->worker, "%.*s", HR_MAX(length - 1, 1), path) : ".";
}

/* Visits DIRECTORY/NAME followed by `suffix`, for each NAME that matches `pattern` except
 * `excluded_name`. A directory that cannot be listed, such as a new output's, has no names. */
static hr_status visit_entries(class_search *search, const char *directory, const char *pattern,
                               const char *excluded_name, const char *suffix, path_visitor *visit,
                               hr_error *err)
{
    HR_NEED(directory, err);
    struct dirent **entries;
    int count = scandir(directory, &entries, nullptr, alphasort);
    if (count < 0)
        return HR_OK;
    hr_status status = HR_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == HR_OK && name[0] != '.' && strcmp(name, excluded_name) != 0 &&
            matches_pattern(pattern, name)) {
            const char *path = hr_format(search->call->worker, "%s/%s%s", directory, name, suffix);
            status = path ? visit(search, path, err) : hr_fail(err, HR_ERR_MEMORY, "out of memory");
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

/* ---- Comparing lists ---- */

typedef struct {
    size_t common_count;   /* names in both lists */
    size_t mismatch_count; /* common names whose labels differ */
} list_comparison;

static list_comparison compare_lists(const class_list *list, const class_list *other)
{
    list_comparison result = {};
    for (size_t i = 0; i < list->names.count; i++) {
        int64_t label = class_list_find(other, list->names.items[i]);
        result.common_count += label >= 0;
        result.mismatch_count += label >= 0 && label != (int64_t)i;
    }
    return result;
}

static bool has_selection(const class_search *search)
{
    return search->selected->origin != search->source_classes->origin;
}

/* Selects the list at `path` if it has every class of the source. */
static hr_status consider_list(class_search *search, const char *path, hr_error *err)
{
    class_list other;
    HR_PASS(class_list_read(search->call, path, nullptr, &other, err));
    list_comparison comparison = compare_lists(search->source_classes, &other);
    if (comparison.common_count < search->source_classes->names.count) {
        /* Unrelated datasets may share an output directory and a few class names. */
        if (comparison.mismatch_count &&
            (search->is_held_out || comparison.common_count == other.names.count ||
             is_held_out_name(hr_path_name(path))))
            search->conflicting = path;
        return HR_OK;
    }
    if (has_selection(search) && compare_lists(search->selected, &other).mismatch_count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s and %s give different labels to these classes; choose with `classes`",
                       search->selected->origin, path);
    *search->selected = other;
    return HR_OK;
}

/* ---- Where the lists are ---- */

static hr_status consider_saved_lists(class_search *search, const char *directory, hr_error *err)
{
    return visit_entries(search, directory, "?*" CLASSES_SUFFIX, search->own_list, "",
                         consider_list, err);
}

/* Searches the output's directory and, for outputs such as data/val/part, its sibling splits. */
static hr_status search_outputs(class_search *search, const char *output_prefix, hr_error *err)
{
    const char *directory = get_parent(search->call, output_prefix);
    search->own_list =
        hr_format(search->call->worker, "%s" CLASSES_SUFFIX, hr_path_name(output_prefix));
    HR_NEED(directory && search->own_list, err);
    const char *name = hr_path_name(directory);
    search->is_held_out |=
        is_held_out_name(hr_path_name(output_prefix)) || matches_pattern(HELD_OUT_DIRECTORY, name);
    HR_PASS(consider_saved_lists(search, directory, err));

    if (has_selection(search) || !matches_pattern(SPLIT_DIRECTORY, name))
        return HR_OK;
    search->own_list = "";
    return visit_entries(search, get_parent(search->call, directory), SPLIT_DIRECTORY, name, "",
                         consider_saved_lists, err);
}

static hr_status consider_training_directory(class_search *search, const char *path, hr_error *err)
{
    hr_status status = hr_is_folder(path) ? consider_list(search, path, err) : HR_OK;
    /* Unless the source is held out, the directory may belong to an unrelated dataset. */
    return !search->is_held_out && (status == HR_ERR_IO || status == HR_ERR_CONFIG) ? HR_OK
                                                                                    : status;
}

/* Searches the training directories beside `directory`, with `suffix` appended to each. */
static hr_status search_sources(class_search *search, const char *directory, const char *suffix,
                                hr_error *err)
{
    hr_call *call = search->call;
    const char *name = hr_path_name(directory), *parent = get_parent(call, directory);
    const char *train =
        hr_format(call->worker, "%.*strain%s", (int)(name - directory), directory, suffix);
    HR_NEED(train, err);
    if (is_held_out_name(name) && hr_is_folder(train))
        return class_list_read(call, train, nullptr, search->selected, err);
    return visit_entries(search, parent, TRAINING_NAME, name, suffix, consider_training_directory,
                         err);
}

hr_status find_training_classes(hr_call *call, const class_list *source_classes, const char *source,
                                const char *output_prefix, class_list *selected, hr_error *err)
{
    /* The split's name is the last component of `source` or, as in val/images, the one before. */
    const char *split = source, *parent = get_parent(call, source);
    HR_NEED(parent, err);
    if (!is_held_out_name(hr_path_name(source)) &&
        matches_pattern(HELD_OUT_DIRECTORY, hr_path_name(parent)) &&
        !matches_pattern(TRAINING_NAME, hr_path_name(source)))
        split = parent;

    *selected = *source_classes;
    class_search search = {call, source_classes, selected,
                           .is_held_out = is_held_out_name(hr_path_name(split))};
    HR_PASS(search_outputs(&search, output_prefix, err));
    if (!has_selection(&search) && !matches_pattern(TRAINING_NAME, hr_path_name(split))) {
        HR_PASS(search_sources(&search, split, source + strlen(split), err));
        if (!search.is_held_out && has_selection(&search)) {
            /* The source is either another split or a subset that needs labels from 0. */
            if (compare_lists(source_classes, selected).mismatch_count)
                search.conflicting = selected->origin;
            *selected = *source_classes;
        }
    }
    if (has_selection(&search) || !search.conflicting)
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG,
                   "%s gives other labels to the classes of %s; pack all splits with the same "
                   "`classes`: a complete list of names, or the training directory",
                   search.conflicting, source);
}
