/* Decoding the members of a sample by their extensions. */
#pragma once

#include <headrace/container.h>

/* Implements hr_container.list_entries. A member that is not valid for its extension is bytes. */
hr_status list_sample_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err);
/* Implements hr_container.parse_record. It decodes only the members that features select. */
hr_status parse_sample(const hr_shard *shard, hr_parse_request *request, hr_error *err);
