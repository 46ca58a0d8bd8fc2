/* Parses the arrays of a top-level JSON object one element at a time. As one tree, COCO's training
 * set takes gigabytes. */
#pragma once

#include <headrace/command.h>

#include <jansson.h>

typedef struct json_array_handler {
    const char *key;
    hr_status (*handle_element)(void *state, size_t index, const json_t *element, hr_error *err);
} json_array_handler;

/* `handlers` ends with a null key. `text` is zero-terminated, and is modified: NaN and Infinity,
 * which Python writes but JSON lacks, become empty objects. `call` may be nullptr. */
hr_status parse_json_arrays(hr_call *call, char *text, const json_array_handler *handlers,
                            void *state, hr_error *err);

/* Returns NaN unless `json` is a number, quoted or not, of magnitude below 2^53. */
double parse_json_number(const json_t *json);
