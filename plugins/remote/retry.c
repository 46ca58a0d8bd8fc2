#include "retry.h"

#include "rate_limit.h"
#include "response.h"
#include "string_util.h"
#include "timing.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

/* For the response classes that are retried only a few times. */
constexpr int MAX_ATTEMPTS = 3;
/* In seconds. */
constexpr double INITIAL_DELAY = 0.02;
constexpr double SUSPECT_DELAY = 0.5;
constexpr double MAX_DELAY = 5;
constexpr double RESOLVE_POLL_DELAY = 0.005;
/* With the default timeout, this outlasts the Hub's rate limit window of five minutes. */
constexpr double RATE_LIMIT_TIMEOUT_FACTOR = 3;

/* A round makes one attempt at each incomplete request that is not deferred. */
typedef struct retry_state {
    storage_session *session;
    hr_errand *call;
    json_t *secret;
    bool is_secret_rejected, was_rate_limited;
    int failed_round_count;
    double first_failure_time;
    double first_deferral_time; /* since the last round that made a request, or 0 */

    /* Of the current round. */
    bool has_fetched_secret, has_failure;
    double min_delay;
    double resume_time; /* the earliest at which a deferred request may start */
} retry_state;

/* A config may name any web server, so only URLs under `endpoint` receive the token. */
static bool may_receive_secret(const storage_session *session, const char *url)
{
    return !session->backend->follows_redirects ||
           (session->endpoint && starts_with(url, session->endpoint) &&
            url[strlen(session->endpoint)] == '/');
}

/* Replaces the request's `url` with its cached redirect target, if there is one. */
static void select_route(storage_session *session, http_request *request)
{
    /* A request that resolves its object goes on doing so after a failure. */
    if (!session->backend->follows_redirects || request->kind != REQUEST_RANGE ||
        request->route == ROUTE_RESOLVE)
        return;
    char *target = nullptr;
    request->route = request->stale_target_count >= MAX_ATTEMPTS
                         ? ROUTE_DIRECT
                         : redirect_cache_select_route(&session->redirects, request->object_url,
                                                       session->backend->default_route, &target);
    if (target) {
        free(request->url);
        request->url = target;
    }
}

/* Postpones `request` until its origin's quota resets, or until its object is resolved. */
static hr_status defer_request(retry_state *state, http_request *request, double reset_time,
                               hr_error *err)
{
    double now = read_clock(CLOCK_MONOTONIC), timeout = state->session->timeout;
    if (state->first_deferral_time == 0)
        state->first_deferral_time = now;
    double deadline = state->first_deferral_time + RATE_LIMIT_TIMEOUT_FACTOR * timeout;
    request_end_attempt(request);
    state->was_rate_limited |= reset_time > now;
    state->resume_time = fmin(state->resume_time, fmax(reset_time, now + RESOLVE_POLL_DELAY));
    if (reset_time > fmax(now, deadline))
        return hr_fail(err, HR_ERR_IO,
                       "%s: the server's rate limit (HTTP 429) resets in %.0f s, which exceeds %g "
                       "times remote_timeout (%g s); raise remote_timeout%s%s",
                       request->name, reset_time - now, RATE_LIMIT_TIMEOUT_FACTOR, timeout,
                       state->secret ? "" : ", or set ",
                       state->secret ? "" : state->session->backend->access_advice);
    if (now > deadline)
        return hr_fail(err, HR_ERR_IO,
                       "%s: cannot resolve its redirect within remote_timeout (%g s)",
                       request->name, timeout);
    return HR_OK;
}

/* Leaves a deferred request with no transfer. */
static hr_status begin_attempt(retry_state *state, http_request *request, hr_error *err)
{
    storage_session *session = state->session;
    HR_NEED(request->url = session->backend->build_url(session, request), err);
    bool sends_secret = may_receive_secret(session, request->url);
    select_route(session, request);
    sends_secret &= may_receive_secret(session, request->url);
    double reset_time = get_rate_limit_reset(session, request->url);
    if (request->route == ROUTE_WAIT || reset_time > read_clock(CLOCK_MONOTONIC))
        return defer_request(state, request, reset_time, err);
    if (sends_secret && !state->has_fetched_secret) {
        HR_PASS(credentials_get_secret(&session->credentials, state->is_secret_rejected,
                                       state->call, &state->secret, err));
        state->has_fetched_secret = true;
        state->is_secret_rejected = false;
    }
    return request_begin_attempt(session, request, sends_secret ? state->secret : nullptr, err);
}

/* Leaves the failure in `err`, whether or not it is retried. */
static hr_status record_failure(retry_state *state, http_request *request, response_class result,
                                const hr_error *cause, hr_error *err)
{
    hr_error_set(err, "%s: %s", request->name, cause->message);
    if (result == RESPONSE_FATAL ||
        (result != RESPONSE_TRANSIENT && ++request->failure_counts[result] >= MAX_ATTEMPTS))
        return HR_ERR_IO;
    save_rate_limit(state->session, request);
    curl_off_t retry_after = 0;
    curl_easy_getinfo(request->transfer.easy, CURLINFO_RETRY_AFTER, &retry_after);
    state->min_delay = fmax(state->min_delay, (double)retry_after);
    if (result == RESPONSE_SUSPECT)
        state->min_delay = fmax(state->min_delay, fmin(SUSPECT_DELAY, state->session->timeout / 8));
    state->is_secret_rejected |= result == RESPONSE_SECRET_EXPIRED;
    state->has_failure = true;
    return HR_OK;
}

/* Returns the URL that the request's redirects led to, or nullptr if allocation fails. libcurl may
 * leave the first URL's password in it, although it did not send that password to another host. */
