/* The service behind the setting `local_cache`: a copy on disk of the ranges that are read from
 * URLs. The host passes every read of a storage through it. Since ABI 1.1. */
#ifndef HEADRACE_LOCAL_CACHE_H
#define HEADRACE_LOCAL_CACHE_H

#include <headrace/storage.h>

#define HR_LOCAL_CACHE_SERVICE "local_cache/1"

typedef struct hr_local_cache {
    uint32_t struct_size;
    /* `directory` lasts until `close`. Other processes may use it at the same time. */
    hr_status (*open)(const char *directory, int64_t max_bytes, void **cache, hr_error *err);
    void (*close)(void *cache);
    /* [any thread, concurrent] As backend->read, which it calls for the ranges that it lacks. */
    hr_status (*read)(void *cache, const hr_storage *backend, hr_errand *call,
                      const hr_object_range *ranges, size_t count, hr_error *err);
} hr_local_cache;

#endif
