#include "event_loop.h"

#include "timing.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* With this many transfers running, the loop sleeps between polls. It then handles several complete
 * responses per wakeup, and preempts the workers far less often. Read-ahead hides the latency. */
constexpr int64_t BUSY_TRANSFER_COUNT = 32;
constexpr useconds_t BUSY_POLL_DELAY_US = 2000;
constexpr int IDLE_TIMEOUT_MS = 5000;

/* The transfers that one caller waits for. */
typedef struct transfer_group {
    http_transfer *transfers, *next_queued;
    size_t unfinished_count;
    bool is_cancelled;
    pthread_cond_t finished;
    struct transfer_group *next;
} transfer_group;

struct event_loop {
    pthread_mutex_t lock;   /* guards `groups` and `is_closing` */
    transfer_group *groups; /* oldest first */
    bool is_closing;

    int64_t max_connections;
    int epoll_fd, wakeup_fd; /* `wakeup_fd` is an eventfd that `epoll_fd` watches */
    pthread_t thread;
    bool has_thread;

    /* Private to the loop's thread. */
    CURLM *multi;
    int64_t running_count;
    double timer_deadline; /* when libcurl's timer expires, or 0 */
};

/* ---- libcurl's callbacks ---- */

static int watch_socket(CURL *easy, curl_socket_t socket, int interest, void *context,
                        void *socket_data)
{
    event_loop *loop = context;
    struct epoll_event event = {(interest & CURL_POLL_IN ? EPOLLIN : 0) |
                                    (interest & CURL_POLL_OUT ? EPOLLOUT : 0),
                                {.fd = socket}};
    int operation = interest == CURL_POLL_REMOVE ? EPOLL_CTL_DEL
                    : socket_data                ? EPOLL_CTL_MOD
                                                 : EPOLL_CTL_ADD;
    if (operation == EPOLL_CTL_ADD)
        curl_multi_assign(loop->multi, socket, loop);
    epoll_ctl(loop->epoll_fd, operation, socket,
              &event); /* a failure shows as a stall, and is retried */
    return 0;
}

static int set_timer(CURLM *multi, long timeout_ms, void *context)
{
    ((event_loop *)context)->timer_deadline =
        timeout_ms < 0 ? 0 : read_clock(CLOCK_MONOTONIC) + (double)timeout_ms * 1e-3;
    return 0;
}

static CURLM *get_multi_handle(event_loop *loop)
{
    if (!loop->multi && (loop->multi = curl_multi_init())) {
        curl_multi_setopt(loop->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
        curl_multi_setopt(loop->multi, CURLMOPT_SOCKETDATA, loop);
        curl_multi_setopt(loop->multi, CURLMOPT_TIMERFUNCTION, set_timer);
        curl_multi_setopt(loop->multi, CURLMOPT_TIMERDATA, loop);
        curl_multi_setopt(loop->multi, CURLMOPT_MAXCONNECTS, (long)loop->max_connections);
        curl_multi_setopt(loop->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)loop->max_connections);
    }
    return loop->multi;
}

/* ---- Starting and finishing transfers, with the lock held ---- */

static void finish_transfer(event_loop *loop, http_transfer *transfer, CURLcode result)
{
    if (transfer->state == TRANSFER_RUNNING) {
        curl_multi_remove_handle(loop->multi, transfer->easy);
        loop->running_count--;
    }
    transfer->state = TRANSFER_FINISHED;
    transfer->result = result;
    if (--transfer->group->unfinished_count == 0)
        pthread_cond_signal(&transfer->group->finished);
}

static void start_transfer(event_loop *loop, http_transfer *transfer)
{
    curl_easy_setopt(transfer->easy, CURLOPT_PRIVATE, transfer);
    if (get_multi_handle(loop) && curl_multi_add_handle(loop->multi, transfer->easy) == CURLM_OK) {
        transfer->state = TRANSFER_RUNNING;
        loop->running_count++;
    } else {
        finish_transfer(loop, transfer, CURLE_OUT_OF_MEMORY);
    }
}

static void update_transfers(event_loop *loop)
{
    int queued_count;
    for (CURLMsg *message;
         loop->multi && (message = curl_multi_info_read(loop->multi, &queued_count));) {
        char *private_data;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private_data);
        finish_transfer(loop, (http_transfer *)private_data, message->data.result);
    }
    for (transfer_group *group = loop->groups; group; group = group->next)
        for (http_transfer *transfer = group->is_cancelled ? group->transfers : nullptr; transfer;
             transfer = transfer->next)
            if (transfer->state != TRANSFER_FINISHED)
                finish_transfer(loop, transfer, CURLE_ABORTED_BY_CALLBACK);
    for (transfer_group *group = loop->groups; group; group = group->next)
        for (; !group->is_cancelled && group->next_queued &&
               loop->running_count < loop->max_connections;
             group->next_queued = group->next_queued->next)
            start_transfer(loop, group->next_queued);
}

/* ---- The thread ---- */

