/* Parsing only the declared features of an Example. */
#pragma once

#include <headrace/container.h>

/* These implement hr_container.bind_features and parse_record. */
hr_status bind_example_features(const hr_feature_set *set, hr_worker *worker, const void **out,
                                hr_error *err);
hr_status parse_example(const hr_shard *shard, hr_parse_request *request, hr_error *err);
