/* Building the index table of a file. */
#pragma once

#include <headrace/container.h>

hr_status build_index(hr_indexer *indexer, hr_error *err);
