/* libcurl can sign requests, but its versions disagree on how to canonicalise a path and a query,
 * and several sign a "+" wrongly. */
#include "sigv4.h"

#include "string_util.h"

#include <sodium.h>
#include <stdlib.h>

#define PAYLOAD "UNSIGNED-PAYLOAD"
#define ALGORITHM "AWS4-HMAC-SHA256"

constexpr size_t DIGEST_SIZE = crypto_hash_sha256_BYTES;

typedef struct hex_digest {
    char string[2 * DIGEST_SIZE + 1];
} hex_digest;

static hex_digest format_digest(const uint8_t digest[DIGEST_SIZE])
{
    hex_digest hex;
    sodium_bin2hex(hex.string, sizeof hex.string, digest, DIGEST_SIZE);
    return hex;
}

/* Each message's HMAC is the key for the next. */
static hex_digest chain_hmacs(const char *key, const char *const *messages, size_t message_count)
{
    uint8_t digest[DIGEST_SIZE];
    for (size_t i = 0; i < message_count; i++) {
        crypto_auth_hmacsha256_state state;
        crypto_auth_hmacsha256_init(&state, i ? digest : (const uint8_t *)key,
                                    i ? DIGEST_SIZE : strlen(key));
        crypto_auth_hmacsha256_update(&state, (const uint8_t *)messages[i], strlen(messages[i]));
        crypto_auth_hmacsha256_final(&state, digest);
    }
    return format_digest(digest);
}

bool sign_s3_request(const storage_session *session, http_request *request, const json_t *secret)
{
    const char *method = request->kind == REQUEST_UPLOAD ? session->backend->write_method : "GET",
               *region = request->region;
    struct curl_slist **headers = &request->headers;
    char timestamp[20], date[12];
    struct tm now;
    gmtime_r(&(time_t){time(nullptr)}, &now);
    strftime(timestamp, sizeof timestamp, "%Y%m%dT%H%M%SZ", &now);
    strftime(date, sizeof date, "%Y%m%d", &now);

    const char *host = strstr(request->url, "://") + 3, *path = strchrnul(host, '/'),
               *query = strchrnul(path, '?'), *token = get_json_string(secret, SESSION_TOKEN);
    token = token ? token : "";
    char signed_headers[96];
    snprintf(signed_headers, sizeof signed_headers, "host;x-amz-content-sha256;x-amz-date%s%s",
             session->payer ? ";x-amz-request-payer" : "", *token ? ";x-amz-security-token" : "");
    char *canonical_request = format_string(
        "%s\n%.*s\n%s\nhost:%.*s\nx-amz-content-sha256:" PAYLOAD
        "\nx-amz-date:%s\n%s%s%s%s\n%s\n" PAYLOAD,
        method, (int)(query - path), path, query + (*query == '?'), (int)(path - host), host,
        timestamp, session->payer ? "x-amz-request-payer:requester\n" : "",
        *token ? "x-amz-security-token:" : "", token, *token ? "\n" : "", signed_headers);
    if (!canonical_request)
        return false;
    uint8_t digest[DIGEST_SIZE];
    crypto_hash_sha256(digest, (const uint8_t *)canonical_request, strlen(canonical_request));
    free(canonical_request);

    char *key = format_string("AWS4%s", get_json_string(secret, SECRET_KEY)),
         *string_to_sign = format_string(ALGORITHM "\n%s\n%s/%s/s3/aws4_request\n%s", timestamp,
                                         date, region, format_digest(digest).string);
    const char *const messages[] = {date, region, "s3", "aws4_request", string_to_sign};
    bool is_signed =
        key && string_to_sign && append_header(headers, "Host: %.*s", (int)(path - host), host) &&
        append_header(headers, "x-amz-content-sha256: " PAYLOAD) &&
        append_header(headers, "x-amz-date: %s", timestamp) &&
        (!session->payer || append_header(headers, "x-amz-request-payer: requester")) &&
        (!*token || append_header(headers, "x-amz-security-token: %s", token)) &&
        append_header(headers,
                      "Authorization: " ALGORITHM
                      " Credential=%s/%s/%s/s3/aws4_request, SignedHeaders=%s, Signature=%s",
                      get_json_string(secret, KEY_ID), date, region, signed_headers,
                      chain_hmacs(key, messages, HR_COUNT(messages)).string);
    free(key);
    free(string_to_sign);
    return is_signed;
}
