/* The host's side of hr_file_access. */
#pragma once

#include "io/file.h"

#include <headrace/shard_sets.h>

typedef struct file_access {
    hr_file_access api;
    storage *storage;
    arena *arena;
} file_access;

file_access make_file_access(storage *s, arena *a);
