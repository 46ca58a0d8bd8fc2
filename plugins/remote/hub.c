/* Datasets on the Hugging Face Hub. A location's `bucket` is OWNER/NAME@REVISION, with the revision
 * percent-encoded, and its bucket attribute is the commit that the revision resolved to. */
#include "backends.h"
#include "response.h"
#include "string_util.h"

#include <errno.h>
#include <stdlib.h>

#define URL_PREFIX "hf://datasets/"
#define NAME_CHARACTERS "A-Za-z0-9._-"

constexpr size_t MAX_TOKEN_SIZE = 4 << 10;
constexpr size_t COMMIT_LENGTH = 40;

/* ---- Settings ---- */

/* `source` names the variable or the file that holds `token`. An empty token means none. */
static hr_status set_token(storage_session *session, const char *token, const char *source,
                           hr_error *err)
{
    token += starts_with(token, UTF8_BOM) ? strlen(UTF8_BOM) : 0;
    if (!token[strspn(token, " \t\r\n")])
        return HR_OK;
    session->credentials.secret = parse_secret(token);
    if (is_valid_secret(session->credentials.secret, false))
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG, "%s must hold one token and nothing else, as UTF-8 text",
                   source);
}

/* Returns the path at which `hf auth login` saves the token. */
static char *get_token_path(void)
{
    const char *path = GET_ENV("HF_TOKEN_PATH"), *home = GET_ENV("HF_HOME"),
               *cache = GET_ENV("XDG_CACHE_HOME");
    char *unexpanded = path   ? strdup(path)
                       : home ? format_string("%s/token", home)
                              : format_string("%s/huggingface/token", cache ? cache : "~/.cache");
    char *expanded = unexpanded ? expand_home_directory(unexpanded) : nullptr;
    free(unexpanded);
    return expanded;
}

static hr_status read_token_file(storage_session *session, const char *path, hr_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || errno == ENOTDIR
                   ? HR_OK
                   : hr_fail(err, HR_ERR_IO, "%s: %s; set HF_TOKEN or HF_TOKEN_PATH", path,
                             strerror(errno));
    char token[MAX_TOKEN_SIZE + 1];
    token[fread(token, 1, MAX_TOKEN_SIZE, file)] = 0;
    fclose(file);
    return set_token(session, token, path, err);
}

static hr_status configure_session(storage_session *session, hr_error *err)
{
    const char *endpoint = GET_ENV("HF_ENDPOINT"), *token = GET_ENV("HF_TOKEN"),
               *disable_token = GET_ENV("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    session->endpoint =
        normalize_endpoint(endpoint ? endpoint : "https://huggingface.co", "https://");
    HR_NEED(session->endpoint, err);
    /* The Hub's client takes 1, ON, TRUE and YES, in any case. */
    if (disable_token && (strchr("1TtYy", *disable_token) || strcasecmp(disable_token, "on") == 0))
        return HR_OK;
    if (token)
        return set_token(session, token, "HF_TOKEN", err);
    char *path = get_token_path();
    HR_NEED(path, err);
    hr_status status = read_token_file(session, path, err);
    free(path);
    return status;
}

/* ---- URLs ---- */

/* A revision ends at the next slash, except for refs/convert/NAME and refs/pr/NUMBER. */
static size_t get_revision_length(const char *revision)
{
    size_t start = starts_with(revision, "refs/convert/") ? strlen("refs/convert/")
                   : starts_with(revision, "refs/pr/")    ? strlen("refs/pr/")
                                                          : 0;
    return start + strcspn(revision + start, "/");
}

static hr_status parse_url(const char *url, object_location *location, hr_error *err)
{
    int name_end = 0;
    sscanf(url, URL_PREFIX "%*[" NAME_CHARACTERS "]/%*[" NAME_CHARACTERS "]%n", &name_end);
    bool has_revision = url[name_end] == '@';
    const char *revision = has_revision ? url + name_end + 1 : "main";
    size_t revision_length = has_revision ? get_revision_length(revision) : strlen(revision);
    const char *end = has_revision ? revision + revision_length : url + name_end;
    char *raw_revision = strndup(revision, revision_length),
         *encoded_revision = raw_revision ? url_encode(raw_revision, "%") : nullptr;
    free(raw_revision);
    HR_NEED(encoded_revision, err);
    bool is_valid = name_end > 0 && revision_length > 0 && (!*end || *end == '/') &&
                    !strstr(url, "/../") &&
                    snprintf(location->bucket, sizeof location->bucket, "%.*s@%s",
                             name_end - (int)strlen(URL_PREFIX), url + strlen(URL_PREFIX),
                             encoded_revision) < (int)sizeof location->bucket;
    free(encoded_revision);
    if (!is_valid)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: expected " URL_PREFIX "OWNER/NAME[@REVISION]/PATH, with wildcards only "
                       "in PATH",
                       url);
    location->key = end + (*end == '/');
    location->root_length = (int)(location->key - url);
    return HR_OK;
}

