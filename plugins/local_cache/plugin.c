#include "pages.h"

#include <headrace/plugin.h>

#include <stdlib.h>

static hr_status open_cache(const char *directory, int64_t max_bytes, void **out, hr_error *err)
{
    page_cache *cache = calloc(1, sizeof *cache);
    HR_NEED(cache, err);
    hr_status status = space_open(&cache->space, directory, max_bytes, err);
    if (status == HR_OK)
        *out = cache;
    else
        free(cache);
    return status;
}

static const hr_local_cache table = {sizeof table, open_cache, free, read_through_cache};

static const hr_service service = {
    .struct_size = sizeof service,
    .id = HR_LOCAL_CACHE_SERVICE,
    .help = "Keeps a copy on disk of the data that is read from URLs.",
    .table = &table,
};

HR_PLUGIN(.name = "local_cache", .version = HR_VERSION, .services = HR_LIST(hr_service, &service));
