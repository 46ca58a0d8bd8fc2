/* Keys and tokens: fixed ones, or those that a command prints, renewed before they expire. */
#pragma once

#include <headrace/storage.h>

#include <jansson.h>
#include <pthread.h>

/* A secret is a JSON object with these members, as AWS and OAuth name them. */
#define KEY_ID "AccessKeyId"
#define SECRET_KEY "SecretAccessKey"
#define SESSION_TOKEN "SessionToken"
#define BEARER_TOKEN "access_token"

typedef struct credential_cache {
    const char *command_variable;
    char *command;      /* nullptr if `secret` is fixed */
    bool uses_aws_keys; /* instead of a bearer token */
    double timeout;

    pthread_mutex_t lock;
    pthread_cond_t renewed;
    json_t *secret; /* nullptr for anonymous access */
    double renewal_time, expiry_time;
    bool is_renewing;
    double failure_time;
    hr_error failure; /* the command's last error, which waiting threads also receive */
} credential_cache;

/* Checks that `secret` has the required members, and no character that could end a header. */
bool is_valid_secret(const json_t *secret, bool uses_aws_keys);
/* Parses a JSON object, or a bare token between whitespace. Returns nullptr on failure. */
json_t *parse_secret(const char *output);

/* [any thread] Replaces `*secret`, the caller's private copy, with a copy of the current secret.
 * `is_rejected` says that the server rejected `*secret`, and makes the command run again. */
[[nodiscard]] hr_status credentials_get_secret(credential_cache *cache, bool is_rejected,
                                               hr_errand *call, json_t **secret, hr_error *err);
