"""Measures headrace and its peers alternately, and prints the ratios beside their targets."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from record_store import RecordStore, page_cache
from report import Series, compare_with_target, format_table, summarise
from runners import (
    BENCH,
    BUILD,
    Run,
    RunError,
    Server,
    hold_loader,
    run_headrace,
    time_command_line,
)
from workloads import STATES, WORKLOADS

INTERFACES = ("cli", "python", "torch")
PEERS = ("tfdata", "dali", "torchvision", "timm")
NO_CHECKPOINTS = {"max_metadata_bytes": 0}  # but for those of `headrace index`
MODULES = {
    "python": "headrace",
    "torch": "headrace.torch",
    "tfdata": "peer_tfdata",
    "dali": "peer_dali",
    "torchvision": "peer_dataloader",
    "timm": "peer_dataloader",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run.sh", description=__doc__)

    def add_directory_argument(name: str, help_text: str, **keywords: Any) -> None:
        parser.add_argument(name, type=parse_directory, help=help_text, **keywords)

    def add_choice_argument(name: str, choices: list[str], nargs: str = "+") -> None:
        help_text = f"any of {', '.join(choices)} (default: all)"
        parser.add_argument(
            name, nargs=nargs, choices=choices, default=choices, metavar="NAME", help=help_text
        )

    add_directory_argument(
        "photographs", "a directory of JPEG files, for the ImageNet workloads", nargs="?"
    )
    add_directory_argument("--data", "sources for all workloads: see bench/README.md")
    add_directory_argument("--records", "sets of records that exist; only the others are made")
    add_directory_argument("--dali-venv", "an existing virtual environment with DALI")
    add_choice_argument("--workloads", [*WORKLOADS, "checks"])
    add_choice_argument("--interfaces", list(INTERFACES))
    add_choice_argument("--states", list(STATES))
    add_choice_argument("--peers", list(PEERS), nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each (default: 3)")
    parser.add_argument("--seconds", type=float, default=3, help="length of a run (default: 3)")
    parser.add_argument(
        "--work",
        type=lambda text: Path(text).resolve(),
        default=BUILD / "bench/work",
        help="directory for the records that are made and for results.json (default: in the build)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")
    options = parser.parse_args()
    if not (options.photographs or options.data or options.records):
        parser.error("name a directory of photographs, --data or --records")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    return options


def parse_directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text).resolve()


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        store = RecordStore(options.work, options.records, options.data, options.photographs)
        self.files = cache(store.files)
        self.server = cache(self.create_server)
        self.indexed_cache = cache(self.make_index)
        self.first_epoch_cache = cache(self.run_first_epoch)
        self.open_loaders: list[subprocess.Popen[bytes]] = []
        self.catalog = run_headrace("list")
        self.peers: dict[str, dict[str, Series]] = defaultdict(lambda: defaultdict(Series))
        self.headrace_series: dict[str, dict[tuple[str, str], Series]] = defaultdict(
            lambda: defaultdict(Series)
        )
        self.checks: dict[str, Series] = defaultdict(Series)

    def create_server(self, module: str) -> Server:
        if module != "peer_dali":
            return Server(module)
        venv = self.options.dali_venv
        if not venv:
            install = [BENCH.parent / "scripts/environment.sh", BENCH / "requirements-dali.txt"]
            venv = subprocess.run(install, stdout=subprocess.PIPE, check=False).stdout.strip()
        if not venv:
            raise RunError("DALI could not be installed")
        return Server(module, os.path.join(os.fsdecode(venv), "bin/python"))

    def get_config_path(self, name: str) -> Path:
        return self.scratch / f"{name}.json"

    def prepare(self, name: str) -> str | None:
        """Writes the workload's config, or says why it cannot run."""
        workload = WORKLOADS[name]
        built_in = (entry["name"] for entry in self.catalog["pipelines"])
        if workload.pipeline not in built_in and "plugins" not in workload.settings:
            return f"the pipeline {workload.pipeline} is not built"
        try:
            files = self.files(workload.records)
        except RunError as error:
            return f"its records could not be made: {error}"
        config = workload.create_config(files) | ({} if workload.one_epoch else NO_CHECKPOINTS)
        self.get_config_path(name).write_text(json.dumps(config, ensure_ascii=False))
        return None if files else "it has no records; see --data"

    def make_index(self, name: str) -> Path:
        directory = self.create_empty_cache()
        run_headrace("index", self.get_config_path(name), HEADRACE_CACHE=directory)
        return directory

    def run_first_epoch(self, name: str) -> Path:
        directory = self.create_empty_cache()
        self.open_loaders.append(hold_loader(self.get_config_path(name), directory))
        return directory

    def create_empty_cache(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def run_peer(self, name: str, peer: str) -> Run:
        workload = WORKLOADS[name]
        files = self.files(workload.records)
        with page_cache(files, workload.cold):
            return self.server(MODULES[peer]).request_run(
                workload=name,
                files=files,
                batch_size=workload.batch_size,
                seconds=self.options.seconds,
            )

    def run_headrace_workload(
        self, name: str, state: str, interface: str, *arguments: object, **env: object
    ) -> Run:
        """A run on records as they are starts with nothing cached, like the first on a machine."""
        caches = {"indexed": self.indexed_cache, "later-epochs": self.first_epoch_cache}
        directory = caches[state](name) if state in caches else self.create_empty_cache()
        one_epoch = state == "as-is" and WORKLOADS[name].one_epoch
        if one_epoch:
            arguments = (*arguments, "--one-epoch")
        config, seconds = self.get_config_path(name), self.options.seconds
        with page_cache(self.files(WORKLOADS[name].records), WORKLOADS[name].cold):
            if interface == "cli":
                return time_command_line(
                    config, seconds, *arguments, HEADRACE_CACHE=directory, **env
                )
            return self.server(MODULES[interface]).request_run(
                config=config, seconds=seconds, cache=directory, one_epoch=one_epoch
            )

    def run_first_batch(self) -> Run:
        config = self.get_config_path("imagenet_crop")
        return run_headrace("run", config, "--batches", 1, HEADRACE_CACHE=self.create_empty_cache())

    def run_slow_reads(self) -> Run:
        shim = BUILD / "bench/slow_reads.so"
        run = self.run_headrace_workload("imagenet_crop", "indexed", "cli", LD_PRELOAD=shim)
        if int(run["stderr"].partition("delayed reads:")[2] or 0) < run["batches"]:
            raise RunError("the reads were not delayed")
        return run

    def measure_workload(self, name: str, round_number: int) -> None:
        workload = WORKLOADS[name]
        peer_workload_name = workload.peer_workload or name
        for peer in workload.peers:
            if (
                peer in self.options.peers
                and len(self.peers[peer_workload_name][peer].runs) <= round_number
            ):
                add_run(
                    self.peers[peer_workload_name][peer],
                    peer_workload_name,
                    peer,
                    partial(self.run_peer, peer_workload_name, peer),
                )
        states = [state for state in self.options.states if workload.get_target(state)]
        for state in states:
            for interface in ["cli"] if workload.variation else self.options.interfaces:
                run = partial(self.run_headrace_workload, name, state, interface)
                add_run(
                    self.headrace_series[name][state, interface], name, f"{interface}, {state}", run
                )

    def measure_checks(self) -> None:
        crop = partial(self.run_headrace_workload, "imagenet_crop")
        runs: dict[str, Callable[[], Run]] = {
            "one thread": partial(crop, "as-is", "cli", "--threads", 1),
            "two threads": partial(crop, "as-is", "cli", "--threads", 2),
            "first batch": self.run_first_batch,
            "fast reads": partial(crop, "indexed", "cli"),
            "slow reads": self.run_slow_reads,
        }
        for name, run in runs.items():
            add_run(self.checks[name], "checks", name, run)

    def check_results(self) -> dict[str, Any]:
        def compute_ratio(numerator: str, denominator: str, minimum: float) -> dict[str, Any]:
            if error := self.checks[numerator].error or self.checks[denominator].error:
                return {"error": error}
            return compare_with_target(
                self.checks[numerator].median() / self.checks[denominator].median(), minimum
            )

        first = self.checks["first batch"]
        return {
            "two threads against one": compute_ratio("two threads", "one thread", 1.85),
            "seconds to the first batch, with no index": (
                {"error": first.error}
                if first.error
                else compare_with_target(first.median("wall_seconds"), maximum=0.3)
            ),
            "rate kept with 2 ms added to each read": compute_ratio(
                "slow reads", "fast reads", 0.9
            ),
        }

    def run_all(self) -> dict[str, Any]:
        names = [name for name in WORKLOADS if name in self.options.workloads]
        left_out = {name: reason for name in names if (reason := self.prepare(name))}
        checking = "checks" in self.options.workloads
        if checking and (reason := self.prepare("imagenet_crop")):
            left_out["checks"], checking = reason, False

        for round_number in range(self.options.rounds):
            print(f"round {round_number + 1} of {self.options.rounds}", file=sys.stderr)
            for name in names:
                if name not in left_out:
                    self.measure_workload(name, round_number)
            if checking:
                self.measure_checks()
        for process in self.open_loaders:
            process.communicate()

        results = {
            name: summarise(
                workload, self.peers[workload.peer_workload or name], self.headrace_series[name]
            )
            for name, workload in WORKLOADS.items()
            if name in self.headrace_series
        }
        return {
            "version": f"headrace {self.catalog['version']}",
            "processor": get_processor_name(),
            "cores": len(os.sched_getaffinity(0)),
            "rounds": self.options.rounds,
            "seconds": self.options.seconds,
            "workloads": results | {name: {"left_out": cause} for name, cause in left_out.items()},
            "checks": self.check_results() if checking else {},
        }


def add_run(series: Series, workload: str, runner: str, run: Callable[[], Run]) -> None:
    """Records a failure in `series`, so that the other measurements continue."""
    if series.error:
        return
    try:
        series.runs.append(run())
        outcome = f"{series.runs[-1]['samples_per_s']:.1f} samples/s"
    except RunError as error:
        outcome = series.error = str(error)
    print(f"  {workload:18}{runner:18}{outcome}", file=sys.stderr)


def get_processor_name() -> str:
    models = (
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    return next(models, os.uname().machine).rpartition(":")[2].strip()


def main() -> int:
    options = parse_options()
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        report = Comparison(options, Path(scratch)).run_all()
    text = json.dumps(report, indent=1)
    (options.work / "results.json").write_text(text)
    print(text if options.json else format_table(report))
    print(f"wrote {options.work / 'results.json'}", file=sys.stderr)
    return int('"error":' in text)


if __name__ == "__main__":
    sys.exit(main())
