/* A command's result: one JSON object, shown as it is with --json, and otherwise as text. */
#pragma once

#include <headrace.h>

#include <jansson.h>

typedef void (*result_printer)(FILE *out, json_t *result);

void results_use_json(void);

/* Writes a result to stdout, and takes its reference. A null `result` means out of memory.
 * Without a printer the text is the result's member "text" if it has one, and otherwise YAML. */
hr_status result_show(json_t *result, result_printer print, hr_error *err);

/* Parses and frees `json`, a string from the library. */
json_t *result_parse(char *json);

/* Both return the member `key` of `object`, or "" or 0 if it is absent. */
const char *get_string(json_t *object, const char *key);
double get_number(json_t *object, const char *key);
