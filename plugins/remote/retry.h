/* Runs requests concurrently, and retries them with exponential backoff. */
#pragma once

#include "request.h"

/* Returns once every request is complete, or at the first permanent failure. The caller then calls
 * request_end_attempt on each request, after reading any page from it. */
[[nodiscard]] hr_status execute_requests(http_request *requests, size_t request_count,
                                         hr_errand *call, hr_error *err);
