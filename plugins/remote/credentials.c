#include "credentials.h"

#include "string_util.h"
#include "timing.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr size_t MAX_OUTPUT_SIZE = 32 << 10;
/* In seconds. A token with no expiry may come from its tool's cache, with only minutes left. */
constexpr double RENEWAL_MARGIN = 300;
constexpr double DEFAULT_RENEWAL_INTERVAL = 120;
constexpr double FAILURE_RETRY_DELAY = 10;

/* ---- Running the command ---- */

/* The command inherits stderr, since its errors tell the user how to log in. */
static bool spawn_shell(char *command, int output, pid_t *child)
{
    posix_spawn_file_actions_t file_actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&file_actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK); /* blocks no signal */
    char *arguments[] = {"sh", "-c", command, nullptr};
    bool started =
        posix_spawn_file_actions_adddup2(&file_actions, output, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_addopen(&file_actions, 0, "/dev/null", O_RDONLY, 0) == 0 &&
        posix_spawn(child, "/bin/sh", &file_actions, &attributes, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&file_actions);
    posix_spawnattr_destroy(&attributes);
    return started;
}

/* Reads until the command exits, and not until EOF: a daemon that it starts may keep the pipe open.
 */
static hr_status read_command_output(const credential_cache *cache, pid_t child, int pipe_fd,
                                     hr_errand *call, char *output, int *wait_status, hr_error *err)
{
    double deadline = read_clock(CLOCK_MONOTONIC) + cache->timeout;
    struct pollfd pipe = {pipe_fd, POLLIN};
    size_t size = 0;
    for (bool has_exited = false;;) {
        has_exited = has_exited || waitpid(child, wait_status, WNOHANG) != 0;
        if (poll(&pipe, 1, has_exited ? 0 : pipe.fd < 0 ? 1 : POLL_INTERVAL_MS) > 0) {
            ssize_t read_size = read(pipe_fd, output + size, MAX_OUTPUT_SIZE - size);
            size += (size_t)HR_MAX(read_size, 0);
            pipe.fd = read_size > 0 ? pipe_fd : -1;
        } else if (has_exited) {
            output[size] = 0;
            return HR_OK;
        }
        bool cancelled = is_cancelled(call);
        if (has_exited ||
            (!cancelled && size < MAX_OUTPUT_SIZE && read_clock(CLOCK_MONOTONIC) < deadline))
            continue;
        kill(child, SIGKILL);
        waitpid(child, wait_status, 0);
        return cancelled ? fail_interrupted(err)
                         : hr_fail(err, HR_ERR_IO, "%s",
                                   size < MAX_OUTPUT_SIZE ? "did not exit within remote_timeout"
                                                          : "printed too much output for a token");
    }
}

static hr_status run_command(const credential_cache *cache, hr_errand *call, char *output,
                             hr_error *err)
{
    int pipe_fds[2], wait_status = 0;
    pid_t child;
    if (pipe2(pipe_fds, O_CLOEXEC) != 0)
        return hr_fail(err, HR_ERR_IO, "cannot start: no descriptors are left");
    bool started = spawn_shell(cache->command, pipe_fds[1], &child);
    close(pipe_fds[1]);
    hr_status status =
        started ? read_command_output(cache, child, pipe_fds[0], call, output, &wait_status, err)
                : hr_fail(err, HR_ERR_IO, "cannot start");
    close(pipe_fds[0]);
    if (status != HR_OK || wait_status == 0)
        return status;
    return hr_fail(err, HR_ERR_IO, "failed with status %d",
                   WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status));
}

/* ---- Parsing its output ---- */

static bool is_printable_token(const char *string)
{
    const char *end = string;
    while (end && *end > ' ' && *end < 0x7f)
        end++;
    return end != string && !*end;
}

bool is_valid_secret(const json_t *secret, bool uses_aws_keys)
{
    if (!uses_aws_keys)
        return is_printable_token(get_json_string(secret, BEARER_TOKEN));
    const char *token = get_json_string(secret, SESSION_TOKEN);
    return is_printable_token(get_json_string(secret, KEY_ID)) &&
           is_printable_token(get_json_string(secret, SECRET_KEY)) &&
           (!token || !*token || is_printable_token(token));
}

