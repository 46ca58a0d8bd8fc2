#include "io/remote.h"

#include "base/hash.h"
#include "base/system.h"
#include "plugins/load.h"

/* A listing is less work than look-ups from this many unknown objects in one directory on, unless
 * they are very few among others. */
constexpr int MIN_OBJECTS_FOR_LISTING = 32;
constexpr int MAX_LISTED_PER_REQUESTED = 100;

struct scheme {
    const char *id;
    hr_storage table;
    void *session;
    pid_t process; /* that opened the session */
    scheme *next;
};

void remote_close(remote *r)
{
    for (scheme *s = r->schemes; s; s = s->next)
        if (s->process == system_get_pid())
            s->table.close(s->session);
    if (r->cache)
        r->cache_service->close(r->cache);
    json_decref(r->objects);
    json_decref(r->directory_versions);
    json_decref(r->secrets);
    arena_free(&r->memory);
}

/* Needs the lock. */
static hr_status find_scheme(remote *r, const char *url, scheme **found, hr_error *err)
{
    char id[64];
    snprintf(id, sizeof id, HR_STORAGE_PREFIX "%.*s", (int)url_scheme_length(url), url);
    for (*found = r->schemes; *found; *found = (*found)->next)
        if (strcmp((*found)->id, id) == 0)
            return HR_OK;
    const void *table;
    HR_PASS(registry_load_subdirectory(r->registry, "remote", err));
    HR_TRY(registry_get_service(r->registry, nullptr, id, &table, err), err,
           "no plugin reads %.*s://", (int)url_scheme_length(url), url);
    scheme *s = *found = ARENA_NEW(&r->memory, scheme, 1);
    HR_NEED(s && (s->id = arena_strdup(&r->memory, id)), err);
    copy_sized(&s->table, sizeof s->table, table);
    if (!s->table.open || !s->table.close || !s->table.look_up || !s->table.read)
        return hr_fail(err, HR_ERR_PLUGIN, "service %s lacks one of open, close, look_up, read",
                       id);
    s->next = r->schemes;
    r->schemes = s;
    return HR_OK;
}

typedef struct storage_call {
    hr_errand api;
    remote *remote;
    scheme *scheme;
    worker *worker;
    arena *arena; /* for the names of a listing */
    name_list *names;
    size_t remaining_entry_count; /* how many more entries are worth listing */
    uint64_t listing_hash;        /* does not depend on the order of the entries */
} storage_call;

static bool is_call_active(hr_errand *api)
{
    const storage_call *e = (storage_call *)api;
    return !is_call_cancelled(e->remote->reporter, e->worker, (hr_progress){});
}

static size_t get_directory_length(const char *url)
{
    return (size_t)(strrchr(url, '/') + 1 - url);
}

static hr_status store_object_metadata(remote *r, const hr_object *object, hr_error *err)
{
    json_t *metadata = !object->exists ? json_null()
                                       : json_pack("[I,o]", (json_int_t)object->size,
                                                   json_string_nocheck(object->version));
    pthread_mutex_lock(&r->lock);
    if (!r->objects)
        r->objects = json_object();
    bool kept = json_object_set_new_nocheck(r->objects, object->name, metadata) == 0 &&
                (!object->exists || json_object_setn_new_nocheck(r->objects, object->name,
                                                                 get_directory_length(object->name),
                                                                 json_true()) == 0);
    pthread_mutex_unlock(&r->lock);
    HR_NEED(kept, err);
    return HR_OK;
}

/* Returns false if the object has not been looked up. */
static bool load_object_metadata(remote *r, hr_object *object)
{
    pthread_mutex_lock(&r->lock);
    const json_t *metadata = json_object_get(r->objects, object->name);
    object->exists = json_is_array(metadata);
    if (object->exists) {
        object->size = (uint64_t)json_integer_value(json_array_get(metadata, 0));
        strcpy(object->version, json_string_value(json_array_get(metadata, 1)));
    }
    pthread_mutex_unlock(&r->lock);
    return metadata;
}

static hr_status hash_listed_entry(hr_errand *api, const hr_object *entry, hr_error *)
{
    ((storage_call *)api)->listing_hash +=
        hash_text(entry->exists ? hash_text(entry->size, entry->version) : 0, entry->name);
    return HR_OK;
}

