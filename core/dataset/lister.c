#include "dataset/lister.h"

#include "base/hash.h"
#include "base/system.h"
#include "io/directory.h"

constexpr size_t MAX_PENDING_RECORDS = 4096;
/* Fewer objects than this are looked up singly, since their directory may be huge. */
constexpr size_t MIN_LISTED_URLS = 32;

typedef struct pending_record {
    hr_bytes data;
    const char *error; /* of a bad record */
    hr_texts paths;    /* absolute */
} pending_record;

static hr_status check_cancellation(const lister *self, hr_error *err)
{
    return storage_is_cancelled(self->shard->options->storage, self->worker) ? fail_interrupted(err)
                                                                             : HR_OK;
}

/* ---- Dependencies ---- */

static hr_status add_dependency(lister *self, const char *path, uint64_t version, hr_error *err)
{
    if (json_object_get(self->dependency_paths, path))
        return HR_OK;
    HR_NEED(json_object_set_new_nocheck(self->dependency_paths, path, json_true()) == 0, err);
    HR_PASS(buffer_append(&self->dependencies, &version, sizeof version, err));
    return buffer_append(&self->dependencies, path, strlen(path) + 1, err);
}

static hr_status track_path(lister *self, const char *path, uint64_t *version, hr_error *err)
{
    HR_PASS(get_path_version(self->shard->options->storage, path, self->worker, version, err));
    return add_dependency(self, path, *version, err);
}

static const char *get_parent(arena *a, const char *path)
{
    return arena_strndup(a, path, (size_t)(get_base_name(path) - path));
}

/* ---- Writing entries ---- */

/* Looks up a record's files. Sets its error if one is missing. */
static hr_status find_files(lister *self, pending_record *record, file *files, hr_error *err)
{
    storage *s = self->shard->options->storage;
    arena *a = &self->pending_memory;
    for (size_t i = 0; i < record->paths.count && !record->error; i++) {
        const char *path = record->paths.items[i], *parent = get_parent(a, path);
        uint64_t version;
        HR_NEED(parent, err);
        /* A local directory's version is cheap to check, and changes if a file is replaced. */
        if (!is_url(path) && !json_object_get(self->dependency_paths, parent))
            HR_PASS(track_path(self, parent, &version, err));
        HR_PASS(file_find(&files[i], s, a, path, self->worker, err));
        if (!files[i].exists) {
            HR_PASS(track_path(self, path, &version, err));
            HR_NEED(record->error = arena_format(a, "%s: there is no such file", path), err);
        } else if (files[i].size > (uint64_t)self->indexer->max_record_size) {
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s has %" PRIu64 " bytes, but max_record_size is %" PRId64, path,
                           files[i].size, self->indexer->max_record_size);
        }
    }
    return HR_OK;
}

static hr_status append_string(byte_buffer *buffer, const char *text, hr_error *err)
{
    return buffer_append(buffer, text, strlen(text) + 1, err);
}

static hr_status append_parts(lister *self, const pending_record *record, const file *files,
                              hr_error *err)
{
    byte_buffer *out = &self->entries;
    const char *root = self->shard->root;
    size_t root_length = strlen(root);
    HR_PASS(buffer_append(out, &(uint64_t){record->data.size}, sizeof(uint64_t), err));
    for (size_t i = 0; i < record->paths.count; i++)
        HR_PASS(buffer_append(out, &files[i].size, sizeof files[i].size, err));
    HR_PASS(buffer_append(out, record->data.data, record->data.size, err));
    for (size_t i = 0; i < record->paths.count; i++) {
        const char *path = record->paths.items[i];
        bool is_below_root = strncmp(path, root, root_length) == 0 && path[root_length] != '/';
        HR_PASS(append_string(out, is_below_root ? path + root_length : path, err));
        const char *version = file_format_version(&files[i], &self->pending_memory);
        HR_NEED(version, err);
        HR_PASS(append_string(out, version, err));
    }
    return HR_OK;
}

