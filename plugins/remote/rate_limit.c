#include "rate_limit.h"

#include "string_util.h"
#include "timing.h"

#include <stdlib.h>

/* Parses `"name";r=REMAINING;t=SECONDS`, or a list of those, from its first exhausted quota on. */
static long parse_reset_seconds(const char *header)
{
    const char *exhausted = strstr(header, "r=0");
    for (const char *at = exhausted ? exhausted : header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " ");
        if (starts_with(at, "t="))
            return strtol(at + 2, nullptr, 10);
    }
    return 0;
}

void save_rate_limit(storage_session *session, const http_request *request)
{
    long seconds = get_response_status(request) == 429
                       ? parse_reset_seconds(get_response_header(request, "RateLimit"))
                       : 0;
    if (seconds <= 0)
        return;
    pthread_mutex_lock(&session->lock);
    json_object_setn_new_nocheck(session->rate_limit_resets, request->url,
                                 get_origin_length(request->url),
                                 json_real(read_clock(CLOCK_MONOTONIC) + (double)seconds));
    pthread_mutex_unlock(&session->lock);
}

double get_rate_limit_reset(storage_session *session, const char *url)
{
    pthread_mutex_lock(&session->lock);
    double reset_time =
        json_real_value(json_object_getn(session->rate_limit_resets, url, get_origin_length(url)));
    pthread_mutex_unlock(&session->lock);
    return reset_time;
}
