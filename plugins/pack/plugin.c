#include "service.h"

#include <headrace/plugin.h>

static const hr_service service = {
    .struct_size = sizeof service,
    .id = HR_PACK_SERVICE,
    .help = "What `pack` commands share: reading and checking their source, and writing shards.",
    .table = &pack_service,
};

HR_PLUGIN(.name = "pack", .version = HR_VERSION, .services = HR_LIST(hr_service, &service));
