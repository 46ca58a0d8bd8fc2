#include "base/url.h"

#include "base/text.h"

typedef struct url_parts {
    const char *user, *host, *query; /* where each starts, or would */
} url_parts;

size_t url_scheme_length(const char *name)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+.-");
    return strncmp(name + length, "://", 3) == 0 ? length : 0;
}

bool is_web_url(const char *name)
{
    return strncasecmp(name, "http://", 7) == 0 || strncasecmp(name, "https://", 8) == 0;
}

static url_parts split_url(const char *url)
{
    const char *user = url + url_scheme_length(url) + 3;
    size_t authority = strcspn(user, "/?"), before_colon = strcspn(user, ":[");
    const char *at = memrchr(user, '@', authority);
    /* What follows a colon is a port, or else a password, in which people leave slashes. */
    if (!at && before_colon < authority && user[before_colon] == ':' &&
        before_colon + 1 + strspn(user + before_colon + 1, "0123456789") < authority)
        at = strchr(user, '@');
    const char *host = at ? at + 1 : user;
    bool has_queries = is_web_url(url); /* elsewhere, "?" is a wildcard */
    return (url_parts){user, host, host + (has_queries ? strcspn(host, "?") : strlen(host))};
}

bool url_has_secret(const char *name)
{
    if (!is_url(name))
        return false;
    url_parts parts = split_url(name);
    return parts.host > parts.user || *parts.query;
}

hr_status url_take_secret(arena *a, const char **name, url_secret *secret, hr_error *err)
{
    const char *url = *name;
    url_parts parts = split_url(url);
    char *bare = arena_format(a, "%.*s%.*s", (int)(parts.user - url), url,
                              (int)(parts.query - parts.host), parts.host);
    *secret =
        (url_secret){{(const uint8_t *)parts.user, (size_t)(parts.host - parts.user)}, parts.query};
    HR_NEED(*name = bare, err);
    for (char *c = bare; *c != ':'; c++)
        *c |= *c >= 'A' && *c <= 'Z' ? 32 : 0;
    if (secret->user.size == 0 || is_web_url(url))
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG, "%s: its keys belong in the environment, not in the URL",
                   bare);
}

hr_status url_keep_secret(json_t **secrets, arena *a, const char **name, url_secret secret,
                          hr_error *err)
{
    json_auto_t *entry =
        json_append(json_append(json_array(), json_stringn_nocheck((const char *)secret.user.data,
                                                                   secret.user.size)),
                    json_string_nocheck(secret.query));
    HR_NEED(entry && (*secrets || (*secrets = json_object())), err);
    const json_t *existing = json_object_get(*secrets, *name);
    if (existing && !json_equal(existing, entry))
        HR_NEED(*name = arena_format(a, "%s#%06zu", *name, json_object_size(*secrets)), err);
    HR_NEED(json_object_set_nocheck(*secrets, *name, entry) == 0, err);
    return HR_OK;
}

const char *url_reveal(const json_t *secrets, arena *a, const char *name)
{
    const json_t *secret = json_object_get(secrets, name);
    for (const char *end = name + strlen(name);
         secrets && !secret && (end = memrchr(name, '/', (size_t)(end - name)));)
        if (!(secret = json_object_getn(secrets, name, (size_t)(end - name))))
            secret = json_object_getn(secrets, name, (size_t)(end + 1 - name));
    if (!secret)
        return name;
    const char *host = name + url_scheme_length(name) + 3, *number = strchrnul(host, '#');
    return arena_format(a, "%.*s%s%.*s%s%s", (int)(host - name), name,
                        json_string_value(json_array_get(secret, 0)), (int)(number - host), host,
                        number + strspn(number, "#0123456789"),
                        json_string_value(json_array_get(secret, 1)));
}
