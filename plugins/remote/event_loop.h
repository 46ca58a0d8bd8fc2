/* A thread that runs libcurl transfers on a shared pool of connections. */
#pragma once

#include <headrace/storage.h>

#include <curl/curl.h>

typedef struct event_loop event_loop;

typedef struct http_transfer {
    CURL *easy;
    CURLcode result;
    struct http_transfer *next; /* in the caller's list */

    /* Private to the event loop. */
    struct transfer_group *group;
    enum : uint8_t { TRANSFER_QUEUED, TRANSFER_RUNNING, TRANSFER_FINISHED } state;
} http_transfer;

/* The caller closes `*out`, also after a failure. An idle loop closes its connections. */
[[nodiscard]] hr_status event_loop_open(int64_t max_connections, event_loop **out, hr_error *err);
void event_loop_close(event_loop *loop);

/* [any thread] Runs the list `transfers`, and waits until each has its `result`. */
[[nodiscard]] hr_status event_loop_run(event_loop *loop, http_transfer *transfers, hr_errand *call,
                                       hr_error *err);
