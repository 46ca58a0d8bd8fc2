/* The host's side of hr_lister, which builds a listing. */
#pragma once

#include "dataset/shard.h"

typedef struct lister {
    hr_lister api;
    hr_indexer *indexer;
    shard *shard;
    worker *worker;
    byte_buffer offsets, dependencies, entries;
    json_t *dependency_paths, *listed_directories; /* sets */
    uint64_t data_size, content_hash;

    /* Records wait here, so that their URLs can be looked up together. */
    LIST(struct pending_record) pending;
    arena pending_memory;
    arena names; /* the results of list_directory and read_file */
} lister;

/* Close the lister after a failure too. */
hr_status lister_open(lister *self, hr_indexer *indexer, shard *s, worker *w, hr_error *err);
/* Adds the remaining records, and inserts the listing at `offset` in `table`. */
hr_status lister_finish(lister *self, byte_buffer *table, size_t offset, hr_error *err);
void lister_close(lister *self);