/* Handles ready sockets and an expired timer. Returns whether there was any event. */
static bool process_events(event_loop *loop, int timeout_ms)
{
    struct epoll_event ready[64];
    int count = epoll_wait(loop->epoll_fd, ready, HR_COUNT(ready), timeout_ms), handle_count;
    for (int i = 0; i < count; i++) {
        uint32_t mask = ready[i].events;
        if (ready[i].data.fd == loop->wakeup_fd)
            eventfd_read(loop->wakeup_fd, &(eventfd_t){0});
        else
            curl_multi_socket_action(loop->multi, ready[i].data.fd,
                                     (mask & ~(uint32_t)EPOLLOUT ? CURL_CSELECT_IN : 0) |
                                         (mask & EPOLLOUT ? CURL_CSELECT_OUT : 0),
                                     &handle_count);
    }
    if (loop->timer_deadline > 0 && read_clock(CLOCK_MONOTONIC) >= loop->timer_deadline) {
        loop->timer_deadline = 0;
        curl_multi_socket_action(loop->multi, CURL_SOCKET_TIMEOUT, 0, &handle_count);
        return true;
    }
    return count > 0;
}

static void close_connections(event_loop *loop)
{
    curl_multi_cleanup(loop->multi);
    loop->multi = nullptr;
    loop->timer_deadline = 0;
}

static void run_iteration(event_loop *loop)
{
    if (process_events(loop, 0))
        return;
    if (loop->running_count >= BUSY_TRANSFER_COUNT) {
        usleep(BUSY_POLL_DELAY_US);
    } else if (loop->running_count > 0) {
        double remaining =
            loop->timer_deadline > 0 ? loop->timer_deadline - read_clock(CLOCK_MONOTONIC) : 1;
        process_events(loop, (int)(HR_MAX(remaining, 0) * 1000) + 1);
    } else if (!process_events(loop, IDLE_TIMEOUT_MS)) {
        close_connections(loop);
    }
}

static void *run_loop(void *context)
{
    event_loop *loop = context;
    pthread_mutex_lock(&loop->lock);
    while (!loop->is_closing) {
        update_transfers(loop);
        pthread_mutex_unlock(&loop->lock);
        run_iteration(loop);
        pthread_mutex_lock(&loop->lock);
    }
    pthread_mutex_unlock(&loop->lock);
    close_connections(loop);
    return nullptr;
}

/* ---- Calling threads ---- */

static void init_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

hr_status event_loop_open(int64_t max_connections, event_loop **out, hr_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_libcurl);
    event_loop *loop = *out = malloc(sizeof *loop);
    HR_NEED(loop, err);
    *loop = (event_loop){PTHREAD_MUTEX_INITIALIZER, .max_connections = max_connections,
                         .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                         .wakeup_fd = eventfd(0, EFD_CLOEXEC)};
    struct epoll_event wakeup_event = {EPOLLIN, {.fd = loop->wakeup_fd}};
    if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->wakeup_fd, &wakeup_event) != 0)
        return hr_fail(err, HR_ERR_MEMORY, "no descriptors are left for network requests");

    sigset_t all_signals, previous_mask; /* signals are for the application's threads */
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    loop->has_thread = pthread_create(&loop->thread, nullptr, run_loop, loop) == 0;
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return loop->has_thread ? HR_OK : hr_fail(err, HR_ERR_MEMORY, "cannot start a thread");
}

void event_loop_close(event_loop *loop)
{
    if (!loop)
        return;
    if (loop->has_thread) {
        pthread_mutex_lock(&loop->lock);
        loop->is_closing = true;
        pthread_mutex_unlock(&loop->lock);
        eventfd_write(loop->wakeup_fd, 1);
        pthread_join(loop->thread, nullptr);
    }
    close(loop->epoll_fd);
    close(loop->wakeup_fd);
    free(loop);
}

static transfer_group **find_group_link(event_loop *loop, const transfer_group *group)
{
    transfer_group **link = &loop->groups;
    while (*link != group)
        link = &(*link)->next;
    return link;
}

hr_status event_loop_run(event_loop *loop, http_transfer *transfers, hr_errand *call, hr_error *err)
{
    transfer_group group = {transfers, transfers, .finished = PTHREAD_COND_INITIALIZER};
    for (http_transfer *transfer = transfers; transfer;
         transfer = transfer->next, group.unfinished_count++) {
        transfer->group = &group;
        transfer->state = TRANSFER_QUEUED;
    }
    pthread_mutex_lock(&loop->lock);
    *find_group_link(loop, nullptr) = &group;
    eventfd_write(loop->wakeup_fd, 1);
    while (group.unfinished_count > 0)
        if (!wait_unless_cancelled(&group.finished, &loop->lock, call)) {
            group.is_cancelled = true;
            eventfd_write(loop->wakeup_fd, 1);
        }
    *find_group_link(loop, &group) = group.next;
    pthread_mutex_unlock(&loop->lock);
    return group.is_cancelled ? fail_interrupted(err) : HR_OK;
}
