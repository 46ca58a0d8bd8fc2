/* Finds a dataset's directory. If `root` is a version directory, that takes one look-up and no
 * listing. */
#include "tfds.h"

#include <ctype.h>

#define INFO_SUFFIX "/dataset_info.json"

/* Whether `path`, of a dataset_info.json, is in a directory X.Y.Z. An incomplete version has a
 * suffix. */
static bool is_in_version_directory(const char *path)
{
    const char *end = path + strlen(path) - strlen(INFO_SUFFIX), *start = end;
    while (start > path && (isdigit((unsigned char)start[-1]) || start[-1] == '.'))
        start--;
    return start < end && (start == path || start[-1] == '/');
}

/* Leaves `found` unchanged if no version matches. */
static hr_status find_highest_version(hr_recipe *recipe, const char *directory, const char *version,
                                      const char **found, hr_error *err)
{
    hr_texts paths;
    HR_NEED(version = recipe->format(recipe, "%s" INFO_SUFFIX, version), err);
    HR_PASS(tfds_glob(recipe, directory, version, &paths, err));
    for (size_t i = 0; i < paths.count; i++)
        if (is_in_version_directory(paths.items[i]) &&
            (!*found || strverscmp(paths.items[i], *found) > 0))
            *found = paths.items[i];
    return HR_OK;
}

static hr_status find_in_default_config(hr_recipe *recipe, const char *directory,
                                        const char *version, const char **found, hr_error *err)
{
    json_t *metadata;
    HR_PASS(tfds_read_json(recipe, directory, ".config/metadata.json", &metadata, err));
    const char *config = get_string_member(metadata, "default_config_name", nullptr);
    if (config)
        directory = recipe->format(recipe, "%s/%s", directory, config);
    json_decref(metadata);
    HR_NEED(directory, err);
    return config ? find_highest_version(recipe, directory, version, found, err) : HR_OK;
}

static hr_status fail_not_prepared(hr_recipe *recipe, const char *directory, const char *version,
                                   hr_error *err)
{
    static const char *const patterns[] = {"*" INFO_SUFFIX, "*/*" INFO_SUFFIX, "*/*/*" INFO_SUFFIX};
    hr_error_set(err,
                 "%s: is not a prepared dataset%s%s (nothing is ever downloaded); set `files` to a "
                 "directory with dataset_info.json",
                 directory, version ? " of version " : "", version ? version : "");
    size_t suggestion_count = 0;
    for (size_t depth = 0; depth < HR_COUNT(patterns) && !suggestion_count; depth++) {
        hr_texts paths;
        hr_error ignored;
        if (tfds_glob(recipe, directory, patterns[depth], &paths, &ignored) != HR_OK)
            break;
        for (size_t i = 0; i < paths.count; i++)
            if (is_in_version_directory(paths.items[i]))
                hr_error_append(err, "%s %.*s", suggestion_count++ ? "," : ", such as",
                                (int)(strlen(paths.items[i]) - strlen(INFO_SUFFIX)),
                                paths.items[i]);
    }
    return HR_ERR_IO;
}

hr_status tfds_find_directory(hr_recipe *recipe, const char *root, const char *name,
                              const char **directory, hr_error *err)
{
    size_t length = strlen(root);
    while (length > 1 && root[length - 1] == '/')
        length--;
    const char *version = name ? strchr(name, ':') : nullptr, *found = nullptr;
    root = recipe->format(recipe, "%.*s%s%.*s", (int)length, root, name ? "/" : "",
                          name ? (int)strcspn(name, ":") : 0, name ? name : "");
    HR_NEED(root, err);
    version = version ? version + 1 : nullptr;

    hr_texts direct_matches;
    HR_PASS(tfds_glob(recipe, root, &INFO_SUFFIX[1], &direct_matches, err));
    if (direct_matches.count > 1)
        return hr_fail(err, HR_ERR_CONFIG, "%s: matches %zu datasets; name one", root,
                       direct_matches.count);
    if (direct_matches.count == 1 && !version)
        found = direct_matches.items[0];
    if (!found)
        HR_TRY(find_highest_version(recipe, root, version ? version : "*.*.*", &found, err), err,
               "%s: is not a version directory, and looking for one in it failed", root);
    if (!found)
        HR_PASS(find_in_default_config(recipe, root, version ? version : "*.*.*", &found, err));
    if (!found)
        return fail_not_prepared(recipe, root, version, err);
    HR_NEED(*directory =
                recipe->format(recipe, "%.*s", (int)(strlen(found) - strlen(INFO_SUFFIX)), found),
            err);
    return HR_OK;
}