static hr_status add_listed_entry(hr_errand *api, const hr_object *entry, hr_error *err)
{
    storage_call *e = (storage_call *)api;
    hash_listed_entry(api, entry, err);
    if (entry->exists)
        HR_PASS(store_object_metadata(e->remote, entry, err));
    if (--e->remaining_entry_count == 0)
        return hr_fail(err, HR_ERR_IO, "the listing is too long");
    return e->names ? name_list_append(e->arena, e->names, arena_strdup(e->arena, entry->name), err)
                    : HR_OK;
}

static hr_status begin_call(remote *r, const char *url, worker *w, storage_call *e, hr_error *err)
{
    if (url_has_secret(url))
        return hr_fail(err, HR_ERR_CONFIG,
                       "only `files` and `index` may have a URL with a password or a query");
    *e = (storage_call){
        {sizeof(hr_errand), nullptr, is_call_active, add_listed_entry}, r, .worker = w};
    pthread_mutex_lock(&r->lock);
    hr_status status = find_scheme(r, url, &e->scheme, err);
    if (status == HR_OK && e->scheme->process != system_get_pid())
        status = e->scheme->table.open(&r->options, &e->scheme->session, err);
    if (status == HR_OK) {
        e->scheme->process = system_get_pid();
        e->api.session = e->scheme->session;
    }
    pthread_mutex_unlock(&r->lock);
    return status;
}

hr_status remote_can_list(remote *r, const char *url, bool *can, hr_error *err)
{
    storage_call e;
    HR_PASS(begin_call(r, url, nullptr, &e, err));
    *can = e.scheme->table.list;
    return HR_OK;
}

static hr_status run_listing(storage_call *e, arena *a, const char *prefix, bool deep,
                             size_t max_count, name_list *names, hr_error *err)
{
    if (!e->scheme->table.list)
        return hr_fail(err, HR_ERR_IO,
                       "%s: this kind of server cannot list its files; name each, or use name@N",
                       prefix);
    e->arena = a;
    e->names = names;
    e->remaining_entry_count = max_count;
    hr_status status = e->scheme->table.list(&e->api, prefix, deep, err);
    return e->remaining_entry_count == 0 ? HR_OK : status;
}

hr_status remote_list(remote *r, arena *a, const char *prefix, bool deep, size_t max_count,
                      name_list *names, hr_error *err)
{
    storage_call e;
    HR_PASS(begin_call(r, prefix, nullptr, &e, err));
    return run_listing(&e, a, prefix, deep, max_count, names, err);
}

hr_status remote_list_directory(remote *r, arena *a, const char *directory, worker *w,
                                name_list *names, uint64_t *version, hr_error *err)
{
    pthread_mutex_lock(&r->lock);
    const json_t *known = json_object_get(r->directory_versions, directory);
    *version = (uint64_t)json_integer_value(known);
    pthread_mutex_unlock(&r->lock);
    if (known && !names)
        return HR_OK;
    storage_call e;
    HR_PASS(begin_call(r, directory, w, &e, err));
    if (!names)
        e.api.listed = hash_listed_entry;
    HR_PASS(run_listing(&e, a, directory, false, SIZE_MAX, names, err));
    *version = e.listing_hash;
    pthread_mutex_lock(&r->lock);
    if (!r->directory_versions)
        r->directory_versions = json_object();
    bool is_stored = json_object_set_new_nocheck(r->directory_versions, directory,
                                                 json_integer((json_int_t)*version)) == 0;
    pthread_mutex_unlock(&r->lock);
    HR_NEED(is_stored, err);
    return HR_OK;
}

static hr_status look_up(storage_call *e, hr_object *objects, size_t count, hr_error *err)
{
    HR_PASS(e->scheme->table.look_up(&e->api, objects, count, err));
    for (size_t i = 0; i < count; i++)
        HR_PASS(store_object_metadata(e->remote, &objects[i], err));
    return HR_OK;
}

/* Returns how many objects remain. */
static size_t remove_known_objects(remote *r, hr_object *objects, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!load_object_metadata(r, &objects[i]))
            objects[kept++] = objects[i];
    return kept;
}

static bool is_same_directory(const hr_object *a, const hr_object *b)
{
    size_t length = get_directory_length(a->name);
    return get_directory_length(b->name) == length && strncmp(a->name, b->name, length) == 0;
}