static char *get_redirect_target(const http_request *request)
{
    const char *url = get_effective_url(request), *authority = strstr(url, "://");
    size_t origin_length = get_origin_length(url);
    const char *userinfo_end = memrchr(url, '@', origin_length);
    bool is_same_origin = origin_length == get_origin_length(request->url) &&
                          strncmp(url, request->url, origin_length) == 0;
    return userinfo_end && !is_same_origin
               ? format_string("%.*s%s", (int)(authority + 3 - url), url, userinfo_end + 1)
               : strdup(url);
}

static void record_success(redirect_cache *redirects, http_request *request)
{
    char *target = nullptr;
    long redirect_count = 0;
    curl_easy_getinfo(request->transfer.easy, CURLINFO_REDIRECT_COUNT, &redirect_count);
    request->is_complete = request->route != ROUTE_RESOLVE;
    if (request->route == ROUTE_RESOLVE) {
        target = get_redirect_target(request);
        redirect_cache_set_target(redirects, request->object_url, target);
        request->route = ROUTE_DIRECT;
    } else if (request->route == ROUTE_CACHED) {
        redirects->has_reused_target = true;
    } else if (request->stale_target_count >= MAX_ATTEMPTS) {
        redirect_cache_bypass(redirects, request->object_url);
    } else if (redirect_count > 0 && request->kind != REQUEST_PAGE) {
        target = get_redirect_target(request);
        redirect_cache_add_target(redirects, request->object_url, target);
    }
    free(target);
}

/* Servers report an expired signature in many ways, so any permanent failure counts as one. So does
 * a long transient failure, after which the origin may name another host. */
static bool is_target_stale(const retry_state *state, response_class result)
{
    return result != RESPONSE_TRANSIENT ||
           (state->failed_round_count > 0 &&
            read_clock(CLOCK_MONOTONIC) > state->first_failure_time + state->session->timeout / 2);
}

static hr_status finish_attempt(retry_state *state, http_request *request, hr_error *err)
{
    redirect_cache *redirects = &state->session->redirects;
    hr_error cause;
    response_class result = classify_response(state->session, request, &cause);
    if (result == RESPONSE_OK) {
        record_success(redirects, request);
    } else if (request->route == ROUTE_CACHED && is_target_stale(state, result)) {
        redirect_cache_invalidate(redirects, request->object_url, request->url);
        request->stale_target_count++;
    } else {
        HR_PASS(record_failure(state, request, result, &cause, err));
    }
    if (!request->is_complete)
        request_end_attempt(request);
    return HR_OK;
}

static hr_status sleep_until(double end_time, hr_errand *call, hr_error *err)
{
    for (double remaining; (remaining = end_time - read_clock(CLOCK_MONOTONIC)) > 0;) {
        usleep((useconds_t)(fmin(remaining, POLL_INTERVAL_MS * 1e-3) * 1e6));
        if (is_cancelled(call))
            return fail_interrupted(err);
    }
    return HR_OK;
}

/* `err` holds the last failure. */
static hr_status back_off(retry_state *state, hr_error *err)
{
    double now = read_clock(CLOCK_MONOTONIC), timeout = state->session->timeout,
           delay = fmin(MAX_DELAY, ldexp(INITIAL_DELAY, HR_MIN(state->failed_round_count, 16)));
    /* Jitter keeps the ranks from retrying together. */
    delay *= 0.5 + (double)arc4random_uniform(1000) * 1e-3;
    if (state->failed_round_count++ == 0)
        state->first_failure_time = now;
    double deadline = state->first_failure_time +
                      timeout * (state->was_rate_limited ? RATE_LIMIT_TIMEOUT_FACTOR : 1);
    if (now < deadline)
        return sleep_until(fmin(now + fmax(delay, state->min_delay), deadline), state->call, err);
    hr_error_append(err, " (%d attempts in remote_timeout, %g s)", state->failed_round_count,
                    timeout);
    return HR_ERR_IO;
}

static hr_status run_round(retry_state *state, http_request *requests, size_t request_count,
                           hr_error *err)
{
    http_transfer *transfers = nullptr, **tail = &transfers;
    state->has_fetched_secret = state->has_failure = false;
    state->min_delay = 0;
    state->resume_time = INFINITY;
    for (http_request *request = requests; request < requests + request_count; request++) {
        if (request->is_complete)
            continue;
        HR_PASS(begin_attempt(state, request, err));
        if (request->transfer.easy) {
            *tail = &request->transfer;
            tail = &request->transfer.next;
        }
    }
    if (!transfers)
        return sleep_until(state->resume_time, state->call, err);
    HR_PASS(session_run_transfers(state->session, transfers, state->call, err));
    state->first_deferral_time = 0;
    for (http_request *request = requests; request < requests + request_count; request++)
        if (!request->is_complete && request->transfer.easy)
            HR_PASS(finish_attempt(state, request, err));
    return state->has_failure ? back_off(state, err) : HR_OK;
}

hr_status execute_requests(http_request *requests, size_t request_count, hr_errand *call,
                           hr_error *err)
{
    retry_state state = {call->session, call};
    hr_status status = HR_OK;
    for (size_t i = 0; i < request_count; i++)
        while (status == HR_OK && !requests[i].is_complete)
            status = run_round(&state, requests + i, request_count - i, err);
    for (size_t i = 0; i < request_count; i++)
        if (requests[i].route == ROUTE_RESOLVE)
            redirect_cache_set_target(&state.session->redirects, requests[i].object_url, nullptr);
    json_decref(state.secret);
    return status;
}