json_t *parse_secret(const char *output)
{
    output += strspn(output, " \t\r\n");
    if (*output == '{')
        return json_loads(output, 0, nullptr);
    size_t length = strlen(output);
    while (length > 0 && strchr(" \t\r\n", output[length - 1]))
        length--;
    return json_pack("{ss%}", BEARER_TOKEN, output, length);
}

/* Returns seconds from `now`, or infinity if `secret` has no expiry. */
static double get_secret_lifetime(const json_t *secret, double now)
{
    const json_t *seconds = json_object_get(secret, "expires_in");
    const char *date = get_json_string(secret, "Expiration");
    struct tm time = {0};
    const char *rest = date ? strptime(date, "%Y-%m-%dT%H:%M:%S", &time) : nullptr;
    if (!rest)
        return json_is_number(seconds) ? json_number_value(seconds) : INFINITY;
    strptime(rest + strspn(rest, ".0123456789"), "%z", &time);
    long utc_offset = time.tm_gmtoff;
    return (double)(timegm(&time) - utc_offset) - now;
}

static hr_status fetch_secret(const credential_cache *cache, hr_errand *call, json_t **secret,
                              hr_error *err)
{
    char output[MAX_OUTPUT_SIZE + 1];
    HR_PASS(run_command(cache, call, output, err));
    *secret = parse_secret(output);
    if (is_valid_secret(*secret, cache->uses_aws_keys))
        return HR_OK;
    json_decref(*secret);
    return hr_fail(err, HR_ERR_IO, "must print %s",
                   cache->uses_aws_keys ? "JSON with " KEY_ID " and " SECRET_KEY
                                        : "one token, or JSON with " BEARER_TOKEN);
}

/* ---- Caching the secret ---- */

/* Requires the lock. Releases it while the command runs, so that others can use the old secret. */
static hr_status renew_secret(credential_cache *cache, hr_errand *call, hr_error *err)
{
    if (read_clock(CLOCK_REALTIME) < cache->failure_time + FAILURE_RETRY_DELAY) {
        *err = cache->failure;
        return HR_ERR_IO;
    }
    json_t *new_secret;
    cache->is_renewing = true;
    pthread_mutex_unlock(&cache->lock);
    hr_status status = fetch_secret(cache, call, &new_secret, err);
    double now = read_clock(CLOCK_REALTIME);
    pthread_mutex_lock(&cache->lock);
    cache->is_renewing = false;
    pthread_cond_broadcast(&cache->renewed);
    if (status == HR_ERR_IO && now < cache->expiry_time) {
        cache->renewal_time = HR_MIN(now + FAILURE_RETRY_DELAY, cache->expiry_time);
        return HR_OK;
    }
    if (status == HR_ERR_IO) {
        hr_error_prefix(err, "the command in %s", cache->command_variable);
        cache->failure_time = now;
        cache->failure = *err;
    }
    HR_PASS(status);
    double lifetime = HR_MAX(get_secret_lifetime(new_secret, now), 1); /* our clock may be ahead */
    json_decref(cache->secret);
    cache->secret = new_secret;
    cache->expiry_time = now + lifetime;
    cache->renewal_time = now + (isinf(lifetime) ? DEFAULT_RENEWAL_INTERVAL
                                                 : HR_MAX(lifetime - RENEWAL_MARGIN, lifetime / 2));
    return HR_OK;
}

hr_status credentials_get_secret(credential_cache *cache, bool is_rejected, hr_errand *call,
                                 json_t **secret, hr_error *err)
{
    hr_status status = HR_OK;
    pthread_mutex_lock(&cache->lock);
    if (is_rejected && (*secret == cache->secret || json_equal(*secret, cache->secret)))
        cache->renewal_time = cache->expiry_time = 0;
    while (status == HR_OK && cache->is_renewing &&
           read_clock(CLOCK_REALTIME) >= cache->expiry_time)
        status = wait_unless_cancelled(&cache->renewed, &cache->lock, call) ? HR_OK
                                                                            : fail_interrupted(err);
    if (status == HR_OK && cache->command && !cache->is_renewing &&
        read_clock(CLOCK_REALTIME) >= cache->renewal_time)
        status = renew_secret(cache, call, err);
    json_decref(*secret);
    *secret = json_deep_copy(cache->secret);
    if (cache->secret && !*secret)
        status = hr_fail(err, HR_ERR_MEMORY, "out of memory");
    pthread_mutex_unlock(&cache->lock);
    return status;
}
