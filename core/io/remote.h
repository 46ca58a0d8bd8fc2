/* Objects behind URLs, which plugins serve. Each object's size and version are cached, so that a
 * listing spares a request for each file, and a run sees one version of each. */
#pragma once

#include "base/pool.h"
#include "base/url.h"
#include "io/path.h"
#include "plugins/registry.h"

#include <headrace/local_cache.h>

#include <pthread.h>

typedef struct scheme scheme;

typedef struct remote {
    registry *registry;
    progress_reporter *reporter;
    hr_storage_options options;
    json_t *secrets; /* of url_keep_secret */
    const hr_local_cache *cache_service;
    void *cache; /* nullptr if there is none */

    pthread_mutex_t lock; /* for the rest */
    arena memory;
    scheme *schemes;
    json_t *objects; /* by name: [size, version], or null for one that is absent, or true for a
                        directory */
    json_t *directory_versions; /* of remote_list_directory */
} remote;

typedef struct remote_object {
    hr_object object;
    scheme *scheme;
} remote_object;

void remote_close(remote *r);

/* In all of these, `w` is NULL on the thread that called the library, which must also be the first
 * to name a scheme. */

hr_status remote_can_list(remote *r, const char *url, bool *can, hr_error *err);
/* Looks up many objects at once, and ignores names that are not URLs. */
hr_status remote_look_up_all(remote *r, hr_texts names, hr_error *err);
/* The same for URLs of one scheme. With `may_list`, it lists a directory that holds many. */
hr_status remote_look_up(remote *r, hr_texts urls, bool may_list, worker *w, hr_error *err);
/* Frees what is known of an object. */
void remote_forget(remote *r, const char *url);
/* Sets only the names and the scheme of a new object, which lasts as long as `a`. */
hr_status remote_create_object(remote *r, arena *a, const char *url, worker *w,
                               remote_object **created, hr_error *err);
/* The object lasts as long as `a`, and need not exist. */
hr_status remote_find(remote *r, arena *a, const char *url, worker *w, remote_object **found,
                      hr_error *err);
/* Whether a listing or a look-up has shown this to be an object, and so no directory. */
bool remote_is_known_object(remote *r, const char *url);
/* Whether they have shown any object in the same directory. */
bool remote_is_known_directory(remote *r, const char *url);

/* Adds the objects and directories whose names start with `prefix`, as hr_storage's `list` does.
 * Stops after about `max_count` entries. */
hr_status remote_list(remote *r, arena *a, const char *prefix, bool deep, size_t max_count,
                      name_list *names, hr_error *err);
/* Lists one directory, and returns a hash of its entries. With `names` null, it returns the hash
 * of an earlier listing if there was one. */
hr_status remote_list_directory(remote *r, arena *a, const char *directory, worker *w,
                                name_list *names, uint64_t *version, hr_error *err);
/* All ranges are of objects of one scheme. */
hr_status remote_read(remote *r, const hr_object_range *ranges, size_t count, worker *w,
                      hr_error *err);
hr_status remote_write(remote *r, const char *url, hr_bytes content, worker *w, hr_error *err);
