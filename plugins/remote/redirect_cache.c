#include "redirect_cache.h"

#include <string.h>

/* Requires the lock. Updates an existing route in place, which needs no allocation. */
static void set_route(redirect_cache *cache, const char *object_url, request_route route)
{
    if (json_integer_set(json_object_get(cache->entries, object_url), route) != 0)
        json_object_set_new_nocheck(cache->entries, object_url, json_integer(route));
}

/* Requires the lock. Returns false if `target` is nullptr or allocation fails. */
static bool store_target(redirect_cache *cache, const char *object_url, const char *target)
{
    return json_object_set_new_nocheck(cache->entries, object_url, json_string_nocheck(target)) ==
           0;
}

request_route redirect_cache_select_route(redirect_cache *cache, const char *object_url,
                                          request_route default_route, char **target)
{
    pthread_mutex_lock(&cache->lock);
    const json_t *entry = json_object_get(cache->entries, object_url);
    request_route route = entry ? (request_route)json_integer_value(entry) : default_route;
    if (json_is_string(entry))
        route = (*target = strdup(json_string_value(entry))) ? ROUTE_CACHED : ROUTE_DIRECT;
    else if (entry && route == ROUTE_DIRECT && cache->has_reused_target)
        route = ROUTE_RESOLVE;
    if (route == ROUTE_RESOLVE)
        set_route(cache, object_url, ROUTE_WAIT);
    pthread_mutex_unlock(&cache->lock);
    return route;
}

void redirect_cache_set_target(redirect_cache *cache, const char *object_url, const char *target)
{
    pthread_mutex_lock(&cache->lock);
    if (!store_target(cache, object_url, target))
        set_route(cache, object_url, ROUTE_RESOLVE);
    pthread_mutex_unlock(&cache->lock);
}

void redirect_cache_add_target(redirect_cache *cache, const char *object_url, const char *target)
{
    pthread_mutex_lock(&cache->lock);
    if (!json_object_get(cache->entries, object_url))
        store_target(cache, object_url, target);
    pthread_mutex_unlock(&cache->lock);
}

void redirect_cache_invalidate(redirect_cache *cache, const char *object_url, const char *target)
{
    pthread_mutex_lock(&cache->lock);
    const char *current = json_string_value(json_object_get(cache->entries, object_url));
    if (current && strcmp(current, target) == 0)
        set_route(cache, object_url, ROUTE_RESOLVE);
    pthread_mutex_unlock(&cache->lock);
}

void redirect_cache_bypass(redirect_cache *cache, const char *object_url)
{
    pthread_mutex_lock(&cache->lock);
    set_route(cache, object_url, ROUTE_DIRECT);
    pthread_mutex_unlock(&cache->lock);
}
