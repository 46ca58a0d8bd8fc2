/* Amazon S3, and the stores that implement its API. */
#include "aws_profile.h"
#include "backends.h"
#include "response.h"
#include "s3_listing.h"
#include "sigv4.h"
#include "string_util.h"

#include <stdlib.h>

/* ---- Settings ---- */

/* Environment variables take precedence over `profile`, which may be nullptr. */
static const char *get_setting(const char *variable_value, const json_t *profile, const char *key)
{
    return variable_value ? variable_value : get_json_string(profile, key);
}

static hr_status configure_keys(storage_session *session, const json_t *profile, hr_error *err)
{
    const char *key = GET_ENV("AWS_ACCESS_KEY_ID"), *secret = GET_ENV("AWS_SECRET_ACCESS_KEY"),
               *token = GET_ENV("AWS_SESSION_TOKEN");
    bool is_from_profile = !key && !secret;
    if (is_from_profile) {
        key = get_json_string(profile, "aws_access_key_id");
        secret = get_json_string(profile, "aws_secret_access_key");
        token = get_json_string(profile, "aws_session_token");
    }
    session->credentials.uses_aws_keys = true;
    if (session->credentials.command || (!key && !secret))
        return HR_OK;
    session->credentials.secret =
        json_pack("{ss*,ss*,ss*}", KEY_ID, key, SECRET_KEY, secret, SESSION_TOKEN, token);
    if (is_valid_secret(session->credentials.secret, true))
        return HR_OK;
    return hr_fail(
        err, HR_ERR_CONFIG,
        "%s must both be set, with no space or line break in them or in the session token",
        is_from_profile ? "aws_access_key_id and aws_secret_access_key of AWS_PROFILE"
                        : "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

static bool has_ip_address(const char *endpoint)
{
    const char *host = strstr(endpoint, "://") + 3;
    return *host == '[' || strchr(":/", host[strspn(host, "0123456789.")]);
}

static hr_status configure_addressing(storage_session *session, const json_t *profile,
                                      hr_error *err)
{
    const char *style =
        get_setting(get_json_string(profile, "s3.addressing_style"), profile, "addressing_style");
    if (!style || strcasecmp(style, "auto") == 0)
        session->uses_virtual_hosts = !session->endpoint;
    else if (strcasecmp(style, "virtual") == 0)
        session->uses_virtual_hosts = !session->endpoint || !has_ip_address(session->endpoint);
    else if (strcasecmp(style, "path") != 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "addressing_style in the AWS config file must be auto, virtual or path");
    return HR_OK;
}

static hr_status configure_payer(storage_session *session, hr_error *err)
{
    const char *payer = GET_ENV("AWS_REQUEST_PAYER");
    if (payer && strcasecmp(payer, "requester") != 0)
        return hr_fail(err, HR_ERR_CONFIG, "AWS_REQUEST_PAYER must be \"requester\", or unset");
    if (payer)
        HR_NEED(session->payer = strdup(payer), err);
    return HR_OK;
}

static hr_status configure_session(storage_session *session, hr_error *err)
{
    const char *profile_name = GET_ENV("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
    json_auto_t *profile = nullptr;
    HR_PASS(load_aws_profile(profile_name ? profile_name : "default", profile_name, &profile, err));
    /* Keys, and the endpoint that receives them, come only from a profile that the environment
     * selects. */
    const json_t *selected = profile_name ? profile : nullptr;
    const char *region =
                   get_setting(GET_ENV("AWS_REGION", "AWS_DEFAULT_REGION"), selected, "region"),
               *endpoint = GET_ENV("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    endpoint = get_setting(endpoint, selected, "s3.endpoint_url");
    endpoint = get_setting(endpoint, selected, "endpoint_url");
    HR_NEED(session->default_region = url_encode(region ? region : "us-east-1", ""), err);
    if (endpoint)
        HR_NEED(session->endpoint = normalize_endpoint(endpoint, "https://"), err);
    HR_PASS(configure_keys(session, selected, err));
    if (profile_name && !profile && !session->credentials.secret && !session->credentials.command)
        return hr_fail(err, HR_ERR_CONFIG,
                       "AWS_PROFILE=%s is in neither the AWS config file nor the credentials file",
                       profile_name);
    HR_PASS(configure_addressing(session, profile, err));
    return configure_payer(session, err);
}

/* ---- URLs ---- */

/* A wildcard certificate covers one label, so TLS rules out a name with dots. */
static bool is_valid_subdomain(const char *bucket, bool allow_dots)
{
    return !bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-.")] &&
           (allow_dots || !strchr(bucket, '.'));
}

/* The parameters are in the sorted order that the signature requires. */
static char *build_listing_query(const http_request *request)
{
    char *prefix = url_encode(request->location.key, ""),
         *token = url_encode(request->page_token, ""), *query = nullptr;
    if (prefix && token)
        query = format_string("?%s%s%s%sencoding-type=url&list-type=2&prefix=%s",
                              *token ? "continuation-token=" : "", token, *token ? "&" : "",
                              request->is_recursive ? "" : "delimiter=%2F&", prefix);
    free(prefix);
    free(token);
    return query;
}

static char *build_url(storage_session *session, http_request *request)
{
    const char *bucket = request->location.bucket;
    session_get_bucket_attribute(session, bucket, session->default_region, request->region,
                                 sizeof request->region);
    char regional_endpoint[96];
    snprintf(regional_endpoint, sizeof regional_endpoint, "https://s3.%s.amazonaws.com%s",
             request->region, starts_with(request->region, "cn-") ? ".cn" : "");
    const char *endpoint = session->endpoint ? session->endpoint : regional_endpoint,
               *host = strstr(endpoint, "://") + 3;
    bool is_page = request->kind == REQUEST_PAGE;
    char *suffix = is_page ? build_listing_query(request) : url_encode(request->location.key, "/");
    if (!suffix)
        return nullptr;
    char *url =
        session->uses_virtual_hosts && is_valid_subdomain(bucket, starts_with(endpoint, "http:"))
            ? format_string("%.*s%s.%s/%s", (int)(host - endpoint), endpoint, bucket, host, suffix)
            : format_string("%s/%s%s%s", endpoint, bucket, is_page ? "" : "/", suffix);
    free(suffix);
    return url;
}

/* ---- Responses ---- */

/* Each store that rejects path-style URLs has a different error code for that. */
static bool requires_virtual_host(const char *code)
{
    return strstr(code, "PathStyle") || strstr(code, "VirtualHost") ||
           strcmp(code, "SecondLevelDomainForbidden") == 0;
}

static response_class classify_s3_response(storage_session *session, http_request *request,
                                           hr_error *cause)
{
    long status = get_response_status(request);
    /* S3 may send status 200 before it knows that a request fails. */
    if (status / 100 == 2 && !body_contains(request, "<Error>") &&
        !body_contains(request, "<Error "))
        return RESPONSE_UNCLASSIFIED;
    identifier code = get_element_identifier(request, "<Code>"),
               region = parse_identifier(get_response_header(request, "x-amz-bucket-region"));
    if (!*region.string)
        region = get_element_identifier(request, "<Region>");
    if (status >= 300 && status <= 400 && *region.string &&
        strcmp(region.string, request->region) != 0) {
        session_set_bucket_attribute(session, request->location.bucket, region.string);
        return classify_as(RESPONSE_WRONG_REGION, cause,
                           "the bucket is in region %s, not %s; set AWS_REGION", region.string,
                           request->region);
    }
    if (requires_virtual_host(code.string))
        return classify_as(RESPONSE_FATAL, cause,
                           "HTTP %ld %s: the store requires virtual-hosted URLs; run `aws "
                           "configure set s3.addressing_style virtual`",
                           status, code.string);
    return classify_error_response(session, request, cause);
}

static const char *get_version(const storage_session *, const http_request *request)
{
    return get_response_header(request, "ETag");
}

const storage_backend s3_backend = {
    .command_variable = "HEADRACE_S3_TOKEN_COMMAND",
    .certificates_variable = "AWS_CA_BUNDLE",
    .accept_encoding = "identity",
    .write_method = "PUT",
    .access_advice =
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or HEADRACE_S3_TOKEN_COMMAND",
    .requester_pays_advice = "AWS_REQUEST_PAYER=requester",
    .configure = configure_session,
    .parse_url = parse_bucket_url,
    .build_url = build_url,
    .authorize = sign_s3_request,
    .classify_response = classify_s3_response,
    .get_version = get_version,
    .parse_page = parse_s3_page,
};
