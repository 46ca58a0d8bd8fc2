#include "string_util.h"

#include <ctype.h>
#include <sodium.h>
#include <stdlib.h>

const char *get_first_env(const char *const *variables)
{
    for (; *variables; variables++) {
        const char *value = getenv(*variables);
        if (value && *value)
            return value;
    }
    return nullptr;
}

char *format_string(const char *format, ...)
{
    char *string;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&string, format, args);
    va_end(args);
    return length < 0 ? nullptr : string;
}

bool append_header(struct curl_slist **headers, const char *format, ...)
{
    char *line;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&line, format, args);
    va_end(args);
    if (length < 0)
        return false;
    struct curl_slist *extended = curl_slist_append(*headers, line);
    free(line);
    *headers = extended ? extended : *headers;
    return extended;
}

/* libcurl's encoder cannot leave a path's slashes unencoded. */
char *url_encode(const char *string, const char *safe_characters)
{
    char *encoded = malloc(3 * strlen(string) + 1), *out = encoded;
    for (const unsigned char *c = (const unsigned char *)string; encoded && *c; c++) {
        bool is_alphanumeric = ((*c | 32) >= 'a' && (*c | 32) <= 'z') || (*c >= '0' && *c <= '9');
        if (is_alphanumeric || strchr("-._~", *c) || strchr(safe_characters, *c))
            *out++ = (char)*c;
        else
            out += sprintf(out, "%%%02X", *c);
    }
    if (encoded)
        *out = 0;
    return encoded;
}

void url_decode(char *string)
{
    char *out = string;
    for (const char *in = string; *in; in++, out++) {
        bool is_escape =
            *in == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
        long byte = is_escape ? strtol((char[]){in[1], in[2], 0}, nullptr, 16) : 0;
        *out = byte ? (char)byte : *in == '+' ? ' ' : *in;
        in += byte ? 2 : 0;
    }
    *out = 0;
}

size_t get_origin_length(const char *url)
{
    const char *separator = strstr(url, "://");
    return separator ? (size_t)(separator + 3 - url) + strcspn(separator + 3, "/?#") : 0;
}

char *expand_home_directory(const char *path)
{
    const char *home = GET_ENV("HOME");
    return home && strncmp(path, "~/", 2) == 0 ? format_string("%s%s", home, path + 1)
                                               : strdup(path);
}

char *normalize_endpoint(const char *endpoint, const char *default_scheme)
{
    int length = (int)strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/')
        length--;
    return format_string("%s%.*s", strstr(endpoint, "://") ? "" : default_scheme, length, endpoint);
}

void set_object_version(hr_object *object, const char *validator)
{
    validator += strncmp(validator, "W/", 2) == 0 ? 2 : 0;
    validator += *validator == '"';
    size_t length = strcspn(validator, "\"");
    if (length < sizeof object->version) {
        snprintf(object->version, sizeof object->version, "%.*s", (int)length, validator);
        return;
    }
    /* Truncation would hide a change at the end of a long ETag. */
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const uint8_t *)validator, length);
    sodium_bin2hex(object->version, sizeof object->version, digest, sizeof digest);
}
