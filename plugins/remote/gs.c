/* Google Cloud Storage, through its JSON API. */
#include "backends.h"
#include "request.h"
#include "string_util.h"

#include <stdlib.h>

static hr_status configure_session(storage_session *session, hr_error *err)
{
    const char *emulator = GET_ENV("STORAGE_EMULATOR_HOST"),
               *project = GET_ENV("HEADRACE_GS_USER_PROJECT");
    session->endpoint =
        normalize_endpoint(emulator ? emulator : "https://storage.googleapis.com", "http://");
    HR_NEED(session->endpoint, err);
    if (project)
        HR_NEED(session->payer = url_encode(project, ""), err);
    return HR_OK;
}

static char *build_url(storage_session *session, http_request *request)
{
    /* The key lies between `before_key` and `after_key`. `parameter` is omitted if it is empty. */
    const char *api = "", *before_key = "/", *after_key = "?alt=media",
               *parameter = "&ifGenerationMatch=", *value = "";
    if (request->kind == REQUEST_RANGE) {
        value = request->range.object->version;
    } else if (request->kind == REQUEST_UPLOAD) {
        api = "/upload";
        before_key = "?uploadType=media&name=";
        after_key = "";
    } else if (request->kind == REQUEST_PAGE) {
        before_key = "?fields=items(name,size,generation),prefixes,nextPageToken&prefix=";
        after_key = request->is_recursive ? "" : "&delimiter=%2F";
        parameter = "&pageToken=";
        value = request->page_token;
    }
    char *key = url_encode(request->location.key, ""), *encoded_value = url_encode(value, ""),
         *url = nullptr;
    if (key && encoded_value)
        url = format_string("%s%s/storage/v1/b/%s/o%s%s%s%s%s%s%s", session->endpoint, api,
                            request->location.bucket, before_key, key, after_key,
                            *value ? parameter : "", encoded_value,
                            session->payer ? "&userProject=" : "",
                            session->payer ? session->payer : "");
    free(key);
    free(encoded_value);
    return url;
}

static const char *get_version(const storage_session *, const http_request *request)
{
    return get_response_header(request, "x-goog-generation");
}

static json_t *parse_page(const http_request *request)
{
    json_auto_t *page = json_loadb(request->body, request->body_size, 0, nullptr);
    /* An error document would otherwise read as a last page with no items. */
    return json_object_get(page, "error") ? nullptr : json_incref(page);
}

const storage_backend gs_backend = {
    .command_variable = "HEADRACE_GS_TOKEN_COMMAND",
    /* Otherwise the server decompresses an object whose Content-Encoding is gzip, and ignores
       Range. */
    .accept_encoding = "gzip",
    .write_method = "POST",
    .access_advice = "HEADRACE_GS_TOKEN_COMMAND, such as `gcloud auth print-access-token`",
    .requester_pays_advice = "HEADRACE_GS_USER_PROJECT to the project that pays",
    .configure = configure_session,
    .parse_url = parse_bucket_url,
    .build_url = build_url,
    .authorize = authorize_with_bearer_token,
    .get_version = get_version,
    .parse_page = parse_page,
};
