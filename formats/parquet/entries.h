/* From a record's cells to its entries and features. */
#pragma once

#include "schema.h"

#include <headrace/container.h>

hr_status bind_features(const hr_feature_set *set, hr_worker *worker, const void **state,
                        hr_error *err);
/* Returns whether the pipeline that reads `shard` needs `column`. */
bool is_column_selected(const hr_shard *shard, const column_descriptor *column);

hr_status verify_record(const hr_shard *shard, int64_t record, hr_bytes *bytes, uint32_t *checksum,
                        hr_error *err);
hr_status list_entries(const hr_shard *shard, hr_record *record, hr_worker *worker, hr_error *err);
hr_status parse_record(const hr_shard *shard, hr_parse_request *request, hr_error *err);
