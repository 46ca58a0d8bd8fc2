#include "classes.h"

#include <headrace/pack/tables.h>

#include <stdlib.h>

typedef struct class_entry {
    const char *name;
    int64_t label;
} class_entry;

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const class_entry *)a)->name, ((const class_entry *)b)->name);
}

hr_status class_list_make(hr_call *call, hr_texts names, const char *origin, class_list *list,
                          hr_error *err)
{
    const char **clean = call->worker->alloc(call->worker, (names.count + 1) * sizeof *clean);
    class_entry *sorted = call->worker->alloc(call->worker, (names.count + 1) * sizeof *sorted);
    HR_NEED(clean && sorted, err);
    for (size_t i = 0; i < names.count; i++) {
        char *copy = hr_format(call->worker, "%s", names.items[i]);
        HR_NEED(copy, err);
        clean[i] = hr_trim(copy); /* surrounding spaces would be invisible in a saved list */
        if (!*clean[i] || strpbrk(clean[i], "\r\n"))
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s: the class name '%s' is blank or has a line break; rename it",
                           origin, names.items[i]);
        sorted[i] = (class_entry){clean[i], (int64_t)i};
    }
    qsort(sorted, names.count, sizeof *sorted, compare_names);
    for (size_t i = 1; i < names.count; i++)
        if (compare_names(&sorted[i - 1], &sorted[i]) == 0)
            return hr_fail(err, HR_ERR_CONFIG, "%s: has the class '%s' twice", origin,
                           sorted[i].name);
    *list = (class_list){{clean, names.count}, origin, sorted};
    return HR_OK;
}

hr_status class_list_read(hr_call *call, const char *path, const class_list *source_classes,
                          class_list *list, hr_error *err)
{
    hr_texts names;
    if (hr_is_folder(path)) {
        hr_tree tree;
        HR_PASS(hr_tree_read(call, path, HR_TREE_NO_FILES, &tree, err));
        names = tree.folders;
    } else if (source_classes) {
        HR_PASS(hr_read_class_names(call, path, source_classes->names, &names, err));
        bool is_first_used = names.count && class_list_find(source_classes, names.items[0]) >= 0;
        HR_PASS(hr_check_class_header(path, names, is_first_used, err));
    } else {
        HR_PASS(hr_read_lines(call, path, &names, err));
    }
    return class_list_make(call, names, path, list, err);
}

hr_status class_list_save(hr_call *call, const class_list *list, const char *path, hr_error *err)
{
    size_t count = list->names.count;
    hr_bytes *chunks = call->worker->alloc(call->worker, 2 * count * sizeof *chunks);
    HR_NEED(chunks, err);
    for (size_t i = 0; i < count; i++) {
        chunks[2 * i] = hr_bytes_of(list->names.items[i]);
        chunks[2 * i + 1] = hr_bytes_of("\n");
    }
    return call->client->write_file(path, chunks, 2 * count, err);
}

int64_t class_list_find(const class_list *list, const char *name)
{
    const class_entry *entry = bsearch(&(class_entry){name}, list->sorted, list->names.count,
                                       sizeof *entry, compare_names);
    return entry ? entry->label : -1;
}
