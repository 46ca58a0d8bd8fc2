#include "base/launcher.h"

#include <headrace/error.h>

#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm numbers its interactive, batch and extern steps from here. */
constexpr int64_t FIRST_SPECIAL_SLURM_STEP = 0xfffffff0;

static const char *get_string_variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* Returns -1 unless the variable holds a non-negative integer. */
static int64_t get_integer_variable(const char *name)
{
    const char *value = get_string_variable(name);
    char *end;
    int64_t number = strtoll(value, &end, 10);
    return end == value || *end || number < 0 ? -1 : number;
}

/* ---- Slurm ---- */

/* Whether the standard input of this process's Slurm task is known not to be a terminal. */
static bool is_slurm_task_detached(void)
{
    char path[64], target[64] = "";
    snprintf(path, sizeof path, "/proc/%" PRId64 "/fd/0", get_integer_variable("SLURM_TASK_PID"));
    return readlink(path, target, sizeof target - 1) > 0 && !strstr(target, "/dev/pts/");
}

/* Returns 1 outside a step: a batch script has SLURM_NTASKS too, but is one process. So is the
 * shell of `srun --pty`. A step that is started from that shell inherits SLURM_PTY_PORT, but its
 * tasks have no terminal. */
static int64_t get_slurm_task_count(void)
{
    bool is_interactive = get_integer_variable("SLURM_STEP_ID") >= FIRST_SPECIAL_SLURM_STEP ||
                          (getenv("SLURM_PTY_PORT") && get_integer_variable("SLURM_PROCID") == 0 &&
                           !is_slurm_task_detached());
    return is_interactive ? 1 : HR_MAX(1, get_integer_variable("SLURM_STEP_NUM_TASKS"));
}

/* SLURM_STEP_TASKS_PER_NODE is run-length encoded: "4(x2),3" means 4, 4 and 3. */
static int64_t get_slurm_local_task_count(void)
{
    int64_t node_index = HR_MAX(0, get_integer_variable("SLURM_NODEID"));
    for (const char *entry = get_string_variable("SLURM_STEP_TASKS_PER_NODE");; entry++) {
        char *end;
        int64_t task_count = strtoll(entry, &end, 10);
        node_index -= strncmp(end, "(x", 2) == 0 ? HR_MAX(1, strtoll(end + 2, nullptr, 10)) : 1;
        entry = strchr(end, ',');
        if (node_index < 0 || !entry)
            return HR_MAX(1, task_count);
    }
}

/* ---- Rank and world size ---- */

static process_group make_group(int64_t rank, int64_t world_size)
{
    if (world_size < 1 || world_size > MAX_WORLD_SIZE)
        return (process_group){UNKNOWN_RANK, 1};
    return (process_group){world_size == 1     ? 0
                           : rank < world_size ? rank
                                               : UNKNOWN_RANK,
                           world_size};
}

process_group launcher_get_group(process_group framework_group)
{
    if (framework_group.world_size > 0)
        return framework_group;
    /* Innermost launcher first: srun may start mpirun or torchrun. */
    bool has_world_size = *get_string_variable("WORLD_SIZE");
    if (has_world_size && *get_string_variable("RANK"))
        return make_group(get_integer_variable("RANK"), get_integer_variable("WORLD_SIZE"));
    int64_t world_size = get_integer_variable("OMPI_COMM_WORLD_SIZE");
    if (world_size > 1)
        return make_group(get_integer_variable("OMPI_COMM_WORLD_RANK"), world_size);
    world_size = get_slurm_task_count();
    if (world_size > 1)
        return make_group(get_integer_variable("SLURM_PROCID"), world_size);
    /* Lightning's launcher gives no node count, so only node 0 knows its ranks. */
    if (has_world_size && *get_string_variable("LOCAL_RANK"))
        return make_group(get_integer_variable("NODE_RANK") > 0
                              ? UNKNOWN_RANK
                              : get_integer_variable("LOCAL_RANK"),
                          get_integer_variable("WORLD_SIZE"));
    return (process_group){0, 1};
}

/* ---- CPUs ---- */

