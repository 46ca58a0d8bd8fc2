#include "catalog.h"

#include <stdlib.h>

hr_status catalog_load(const hr_config *config, json_t **catalog, hr_error *err)
{
    char *json;
    HR_PASS(hr_list(config, &json, err));
    HR_NEED(*catalog = result_parse(json), err);
    return HR_OK;
}

json_t *catalog_find(json_t *list, const char *name)
{
    size_t i;
    json_t *entry;
    json_array_foreach (list, i, entry)
        if (strcmp(get_string(entry, "name"), name) == 0)
            return entry;
    json_array_foreach (list, i, entry) {
        const char *plugin = get_string(entry, "plugin");
        const size_t length = strlen(plugin);
        if (length && strncmp(name, plugin, length) == 0 && name[length] == '.' &&
            strcmp(name + length + 1, get_string(entry, "name")) == 0)
            return entry;
    }
    return nullptr;
}

bool catalog_suggest(json_t *list, const char *word, hr_error *err)
{
    size_t count = json_array_size(list);
    const char **names = calloc(count + 1, sizeof *names);
    if (!names)
        return false;
    /* The common prefix "--" would make any two flags seem similar. */
    const char *dashes = *word == '-' ? "--" : "";
    for (size_t i = 0; i < count; i++) {
        names[i] = get_string(json_array_get(list, i), "name");
        names[i] += strspn(names[i], dashes);
    }
    const char *nearest = hr_nearest(word + strspn(word, dashes), names, count);
    free(names);
    if (nearest)
        hr_error_append(err, "; did you mean \"%s%s\"?", dashes, nearest);
    return nearest != nullptr;
}
