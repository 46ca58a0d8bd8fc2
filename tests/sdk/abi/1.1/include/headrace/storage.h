/* The storage behind a URL scheme. A plugin registers one as a service whose id is
 * HR_STORAGE_PREFIX and the scheme, such as "storage/1/s3". The host does the globbing, indexing
 * and reading ahead.
 *
 * Except for `open` and `close`, any thread may call a function, concurrently. Each retries
 * transient errors, and fails with HR_ERR_IO and the object's `name`. No message holds a secret. */
#ifndef HEADRACE_STORAGE_H
#define HEADRACE_STORAGE_H

#include <headrace/types.h>

#define HR_STORAGE_PREFIX "storage/1/"

typedef struct hr_object {
    const char *name; /* for messages */
    const char *url;  /* the same, with any password and query that the user gave */
    bool exists;
    bool denied; /* set by a look-up that fails as it would for an object that the server hides */
    uint64_t size;
    char version[96]; /* differs once the object has changed; empty if the storage cannot tell */
} hr_object;

typedef struct hr_object_range {
    const hr_object *object;
    uint64_t offset, size; /* not empty, and inside the object */
    void *out;
} hr_object_range;

typedef struct hr_storage_options {
    uint32_t struct_size;
    int64_t connections; /* the most requests in flight */
    double timeout;      /* seconds of failures after which a request fails */
} hr_storage_options;

/* The context of one storage call. Only the calling thread may use its functions. */
typedef struct hr_errand hr_errand;
struct hr_errand {
    uint32_t struct_size;
    void *session;
    /* Poll it about every 50 ms while waiting, and return HR_ERR_INTERRUPTED once it is false. */
    bool (*wanted)(hr_errand *errand);
    /* Receives each entry of a listing. A directory's name ends with "/", and `exists` is false. */
    hr_status (*listed)(hr_errand *errand, const hr_object *entry, hr_error *err);
};

typedef struct hr_storage {
    uint32_t struct_size;
    /* A session serves one loader. A forked child neither uses nor closes its parent's. */
    hr_status (*open)(const hr_storage_options *options, void **session, hr_error *err);
    void (*close)(void *session);
    /* Fills in objects that have a name and a URL. An absent object is not a failure. */
    hr_status (*look_up)(hr_errand *errand, hr_object *objects, size_t count, hr_error *err);
    /* Reads all `ranges` completely and concurrently. An object of another size or version fails.
     */
    hr_status (*read)(hr_errand *errand, const hr_object_range *ranges, size_t count,
                      hr_error *err);
    /* Optional: lists the objects whose URLs start with `prefix`; unless `deep`, only up to the
     * next "/". */
    hr_status (*list)(hr_errand *errand, const char *prefix, bool deep, hr_error *err);
    /* Optional: writes an object atomically. */
    hr_status (*write)(hr_errand *errand, const char *url, hr_bytes content, hr_error *err);
} hr_storage;

#endif
