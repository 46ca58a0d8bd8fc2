/* Classifies the outcome of an attempt. */
#pragma once

#include "request.h"

/* return classify_as(RESPONSE_FATAL, cause, "HTTP %ld", status); */
#define classify_as(result, cause, ...) (hr_error_set(cause, __VA_ARGS__), result)

/* A server's error text may quote a key, so messages take only single identifiers from it. */
typedef struct identifier {
    char string[48];
} identifier;

/* Returns the leading letters, digits and hyphens of `string`. */
identifier parse_identifier(const char *string);
/* Returns the identifier that follows `start_tag` in the response's body, or an empty one. */
identifier get_element_identifier(const http_request *request, const char *start_tag);
bool body_contains(const http_request *request, const char *substring);

/* Sets `cause` unless the result is RESPONSE_OK. */
response_class classify_response(storage_session *session, http_request *request, hr_error *cause);
/* The part of classify_response for a response that reports an error. */
response_class classify_error_response(const storage_session *session, http_request *request,
                                       hr_error *cause);
