"""One timed run of headrace or of a peer."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("HEADRACE_BUILD", BENCH.parent / "build"))

# The peers allocate large arrays for each sample. By default glibc maps and unmaps each of them,
# which costs tf.data up to a third of its rate in page faults.
PEER_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_TOP_PAD_": "64000000",
}

Run = dict[str, Any]  # samples_per_s, peak_rss_mb, and whatever else the runner knows


class RunError(Exception):
    pass


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_headrace(*arguments: object, **environment: object) -> Run:
    """The result of a command, with the lifetime of its process as `wall_seconds`."""
    command = [str(word) for word in (BUILD / "cli/headrace", *arguments, "--json")]
    env = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    start = time.perf_counter()
    process = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    wall_seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise RunError(process.stderr.strip() or f"exit status {process.returncode}")
    return {**json.loads(process.stdout), "wall_seconds": wall_seconds, "stderr": process.stderr}


def time_command_line(
    config: Path, seconds: float, *arguments: object, **environment: object
) -> Run:
    run = run_headrace("bench", config, "--seconds", seconds, *arguments, **environment)
    return {**run, "samples_per_s": run["samples"] / run["wall_seconds"]}


def hold_loader(config: Path, cache: Path) -> subprocess.Popen[bytes]:
    """Returns a process whose loader has read one epoch. It ends when its input is closed."""
    process = subprocess.Popen(
        [sys.executable, BENCH / "hold_loader.py", config],
        env={**os.environ, "PYTHONPATH": str(BUILD / "python"), "HEADRACE_CACHE": str(cache)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert process.stdout
    if not process.stdout.readline():
        raise RunError("the first epoch failed")
    return process


class Server:
    """A measure.py process that starts at the first request, and sleeps between runs."""

    def __init__(self, module: str, python: str = sys.executable) -> None:
        self.command = [python, str(BENCH / "measure.py"), module]
        self.tuning = PEER_ALLOCATOR if module.startswith("peer_") else {}
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process: subprocess.Popen[str] | None = None

    def request_run(self, **request: Any) -> Run:
        if not self.process:
            self.process = subprocess.Popen(
                self.command,
                env={**os.environ, **self.tuning, "PYTHONPATH": str(BUILD / "python")},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                text=True,
            )
        assert self.process.stdin and self.process.stdout
        response: Run = {}
        if self.process.poll() is None:
            print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
            for line in self.process.stdout:
                response |= json.loads(line)
                if "exit_code" in response:
                    break
        if "samples_per_s" not in response:
            self.log.seek(0)
            last_log_line = self.log.read().strip().rpartition("\n")[2]
            raise RunError(response.get("error", f"the process ended: {last_log_line}"))
        return response
