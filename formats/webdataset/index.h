/* Grouping the members of a tar file into samples. */
#pragma once

#include <headrace/container.h>

/* These implement hr_container.build_index and validate_index. */
hr_status build_tar_index(hr_indexer *indexer, hr_error *err);
bool validate_tar_index(const hr_shard *shard);
