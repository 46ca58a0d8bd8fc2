"""Compares this build with another: the CPU time of each workload, and its first batches' bytes."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from record_store import RecordStore, page_cache
from runners import BUILD, get_children_cpu_seconds
from workloads import WORKLOADS, Workload

MAX_RATIO = 1.05
MAX_SMALL_RECORD_RATIO = 1.25


class Runner:
    """Runs one workload with one build, which has a cache of its own."""

    def __init__(self, build: Path, config: dict[str, Any], directory: Path) -> None:
        self.executable, self.directory = build / "cli/headrace", directory
        self.config = directory / "config.json"
        directory.mkdir()
        if "plugins" in config:
            config = config | {"plugins": str(build / "bench" / Path(config["plugins"]).name)}
        self.config.write_text(json.dumps(config | {"index": str(directory / "index")}))

    def run_command(self, command: str, *arguments: object) -> Any:
        words = [str(word) for word in (self.executable, command, self.config, *arguments)]
        return json.loads(subprocess.check_output([*words, "--json"], stderr=subprocess.DEVNULL))

    def measure_cpu_seconds(self, batch_count: int) -> float:
        before = get_children_cpu_seconds()
        self.run_command("run", "--batches", batch_count)
        return get_children_cpu_seconds() - before

    def read_arrays(self) -> dict[str, bytes]:
        self.run_command("run", "--batches", 2, "--out", self.directory / "arrays")
        return {path.name: path.read_bytes() for path in (self.directory / "arrays").iterdir()}


def compare_builds(
    workload: Workload, state: str, files: list[str], options: argparse.Namespace
) -> tuple[float, list[str]]:
    """Returns the ratio of the median CPU times, and the names of the arrays that differ."""
    with tempfile.TemporaryDirectory() as directory, page_cache(files, cold=False):
        runners = [
            Runner(build.resolve(), workload.create_config(files), Path(directory, name))
            for name, build in (("baseline", options.baseline), ("current", BUILD))
        ]
        for runner in runners if state == "indexed" else []:
            runner.run_command("index")
        expected, actual = (runner.read_arrays() for runner in runners)
        sample_count = runners[0].run_command("bench", "--seconds", options.seconds)["samples"]
        batch_count = max(1, sample_count // workload.batch_size)
        rounds = [
            [runner.measure_cpu_seconds(batch_count) for runner in runners]
            for _ in range(options.rounds)
        ]
    baseline, current = (statistics.median(times) for times in zip(*rounds, strict=True))
    names = sorted(expected | actual)
    return current / baseline, [name for name in names if expected.get(name) != actual.get(name)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the other build directory")
    parser.add_argument("data", type=Path, help="as --data of bench/run.sh")
    parser.add_argument("--work", type=Path, default=BUILD / "bench-records", help="for records")
    parser.add_argument("--records", type=Path, help="sets of records that exist")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="length of a run")
    options = parser.parse_args()
    store, passed = RecordStore(options.work, options.records, options.data, None), True
    for name in options.workloads:
        workload = WORKLOADS[name]
        files = [] if workload.cold else store.files(workload.records)
        max_ratio = MAX_SMALL_RECORD_RATIO if workload.pipeline == "tfrecord" else MAX_RATIO
        for state in ("as-is", "indexed"):
            if not files or workload.get_target(state) is None:
                continue
            ratio, different = compare_builds(workload, state, files, options)
            passed &= ratio <= max_ratio
            print(
                f"{name:18}{state:8} CPU time x{ratio:.3f}",
                "OVER" if ratio > max_ratio else "",
                f"differs in {', '.join(different)}" if different else "same bytes",
                flush=True,
            )
    sys.exit(not passed)


if __name__ == "__main__":
    main()
