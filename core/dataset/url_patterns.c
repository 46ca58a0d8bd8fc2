#include "dataset/url_patterns.h"

#include "config/params.h"
#include "io/braces.h"
#include "io/file_access.h"
#include "io/glob.h"

#include <unistd.h>

/* An existing path may contain "::", and so may a URL's address or query. */
static const char *find_separator(const char *pattern)
{
    bool is_remote = is_url(pattern);
    const char *found = pattern + (is_remote ? 0 : glob_get_literal_length(pattern));
    while ((found = strstr(found, "::")) && is_remote && !is_url(found + 2))
        found++;
    return found;
}

hr_status split_joined_patterns(arena *a, const hr_node *node, hr_texts *patterns, hr_error *err)
{
    name_list names = {};
    for (size_t i = 0; i < patterns->count; i++) {
        const char *rest = patterns->items[i];
        for (const char *separator; strstr(rest, "::") && (separator = find_separator(rest));) {
            const char *first = arena_strndup(a, rest, (size_t)(separator - rest));
            rest = resolve_path(
                a, &(hr_node){.origin = node ? node->origin : nullptr, .text = separator + 2});
            HR_NEED(first && rest, err);
            HR_PASS(name_list_append(a, &names, first, err));
        }
        HR_PASS(name_list_append(a, &names, rest, err));
    }
    *patterns = (hr_texts){names.items, names.count};
    return HR_OK;
}

static hr_status expand_url(const read_options *options, arena *a, const char *url,
                            name_list *names, hr_error *err)
{
    json_t **secrets = &options->storage->remote.secrets;
    file_access files = make_file_access(options->storage, a);
    url_secret secret;
    name_list alternatives = {};
    HR_PASS(url_take_secret(a, &url, &secret, err));
    /* A web server has no listing to match alternatives against, so each must exist. */
    HR_PASS(is_web_url(url) ? expand_braces(a, url, 0, &alternatives, err)
                            : name_list_append(a, &alternatives, url, err));
    size_t first = names->count;
    for (size_t i = 0; i < alternatives.count; i++) {
        hr_texts shards;
        const char *manifest;
        HR_PASS(options->shard_sets->expand_name(&files.api, alternatives.items[i], &shards,
                                                 &manifest, err));
        if (shards.count > 0 && is_web_url(url)) /* a set's secret is for its manifest too */
            HR_PASS(url_keep_secret(secrets, a, &manifest, secret, err));
        for (size_t k = 0; k < HR_MAX(1, shards.count); k++)
            HR_PASS(name_list_append(a, names,
                                     shards.count ? shards.items[k] : alternatives.items[i], err));
    }
    for (size_t i = first; is_web_url(url) && i < names->count; i++)
        HR_PASS(url_keep_secret(secrets, a, &names->items[i], secret, err));
    return HR_OK;
}

/* A config file's directory may precede the prefix. */
static bool is_pipe_command(const char *name)
{
    return !is_url(name) && (strncmp(name, "pipe:", 5) == 0 || strstr(name, "/pipe:")) &&
           access(name, F_OK) != 0;
}

hr_status extract_url_secrets(const read_options *options, arena *a, hr_texts *patterns,
                              hr_error *err)
{
    name_list names = {};
    for (size_t i = 0; i < patterns->count; i++) {
        const char *name = patterns->items[i];
        if (is_pipe_command(name))
            return hr_fail(err, HR_ERR_CONFIG,
                           "files: `pipe:` runs a command, which headrace does not do; give the "
                           "path or the URL that the command reads");
        if (!is_url(name) && strstr(name, "://"))
            return hr_fail(err, HR_ERR_CONFIG,
                           "\"%.*s://...\" starts with more than a URL's scheme",
                           (int)(strstr(name, "://") - name), name);
        HR_PASS(is_url(name) ? expand_url(options, a, name, &names, err)
                             : name_list_append(a, &names, name, err));
    }
    *patterns = (hr_texts){names.items, names.count};
    return HR_OK;
}
