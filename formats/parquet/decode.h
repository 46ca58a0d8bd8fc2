/* Reading the selected columns of consecutive rows, and assembling them into records. */
#pragma once

#include <headrace/container.h>

hr_byte_range locate_record(const hr_shard *shard, int64_t record);
hr_status decode_records(const hr_shard *shard, hr_decode_request *request, hr_error *err);
uint64_t get_block_size(const hr_shard *shard);
