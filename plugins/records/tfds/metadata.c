/* Reads a dataset directory's metadata files, and the members of their JSON. */
#include "tfds.h"

#include <headrace/text.h>

#include <ctype.h>

hr_status tfds_glob(hr_recipe *recipe, const char *directory, const char *pattern, hr_texts *paths,
                    hr_error *err)
{
    HR_NEED(pattern = recipe->format(recipe, "%s/%s", directory, pattern), err);
    return recipe->glob(recipe, pattern, paths, err);
}

hr_status tfds_read_text(hr_recipe *recipe, const char *directory, const char *name,
                         hr_bytes *content, hr_error *err)
{
    hr_texts paths;
    *content = (hr_bytes){};
    HR_PASS(tfds_glob(recipe, directory, name, &paths, err));
    if (paths.count == 0)
        return HR_OK;
    HR_PASS(recipe->read_file(recipe, paths.items[0], content, err));
    return hr_require_text(paths.items[0], content, err);
}

hr_status tfds_read_json(hr_recipe *recipe, const char *directory, const char *name, json_t **json,
                         hr_error *err)
{
    hr_bytes content;
    json_error_t json_error;
    *json = nullptr;
    HR_PASS(tfds_read_text(recipe, directory, name, &content, err));
    if (content.data &&
        !(*json = json_loadb((const char *)content.data, content.size, 0, &json_error)))
        return hr_fail(err, HR_ERR_CONFIG, "%s/%s: line %d: %s", directory, name, json_error.line,
                       json_error.text);
    return HR_OK;
}

static bool equal_ignoring_style(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += *a == '_';
        b += *b == '_';
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

json_t *get_member(const json_t *object, const char *name)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value)
        if (equal_ignoring_style(key, name))
            return value;
    return nullptr;
}

const char *get_string_member(const json_t *object, const char *name, const char *default_value)
{
    const char *text = json_string_value(get_member(object, name));
    return text && *text ? text : default_value;
}

int64_t parse_count(const json_t *json)
{
    if (!json_is_string(json))
        return json_is_integer(json) ? HR_MAX(json_integer_value(json), -1) : -1;
    char *end;
    int64_t value = strtoll(json_string_value(json), &end, 10);
    return *end || end == json_string_value(json) ? -1 : HR_MAX(value, -1);
}
