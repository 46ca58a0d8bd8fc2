/* AWS Signature Version 4. */
#pragma once

#include "request.h"

/* Implements storage_backend.authorize. The request's URL must be in canonical form:
 * percent-encoded, with its query parameters sorted. */
bool sign_s3_request(const storage_session *session, http_request *request, const json_t *secret);
