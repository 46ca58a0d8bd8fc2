#include "pipeline/context.h"

hr_status context_get_read_options(const context *c, const source_settings *source,
                                   read_options *options, hr_error *err)
{
    const registry_entry *entry;
    *options = c->reading;
    options->class_names = source->class_names;
    options->keeps_records = source->cache;
    options->allows_external_paths = source->allow_external_paths;
    if (!source->format)
        return HR_OK;
    hr_status status = registry_find(&c->registry, ENTRY_CONTAINER, source->format, &entry, err);
    if (status == HR_OK)
        options->forced_container = &entry->container;
    else
        node_locate(node_get(source->node, "format"), err);
    return status;
}
