#include "response.h"

#include "string_util.h"

#define OBJECT_CHANGED "the object changed during the run"

identifier parse_identifier(const char *string)
{
    identifier result = {};
    sscanf(string, "%47[A-Za-z0-9-]", result.string);
    return result;
}

identifier get_element_identifier(const http_request *request, const char *start_tag)
{
    const char *element = request->body ? strstr(request->body, start_tag) : nullptr;
    return parse_identifier(element ? element + strlen(start_tag) : "");
}

bool body_contains(const http_request *request, const char *substring)
{
    return request->body && strcasestr(request->body, substring);
}

/* ---- Transport errors ---- */

static response_class classify_transport_error(const storage_session *session,
                                               const http_request *request, hr_error *cause)
{
    response_class unreachable = session->has_responded ? RESPONSE_TRANSIENT : RESPONSE_SUSPECT;
    long proxy_status = 0;
    curl_easy_getinfo(request->transfer.easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    if (proxy_status >= 300)
        return classify_as(unreachable, cause,
                           "the proxy rejected the connection (HTTP %ld); check https_proxy",
                           proxy_status);
    hr_error_set(cause, "%s", curl_easy_strerror(request->transfer.result));
    switch (request->transfer.result) {
    case CURLE_SSL_CACERT_BADFILE:
        return classify_as(RESPONSE_FATAL, cause, "cannot read the CA certificates in %s",
                           session->certificates ? session->certificates
                                                 : "the package ca-certificates");
    case CURLE_PEER_FAILED_VERIFICATION:
        hr_error_append(cause, "; for a private authority, name its file in SSL_CERT_FILE");
        return RESPONSE_FATAL;
    case CURLE_BAD_FUNCTION_ARGUMENT:
    case CURLE_NOT_BUILT_IN:
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS: return RESPONSE_FATAL;
    case CURLE_UNSUPPORTED_PROTOCOL: return RESPONSE_SUSPECT;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT: return unreachable;
    default: return RESPONSE_TRANSIENT;
    }
}

/* ---- Error responses ---- */

static response_class classify_denial(const storage_session *session, const http_request *request,
                                      const char *code, hr_error *cause)
{
    bool is_unknown_key = strcmp(code, "InvalidAccessKeyId") == 0,
         may_have_expired =
             get_response_status(request) == 401 || strstr(code, "Token") || is_unknown_key;
    hr_error_append(cause, ": %s; %s %s",
                    !request->has_secret                         ? "anonymous access is denied"
                    : is_unknown_key                             ? "the access key is unknown"
                    : strcmp(code, "SignatureDoesNotMatch") == 0 ? "the secret key is wrong"
                    : strcmp(code, "RequestTimeTooSkewed") == 0  ? "this machine's clock is wrong"
                    : may_have_expired ? "the token is wrong, or has expired"
                                       : "access is denied",
                    request->has_secret ? "check" : "set", session->backend->access_advice);
    /* S3 denies access to a requester-pays bucket without giving that reason. */
    const char *payer_advice = session->backend->requester_pays_advice;
    if (payer_advice && !session->payer && strcmp(code, "AccessDenied") == 0)
        hr_error_append(cause, "; if the bucket is requester-pays, set %s to accept its charges",
                        payer_advice);
    return may_have_expired && request->has_secret && session->credentials.command
               ? RESPONSE_SECRET_EXPIRED
               : RESPONSE_FATAL;
}

static bool is_transient_error(long status, const char *code)
{
    return status == 408 || status == 429 || (status >= 500 && status != 501) ||
           strcmp(code, "InternalError") == 0 || strcmp(code, "SlowDown") == 0 ||
           strcmp(code, "ServiceUnavailable") == 0 || strcmp(code, "RequestTimeout") == 0;
}

response_class classify_error_response(const storage_session *session, http_request *request,
                                       hr_error *cause)
{
    long status = get_response_status(request);
    identifier code_element = get_element_identifier(request, "<Code>");
    const char *code = code_element.string, *payer_advice = session->backend->requester_pays_advice;
    if (is_transient_error(status, code))
        return classify_as(RESPONSE_TRANSIENT, cause, "the server is busy or failing (HTTP %ld)",
                           status);
    if (payer_advice && !session->payer && body_contains(request, "requester pays"))
        return classify_as(RESPONSE_FATAL, cause,
                           "HTTP %ld: the bucket is requester-pays; to accept its charges, give "
                           "credentials and set %s",
                           status, payer_advice);
    if (status == 404 && (request->kind == REQUEST_PAGE || strcmp(code, "NoSuchBucket") == 0 ||
                          body_contains(request, "bucket does not exist")))
        return classify_as(RESPONSE_FATAL, cause, "there is no such bucket");
    if (request->kind == REQUEST_METADATA && (status == 404 || status == 416)) {
        request->metadata->exists = status == 416; /* an empty object has no first byte */
        return RESPONSE_OK;
    }
    if (request->kind == REQUEST_RANGE && (status == 404 || status == 412 || status == 416))
        return classify_as(RESPONSE_FATAL, cause, OBJECT_CHANGED "%s",
                           status == 404 ? ": it was deleted" : "");
    hr_error_set(cause, "HTTP %ld%s%s", status, *code ? " " : "", code);
    bool is_access_denied = strcmp(code, "AccessDenied") == 0;
    if (request->kind == REQUEST_METADATA)
        request->metadata->denied = status == 403 && (!*code || is_access_denied);
    if (status == 401 || status == 403 || is_access_denied || strstr(code, "Token"))
        return classify_denial(session, request, code, cause);
    return RESPONSE_FATAL;
}

/* ---- Successful responses ---- */

/* Reads the object's size, and the range [*start, *end) that the response holds. Returns false if
 * the headers do not give them. */
static bool parse_content_range(const http_request *request, uint64_t *start, uint64_t *end,
                                uint64_t *object_size)
{
    if (get_response_status(request) == 206) {
        int field_count = sscanf(get_response_header(request, "Content-Range"),
                                 "bytes %" SCNu64 "-%" SCNu64 "/%" SCNu64, start, end, object_size);
        ++*end;
        return field_count == 3 && *object_size <= INT64_MAX;
    }
    curl_off_t length = -1;
    curl_easy_getinfo(request->transfer.easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    *end = *object_size = (uint64_t)length;
    return length >= 0;
}

static response_class classify_content(const storage_session *session, http_request *request,
                                       hr_error *cause)
{
    hr_object range_metadata, *actual = request->metadata ? request->metadata : &range_metadata;
    const hr_object *expected = request->range.object;
    uint64_t start = 0, end = 0;
    set_object_version(actual, session->backend->get_version(session, request));
    actual->exists = true;
    if (expected && *actual->version && *expected->version &&
        strcmp(actual->version, expected->version) != 0)
        return classify_as(RESPONSE_SUSPECT, cause, OBJECT_CHANGED);
    if (request->route == ROUTE_RESOLVE)
        return RESPONSE_OK;
    if (!parse_content_range(request, &start, &end, &actual->size))
        return classify_as(RESPONSE_SUSPECT, cause, "the server does not report the file's size");
    if (!expected)
        return RESPONSE_OK;
    if (actual->size != expected->size)
        return classify_as(RESPONSE_SUSPECT, cause, OBJECT_CHANGED);
    if (start != request->range.offset || end != start + request->range.size)
        return get_response_status(request) == 206
                   ? classify_as(RESPONSE_TRANSIENT, cause,
                                 "the server sent another range than the requested one")
                   : classify_as(RESPONSE_SUSPECT, cause,
                                 "the server ignores Range, which reading single records requires");
    if (request->is_aborted || request->received_size != request->range.size)
        return classify_as(RESPONSE_TRANSIENT, cause, "the server sent %s bytes than it declared",
                           request->is_aborted ? "more" : "fewer");
    return RESPONSE_OK;
}

response_class classify_response(storage_session *session, http_request *request, hr_error *cause)
{
    long status = get_response_status(request);
    if (status > 0 && !session->has_responded)
        session->has_responded = true;
    if (request->transfer.result != CURLE_OK && !request->is_aborted)
        return classify_transport_error(session, request, cause);
    response_class result = session->backend->classify_response
                                ? session->backend->classify_response(session, request, cause)
                                : RESPONSE_UNCLASSIFIED;
    if (result != RESPONSE_UNCLASSIFIED)
        return result;
    if (status / 100 != 2)
        return classify_error_response(session, request, cause);
    if (request->kind == REQUEST_METADATA || request->kind == REQUEST_RANGE)
        return classify_content(session, request, cause);
    return request->is_aborted ? classify_as(RESPONSE_FATAL, cause, "the response is too long")
                               : RESPONSE_OK;
}
