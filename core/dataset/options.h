/* The settings that opening and reading the files of one source depend on. */
#pragma once

#include "dataset/cache.h"

#include <headrace/container.h>
#include <headrace/shard_sets.h>

typedef LIST(const hr_container *) container_list;

typedef struct read_options {
    storage *storage;
    cache_location cache; /* of the indexes */
    int64_t max_record_size;
    container_list containers;            /* all that are installed; the first is the default */
    const hr_container *forced_container; /* that the setting `format` names, or nullptr */
    const hr_shard_sets *shard_sets;
    hr_texts class_names;
    bool allows_external_paths;
    bool keeps_records;      /* the setting `cache` */
    bool defers_large_files; /* of listed records: see listing_find_deferred_file */
} read_options;
