/* Names that are URLs. A password or a query, which may be a signature, is taken out of a URL
 * before anything can repeat it, and put back only for a request. */
#pragma once

#include "base/arena.h"

#include <jansson.h>

/* 0 if the name is no URL. */
size_t url_scheme_length(const char *name);

static inline bool is_url(const char *name)
{
    return url_scheme_length(name) > 0;
}

bool is_web_url(const char *name);
bool url_has_secret(const char *name);

typedef struct url_secret {
    hr_bytes user;     /* with its password and "@" */
    const char *query; /* with its "?" */
} url_secret;

/* Splits a URL into a name and a secret, which may be empty. */
hr_status url_take_secret(arena *a, const char **name, url_secret *secret, hr_error *err);
/* Stores a name's secret in `*secrets`, which starts as NULL. If the name has another already, it
 * gets a number. */
hr_status url_keep_secret(json_t **secrets, arena *a, const char **name, url_secret secret,
                          hr_error *err);
/* The name with its own secret, or else that of its nearest directory. */
const char *url_reveal(const json_t *secrets, arena *a, const char *name);
