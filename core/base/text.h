/* Names and numbers as people type them, and text on its way into JSON. */
#pragma once

#include <headrace.h>

#include <jansson.h>

/* Finds the valid name that is nearest to a wrong one. Start with {.typed = name}. */
typedef struct suggestion {
    const char *typed, *nearest;
    size_t distance;
    hr_error all; /* the valid names, for when none is near */
} suggestion;

void suggestion_add_candidate(suggestion *s, const char *valid);
/* Appends "; did you mean ...?", or else the valid names. */
void suggestion_append(const suggestion *s, hr_error *err);

/* These ignore the locale, and accept YAML's forms: 1e3, 1_000, .inf, True, off. */
bool text_to_float64(const char *text, double *value);
bool text_to_int(const char *text, int64_t *value);
bool text_to_bool(const char *text, bool *value);

typedef struct float64_text {
    char text[32];
} float64_text;

/* The shortest text that reads back as the same number. */
float64_text float64_to_text(double value);

bool text_ends_with(const char *text, const char *suffix);
/* For qsort and bsearch on an array of strings. */
int text_compare(const void *a, const void *b);

/* A JSON string, with \xNN for the bytes of text that is not UTF-8; JSON's null for NULL. */
json_t *json_text(const char *text);
/* Adds to a container, and takes over both. Gives NULL if either is NULL or memory runs out, so
 * that a whole document needs one check. */
json_t *json_with(json_t *object, const char *key, json_t *value);
json_t *json_append(json_t *array, json_t *value);
/* Takes over `json`, and gives its text to the API's caller. */
hr_status json_serialize(json_t *json, char **text, hr_error *err);
