/* An HTTP request, and the libcurl transfer of one attempt at it. */
#pragma once

#include "session.h"

typedef enum request_kind : uint8_t {
    REQUEST_METADATA,
    REQUEST_RANGE,
    REQUEST_PAGE,
    REQUEST_UPLOAD,
} request_kind;

struct http_request {
    request_kind kind;
    const char *name;       /* for messages */
    const char *object_url; /* as the user gave it, with any password and query */
    object_location location;
    hr_object *metadata;    /* REQUEST_METADATA fills it in */
    hr_object_range range;  /* of REQUEST_RANGE; the first byte for REQUEST_METADATA */
    const char *page_token; /* of REQUEST_PAGE; empty for the first page */
    bool is_recursive;      /* of REQUEST_PAGE */
    hr_bytes content;       /* of REQUEST_UPLOAD */

    bool is_complete;
    uint8_t failure_counts[RESPONSE_CLASS_COUNT];
    int stale_target_count; /* cached redirect targets that failed */
    request_route route;

    /* The current attempt. */
    char *url;
    char region[48]; /* that an S3 request is signed for */
    bool has_secret;
    struct curl_slist *headers;
    http_transfer transfer;
    uint64_t received_size; /* of `range` */
    bool is_aborted;        /* because the body is longer than needed */
    char *body;             /* of a page or an error response, null-terminated */
    size_t body_size;
};

/* Sets `object_url`, and `location` if the backend has buckets. */
[[nodiscard]] hr_status request_set_object(const storage_session *session, http_request *request,
                                           const char *name, const char *url, hr_error *err);
/* Sets up `transfer` to request `url`. A `secret` of nullptr makes the request anonymous. */
[[nodiscard]] hr_status request_begin_attempt(const storage_session *session, http_request *request,
                                              const json_t *secret, hr_error *err);
/* Frees all that an attempt holds. Calling it again does nothing. */
void request_end_attempt(http_request *request);

bool authorize_with_bearer_token(const storage_session *session, http_request *request,
                                 const json_t *secret);

/* Returns the status of the final response, or 0 if none arrived. */
long get_response_status(const http_request *request);
/* Returns a header of the final response, or "". The next call invalidates the result. */
const char *get_response_header(const http_request *request, const char *name);
/* The same, from the first response of the redirect chain that has the header. */
const char *find_header_in_redirects(const http_request *request, const char *name);
/* Returns the URL of the final response. It may hold a signature, so no message shows it. */
const char *get_effective_url(const http_request *request);
