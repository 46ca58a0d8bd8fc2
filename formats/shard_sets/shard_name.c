#include "shard_name.h"

#include <headrace.h>

#include <ctype.h>
#include <stdlib.h>

constexpr int64_t MAX_SHARD_COUNT = 10'000'000;

bool parse_shard_name(const char *path, shard_name *name)
{
    const char *base = get_base_name(path);
    bool is_shard = false;
    for (const char *of = base; (of = strstr(of, "-of-")); of++) {
        const char *index_text = of;
        while (index_text > base && isdigit((unsigned char)index_text[-1]))
            index_text--;
        if (index_text == of || !isdigit((unsigned char)of[4]))
            continue;
        char *suffix;
        int64_t index = strtoll(index_text, nullptr, 10), count = strtoll(of + 4, &suffix, 10);
        if (count >= HR_MAX(index, 1) && count <= MAX_SHARD_COUNT) {
            *name =
                (shard_name){path, base, index_text, suffix, (int)(of - index_text), index, count};
            is_shard = true;
        }
    }
    return is_shard;
}

void format_sibling_shard(const shard_name *name, int64_t index, char path[static PATH_MAX])
{
    snprintf(path, PATH_MAX, "%.*s%0*" PRId64 "%s", (int)(name->index_text - name->path),
             name->path, name->index_width, index, name->index_text + name->index_width);
}

const char *get_manifest_path(hr_file_access *access, const char *path)
{
    shard_name name;
    bool is_shard = parse_shard_name(path, &name) && !*name.suffix && name.index_text > name.base;
    size_t stem_length = is_shard ? (size_t)(name.index_text - 1 - path) : strlen(path);
    char manifest_path[PATH_MAX];
    snprintf(manifest_path, sizeof manifest_path, "%.*s" HR_MANIFEST_SUFFIX, (int)stem_length,
             path);
    return copy_string(access, manifest_path);
}

hr_status expand_shard_count(hr_file_access *access, const char *pattern, hr_texts *paths,
                             const char **manifest_path, hr_error *err)
{
    const char *at = strrchr(pattern, '@');
    char *suffix = nullptr;
    int64_t count = at ? strtoll(at + 1, &suffix, 10) : 0;
    *paths = (hr_texts){};
    if (count < 1 || count > MAX_SHARD_COUNT || (*suffix && *suffix != '.') || strchr(suffix, '/'))
        return HR_OK;
    const char **names = access->alloc(access, (size_t)count * sizeof *names);
    HR_NEED(names, err);
    int width = snprintf(nullptr, 0, "%05" PRId64, count);
    for (int64_t index = 0; index < count; index++) {
        char name[PATH_MAX];
        int64_t size = 0;
        snprintf(name, sizeof name, "%.*s-%0*" PRId64 "-of-%05" PRId64 "%s", (int)(at - pattern),
                 pattern, width, index, count, suffix);
        HR_NEED(names[index] = copy_string(access, name), err);
        if (!is_url(name))
            HR_PASS(access->get_size(access, name, &size, err));
        if (size < 0)
            return hr_fail(err, HR_ERR_IO, "%s: No such file or directory", name);
    }
    *paths = (hr_texts){names, (size_t)count};
    HR_NEED(*manifest_path = get_manifest_path(access, names[0]), err);
    return HR_OK;
}
