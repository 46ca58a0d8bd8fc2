/* Parses a page of S3's ListObjectsV2. */
#pragma once

#include "request.h"

/* Implements storage_backend.parse_page. */
json_t *parse_s3_page(const http_request *request);
