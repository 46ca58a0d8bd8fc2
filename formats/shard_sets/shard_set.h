/* Checks that the files named like train-00003-of-00128 form complete sets, each shard once. */
#pragma once

#include <headrace/shard_sets.h>

/* Fails if a glob matched a shard twice or with two counts, or would have matched a shard that is
 * missing. */
hr_status check_shard_sets(hr_file_access *access, const hr_file_selection *selection,
                           hr_error *err);
