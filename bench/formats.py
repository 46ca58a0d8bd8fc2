"""Measures imagenet_crop on the same photographs in each format, beside TFRecord and the peers.

usage: formats.py prepare PHOTOS DATA      (3 GB, and 1.3 million hard links)
       formats.py measure DATA             (about 4 minutes)
"""

import argparse
import csv
import io
import itertools
import json
import os
import statistics
import sys
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from record_store import page_cache
from runners import BUILD, Server, run_headrace, time_command_line
from workloads import WORKLOADS

SAMPLE_COUNT, SHARD_COUNT, CLASS_COUNT = 4000, 4, 100
LARGE_CLASS_COUNT, LARGE_CLASS_SIZE = 1000, 1300
ROUND_COUNT = 3
WORKLOAD = WORKLOADS["imagenet_crop"]
Samples = list[tuple[bytes, int]]


def encode_examples(path: Path, samples: Samples) -> None:
    sys.path.insert(0, str(BUILD / "python"))
    import headrace

    with headrace.Writer(path) as writer:
        for image, label in samples:
            writer.write({"image": image, "label": label})


def write_tar(path: Path, samples: Samples) -> None:
    with tarfile.open(path, "w") as archive:
        for index, (image, label) in enumerate(samples):
            for extension, content in ("cls", b"%d" % label), ("jpg", image):
                header = tarfile.TarInfo(f"{index:06}.{extension}")
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))


def write_parquet(path: Path, samples: Samples, **options: Any) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [{"image": {"bytes": image, "path": "a.jpg"}, "label": n} for image, n in samples]
    pq.write_table(pa.Table.from_pylist(rows), path, **options)


def write_array_record(path: Path, samples: Samples) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    with tempfile.TemporaryDirectory() as directory:
        encode_examples(Path(directory, "examples"), samples)
        framed = io.BytesIO(Path(directory, "examples").read_bytes())
    writer = ArrayRecordWriter(str(path), "group_size:1")
    while header := framed.read(12):
        writer.write(framed.read(int.from_bytes(header[:8], "little") + 4)[:-4])
    writer.close()


SHARD_WRITERS: dict[str, Callable[[Path, Samples], None]] = {
    "tfrecord": encode_examples,
    "tar": write_tar,
    # The layouts of Hugging Face's datasets since 4.6, and from 2.13 to 4.0.
    "parquet": partial(write_parquet, compression="none", use_dictionary=False, write_batch_size=8),
    "parquet_snappy": partial(write_parquet, row_group_size=100, data_page_version="1.0"),
    "array_record": write_array_record,
}
FILES = {name: name for name in SHARD_WRITERS} | {"directory": "directory", "csv": "list.csv"}
PEER_FILES = {"directory": "*/*", "tar": "*", "parquet": "*", "parquet_snappy": "*"}


def prepare_data(photos: Path, data: Path) -> None:
    """A suffix after each JPEG's end keeps Parquet's dictionaries from merging repeated images."""
    contents = itertools.cycle(
        [path.read_bytes() for path in sorted(photos.glob("*.[jJ][pP]*[gG]"))]
    )
    samples = [(next(contents) + n.to_bytes(4), n % CLASS_COUNT) for n in range(SAMPLE_COUNT)]
    rows = [(f"directory/{label:03}/{n:06}.jpg", label) for n, (_, label) in enumerate(samples)]
    for (name, _), (image, _) in zip(rows, samples, strict=True):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_bytes(image)
    with (data / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])
    for (name, write_shard), index in itertools.product(SHARD_WRITERS.items(), range(SHARD_COUNT)):
        (data / name).mkdir(exist_ok=True)
        path = data / name / f"train-{index:05}-of-{SHARD_COUNT:05}"
        write_shard(path, samples[index::SHARD_COUNT])
    for label in range(LARGE_CLASS_COUNT):
        directory = data / f"large/n{label:08}"
        directory.mkdir(parents=True)
        for index in range(LARGE_CLASS_SIZE):
            os.link(f"{data}/{rows[index][0]}", f"{directory}/n{label:08}_{index}.JPEG")


def write_config(scratch: str, files: Path) -> Path:
    path = Path(scratch, "config.yaml")
    config = WORKLOAD.create_config([str(files)])
    path.write_text(json.dumps(config | {"params": config["params"] | {"num_classes": 1000}}))
    return path


def list_data_files(data: Path, name: str) -> list[str]:
    directory = data / ("directory" if name == "csv" else name)
    return [str(path) for path in directory.rglob("*") if path.is_file()]


def measure_formats(data: Path, seconds: float, scratch: str) -> None:
    """Each format's index is cached, but not the per-record notes of `headrace index`."""
    python, peers = Server("headrace"), Server("peer_formats")
    runs: dict[tuple[str, str], list[dict[str, float]]] = defaultdict(list)
    for round_index, (name, files) in itertools.product(range(ROUND_COUNT), FILES.items()):
        config = write_config(scratch, data / files)
        if round_index == 0:
            time_command_line(config, 0.1, HEADRACE_CACHE=scratch)
        with page_cache(list_data_files(data, name), cold=False):
            runs[name, "cli"].append(time_command_line(config, seconds, HEADRACE_CACHE=scratch))
            runs[name, "python"].append(
                python.request_run(config=config, seconds=seconds, cache=scratch)
            )
            if name in PEER_FILES:
                paths = sorted((data / files).glob(PEER_FILES[name]))
                runs[name, "peer"].append(
                    peers.request_run(
                        workload=name, files=paths, batch_size=WORKLOAD.batch_size, seconds=seconds
                    )
                )

    def get_median(name: str, runner: str, key: str = "samples_per_s") -> float:
        return statistics.median(run[key] for run in runs[name, runner])

    print(f"{'Format':15} Interface  Samples/s   MB  Of TFRecord  Peer/s  Times peer")
    for name, interface in itertools.product(FILES, ("cli", "python")):
        rate, memory = get_median(name, interface), get_median(name, interface, "peak_rss_mb")
        line = f"{name:15} {interface:9} {rate:10.0f} {memory:4.0f}"
        line += f" {rate / get_median('tfrecord', interface):12.0%}"
        if name in PEER_FILES:
            line += f" {get_median(name, 'peer'):7.0f} {rate / get_median(name, 'peer'):11.1f}"
        print(line, flush=True)


def measure_large_directory(data: Path, seconds: float, scratch: str) -> None:
    config = write_config(scratch, data / "large")
    for state in "first", "cached":
        run = run_headrace("bench", config, "--seconds", 0.001, HEADRACE_CACHE=scratch)
        print(
            f"1.3 million files, {state} run: {run['wall_seconds']:.2f} s to open and read a "
            f"batch, {run['peak_rss_mb']:.0f} MB"
        )
    run = time_command_line(config, seconds, HEADRACE_CACHE=scratch)
    print(f"1.3 million files: {run['samples_per_s']:.0f} samples/s, {run['peak_rss_mb']:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    prepare, measure = commands.add_parser("prepare"), commands.add_parser("measure")
    prepare.add_argument("photos", type=Path)
    for command in prepare, measure:
        command.add_argument("data", type=Path)
    measure.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    if arguments.command == "prepare":
        prepare_data(arguments.photos, arguments.data)
        return
    with tempfile.TemporaryDirectory() as scratch:
        measure_formats(arguments.data.absolute(), arguments.seconds, scratch)
        measure_large_directory(arguments.data.absolute(), arguments.seconds, scratch)


if __name__ == "__main__":
    main()
