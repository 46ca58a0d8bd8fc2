"""Measures what sampling costs: start-up, memory, CPU time, padding and the variety of a batch.

Usage: python bench/sampling.py DIRECTORY [--prepare] [--imagenet FILES]

--prepare writes the records (1.3 GB) into DIRECTORY, and measures nothing.
"""

import argparse
import itertools
import math
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy

import headrace

SHARD_COUNT, SHARD_LENGTH = 100, 100_000
CLASS_COUNT, CLASS_SIZE = 1000, 64
ROUND_COUNT = 9

SCALAR = {"type": "int64"}
SMALL_FEATURES = {"label": SCALAR, "tokens": SCALAR | {"shape": [-1]}}
SMALL_CASES: dict[str, dict[str, Any]] = {
    "plain": {},
    "filter": {"stages": [{"filter": {"field": "label", "max": 899}}]},
    "holdout": {"split": {"holdout": 0.1}},
    "balance": {"balance": "label"},
    "buckets": {"buckets": {"by": "length", "field": "tokens"}},
}
IMAGENET_CASES: dict[str, dict[str, Any]] = {
    "plain": {},
    "filter": {"stages": [{"filter": {"field": "label", "in": [0], "invert": True}}]},
    "balance": {"balance": "label"},
    "buckets": {"buckets": {"by": "value", "field": "label", "boundaries": [500, 100_000]}},
}


def write_records(directory: Path) -> None:
    rng = numpy.random.default_rng(0)
    directory.mkdir(parents=True, exist_ok=True)
    with headrace.Writer(directory / "small") as writer:
        for i in range(SHARD_LENGTH):
            writer.write({"label": i % CLASS_COUNT, "tokens": [1] * (1 + i * 7 % 16)})
    for shard in range(SHARD_COUNT):
        shutil.copy(directory / "small", directory / f"small-{shard:03}")
    with headrace.Writer(directory / "text") as writer:
        for length in rng.lognormal(math.log(200), 0.8, 50_000).clip(1, 4096).astype(int):
            writer.write({"tokens": numpy.zeros(length, numpy.int64)})
    with headrace.Writer(directory / "sorted.gz", compression="gzip") as writer:
        for i in range(CLASS_COUNT * CLASS_SIZE):
            payload = rng.integers(0, 16, 8000, numpy.uint8).tobytes()
            writer.write({"label": i // CLASS_SIZE, "payload": payload})


def measure_cpu_time(loader: headrace.Loader, batch_count: int) -> float:
    """Returns the CPU seconds for each sample."""
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    start = time.process_time()
    row_count = sum(len(batch["record"]) for batch in itertools.islice(batches, batch_count))
    return (time.process_time() - start) / row_count


def measure_start_up(config: dict[str, Any]) -> tuple[float, int]:
    """Returns the seconds to the first batch, and the private bytes then, in a new process."""
    code = (
        "import time, numpy, headrace\n"
        "start = time.perf_counter()\n"
        f"loader = headrace.Loader({config!r})\n"
        "next(iter(loader))\n"
        "print(time.perf_counter() - start, open('/proc/self/status').read())"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    (kilobytes,) = re.findall(r"RssAnon:\s*(\d+)", output)
    return float(output.split()[0]), int(kilobytes) * 1024


def compare_cases(
    title: str, base: dict[str, Any], cases: dict[str, dict[str, Any]], batch_count: int
) -> None:
    """The cases take turns, and each is compared with the plain case of the same round."""
    configs = {name: base | settings | {"mode": "train"} for name, settings in cases.items()}
    times: dict[str, list[float]] = {name: [] for name in configs}
    for _, name in itertools.product(range(ROUND_COUNT), configs):
        with headrace.Loader(configs[name]) as loader:
            measure_cpu_time(loader, batch_count // 2)
            times[name].append(measure_cpu_time(loader, batch_count))
    _, plain_bytes = measure_start_up(configs["plain"])
    for name, config in configs.items():
        ratio = statistics.median(numpy.divide(times[name], times["plain"]))
        seconds, private_bytes = measure_start_up(config)
        print(
            f"{title}, {name}: {statistics.median(times[name]) * 1e6:.2f} us a sample "
            f"({ratio - 1:+.1%}), start-up {seconds:.2f} s, "
            f"{(private_bytes - plain_bytes) / 1e6:+.0f} MB",
            flush=True,
        )


def report_padding(directory: Path) -> None:
    features = {"tokens": SMALL_FEATURES["tokens"]}
    config = {"files": directory / "text", "features": features, "mode": "train"}
    for budget in ({}, {"max_tokens": 8192}):
        buckets = {"by": "length", "field": "tokens", **budget}
        with headrace.Loader(config, buckets=buckets) as loader:
            sizes = [(batch["tokens"].size, batch["tokens/lengths"].sum()) for batch in loader]
        padded_count, token_count = numpy.sum(sizes, axis=0)
        print(f"padding with {buckets}: {padded_count / token_count - 1:.1%}", flush=True)


def report_variety(directory: Path) -> None:
    """Compares the default runs with those of a version 1 state."""
    config = {"files": directory / "sorted.gz", "features": {"label": SCALAR}, "mode": "train"}
    for version in (1, 2):
        with headrace.Loader(config, batch_size=256) as loader:
            loader.load_state_dict(loader.state_dict() | {"version": version})
            run_length = loader.state_dict()["sources"][0]["run_length"]
            class_count = statistics.mean(len(set(batch["label"])) for batch in loader)
            cpu_time = measure_cpu_time(loader, 3 * len(loader))
        print(
            f"sorted gzip, runs of {run_length}: {class_count:.0f} classes in a batch, "
            f"{cpu_time * 1e6:.1f} us a sample",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--imagenet", help="records of the benchmark's set `imagenet`")
    arguments = parser.parse_args()
    if arguments.prepare:
        write_records(arguments.directory)
        return
    report_padding(arguments.directory)
    report_variety(arguments.directory)
    small = {"files": str(arguments.directory / "small-*"), "features": SMALL_FEATURES}
    compare_cases("10 million small records", small | {"batch_size": 1024}, SMALL_CASES, 400)
    if arguments.imagenet:
        imagenet = {"pipeline": "imagenet", "files": arguments.imagenet, "batch_size": 64}
        imagenet["params"] = {"mixup": False, "pca_jitter": False}
        compare_cases("imagenet_crop", imagenet, IMAGENET_CASES, 15)


if __name__ == "__main__":
    main()