/* Lists each directory that many of the objects are in. */
static hr_status list_directories(storage_call *e, arena *a, const hr_object *objects, size_t count,
                                  hr_error *err)
{
    for (size_t first = 0, end; first < count; first = end) {
        size_t common = strlen(objects[first].name);
        for (end = first + 1; end < count && is_same_directory(&objects[first], &objects[end]);
             end++)
            while (strncmp(objects[first].name, objects[end].name, common) != 0)
                common--;
        if (end - first < MIN_OBJECTS_FOR_LISTING)
            continue;
        const char *prefix = arena_strndup(a, objects[first].name, common);
        HR_NEED(prefix, err);
        e->remaining_entry_count = MAX_LISTED_PER_REQUESTED * (end - first);
        hr_status status = e->scheme->table.list(&e->api, prefix, false, err);
        if (status != HR_ERR_IO) /* keys may allow reading, and not listing */
            HR_PASS(status);
    }
    return HR_OK;
}

hr_status remote_look_up(remote *r, hr_texts urls, bool may_list, worker *w, hr_error *err)
{
    SCOPED(arena_free) arena scratch = {};
    hr_object *objects = ARENA_NEW(&scratch, hr_object, urls.count);
    HR_NEED(objects, err);
    for (size_t i = 0; i < urls.count; i++)
        HR_NEED(objects[i].url = url_reveal(r->secrets, &scratch, objects[i].name = urls.items[i]),
                err);
    size_t count = remove_known_objects(r, objects, urls.count);
    if (count == 0)
        return HR_OK;
    storage_call e;
    HR_PASS(begin_call(r, objects->name, w, &e, err));
    if (may_list && e.scheme->table.list) {
        HR_PASS(list_directories(&e, &scratch, objects, count, err));
        count = remove_known_objects(r, objects, count);
    }
    return count > 0 ? look_up(&e, objects, count, err) : HR_OK;
}

hr_status remote_look_up_all(remote *r, hr_texts names, hr_error *err)
{
    for (size_t first = 0, end; first < names.count; first = end) {
        const char *name = names.items[first];
        end = first + 1;
        if (!is_url(name))
            continue;
        while (end < names.count &&
               strncmp(names.items[end], name, url_scheme_length(name) + 3) == 0)
            end++;
        HR_PASS(
            remote_look_up(r, (hr_texts){names.items + first, end - first}, true, nullptr, err));
    }
    return HR_OK;
}

void remote_forget(remote *r, const char *url)
{
    pthread_mutex_lock(&r->lock);
    json_object_del(r->objects, url);
    pthread_mutex_unlock(&r->lock);
}

hr_status remote_create_object(remote *r, arena *a, const char *url, worker *w,
                               remote_object **created, hr_error *err)
{
    storage_call e;
    HR_PASS(begin_call(r, url, w, &e, err));
    HR_NEED(*created = ARENA_NEW(a, remote_object, 1), err);
    hr_object *object = &(*created)->object;
    HR_NEED((object->name = arena_strdup(a, url)) &&
                (object->url = url_reveal(r->secrets, a, object->name)),
            err);
    (*created)->scheme = e.scheme;
    return HR_OK;
}

hr_status remote_find(remote *r, arena *a, const char *url, worker *w, remote_object **found,
                      hr_error *err)
{
    HR_PASS(remote_create_object(r, a, url, w, found, err));
    if (load_object_metadata(r, &(*found)->object))
        return HR_OK;
    storage_call e;
    HR_PASS(begin_call(r, url, w, &e, err));
    return look_up(&e, &(*found)->object, 1, err);
}

bool remote_is_known_object(remote *r, const char *url)
{
    hr_object object = {url};
    return load_object_metadata(r, &object) && object.exists;
}

bool remote_is_known_directory(remote *r, const char *url)
{
    pthread_mutex_lock(&r->lock);
    bool known = json_is_true(json_object_getn(r->objects, url, get_directory_length(url)));
    pthread_mutex_unlock(&r->lock);
    return known;
}

hr_status remote_read(remote *r, const hr_object_range *ranges, size_t count, worker *w,
                      hr_error *err)
{
    storage_call e;
    HR_PASS(begin_call(r, ranges->object->name, w, &e, err));
    return r->cache ? r->cache_service->read(r->cache, &e.scheme->table, &e.api, ranges, count, err)
                    : e.scheme->table.read(&e.api, ranges, count, err);
}

hr_status remote_write(remote *r, const char *url, hr_bytes content, worker *w, hr_error *err)
{
    storage_call e;
    HR_PASS(begin_call(r, url, w, &e, err));
    if (!e.scheme->table.write)
        return hr_fail(
            err, HR_ERR_IO,
            "%s: this kind of server cannot be written to; write to a directory, and copy "
            "its files there",
            url);
    return e.scheme->table.write(&e.api, url, content, err);
}
