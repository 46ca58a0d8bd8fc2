/* The table of a compressed file: the points from which inflating reaches any record quickly. */
#pragma once

#include "inflate.h"

constexpr uint64_t MAX_DEFLATE_RATIO = 1032;

/* A row of the table. Its layout is part of the format "index1". */
typedef struct restart_point {
    int64_t record;
    uint64_t skip_size; /* inflated bytes from the checkpoint to that record */
    uint64_t file_offset;
    uint64_t window_offset; /* of the deflated window, in the index's data section */
    uint32_t window_size;
    uint8_t bit_count, bits, unused[2];
} restart_point;

typedef struct restart_point_builder restart_point_builder;

/* `input` is the indexing inflater. The result is in the worker's memory, or nullptr. */
restart_point_builder *create_restart_point_builder(hr_indexer *indexer, const stream *input);
/* Makes a point for the stream's position, and appends its window to the index's data section.
 * `point` is all zeros if the index's size budget allows none. */
hr_status make_restart_point(restart_point_builder *builder, restart_point *point, hr_error *err);
/* The same, and appends the point to the table. */
hr_status maybe_add_restart_point(restart_point_builder *builder, hr_error *err);

bool validate_restart_points(const hr_shard *shard);
/* Returns approximately the compressed bytes that inflating a record reads. */
hr_byte_range locate_compressed_record(const hr_shard *shard, int64_t record);
/* Moves a new fast inflater to the start of `reached_record`, which is at or before `record`. */
hr_status seek_to_restart_point(const hr_shard *shard, int64_t record, stream *input,
                                hr_worker *worker, int64_t *reached_record, hr_error *err);
