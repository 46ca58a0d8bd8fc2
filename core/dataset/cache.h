/* Data derived from one file, stored on disk for later runs.
 *
 * An entry has a data section, which is read on demand and checked by its users, and a table, which
 * is checksummed and kept in memory. The cache is disposable: a stale or damaged entry is built
 * again, and one that cannot be written stays in memory. */
#pragma once

#include "base/buffer.h"
#include "io/file.h"

typedef struct cache_location {
    const char *directory;     /* "" if nothing is stored */
    const char *published_url; /* of a directory that machines share, or nullptr */
} cache_location;

typedef struct cache_validator {
    bool (*validate_table)(void *context, hr_bytes table);
    void *context;
} cache_validator;

typedef struct cache_entry {
    hr_bytes table; /* once the entry is loaded or finished */
    uint64_t data_size;
    cache_validator validator; /* optional: a table that it rejects is not loaded */

    storage *storage;
    const char *path, *url; /* each is nullptr if the location has none */
    uint64_t identity;
    pthread_mutex_t lock; /* the data section may be read while it is written */
    file stored_file;
    int temporary_descriptor, lock_descriptor; /* or -1 */
    bool is_in_memory;
    byte_buffer data, owned_table;
    hr_bytes mapping;
} cache_entry;

/* `kind` names the entry's format, with its version. `inputs` is a hash of all that the entry
 * depends on besides the file. */
hr_status cache_init(cache_entry *entry, arena *a, cache_location location, const file *f,
                     const char *kind, uint64_t inputs, hr_error *err);
void cache_close(cache_entry *entry);

bool cache_load(cache_entry *entry);
/* Loads the entry, or else takes its lock and begins it. If another process is building it, this
 * waits for the result, and reports `t` unless `w`, which may be null, is running a job. */
hr_status cache_load_or_begin(cache_entry *entry, const worker *w, const task *t, bool *is_loaded,
                              hr_error *err);
hr_status cache_append(cache_entry *entry, const void *data, size_t size, hr_error *err);
/* Makes an entry that was begun stay in memory, so that it is never stored. */
hr_status cache_move_to_memory(cache_entry *entry, hr_error *err);
/* Stores the entry, and takes ownership of the table's memory. */
hr_status cache_finish(cache_entry *entry, byte_buffer *table, hr_error *err);
/* Drops an entry that was begun. */
void cache_abandon(cache_entry *entry);

/* Returns a finished entry as it is stored. */
hr_status cache_export(cache_entry *entry, arena *a, hr_bytes *content, hr_error *err);
/* Finishes an entry that was just begun with such content, unless that is stale or damaged. The
 * content is aligned to 8 bytes. */
hr_status cache_import(cache_entry *entry, hr_bytes content, bool *is_imported, hr_error *err);

/* [any thread] Returns false if that range of the data section is unavailable. */
[[nodiscard]] bool cache_read(cache_entry *entry, uint64_t offset, void *out, size_t size);
/* [any thread] Makes the next run build the entry again. */
void cache_discard(const cache_entry *entry);

/* Deletes the entries for other versions of a file that have not been used for a month. */
void cache_remove_superseded(const char *directory);
