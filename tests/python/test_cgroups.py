"""The default thread count under CPU quotas, with a simulated cgroup tree and 64 CPUs."""

import subprocess

import pytest

SHIM = r"""
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

FILE *fopen(const char *path, const char *mode)
{
    char redirected[4096];
    if (strstr(path, "/sys/fs/cgroup") == path || strcmp(path, "/proc/self/cgroup") == 0) {
        snprintf(redirected, sizeof redirected, "%s%s", getenv("SIMULATED_ROOT"), path);
        path = redirected;
    }
    return ((typeof(fopen) *)dlsym(RTLD_NEXT, "fopen"))(path, mode);
}

[[gnu::alias("fopen")]] FILE *fopen64(const char *path, const char *mode);

int sched_getaffinity(pid_t process, size_t size, cpu_set_t *set)
{
    const char *bound_count = process == 0 ? getenv("BOUND_CPU_COUNT") : nullptr;
    memset(set, 0, size);
    memset(set, 0xff, (bound_count ? atoi(bound_count) : 64) / 8);
    return 0;
}
"""

VERSION_1 = {
    "proc/self/cgroup": "3:cpuset:/other\n2:cpu,cpuacct:/job/step\n",
    "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us": "100000\n",
    "sys/fs/cgroup/cpu/other/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "1200000\n",
    "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/job/step/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu/job/step/cpu.cfs_period_us": "100000\n",
}
VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/cpu.max": "2000000 100000\n",
    "sys/fs/cgroup/job/cpu.max": "550000 100000\n",
    "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
}


@pytest.fixture(scope="module")
def shim_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("shim") / "shim.so"
    command = ["cc", "-std=gnu23", "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=SHIM, text=True, check=True)
    return path


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        (VERSION_1, {}, 12),
        (VERSION_2, {}, 6),
        (VERSION_1, {"LOCAL_WORLD_SIZE": "4"}, 3),
        ({}, {"LOCAL_WORLD_SIZE": "4"}, 16),
        ({}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "BOUND_CPU_COUNT": "8"}, 8),
        ({}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "BOUND_CPU_COUNT": "32"}, 16),
    ],
)
def test_default_thread_count(
    run_script, shim_path, tmp_path, monkeypatch, files, variables, expected
):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    for name, value in (variables | {"LD_PRELOAD": shim_path, "SIMULATED_ROOT": tmp_path}).items():
        monkeypatch.setenv(name, str(value))
    assert int(run_script("print(headrace.Loader(numbers).describe()['threads'])")) == expected
