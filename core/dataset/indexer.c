#include "dataset/indexer.h"

#include "base/hash.h"
#include "base/system.h"
#include "dataset/lister.h"
#include "dataset/probe.h"
#include "dataset/published.h"
#include "io/buffered_reader.h"

/* ---- The host's side of hr_indexer ---- */

typedef struct indexer {
    hr_indexer api;
    shard *shard;
    index_header header;
    byte_buffer table;
    hr_bytes partial_table;
    size_t partial_capacity;
} indexer;

/* Makes the table so far visible to readers. It grows by copying, so their snapshots stay valid. */
static hr_status share_partial_table(indexer *self, hr_error *err)
{
    shard *s = self->shard;
    size_t size = self->table.size - sizeof self->header;
    uint8_t *copy = (uint8_t *)self->partial_table.data;
    size_t copied_size = self->partial_table.size;
    if (size > self->partial_capacity) {
        HR_NEED(copy = arena_alloc(&s->partial_memory, 2 * size), err);
        self->partial_capacity = 2 * size;
        copied_size = 0;
    }
    copy_bytes(copy + copied_size, self->table.data + sizeof self->header + copied_size,
               size - copied_size);
    pthread_mutex_lock(&s->partial_lock);
    s->partial.table = self->partial_table = (hr_bytes){copy, size};
    pthread_mutex_unlock(&s->partial_lock);
    return HR_OK;
}

static hr_status append_table(hr_indexer *api, const void *data, size_t size, hr_error *err)
{
    indexer *self = (indexer *)api;
    HR_PASS(buffer_append(&self->table, data, size, err));
    return api->compression == HR_PLAIN || size == 0 ? HR_OK : share_partial_table(self, err);
}

static hr_status append_data(hr_indexer *api, const void *data, size_t size, hr_error *err)
{
    return cache_append(&((indexer *)api)->shard->index, data, size, err);
}

static void add_record(hr_indexer *api, uint64_t size, uint64_t digest)
{
    indexer *self = (indexer *)api;
    shard *s = self->shard;
    index_header *header = &self->header;
    api->record_count = ++header->record_count;
    header->decoded_size += size;
    header->digest = hash_number(header->digest, digest);
    if (api->compression == HR_PLAIN)
        return;
    if (header->record_count == 1) {
        pthread_mutex_lock(&s->partial_lock);
        s->partial.compression = api->compression;
        pthread_mutex_unlock(&s->partial_lock);
    }
    atomic_store_explicit(&s->readable_size, header->decoded_size, memory_order_relaxed);
    atomic_store_explicit(&s->readable_count, header->record_count, memory_order_release);
}

static bool request_stop(hr_indexer *api)
{
    const indexer *self = (indexer *)api;
    shard *s = self->shard;
    s->is_prefix = self->header.record_count >= s->prefix_record_count &&
                   self->header.decoded_size >= s->prefix_size;
    return s->is_prefix;
}

static const hr_container *get_container(hr_indexer *api, const char *name)
{
    const container_list *containers = &((indexer *)api)->shard->options->containers;
    for (size_t i = 0; i < containers->count; i++)
        if (strcmp(containers->items[i]->name, name) == 0)
            return containers->items[i];
    return nullptr;
}

/* ---- Building ---- */

/* Adds to the error of a file whose first record is unreadable. */
static hr_status diagnose_format(shard *s, worker *w, hr_error *err)
{
    const container_list *installed = &s->options->containers;
    const hr_container *recognised;
    hr_error cause = *err;
    HR_PASS(probe_file(s->options, &s->file, w, &recognised, err));
    if (recognised && recognised != s->container)
        return hr_fail(err, HR_ERR_IO,
                       "%s: its content indicates the format %s, but the dataset is read as %s; "
                       "give `files` of one format, or set `format`",
                       s->file.name, recognised->name, s->container->name);
    *err = cause;
    for (size_t i = 0; !recognised && i < installed->count; i++)
        hr_error_append(err, "%s%s", i ? ", " : "; it is in none of the installed formats: ",
                        installed->items[i]->name);
    return HR_ERR_DATA;
}

static hr_status run_container_with_lister(indexer *self, worker *w, hr_error *err)
{
    SCOPED(lister_close) lister files;
    self->api.lister = &files.api;
    hr_status status = lister_open(&files, &self->api, self->shard, w, err);
    if (status == HR_OK)
        status = self->shard->container->build_index(&self->api, err);
    if (status == HR_OK)
        status = lister_finish(&files, &self->table, sizeof self->header, err);
    self->api.lister = nullptr;
    if (status != HR_OK && !strstr(err->message, self->shard->file.name))
        hr_error_prefix(err, "%s", self->shard->file.name);
    /* Unlike a truncated file, part of a listing is of no use. */
    return status == HR_ERR_DATA ? HR_ERR_IO : status;
}

static hr_status run_container(indexer *self, worker *w, hr_error *err)
{
    shard *s = self->shard;
    ARENA_SCOPE(&w->scratch);
    buffered_reader reader;
    HR_PASS(buffered_reader_init(&reader, &s->file, s->remote_scan_size, w, err));
    reader.progress = &s->scanned_size;
    self->api = (hr_indexer){.struct_size = sizeof(hr_indexer),
                             .worker = &w->api,
                             .reader = &reader.api,
                             .max_record_size = s->options->max_record_size,
                             .append_table = append_table,
                             .append_data = append_data,
                             .add_record = add_record,
                             .request_stop = request_stop,
                             .get_container = get_container};
    bool has_listing = s->container->refers_to_files;
    hr_status status = has_listing ? run_container_with_lister(self, w, err)
                                   : s->container->build_index(&self->api, err);
    self->api.reader = nullptr;
    self->header.compression = self->api.compression;
    if (status == HR_ERR_IO && !strstr(err->message, s->file.name))
        hr_error_prefix(err, "%s", s->file.name);
    if (status == HR_ERR_CONFIG && !has_listing)
        add_record_context((record_location){s, self->header.record_count}, err);
    return status == HR_ERR_DATA && self->header.record_count == 0 ? diagnose_format(s, w, err)
                                                                   : status;
}