/* A listing takes a directory and no prefix, so it covers the key up to its last slash. */
static size_t get_directory_length(const char *key)
{
    const char *slash = strrchr(key, '/');
    return slash ? (size_t)(slash - key) : 0;
}

static char *build_url(storage_session *session, http_request *request)
{
    bool is_page = request->kind == REQUEST_PAGE;
    if (is_page && *request->page_token)
        return format_string("%.*s%s", (int)get_origin_length(session->endpoint), session->endpoint,
                             request->page_token);
    const char *bucket = request->location.bucket, *separator = strchr(bucket, '@');
    char revision[sizeof request->location.bucket];
    session_get_bucket_attribute(session, bucket, separator + 1, revision, sizeof revision);
    char *path = url_encode(request->location.key, "/");
    if (!path)
        return nullptr;
    if (is_page)
        path[get_directory_length(path)] = 0;
    char *url = format_string("%s%s/datasets/%.*s/%s/%s%s%s%s", session->endpoint,
                              is_page ? "/api" : "", (int)(separator - bucket), bucket,
                              is_page ? "tree" : "resolve", revision, *path || !is_page ? "/" : "",
                              path, is_page && request->is_recursive ? "?recursive=true" : "");
    free(path);
    return url;
}

/* ---- Responses ---- */

/* Later requests name the commit, so that a push during the run changes no file. */
static void pin_revision(storage_session *session, const http_request *request)
{
    identifier commit = parse_identifier(find_header_in_redirects(request, "X-Repo-Commit")),
               pinned;
    if (strlen(commit.string) != COMMIT_LENGTH)
        return;
    session_get_bucket_attribute(session, request->location.bucket, "", pinned.string,
                                 sizeof pinned.string);
    if (!*pinned.string)
        session_set_bucket_attribute(session, request->location.bucket, commit.string);
}

static response_class classify_hub_response(storage_session *session, http_request *request,
                                            hr_error *cause)
{
    pin_revision(session, request);
    long status = get_response_status(request);
    if (status < 400 || status >= 500 || status == 429)
        return RESPONSE_UNCLASSIFIED;
    identifier code = parse_identifier(get_response_header(request, "X-Error-Code"));
    const char *token_advice = request->has_secret ? "check" : "set";
    if (strcmp(code.string, "RevisionNotFound") == 0)
        return classify_as(RESPONSE_FATAL, cause, "the dataset has no such revision");
    if (strcmp(code.string, "GatedRepo") == 0)
        return classify_as(RESPONSE_FATAL, cause,
                           "the dataset is gated; request access on its page, and %s HF_TOKEN",
                           token_advice);
    /* The Hub does not tell a private dataset from a missing one. */
    if (strcmp(code.string, "RepoNotFound") == 0 || status == 401)
        return classify_as(RESPONSE_FATAL, cause,
                           "HTTP %ld: the dataset does not exist, or access to it is denied; check "
                           "its name, and %s HF_TOKEN",
                           status, token_advice);
    if (*code.string && strcmp(code.string, "EntryNotFound") != 0)
        return classify_as(RESPONSE_FATAL, cause, "HTTP %ld %s", status, code.string);
    /* A missing directory is an empty listing. */
    return status == 404 && request->kind == REQUEST_PAGE ? RESPONSE_OK : RESPONSE_UNCLASSIFIED;
}

