/* Builds a file's packet table with libavformat. */
#pragma once

#include "table.h"

/* The table is in memory from `worker`. The limits in `options` are not 0. */
hr_status build_packet_table(const hr_blob *file, const hr_video_options *options,
                             const packet_table **table, hr_worker *worker, hr_error *err);
