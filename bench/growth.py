"""Checks that costs grow no faster than the data, and that input past a limit is rejected quickly.

Ten times the shards and the records may take ten times the start-up, in time and in memory, and no
more work for each sample.
"""

import argparse
import gzip
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from record_store import page_cache
from runners import BENCH, BUILD, get_children_cpu_seconds, run_headrace

sys.path.insert(0, str(BENCH.parent / "scripts"))
import oversized_inputs as oversized
from example_encoding import encode_example, frame_records

NOISE = 1.1  # of a time per sample
FULL_SHUFFLE_GROWTH = 1.3  # the same work misses the CPU's caches more often in more data
MAX_GROWTH = {"first_run_ms": 10, "later_run_ms": 10, "peak_mb": 10, "cpu_ns_per_sample": NOISE}
MAX_REJECTION_SECONDS = 1
DEFAULT_DESCRIPTOR_LIMIT = 1024
MAX_DESCRIPTOR_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[1]

Costs = dict[str, float]


class Case(NamedTuple):
    mode: str = "train"
    gzip: bool = False
    descriptors: int = DEFAULT_DESCRIPTOR_LIMIT
    words: int = 1  # of 64 bytes, in each record
    records: int = 1000  # in each shard
    samples: int = 10_000_000  # to time in each run


CASES = {
    "150 B, train, open": Case(descriptors=MAX_DESCRIPTOR_LIMIT),
    "150 B, train": Case(),
    "150 B, eval": Case("eval"),
    "150 B, gzip, train": Case(gzip=True),
    "150 B, gzip, eval": Case("eval", gzip=True),
    "1.5 KB, train": Case(words=22, records=500, samples=5_000_000),
    "8 KB, train": Case(words=124, records=100, samples=2_000_000),
}


def measure_costs(config: Path, samples: int) -> Costs:
    def run(batches: int) -> tuple[float, float]:
        before = get_children_cpu_seconds()
        wall = run_headrace("run", config, "--batches", batches)["wall_seconds"]
        return wall, get_children_cpu_seconds() - before

    shutil.rmtree(config.parent / "index", ignore_errors=True)
    first, _ = run(1)
    run_headrace("index", config)  # evaluation does not wait for it
    later, startup_seconds = run(1)
    _, total_seconds = run(1 + samples // 256)
    return {
        "first_run_ms": 1e3 * first,
        "later_run_ms": 1e3 * later,
        "peak_mb": run_headrace("bench", config, "--seconds", 0.5)["peak_rss_mb"],
        "cpu_ns_per_sample": 1e9 * (total_seconds - startup_seconds) / samples,
    }


def write_job(directory: Path, shard: bytes, shards: int, mode: str) -> Path:
    directory.mkdir()
    for index in range(shards):
        Path(directory, f"data-{index:05d}").write_bytes(shard)
    features = {"id": "int64", "text": "bytes", "values": {"type": "float32", "shape": 8}}
    settings = {"mode": mode, "files": "data-*", "index": "index", "batch_size": 256}
    config = directory / "job.yaml"
    config.write_text(json.dumps(settings | {"features": features}))
    return config


def make_shard(case: Case) -> bytes:
    uncompressed = frame_records(
        [
            encode_example(
                {"id": n, "text": b"%064x" % pow(3, n, 2**256) * case.words, "values": [n / 7] * 8}
            )
            for n in range(case.records)
        ]
    )
    return gzip.compress(uncompressed) if case.gzip else uncompressed


def measure_case(case: Case, arguments: argparse.Namespace) -> dict[int, Costs]:
    """Returns the minimum costs over several rounds by shard count. The two sizes alternate."""
    shard = make_shard(case)
    rounds: dict[int, list[Costs]] = {arguments.shards // 10: [], arguments.shards: []}
    with tempfile.TemporaryDirectory() as directory:
        jobs = {
            count: write_job(Path(directory, str(count)), shard, count, case.mode)
            for count in rounds
        }
        os.sync()
        for _, count in itertools.product(range(arguments.rounds), rounds):
            files = [str(path) for path in jobs[count].parent.glob("data-*")]
            with page_cache(files, cold=False):
                rounds[count].append(measure_costs(jobs[count], case.samples))
    return {
        count: {name: min(costs[name] for costs in runs) for name in MAX_GROWTH}
        for count, runs in rounds.items()
    }


def check_growth(arguments: argparse.Namespace) -> bool:
    passed = True
    print(f"{'':20}{'ulimit -n':>10}{'shards':>7}", *(f"{name:>22}" for name in MAX_GROWTH))
    for title, case in CASES.items():
        resource.setrlimit(resource.RLIMIT_NOFILE, (case.descriptors, MAX_DESCRIPTOR_LIMIT))
        before: Costs = {}
        is_full_shuffle = case.mode == "train" and not case.gzip
        limits = MAX_GROWTH | (
            {"cpu_ns_per_sample": FULL_SHUFFLE_GROWTH} if is_full_shuffle else {}
        )
        for shards, costs in measure_case(case, arguments).items():
            cells = []
            for name, max_growth in limits.items():
                cell = f"{costs[name]:.1f}"
                if before:
                    growth = costs[name] / before[name]
                    passed &= growth <= max_growth
                    cell += f" (x{growth:.2f}{'' if growth <= max_growth else ' OVER'})"
                cells.append(f"{cell:>22}")
            print(f"{title:20}{case.descriptors:10}{shards:7}", *cells, flush=True)
            before = costs
    return passed


def check_rejections() -> bool:
    passed, executable = True, str((BUILD / "cli/headrace").resolve())
    for name, case in oversized.cases().items():
        with tempfile.TemporaryDirectory() as directory:
            for path, content in case.files.items():
                Path(directory, path).parent.mkdir(parents=True, exist_ok=True)
                Path(directory, path).write_bytes(content)
            command = [executable, *case.command.split(), "--index", "index"]
            start = time.perf_counter()
            process = subprocess.run(
                command,
                cwd=directory,
                capture_output=True,
                text=True,
                preexec_fn=oversized.cap_memory,
            )
            seconds = time.perf_counter() - start
        is_rejected = process.returncode in (1, 2) and case.message in process.stderr
        error_message = (
            f"NOT REJECTED: {process.stderr}"
            if not is_rejected
            else "SLOW" * (seconds > MAX_REJECTION_SECONDS)
        )
        print(f"{name:20}{1e3 * seconds:7.0f} ms {error_message}", flush=True)
        passed &= not error_message
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["growth", "rejections"])
    parser.add_argument("--shards", type=int, default=2000, help="of the larger size")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    passed = arguments.only == "rejections" or check_growth(arguments)
    passed &= arguments.only == "growth" or check_rejections()
    sys.exit(not passed)


if __name__ == "__main__":
    main()
