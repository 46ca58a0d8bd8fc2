/* Any web server that supports range requests. */
#include "backends.h"
#include "request.h"
#include "string_util.h"

/* A config may name any host, so the environment says which origin receives the token. */
static hr_status configure_session(storage_session *session, hr_error *err)
{
    const char *origin = GET_ENV("HEADRACE_HTTP_TOKEN_ORIGIN");
    if (!session->credentials.command)
        return HR_OK;
    if (!origin)
        return hr_fail(err, HR_ERR_CONFIG,
                       "HEADRACE_HTTP_TOKEN_COMMAND needs HEADRACE_HTTP_TOKEN_ORIGIN, the server "
                       "that receives the token, such as https://data.example.com");
    HR_NEED(session->endpoint = normalize_endpoint(origin, "https://"), err);
    return HR_OK;
}

static char *build_url(storage_session *, http_request *request)
{
    return url_encode(request->object_url, "!#$%&'()*+,/:;=?@[]");
}

static const char *get_version(const storage_session *, const http_request *request)
{
    const char *etag = get_response_header(request, "ETag");
    return *etag ? etag : get_response_header(request, "Last-Modified");
}

const storage_backend web_backend = {
    .command_variable = "HEADRACE_HTTP_TOKEN_COMMAND",
    .accept_encoding = "identity",
    .access_advice = "HEADRACE_HTTP_TOKEN_COMMAND and HEADRACE_HTTP_TOKEN_ORIGIN",
    .follows_redirects = true,
    .configure = configure_session,
    .build_url = build_url,
    .authorize = authorize_with_bearer_token,
    .get_version = get_version,
};
