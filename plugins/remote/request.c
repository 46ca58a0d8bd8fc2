#include "request.h"

#include "string_util.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

constexpr size_t MAX_PAGE_SIZE = 64 << 20;
constexpr size_t MAX_ERROR_BODY_SIZE = 16 << 10;
constexpr long RECEIVE_BUFFER_SIZE = 128 << 10;
constexpr long MAX_REDIRECTS = 5;
constexpr long MIN_BYTES_PER_SECOND = 1024;
constexpr double MAX_STALL_SECONDS = 10;

long get_response_status(const http_request *request)
{
    long status = 0;
    curl_easy_getinfo(request->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

const char *get_response_header(const http_request *request, const char *name)
{
    struct curl_header *header;
    CURLHcode code = curl_easy_header(request->transfer.easy, name, 0, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? header->value : "";
}

const char *find_header_in_redirects(const http_request *request, const char *name)
{
    struct curl_header *header;
    CURLHcode code = CURLHE_MISSING;
    for (int index = 0; code == CURLHE_MISSING; index++)
        code = curl_easy_header(request->transfer.easy, name, 0, CURLH_HEADER, index, &header);
    return code == CURLHE_OK ? header->value : "";
}

const char *get_effective_url(const http_request *request)
{
    char *url = nullptr;
    curl_easy_getinfo(request->transfer.easy, CURLINFO_EFFECTIVE_URL, &url);
    return url ? url : request->url;
}

/* ---- Callbacks, which run on the event loop's thread ---- */

static size_t append_body(http_request *request, const char *data, size_t size, size_t max_size)
{
    size_t new_size = request->body_size + size;
    char *body = new_size > max_size ? nullptr : realloc(request->body, new_size + 1);
    request->is_aborted = !body;
    if (!body)
        return 0;
    *(char *)mempcpy(body + request->body_size, data, size) = 0;
    request->body = body;
    request->body_size = new_size;
    return size;
}

/* Returning less than `size` aborts the transfer. */
static size_t receive_body(char *data, size_t, size_t size, void *context)
{
    http_request *request = context;
    if (get_response_status(request) / 100 != 2)
        return append_body(request, data, size, MAX_ERROR_BODY_SIZE);
    if (request->kind == REQUEST_PAGE || request->kind == REQUEST_UPLOAD)
        return append_body(request, data, size, MAX_PAGE_SIZE);
    request->is_aborted =
        request->route == ROUTE_RESOLVE || size > request->range.size - request->received_size;
    if (request->is_aborted)
        return 0;
    if (request->range.out)
        memcpy((char *)request->range.out + request->received_size, data, size);
    request->received_size += size;
    return size;
}

static int set_close_on_exec(void *, curl_socket_t socket, curlsocktype)
{
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

/* ---- Options. These functions return false if allocation fails. ---- */

/* Sets an option of `easy`, and records a failure in `failed`. */
#define SET_OPTION(option, value) (failed |= curl_easy_setopt(easy, option, value) != CURLE_OK)

static bool set_connection_options(const storage_session *session, CURL *easy, const char *url)
{
    long stall_timeout = (long)ceil(HR_MIN(MAX_STALL_SECONDS, session->timeout / 4));
    bool failed = false;
    SET_OPTION(CURLOPT_URL, url);
    SET_OPTION(CURLOPT_PROTOCOLS_STR, "http,https");
    SET_OPTION(CURLOPT_NOSIGNAL, 1L);
    SET_OPTION(CURLOPT_USERAGENT, "headrace/" HR_VERSION);
    /* Many connections have more bandwidth than many HTTP/2 streams on one. */
    SET_OPTION(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET_OPTION(CURLOPT_SOCKOPTFUNCTION, set_close_on_exec);
    SET_OPTION(CURLOPT_BUFFERSIZE, RECEIVE_BUFFER_SIZE);
    SET_OPTION(CURLOPT_CONNECTTIMEOUT, stall_timeout);
    SET_OPTION(CURLOPT_LOW_SPEED_TIME, stall_timeout);
    SET_OPTION(CURLOPT_LOW_SPEED_LIMIT, MIN_BYTES_PER_SECOND);
    /* libcurl caches the parsed CA bundle only if no CA directory is set as well. */
    char *bundle = session->certificates;
    if (bundle)
        SET_OPTION(CURLOPT_CAINFO, bundle);
    if (bundle || (curl_easy_getinfo(easy, CURLINFO_CAINFO, &bundle) == CURLE_OK && bundle))
        curl_easy_setopt(easy, CURLOPT_CAPATH, (char *)nullptr);
    if (session->backend->follows_redirects) {
        SET_OPTION(CURLOPT_FOLLOWLOCATION, 1L);
        SET_OPTION(CURLOPT_MAXREDIRS, MAX_REDIRECTS);
        SET_OPTION(CURLOPT_REDIR_PROTOCOLS_STR,
                   starts_with(url, "https:") ? "https" : "http,https");
    } else {
        SET_OPTION(CURLOPT_PATH_AS_IS, 1L);
    }
    return !failed;
}

static bool set_request_options(const storage_backend *backend, http_request *request)
{
    CURL *easy = request->transfer.easy;
    bool failed = false;
    SET_OPTION(CURLOPT_WRITEFUNCTION, receive_body);
    SET_OPTION(CURLOPT_WRITEDATA, request);
    if (request->kind == REQUEST_PAGE) {
        SET_OPTION(CURLOPT_ACCEPT_ENCODING, "gzip");
    } else if (request->kind == REQUEST_UPLOAD) {
        SET_OPTION(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->content.size);
        SET_OPTION(CURLOPT_POSTFIELDS, request->content.data);
        SET_OPTION(CURLOPT_CUSTOMREQUEST, backend->write_method);
        failed |= !append_header(&request->headers, "Content-Type: application/octet-stream");
    } else {
        char range[48];
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, request->range.offset,
                 request->range.offset + request->range.size - 1);
        if (request->route != ROUTE_RESOLVE)
            SET_OPTION(CURLOPT_RANGE, range);
        failed |=
            !append_header(&request->headers, "Accept-Encoding: %s", backend->accept_encoding);
    }
    return !failed;
}

/* libcurl omits this header when it follows a redirect to another origin. */
bool authorize_with_bearer_token(const storage_session *, http_request *request,
                                 const json_t *secret)
{
    return append_header(&request->headers, "Authorization: Bearer %s",
                         get_json_string(secret, BEARER_TOKEN));
}

/* ---- Lifetime ---- */

hr_status request_set_object(const storage_session *session, http_request *request,
                             const char *name, const char *url, hr_error *err)
{
    request->name = name;
    request->object_url = url;
    return session->backend->parse_url ? session->backend->parse_url(url, &request->location, err)
                                       : HR_OK;
}

hr_status request_begin_attempt(const storage_session *session, http_request *request,
                                const json_t *secret, hr_error *err)
{
    request->has_secret = secret;
    HR_NEED((request->transfer.easy = curl_easy_init()) &&
                set_connection_options(session, request->transfer.easy, request->url) &&
                set_request_options(session->backend, request) &&
                (!secret || session->backend->authorize(session, request, secret)),
            err);
    curl_easy_setopt(request->transfer.easy, CURLOPT_HTTPHEADER, request->headers);
    return HR_OK;
}

void request_end_attempt(http_request *request)
{
    curl_easy_cleanup(request->transfer.easy);
    curl_slist_free_all(request->headers);
    free(request->url);
    free(request->body);
    request->transfer = (http_transfer){};
    request->headers = nullptr;
    request->url = request->body = nullptr;
    request->received_size = request->body_size = 0;
    request->is_aborted = false;
}
