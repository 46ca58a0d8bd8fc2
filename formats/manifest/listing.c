/* Lists the files of a container whose shard is a directory. */
#include "manifest.h"

hr_status list_files(hr_indexer *indexer, const char *root, bool (*is_selected)(const char *),
                     hr_texts *files, hr_error *err)
{
    hr_worker *worker = indexer->worker;
    hr_texts directories = {};
    *files = (hr_texts){};
    HR_PASS(hr_append_text(worker, &directories, root, err));
    for (size_t i = 0; i < directories.count; i++) {
        hr_texts names;
        const char *directory = directories.items[i];
        HR_PASS(indexer->lister->list_directory(indexer->lister, directory, &names, err));
        for (const char *const *name = names.items; names.count-- > 0; name++)
            if (!*hr_path_name(*name))
                HR_PASS(hr_append_text(worker, &directories,
                                       hr_format(worker, "%s%s", directory, *name), err));
            else if (is_selected(*name))
                HR_PASS(hr_append_text(worker, files,
                                       hr_format(worker, "%s%s", directory + strlen(root), *name),
                                       err));
    }
    hr_sort_texts(files);
    return HR_OK;
}

hr_status reject_several_splits(const hr_indexer *indexer, const char *directory, hr_texts files,
                                hr_error *err)
{
    const char *first = files.count > 0 ? files.items[0] : "";
    const char *last = files.count > 0 ? files.items[files.count - 1] : "";
    size_t length = strcspn(first, "/"), last_length = strcspn(last, "/");
    if (first[length] && last[last_length] && strncmp(first, last, length + 1) != 0 &&
        hr_is_split_name(first, length) && hr_is_split_name(last, last_length))
        return hr_fail(err, HR_ERR_CONFIG,
                       "holds several splits; give one of them, such as %s%s%.*s",
                       indexer->lister->path, directory, (int)length, first);
    return HR_OK;
}
