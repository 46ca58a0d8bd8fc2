#include "dataset/shard.h"

#include "base/hash.h"

static bool read_index_data(const hr_shard *api, uint64_t offset, void *out, size_t size)
{
    return cache_read(&((shard *)api->host)->index, offset, out, size);
}

static void discard_index(const hr_shard *api)
{
    cache_discard(&((shard *)api->host)->index);
}

static hr_status get_service(const hr_shard *api, const char *id, const void **table, hr_error *err)
{
    const shard *s = api->host;
    return registry_get_service(s->options->storage->remote.registry, nullptr, id, table, err);
}

/* Sets the shard's root, and adds what else its listing depends on to `inputs`. */
static hr_status prepare_listing(shard *s, arena *a, uint64_t *inputs, hr_error *err)
{
    const read_options *options = s->options;
    const char *name = s->file.name;
    HR_PASS(s->file.object ? storage_start_readers(options->storage, true, err)
                           : get_absolute_path(a, name, &name, err));
    s->absolute_name = name;
    HR_NEED(s->root = arena_strndup(a, name, (size_t)(get_base_name(name) - name)), err);
    *inputs = hash_number(hash_text(*inputs, name), options->allows_external_paths);
    for (size_t i = 0; i < options->class_names.count; i++)
        *inputs = hash_text(*inputs, options->class_names.items[i]);
    return HR_OK;
}

hr_status shard_open(shard *s, arena *a, const read_options *options, const hr_container *container,
                     const char *name, hr_error *err)
{
    *s = (shard){.container = container,
                 .declared_record_count = -1,
                 .options = options,
                 .prefix_record_count = INT64_MAX,
                 .indexing_lock = PTHREAD_MUTEX_INITIALIZER,
                 .partial_lock = PTHREAD_MUTEX_INITIALIZER};
    HR_PASS(file_open(&s->file, options->storage, a, name, err));
    s->api = s->partial = (hr_shard){.struct_size = sizeof(hr_shard),
                                     .file_size = s->file.size,
                                     .max_record_size = options->max_record_size,
                                     .read_index_data = read_index_data,
                                     .discard_index = discard_index,
                                     .host = s,
                                     .get_service = get_service};
    uint64_t inputs = (uint64_t)options->max_record_size;
    if (container->refers_to_files)
        HR_PASS(prepare_listing(s, a, &inputs, err));
    else if (has_trailing_slash(name))
        return hr_fail(err, HR_ERR_IO,
                       "%s: is a directory, but the dataset is read as %s; give `files` of one "
                       "format",
                       name, container->name);
    return cache_init(&s->index, a, options->cache, &s->file, container->index_suffix, inputs, err);
}

void shard_close(shard *s)
{
    cache_close(&s->index);
    file_close(&s->file);
    arena_free(&s->partial_memory);
}

const hr_shard *shard_get_view(shard *s, hr_shard *snapshot)
{
    if (s->is_indexed)
        return &s->api;
    pthread_mutex_lock(&s->partial_lock);
    *snapshot = s->partial;
    pthread_mutex_unlock(&s->partial_lock);
    snapshot->record_count = s->readable_count;
    snapshot->decoded_size = s->readable_size;
    return snapshot;
}

hr_status shard_verify_record(record_location location, hr_bytes *bytes, uint32_t *checksum,
                              hr_error *err)
{
    shard *s = location.shard;
    hr_shard snapshot;
    *checksum = 0;
    if (!bytes->data)
        return hr_fail(err, HR_ERR_DATA, "%s; the rest of the file is lost", s->truncation_error);
    if (s->container->refers_to_files)
        return listing_verify_record(*bytes, checksum, err);
    if (!s->container->verify_record)
        return HR_OK;
    return s->container->verify_record(shard_get_view(s, &snapshot), location.number, bytes,
                                       checksum, err);
}

hr_status shard_list_entries(record_location location, hr_bytes payload, worker *w,
                             hr_record *record, hr_error *err)
{
    shard *s = location.shard;
    hr_shard snapshot;
    const hr_shard *view = shard_get_view(s, &snapshot);
    *record = (hr_record){s->file.name, location.number, payload, .compression = view->compression};
    return s->container->list_entries(view, record, &w->api, err);
}
