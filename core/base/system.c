#include "base/system.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static pid_t process;

static void cache_process_id(void)
{
    process = getpid();
}

__attribute__((constructor)) static void register_fork_handler(void)
{
    cache_process_id();
    pthread_atfork(nullptr, nullptr, cache_process_id);
}

pid_t system_get_pid(void)
{
    return process;
}

/* Returns what follows `prefix` in the first line that starts with it, or "". */
static const char *find_line(const char *path, const char *prefix, char line[PATH_MAX])
{
    FILE *file = fopen(path, "re");
    bool found = false;
    while (file && !found && fgets(line, PATH_MAX, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    if (file)
        fclose(file);
    line[found ? strcspn(line, "\n") : 0] = 0;
    return found ? line + strlen(prefix) : line;
}

/* Returns the quota in CPUs, or 0 if there is none. */
static int64_t divide_quota(int64_t quota, int64_t period)
{
    return quota > 0 && period > 0 ? divide_up(quota, period) : 0;
}

static const char *read_cgroup_file(const char *mount, const char *group, const char *name,
                                    char line[PATH_MAX])
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s%s/%s", mount, group, name);
    return find_line(path, "", line);
}

static int64_t read_cgroup_quota(const char *group, bool is_version_2)
{
    char line[PATH_MAX], *rest;
    if (is_version_2) {
        int64_t quota =
            strtoll(read_cgroup_file("/sys/fs/cgroup", group, "cpu.max", line), &rest, 10);
        return divide_quota(quota, strtoll(rest, nullptr, 10));
    }
    const char *mount = "/sys/fs/cgroup/cpu";
    int64_t quota = strtoll(read_cgroup_file(mount, group, "cpu.cfs_quota_us", line), nullptr, 10);
    return divide_quota(
        quota, strtoll(read_cgroup_file(mount, group, "cpu.cfs_period_us", line), nullptr, 10));
}

/* Returns the smallest CPU quota of the process's cgroups and their ancestors, or INT64_MAX. */
static int64_t get_cgroup_cpu_limit(void)
{
    int64_t limit = INT64_MAX;
    char line[PATH_MAX];
    FILE *file = fopen("/proc/self/cgroup", "re");
    /* A line is ID:CONTROLLERS:PATH, where version 2 lists no controllers. */
    while (file && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        bool is_version_2 = group && !*controllers, has_cpu = is_version_2;
        while (group && controllers)
            has_cpu |= strcmp(strsep(&controllers, ","), "cpu") == 0;
        for (char *end = has_cpu ? strchr(group, 0) : nullptr; end; end = strrchr(group, '/')) {
            *end = 0;
            int64_t quota = read_cgroup_quota(group, is_version_2);
            limit = quota > 0 ? HR_MIN(limit, quota) : limit;
        }
    }
    if (file)
        fclose(file);
    return limit;
}

int64_t system_get_thread_count(process_group framework_group)
{
    cpu_share share = launcher_get_cpu_share(framework_group);
    int64_t quota = get_cgroup_cpu_limit() / share.local_rank_count;
    return HR_MAX(1, HR_MIN(share.cpu_count, quota));
}

bool system_start_thread(pthread_t *id, void *(*run)(void *), void *argument)
{
    /* Synchronous signals and the profiler's must still reach their handlers. */
    static const int unblocked_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    sigset_t blocked, previous_mask;
    sigfillset(&blocked);
    for (size_t i = 0; i < HR_COUNT(unblocked_signals); i++)
        sigdelset(&blocked, unblocked_signals[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous_mask);
    int error_number = pthread_create(id, nullptr, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    errno = error_number;
    return error_number == 0;
}

int64_t system_get_mapping_limit(void)
{
    static _Atomic int64_t limit;
    char line[PATH_MAX];
    if (limit == 0)
        limit =
            HR_MAX(65530, strtoll(find_line("/proc/sys/vm/max_map_count", "", line), nullptr, 10));
    return limit;
}

int64_t system_get_descriptor_limit(void)
{
    struct rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int64_t)HR_MIN(limit.rlim_cur, 1 << 16);
}

void set_errno_message(hr_error *err, const char *what)
{
    char buffer[128];
    hr_error_set(err, "%s: %s", what, strerror_r(errno, buffer, sizeof buffer));
}
