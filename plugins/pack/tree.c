/* Lists a directory tree in a reproducible order. */
#include "service.h"

#include <fts.h>

typedef struct {
    hr_call *call;
    uint32_t flags;
    hr_tree *tree;
    size_t directory_path_length; /* of the top-level directory being walked */
} tree_walk;

static hr_status visit_directory(tree_walk *walk, const FTSENT *entry, hr_error *err)
{
    hr_worker *worker = walk->call->worker;
    hr_texts *directories = &walk->tree->folders;
    const char **names =
        hr_grow(worker, (void *)directories->items, directories->count, sizeof *names);
    HR_NEED(names && (names[directories->count] = hr_format(worker, "%s", entry->fts_name)), err);
    *directories = (hr_texts){names, directories->count + 1};
    walk->directory_path_length = entry->fts_pathlen;
    return HR_OK;
}

static hr_status visit_file(tree_walk *walk, const FTSENT *entry, hr_error *err)
{
    hr_tree *tree = walk->tree;
    tree->files = hr_grow(walk->call->worker, tree->files, tree->file_count, sizeof *tree->files);
    const char *path = hr_format(walk->call->worker, "%s", entry->fts_path);
    HR_NEED(tree->files && path, err);
    tree->files[tree->file_count++] =
        entry->fts_level == 1 ? (hr_tree_file){path, hr_path_name(path), -1}
                              : (hr_tree_file){path, path + walk->directory_path_length + 1,
                                               (int64_t)tree->folders.count - 1};
    return walk->call->progress(walk->call, "listing", (int64_t)tree->file_count, 0, err);
}

static bool is_hidden(const char *name)
{
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcmp(name, "@eaDir") == 0 ||
           strcmp(name, "lost+found") == 0;
}

static hr_status visit_entry(tree_walk *walk, FTS *tree, FTSENT *entry, hr_error *err)
{
    bool lists_files = !(walk->flags & HR_TREE_NO_FILES);
    if (entry->fts_level > 0 && is_hidden(entry->fts_name)) {
        fts_set(tree, entry, FTS_SKIP);
        return HR_OK;
    }
    switch (entry->fts_info) {
    case FTS_D:
        if (entry->fts_level != 1)
            return HR_OK;
        if (!lists_files)
            fts_set(tree, entry, FTS_SKIP);
        return visit_directory(walk, entry, err);
    case FTS_F:
        if (entry->fts_level == 0)
            return hr_fail(err, HR_ERR_IO, "%s: is a file, not a directory", entry->fts_path);
        return lists_files ? visit_file(walk, entry, err) : HR_OK;
    case FTS_SLNONE: return hr_fail(err, HR_ERR_IO, "%s: is a broken link", entry->fts_path);
    case FTS_DC: return hr_fail(err, HR_ERR_IO, "%s: links to its own ancestor", entry->fts_path);
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS:
        return hr_fail(err, HR_ERR_IO, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
    default: return HR_OK;
    }
}

static int compare_bytewise(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int compare_natural_order(const FTSENT **a, const FTSENT **b)
{
    int directories_last = ((*a)->fts_info == FTS_D) - ((*b)->fts_info == FTS_D);
    return directories_last ? directories_last
                            : hr_compare_naturally((*a)->fts_name, (*b)->fts_name);
}

hr_status read_tree(hr_call *call, const char *root, uint32_t flags, hr_tree *tree, hr_error *err)
{
    FTS *traversal = fts_open((char *const[]){(char *)root, nullptr}, FTS_LOGICAL | FTS_NOCHDIR,
                              flags & HR_TREE_NATURAL ? compare_natural_order : compare_bytewise);
    if (!traversal)
        return hr_fail(err, HR_ERR_IO, "'%s': %s", root, strerror(errno));
    *tree = (hr_tree){{nullptr, 0}, nullptr, 0};
    tree_walk walk = {call, flags, tree, 0};
    hr_status status = HR_OK;
    while (status == HR_OK) {
        errno = 0;
        FTSENT *entry = fts_read(traversal);
        if (!entry) {
            if (errno)
                status = hr_fail(err, HR_ERR_IO, "%s: %s", root, strerror(errno));
            break;
        }
        status = visit_entry(&walk, traversal, entry, err);
    }
    fts_close(traversal);
    return status;
}