static hr_status build_index(shard *s, worker *w, hr_error *err)
{
    indexer self = {.shard = s};
    HR_PASS(buffer_append(&self.table, &self.header, sizeof self.header, err));
    hr_status status = run_container(&self, w, err);
    if (status == HR_ERR_DATA) {
        self.header.error_size = (uint32_t)strlen(err->message) + 1;
        status = buffer_append(&self.table, err->message, self.header.error_size, err);
    }
    if (status == HR_OK && s->is_prefix)
        status = cache_move_to_memory(&s->index, err);
    if (status == HR_OK) {
        memcpy(self.table.data, &self.header, sizeof self.header);
        status = cache_finish(&s->index, &self.table, err);
    }
    buffer_free(&self.table);
    return status;
}

/* ---- Loading ---- */

/* Sets the table and the totals of `view`. Returns false if the table is inconsistent, which a
 * right checksum does not rule out. */
static bool parse_table(shard *s, hr_bytes table, hr_shard *view)
{
    index_header header;
    if (table.size < sizeof header)
        return false;
    memcpy(&header, table.data, sizeof header);
    size_t body_size = table.size - sizeof header;
    if (header.error_size > body_size || (header.error_size && table.data[table.size - 1]) ||
        header.record_count < 0 || header.record_count == INT64_MAX ||
        (header.compression != HR_PLAIN && !s->container->decode_records))
        return false;
    view->compression = header.compression;
    view->record_count = header.record_count;
    view->decoded_size = header.decoded_size;
    view->table = (hr_bytes){table.data + sizeof header, body_size - header.error_size};
    return !s->container->refers_to_files ||
           listing_parse(&s->listing, &view->table, header.record_count);
}

static bool validate_table(shard *s, hr_bytes table)
{
    hr_shard view = s->api;
    return parse_table(s, table, &view) && s->container->validate_index(&view);
}

typedef struct load_context {
    shard *shard;
    worker *worker;
} load_context;

static bool validate_stored_table(void *context, hr_bytes table)
{
    const load_context *load = context;
    shard *s = load->shard;
    return validate_table(s, table) &&
           (!s->container->refers_to_files ||
            listing_is_current(&s->listing, s->options->storage, load->worker));
}

static hr_status load_or_build_index(shard *s, worker *w, hr_error *err)
{
    bool is_loaded;
    s->index.validator = (cache_validator){validate_stored_table, &(load_context){s, w}};
    hr_status status = published_load_or_begin(&s->index, w, &is_loaded, err);
    s->index.validator = (cache_validator){};
    HR_PASS(status);
    s->was_built = !is_loaded;
    status = is_loaded ? HR_OK : build_index(s, w, err);
    hr_bytes table = s->index.table;
    if (status == HR_OK && s->was_built && !validate_table(s, table))
        status = hr_fail(err, HR_ERR_PLUGIN, "%s: container %s rejects the index that it built",
                         s->file.name, s->container->name);
    if (status != HR_OK) {
        cache_abandon(&s->index);
        return status;
    }
    const index_header *header = (const index_header *)table.data;
    parse_table(s, table, &s->api);
    s->digest = header->digest;
    /* The cache entries that are derived from the records depend on their files too. */
    if (s->container->refers_to_files)
        s->file.change_time = hash_number(s->file.change_time, s->listing.content_hash);
    s->record_count = header->record_count + (header->error_size > 0);
    if (header->error_size > 0)
        s->truncation_error = (const char *)table.data + table.size - header->error_size;
    return HR_OK;
}

/* The lock's holder may work for a job that goes on after this worker's job is cancelled. */
static hr_status lock_indexing(shard *s, worker *w, hr_error *err)
{
    while (pthread_mutex_trylock(&s->indexing_lock) != 0) {
        if (worker_is_cancelled(w))
            return fail_interrupted(err);
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, nullptr);
    }
    return HR_OK;
}

static hr_status check_declared_count(const shard *s, hr_error *err)
{
    int64_t declared_count = s->declared_record_count;
    if (declared_count < 0 || s->record_count == declared_count ||
        (s->truncation_error && s->record_count < declared_count))
        return HR_OK;
    if (s->truncation_error)
        return hr_fail(err, HR_ERR_IO, "%s: after record %" PRId64 ": %s", s->file.name,
                       s->api.record_count - 1, s->truncation_error);
    return hr_fail(err, HR_ERR_IO,
                   "%s: holds %" PRId64 " records, but the dataset's metadata says %" PRId64
                   "; copy or prepare it again",
                   s->file.name, s->record_count, declared_count);
}

hr_status index_shard(shard *s, worker *w, hr_error *err)
{
    if (!s->is_indexed) {
        HR_PASS(lock_indexing(s, w, err));
        hr_status status = s->is_indexed ? HR_OK : load_or_build_index(s, w, err);
        s->is_indexed = status == HR_OK;
        pthread_mutex_unlock(&s->indexing_lock);
        HR_PASS(status);
        s->scanned_size = s->file.size;
    }
    return check_declared_count(s, err);
}
