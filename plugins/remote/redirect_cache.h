/* Remembers where each object's URL redirects to, usually a signed URL on a CDN, so that reading a
 * record costs no request to the rate-limited origin. Any thread may call these functions. */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* How an attempt reaches its object. */
typedef enum request_route : uint8_t {
    ROUTE_DIRECT,  /* requests the range from the origin, and follows any redirects */
    ROUTE_CACHED,  /* requests the range from the cached target */
    ROUTE_RESOLVE, /* finds the target, with no Range header: a server may sign that into the URL */
    ROUTE_WAIT,    /* makes no request, because another one is resolving the object */
} request_route;

typedef struct redirect_cache {
    pthread_mutex_t lock;
    json_t *entries; /* by object URL: the target as a string, or a request_route as an integer */
    atomic_bool has_reused_target;
} redirect_cache;

/* Returns `default_route` for an object with no entry. ROUTE_CACHED sets `*target`, which the
 * caller frees. One caller at a time gets ROUTE_RESOLVE, and must then call
 * redirect_cache_set_target. */
request_route redirect_cache_select_route(redirect_cache *cache, const char *object_url,
                                          request_route default_route, char **target);
/* A `target` of nullptr lets the next caller resolve the object. */
void redirect_cache_set_target(redirect_cache *cache, const char *object_url, const char *target);
/* Sets the target only if the object has no entry. */
void redirect_cache_add_target(redirect_cache *cache, const char *object_url, const char *target);
/* Removes `target`, unless another one has already replaced it. */
void redirect_cache_invalidate(redirect_cache *cache, const char *object_url, const char *target);
/* Selects ROUTE_DIRECT for an object whose targets seem valid for one request only, until any
 * cached target has served a request. */
void redirect_cache_bypass(redirect_cache *cache, const char *object_url);