static hr_status write_entry(lister *self, pending_record *record, hr_error *err)
{
    file *files = ARENA_NEW(&self->pending_memory, file, record->paths.count);
    HR_NEED(files, err);
    HR_PASS(find_files(self, record, files, err));

    byte_buffer *out = &self->entries;
    size_t start = out->size;
    entry_header header = {.part_count = record->error ? 0 : (uint32_t)record->paths.count + 1};
    HR_PASS(buffer_append(out, &header, sizeof header, err));
    HR_PASS(record->error ? append_string(out, record->error, err)
                          : append_parts(self, record, files, err));
    header.checksum = crc32c(out->data + start + sizeof header.checksum,
                             out->size - start - sizeof header.checksum);
    memcpy(out->data + start, &header, sizeof header);
    self->content_hash = hash_number(self->content_hash, header.checksum);
    self->data_size += out->size - start;

    /* The digest leaves out paths and versions, so a copy of the data has the same. */
    uint64_t size = record->data.size, digest = crc32c(record->data.data, record->data.size);
    for (size_t i = 0; !record->error && i < record->paths.count; i++) {
        size += files[i].size;
        digest = hash_number(digest, files[i].size);
    }
    self->indexer->add_record(self->indexer, size, digest);
    return buffer_append(&self->offsets, &self->data_size, sizeof self->data_size, err);
}

/* Lists the directories of the pending URLs, and looks up the remaining ones concurrently. */
static hr_status look_up_urls(lister *self, name_list *urls, hr_error *err)
{
    remote *r = &self->shard->options->storage->remote;
    arena *a = &self->pending_memory;
    for (size_t i = 0; i < self->pending.count; i++)
        for (size_t k = 0; k < self->pending.items[i].paths.count; k++)
            HR_PASS(name_list_append(a, urls, self->pending.items[i].paths.items[k], err));
    for (size_t i = 0; urls->count >= MIN_LISTED_URLS && i < urls->count; i++) {
        const char *parent = get_parent(a, urls->items[i]);
        HR_NEED(parent, err);
        if (json_object_get(self->listed_directories, parent))
            continue;
        HR_NEED(json_object_set_new_nocheck(self->listed_directories, parent, json_true()) == 0,
                err);
        hr_status status =
            remote_list_directory(r, a, parent, self->worker, &(name_list){}, &(uint64_t){}, err);
        if (status != HR_ERR_IO) /* a server or a key may allow only reading */
            HR_PASS(status);
    }
    return remote_look_up(r, (hr_texts){urls->items, urls->count}, false, self->worker, err);
}

static hr_status flush_records(lister *self, hr_error *err)
{
    name_list urls = {};
    HR_PASS(check_cancellation(self, err));
    if (self->shard->file.object)
        HR_PASS(look_up_urls(self, &urls, err));
    for (size_t i = 0; i < self->pending.count; i++)
        HR_PASS(write_entry(self, &self->pending.items[i], err));
    for (size_t i = 0; i < urls.count; i++)
        remote_forget(&self->shard->options->storage->remote, urls.items[i]);
    HR_PASS(cache_append(&self->shard->index, self->entries.data, self->entries.size, err));
    self->entries.size = self->pending.count = self->pending.capacity = 0;
    self->pending.items = nullptr;
    arena_reset(&self->pending_memory);
    return HR_OK;
}

/* ---- hr_lister ---- */

static hr_status queue_record(lister *self, pending_record record, hr_error *err)
{
    LIST_PUSH(&self->pending_memory, self->pending, record, err);
    return self->pending.count < MAX_PENDING_RECORDS ? HR_OK : flush_records(self, err);
}

static hr_status add_bad_record(hr_lister *api, const char *message, hr_error *err)
{
    lister *self = (lister *)api;
    pending_record record = {.error = arena_strdup(&self->pending_memory, message)};
    HR_NEED(record.error, err);
    return queue_record(self, record, err);
}

/* Returns why `path`, which `name` resolves to, may not be read, or nullptr. */
static const char *get_path_error(const lister *self, const char *directory, const char *name,
                                  const char *path)
{
    if (has_trailing_slash(path))
        return "is not the name of a file";
    if (!self->shard->options->allows_external_paths)
        return path != name && strncmp(path, directory, strlen(directory)) == 0
                   ? nullptr
                   : "is absolute or leaves the dataset's directory; set `allow_external_paths: "
                     "true` if you trust the file that names it";
    size_t length = url_scheme_length(path);
    if (length != url_scheme_length(directory) || strncmp(path, directory, length) != 0)
        return "must have the same URL scheme as the file that names it";
    return url_has_secret(path) ? "is a URL with a password or a query" : nullptr;
}