/* Process 0 is the calling thread. */
static int64_t count_allowed_cpus(pid_t process)
{
    cpu_set_t set;
    return sched_getaffinity(process, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
}

/* Finds the entry of /proc/PROCESS/FILE that starts with `prefix`, and returns the integer that
 * follows the prefix, or -1. */
static int64_t read_process_integer(pid_t process, const char *file_name, const char *prefix,
                                    char delimiter)
{
    char path[64], *entry = nullptr;
    size_t capacity = 0;
    int64_t value = -1;
    snprintf(path, sizeof path, "/proc/%d/%s", process, file_name);
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    while (value < 0 && getdelim(&entry, &capacity, delimiter, file) > 0)
        if (strncmp(entry, prefix, strlen(prefix)) == 0)
            value = strtoll(entry + strlen(prefix), nullptr, 10);
    free(entry);
    fclose(file);
    return value;
}

/* A launcher may bind each rank to a subset of its own CPUs, so those are what the ranks share. It
 * is the nearest ancestor that was not started with the variable in `prefix`. */
static cpu_share divide_launcher_cpus(int64_t local_rank_count, const char *prefix)
{
    pid_t ancestor = getppid();
    while (ancestor > 1 && read_process_integer(ancestor, "environ", prefix, '\0') >= 0)
        ancestor = (pid_t)HR_MAX(0, read_process_integer(ancestor, "status", "PPid:", '\n'));
    int64_t allowed = count_allowed_cpus(0), total = count_allowed_cpus(ancestor);
    return (cpu_share){HR_MIN(allowed, HR_MAX(allowed, total) / local_rank_count),
                       local_rank_count};
}

static cpu_share divide_slurm_cpus(void)
{
    int64_t task_count = get_slurm_local_task_count(), allowed = count_allowed_cpus(0);
    int64_t requested = get_integer_variable("SLURM_CPUS_PER_TASK");
    const char *binding = get_string_variable("SLURM_CPU_BIND_TYPE");
    if (!*binding || strcmp(binding, "none") == 0)
        return (cpu_share){allowed / task_count, task_count};
    /* Tasks that are bound to sockets share their masks. */
    int64_t on_node = get_integer_variable("SLURM_CPUS_ON_NODE");
    int64_t limit = HR_MAX(requested, on_node / task_count);
    return (cpu_share){limit > 0 ? HR_MIN(allowed, limit) : allowed, task_count};
}

/* For Lightning's launcher and torch.multiprocessing, which neither bind nor count local ranks. */
static int64_t estimate_local_rank_count(process_group group)
{
    const char *master = get_string_variable("MASTER_ADDR");
    if (strncmp(master, "127.", 4) == 0 || strcmp(master, "localhost") == 0)
        return group.world_size;
    int64_t local_rank = get_integer_variable("LOCAL_RANK");
    if (local_rank < 0)
        return 1;
    int64_t node_rank = get_integer_variable("NODE_RANK");
    if (node_rank > 0 && group.rank > local_rank)
        return HR_MAX(1, (group.rank - local_rank) / node_rank);
    glob_t gpus = {};
    glob("/dev/nvidia[0-9]*", GLOB_NOSORT, nullptr, &gpus);
    int64_t gpu_count = (int64_t)gpus.gl_pathc;
    globfree(&gpus);
    return gpu_count > 0 ? HR_MIN(gpu_count, group.world_size) : group.world_size;
}

cpu_share launcher_get_cpu_share(process_group framework_group)
{
    int64_t rank_count = get_integer_variable("LOCAL_WORLD_SIZE");
    if (rank_count > 0)
        return divide_launcher_cpus(rank_count, "LOCAL_WORLD_SIZE=");
    rank_count = get_integer_variable("OMPI_COMM_WORLD_LOCAL_SIZE");
    if (rank_count > 0)
        return divide_launcher_cpus(rank_count, "OMPI_COMM_WORLD_LOCAL_SIZE=");
    if (get_slurm_task_count() > 1)
        return divide_slurm_cpus();
    rank_count = estimate_local_rank_count(launcher_get_group(framework_group));
    return (cpu_share){count_allowed_cpus(0) / rank_count, rank_count};
}
