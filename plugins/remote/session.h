/* One loader's state for one URL scheme, and the interface that each kind of store implements. */
#pragma once

#include "credentials.h"
#include "event_loop.h"
#include "redirect_cache.h"

#include <stdatomic.h>

typedef struct storage_session storage_session;
typedef struct http_request http_request;

/* The parts of scheme://bucket/key. */
typedef struct object_location {
    char bucket[256];
    const char *key;
    int root_length; /* of scheme://bucket/ */
} object_location;

/* What to do after an attempt. */
typedef enum response_class : uint8_t {
    RESPONSE_UNCLASSIFIED,
    RESPONSE_OK,
    RESPONSE_FATAL,
    RESPONSE_TRANSIENT,      /* retry until the timeout */
    RESPONSE_SUSPECT,        /* retry a few times */
    RESPONSE_WRONG_REGION,   /* retry a few times, in the region that the response named */
    RESPONSE_SECRET_EXPIRED, /* retry a few times, with a renewed secret */
    RESPONSE_CLASS_COUNT,
} response_class;

typedef struct storage_backend {
    const char *command_variable, *certificates_variable;
    const char *accept_encoding; /* with which objects arrive as they are stored */
    const char *write_method;
    const char *access_advice, *requester_pays_advice; /* what error messages tell users to set */
    bool follows_redirects;
    request_route default_route; /* of a read whose object has no entry in the redirect cache */

    hr_status (*configure)(storage_session *session, hr_error *err);
    /* Optional. Without it, a request's `location` stays empty. */
    hr_status (*parse_url)(const char *url, object_location *location, hr_error *err);
    /* Returns the HTTP URL of the next attempt, or nullptr if allocation fails. */
    char *(*build_url)(storage_session *session, http_request *request);
    /* Appends the headers that prove possession of `secret`. Returns false if allocation fails. */
    bool (*authorize)(const storage_session *session, http_request *request, const json_t *secret);
    /* Optional. Sees each complete response first, and may leave it RESPONSE_UNCLASSIFIED. */
    response_class (*classify_response)(storage_session *session, http_request *request,
                                        hr_error *cause);
    /* Returns the object's version from the response's headers, or "". */
    const char *(*get_version)(const storage_session *session, const http_request *request);
    /* Optional. Returns {items: [{name, size, generation}], prefixes: [name], nextPageToken}, or
     * nullptr if the response is malformed. */
    json_t *(*parse_page)(const http_request *request);
} storage_backend;

constexpr size_t MAX_EVENT_LOOPS = 16;

struct storage_session {
    const storage_backend *backend;
    double timeout;
    char *endpoint;     /* without a trailing slash; for web servers, the token's origin */
    char *certificates; /* nullptr selects the system's */
    char *payer;        /* the opt-in to requester-pays buckets, or nullptr */
    char *default_region;
    bool uses_virtual_hosts;
    credential_cache credentials;

    event_loop *loops[MAX_EVENT_LOOPS];
    size_t loop_count;
    atomic_size_t next_loop;
    atomic_bool has_responded; /* the endpoint is right, so connection failures are transient */

    redirect_cache redirects;

    pthread_mutex_t lock; /* guards the members below */
    json_t *bucket_attributes;
    json_t *rate_limit_resets; /* monotonic times, by origin */
};

[[nodiscard]] hr_status session_open(const storage_backend *backend,
                                     const hr_storage_options *options, void **out, hr_error *err);
void session_close(void *context);

/* [any thread] Runs the list `transfers` on one of the session's event loops. */
[[nodiscard]] hr_status session_run_transfers(storage_session *session, http_transfer *transfers,
                                              hr_errand *call, hr_error *err);

/* [any thread] A backend may remember one string for each bucket, such as its region. */
void session_set_bucket_attribute(storage_session *session, const char *bucket, const char *value);
void session_get_bucket_attribute(storage_session *session, const char *bucket,
                                  const char *default_value, char *out, size_t capacity);

[[nodiscard]] hr_status parse_bucket_url(const char *url, object_location *location, hr_error *err);