/* The version is the hash that listings give: SHA-256 for a large file, and the Git object id for
 * others. Only the Hub reports it; the CDN's ETag is a different hash. */
static const char *get_version(const storage_session *session, const http_request *request)
{
    const char *version = find_header_in_redirects(request, "X-Linked-Etag"),
               *url = get_effective_url(request);
    if (!*version && starts_with(url, session->endpoint) && strstr(url, "/resolve"))
        version = get_response_header(request, "ETag");
    if (request->kind != REQUEST_RANGE)
        return version;
    /* Hashes of different kinds cannot be compared. */
    hr_object actual;
    set_object_version(&actual, version);
    return strlen(actual.version) == strlen(request->range.object->version) ? version : "";
}

/* ---- Listings ---- */

/* Returns false if `entry` is malformed, or if allocation fails. */
static bool add_tree_entry(json_t *page, const http_request *request, const json_t *entry)
{
    const char *type = get_json_string(entry, "type"), *path = get_json_string(entry, "path"),
               *hash = get_json_string(json_object_get(entry, "lfs"), "oid");
    const json_t *size = json_object_get(entry, "size");
    if (!type || !path)
        return false;
    if (!starts_with(path, request->location.key))
        return true;
    if (strcmp(type, "directory") == 0)
        return request->is_recursive || json_array_append_new(json_object_get(page, "prefixes"),
                                                              json_sprintf("%s/", path)) == 0;
    return json_is_integer(size) &&
           json_array_append_new(
               json_object_get(page, "items"),
               json_pack("{ss,so,ss*}", "name", path, "size",
                         json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(size)),
                         "generation", hash ? hash : get_json_string(entry, "oid"))) == 0;
}

/* Takes the path and the query from `Link: <URL>; rel="next"`. The host is dropped, because a
 * mirror may pass on links to the Hub itself. Returns false if the link is malformed. */
static bool add_next_page_token(json_t *page, const http_request *request)
{
    const char *header = get_response_header(request, "Link"),
               *relation = strstr(header, "rel=\"next\"");
    if (!relation && !(relation = strstr(header, "rel=next")))
        return true;
    const char *url = memrchr(header, '<', (size_t)(relation - header));
    if (!url)
        return false;
    const char *path = url[1] == '/' ? url + 1 : url + 1 + get_origin_length(url + 1);
    return *path == '/' &&
           json_object_set_new(page, "nextPageToken", json_stringn(path, strcspn(path, ">"))) == 0;
}

static json_t *parse_page(const http_request *request)
{
    json_auto_t *page = json_pack("{s[],s[]}", "items", "prefixes");
    /* Only a first page may be missing. */
    if (get_response_status(request) == 404)
        return *request->page_token ? nullptr : json_incref(page);
    json_auto_t *entries = json_loadb(request->body, request->body_size, 0, nullptr);
    bool is_valid = json_is_array(entries) && add_next_page_token(page, request);
    for (size_t i = 0; is_valid && i < json_array_size(entries); i++)
        is_valid = add_tree_entry(page, request, json_array_get(entries, i));
    return is_valid ? json_incref(page) : nullptr;
}

const storage_backend hub_backend = {
    .accept_encoding = "identity",
    .access_advice = "HF_TOKEN",
    .follows_redirects = true,
    .default_route = ROUTE_RESOLVE,
    .configure = configure_session,
    .parse_url = parse_url,
    .build_url = build_url,
    .authorize = authorize_with_bearer_token,
    .classify_response = classify_hub_response,
    .get_version = get_version,
    .parse_page = parse_page,
};