static hr_status add_file_record(hr_lister *api, hr_bytes data, const char *directory,
                                 hr_texts names, hr_error *err)
{
    lister *self = (lister *)api;
    arena *a = &self->pending_memory;
    const char **paths = ARENA_NEW(a, const char *, names.count);
    HR_NEED(paths && (directory = join_path(a, self->shard->root, directory)) &&
                (data.data = arena_copy(a, data.data, data.size)),
            err);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = arena_strdup(a, names.items[i]);
        HR_NEED(name && (paths[i] = join_path(a, directory, name)), err);
        const char *cause = get_path_error(self, directory, name, paths[i]);
        if (cause) {
            if (is_url(name))
                HR_PASS(url_take_secret(a, &name, &(url_secret){}, err));
            HR_NEED(cause = arena_format(a, "the path \"%.200s\" %s", name, cause), err);
            return add_bad_record(api, cause, err);
        }
    }
    return queue_record(self, (pending_record){data, .paths = {paths, names.count}}, err);
}

static hr_status list_names(hr_lister *api, const char *directory, hr_texts *names, hr_error *err)
{
    lister *self = (lister *)api;
    uint64_t version;
    HR_PASS(check_cancellation(self, err));
    arena_reset(&self->names);
    HR_NEED(directory = join_path(&self->names, self->shard->root, directory), err);
    HR_PASS(list_directory(self->shard->options->storage, &self->names, directory, self->worker,
                           names, &version, err));
    HR_NEED(json_object_set_new_nocheck(self->listed_directories, directory, json_true()) == 0,
            err);
    return add_dependency(self, directory, version, err);
}

static hr_status find_other_file(hr_lister *api, const char *path, bool *exists, hr_error *err)
{
    lister *self = (lister *)api;
    uint64_t version;
    HR_NEED(path = join_path(&self->names, self->shard->root, path), err);
    HR_PASS(track_path(self, path, &version, err));
    *exists = version != 0;
    return HR_OK;
}

static hr_status read_other_file(hr_lister *api, const char *path, hr_bytes *content, hr_error *err)
{
    lister *self = (lister *)api;
    SCOPED(file_close) file f = {};
    *content = (hr_bytes){};
    arena_reset(&self->names);
    HR_NEED(path = join_path(&self->names, self->shard->root, path), err);
    HR_PASS(track_path(self, path, &(uint64_t){}, err));
    HR_PASS(file_find(&f, self->shard->options->storage, &self->names, path, self->worker, err));
    return f.exists ? file_read_all(&f, &self->names, self->worker, content, err) : HR_OK;
}

/* ---- Lifetime ---- */

hr_status lister_open(lister *self, hr_indexer *indexer, shard *s, worker *w, hr_error *err)
{
    *self = (lister){.api = {.struct_size = sizeof(hr_lister),
                             .path = s->absolute_name,
                             .class_names = s->options->class_names,
                             .list_directory = list_names,
                             .find_file = find_other_file,
                             .read_file = read_other_file,
                             .add_record = add_file_record,
                             .add_bad_record = add_bad_record},
                     .indexer = indexer,
                     .shard = s,
                     .worker = w,
                     .dependency_paths = json_object(),
                     .listed_directories = json_object()};
    HR_NEED(self->dependency_paths && self->listed_directories, err);
    return buffer_append(&self->offsets, &self->data_size, sizeof self->data_size, err);
}

hr_status lister_finish(lister *self, byte_buffer *table, size_t offset, hr_error *err)
{
    HR_PASS(flush_records(self, err));
    HR_PASS(buffer_append(&self->dependencies, &(uint64_t){0}, -self->dependencies.size % 8, err));
    const uint64_t header[] = {self->content_hash, self->dependencies.size};
    const hr_bytes parts[] = {{table->data, offset},
                              {(const uint8_t *)header, sizeof header},
                              {self->offsets.data, self->offsets.size},
                              {self->dependencies.data, self->dependencies.size},
                              {table->data + offset, table->size - offset}};
    for (size_t i = 0; i < HR_COUNT(parts); i++)
        HR_PASS(buffer_append(&self->entries, parts[i].data, parts[i].size, err));
    buffer_free(table);
    *table = self->entries;
    self->entries = (byte_buffer){};
    return HR_OK;
}

void lister_close(lister *self)
{
    buffer_free(&self->offsets);
    buffer_free(&self->dependencies);
    buffer_free(&self->entries);
    json_decref(self->dependency_paths);
    json_decref(self->listed_directories);
    arena_free(&self->pending_memory);
    arena_free(&self->names);
}
