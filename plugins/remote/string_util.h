/* Strings, URLs and header lists. The caller frees each returned `char *`, which is nullptr if
 * allocation fails. */
#pragma once

#include <headrace/storage.h>

#include <curl/curl.h>
#include <jansson.h>

#define UTF8_BOM "\xEF\xBB\xBF"

/* Returns the value of the first environment variable that is set and not empty, or nullptr. */
#define GET_ENV(...) get_first_env((const char *const[]){__VA_ARGS__, nullptr})
const char *get_first_env(const char *const *variables);

/* Returns nullptr if `object` is nullptr or has no string at `key`. */
static inline const char *get_json_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

HR_PRINTF(1, 2) char *format_string(const char *format, ...);
/* Returns false if allocation fails. */
HR_PRINTF(2, 3) bool append_header(struct curl_slist **headers, const char *format, ...);
/* Percent-encodes every byte except letters, digits, "-._~" and those in `safe_characters`. */
char *url_encode(const char *string, const char *safe_characters);
/* Decodes "%XX" and "+" in place. "%00" stays encoded, since a name cannot hold a null byte. */
void url_decode(char *string);
/* Returns the length of scheme://host:port in `url`, or 0 if it has no scheme. */
size_t get_origin_length(const char *url);
/* Replaces a leading "~/" with the home directory. */
char *expand_home_directory(const char *path);
/* Removes trailing slashes, and prepends `default_scheme` if `endpoint` has no scheme. */
char *normalize_endpoint(const char *endpoint, const char *default_scheme);
/* Stores an ETag or a similar validator, without the quotes that only some responses include. */
void set_object_version(hr_object *object, const char *validator);
