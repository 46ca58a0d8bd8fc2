/* Tar files with gzip. Their restart points count tar blocks, where TFRecord's count records. */
#pragma once

#include "tfrecord/restart_points.h"

constexpr uint64_t TAR_BLOCK_SIZE = 512;

bool has_gzip_magic(hr_bytes first_bytes);
/* Returns as much of the first block of a gzip file as `first_bytes` gives. */
hr_bytes inflate_first_block(hr_bytes first_bytes, uint8_t block[TAR_BLOCK_SIZE]);
/* Returns the name of a compression that has no restart points, or nullptr. */
const char *find_unsupported_compression(hr_bytes first_bytes);

typedef struct restart_table {
    hr_indexer *indexer;
    stream *input;
    restart_point_builder *builder;
    restart_point *points;
    size_t count, capacity;
} restart_table;

/* Sets `table` to nullptr if the file is not compressed. */
hr_status open_compressed_archive(hr_indexer *indexer, restart_table **table, hr_error *err);
/* Adds a point for the position of `input`, if one is due. */
hr_status extend_restart_table(restart_table *table, hr_error *err);
/* Appends the points to the index's table. */
hr_status finish_restart_table(const restart_table *table, hr_error *err);

/* These implement parts of hr_container for a compressed file. */
bool validate_restart_table(const hr_shard *shard);
hr_byte_range locate_compressed_sample(const hr_shard *shard, int64_t record);
hr_status inflate_samples(const hr_shard *shard, hr_decode_request *request, hr_error *err);
