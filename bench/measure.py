"""Times a loader from Python: each input line requests a run, and an output line has its result.

usage: measure.py MODULE      (headrace, headrace.torch, or one of the peer_ modules)

The module is imported once. Each run is a fork, so it starts clean and leaves nothing running.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

WARM_UP_SECONDS = 3


def measure_peer_rate(batches: Iterator[Any], batch_size: int, seconds: float) -> float:
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        next(batches)
        count += 1
    return count * batch_size / (time.perf_counter() - start)


def time_peer(peer: Any, request: dict[str, Any]) -> float:
    """Excludes the peer's start-up: timing starts after it has warmed up and autotuned."""
    batches = peer.create_batch_iterator(
        request["workload"], request["files"], request["batch_size"]
    )
    next(batches)
    measure_peer_rate(batches, request["batch_size"], WARM_UP_SECONDS)
    return measure_peer_rate(batches, request["batch_size"], request["seconds"])


def time_headrace(headrace: Any, request: dict[str, Any]) -> float:
    """Includes the time to open and close the loader."""
    os.environ["HEADRACE_CACHE"] = request["cache"]
    start, samples = time.perf_counter(), 0
    end = start + request["seconds"]
    with headrace.Loader(request["config"]) as loader:
        while samples == 0 or time.perf_counter() < end:
            for batch in loader:
                samples += batch["record"].shape[0]
                if time.perf_counter() >= end:
                    break
            if request.get("one_epoch"):
                break
    return samples / (time.perf_counter() - start)


def get_peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def serve(name: str) -> None:
    responses = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # keeps the libraries' output out of the responses
    module = importlib.import_module(name)
    importlib.import_module("numpy")  # headrace defers this import until a loader opens
    measure = time_peer if name.startswith("peer_") else time_headrace
    for line in sys.stdin:
        if os.fork() == 0:
            try:
                rate = measure(module, json.loads(line))
                response: dict[str, Any] = {
                    "samples_per_s": rate,
                    "peak_rss_mb": get_peak_megabytes(),
                }
            except Exception as error:
                response = {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(response), file=responses)
            os._exit(0)
        _, status = os.wait()
        # This line tells the caller that the run's threads are gone.
        print(json.dumps({"exit_code": os.waitstatus_to_exitcode(status)}), file=responses)


if __name__ == "__main__":
    serve(sys.argv[1])
