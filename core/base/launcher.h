/* This process's position in a distributed job, from the environment variables of its launcher:
 * torchrun (and those that imitate it), Open MPI, srun or Lightning. */
#pragma once

#include <stdint.h>

constexpr int64_t UNKNOWN_RANK = -1;
constexpr int64_t MAX_WORLD_SIZE = 1 << 24;

typedef struct process_group {
    int64_t rank;       /* or UNKNOWN_RANK */
    int64_t world_size; /* 0: there is no group */
} process_group;

/* Returns `framework_group` if it exists, else the launcher's group, else rank 0 of 1. */
process_group launcher_get_group(process_group framework_group);

typedef struct cpu_share {
    int64_t cpu_count;        /* that this rank may keep busy, ignoring cgroup quotas */
    int64_t local_rank_count; /* on this machine, including this rank */
} cpu_share;

/* Divides the CPUs that the job may use on this machine among its local ranks. */
cpu_share launcher_get_cpu_share(process_group framework_group);
