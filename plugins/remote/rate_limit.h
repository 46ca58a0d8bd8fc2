/* The RateLimit response header (draft-ietf-httpapi-ratelimit-headers). Once an origin has reported
 * an exhausted quota, no request of the session goes there until the quota resets. Any thread may
 * call these functions. */
#pragma once

#include "request.h"

/* Saves the reset time if the response has status 429 and gives one. */
void save_rate_limit(storage_session *session, const http_request *request);
/* Returns the monotonic time at which the quota of `url`'s origin resets, or 0. */
double get_rate_limit_reset(storage_session *session, const char *url);
