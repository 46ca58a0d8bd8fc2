"""Measures headrace.Writer and TensorFlow's writer alternately, and then `headrace verify`."""

import argparse
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runners import BUILD, PEER_ALLOCATOR, run_headrace

sys.path.insert(0, str(BUILD / "python"))

import numpy as np

import headrace

WRITER_TARGET = 3  # times TensorFlow's rate
VERIFY_TARGET = 2  # GB/s

Record = dict[str, Any]
Write = Callable[[Path, list[Record], bool], None]


def as_lists(value: Any) -> Any:
    if isinstance(value, headrace.Steps):
        return headrace.Steps(map(as_lists, value))
    return [] if value is None else value.tolist()


def read_records(directory: Path) -> list[Record]:
    records = headrace.records(sorted(directory.glob("*.gz")), index="")
    return [{key: as_lists(value) for key, value in record.items()} for record in records]


def load_photographs(data: Path) -> list[Record]:
    return [
        {"image": [path.read_bytes()], "filename": [os.fsencode(path.name)], "label": [number]}
        for number, path in enumerate(sorted((data / "photos").iterdir()))
        if path.suffix.lower() in (".jpg", ".jpeg")
    ]


def create_embeddings(data: Path) -> list[Record]:
    rows = np.random.default_rng(0).standard_normal((1000, 1024), np.float32)
    return [{"embedding": row, "id": [number]} for number, row in enumerate(rows)]


def load_flow_fields(data: Path) -> list[Record]:
    paths = sorted((data / "flow").glob("*.flo"))
    return [{"flow": np.fromfile(path, np.float32, offset=12)} for path in paths]


def load_clips(data: Path) -> list[Record]:
    directories = sorted(path for path in (data / "video").iterdir() if path.is_dir())
    return [
        {
            "length": [len(frames)],
            "frames": headrace.Steps([frame.read_bytes()] for frame in frames),
            "labels": headrace.Steps([step // 20] for step in range(len(frames))),
        }
        for frames in (sorted(directory.glob("*.jpg")) for directory in directories)
    ]


# Each kind's distinct records, and how many a run writes uncompressed and with gzip.
KINDS: dict[str, tuple[Callable[[Path], list[Record]], int, int]] = {
    "small": (lambda data: read_records(data / "records/tfx_taxi"), 50_000, 50_000),
    "jpeg": (load_photographs, 2000, 400),
    "embeddings": (create_embeddings, 6000, 6000),
    "flow_fields": (load_flow_fields, 18, 18),
    "small_sequences": (lambda data: read_records(data / "records/tfx_sequence"), 10**5, 10**5),
    "clips": (load_clips, 100, 10),
}


def write_headrace(path: Path, records: list[Record], gzip: bool) -> None:
    with headrace.Writer(path, compression="gzip" if gzip else None) as writer:
        for record in records:
            writer.write(record)


def fill_feature(feature: Any, values: Any) -> None:
    """In place, since protobuf's constructors copy each message into the next."""
    if type(values) is not list:
        feature.float_list.value.extend(values.tolist())
    elif not values:
        feature.SetInParent()
    elif type(values[0]) is bytes:
        feature.bytes_list.value.extend(values)
    elif type(values[0]) is int:
        feature.int64_list.value.extend(values)
    else:
        feature.float_list.value.extend(values)


def write_tensorflow(path: Path, records: list[Record], gzip: bool) -> None:
    import tensorflow as tf

    sequences = {key for key, value in records[0].items() if isinstance(value, headrace.Steps)}
    message = tf.train.SequenceExample if sequences else tf.train.Example
    with tf.io.TFRecordWriter(str(path), "GZIP" if gzip else "") as writer:
        for record in records:
            example = message()
            features = (example.context if sequences else example.features).feature
            for key, values in record.items():
                if key in sequences:
                    add = example.feature_lists.feature_list[key].feature.add
                    for step in values:
                        fill_feature(add(), step)
                else:
                    fill_feature(features[key], values)
            writer.write(example.SerializeToString())


def check_equal(expected_path: Path, actual_path: Path, gzip: bool) -> None:
    import tensorflow as tf

    files = (
        tf.data.TFRecordDataset(str(path), "GZIP" if gzip else "")
        for path in (expected_path, actual_path)
    )
    for pair in zip(*(file.as_numpy_iterator() for file in files), strict=True):
        first, second = map(tf.train.SequenceExample.FromString, pair)
        if first != second:
            sys.exit("the two writers wrote different records")


def repeat_records(records: list[Record], count: int) -> list[Record]:
    return list(itertools.islice(itertools.cycle(records), count))


def time_writers(
    directory: Path, records: list[Record], gzip: bool, rounds: int
) -> dict[str, float]:
    writers: dict[str, Write] = {"tensorflow": write_tensorflow, "headrace": write_headrace}
    for name, write in writers.items():
        write(directory / name, records[:20], gzip)
    check_equal(directory / "tensorflow", directory / "headrace", gzip)

    rates: dict[str, list[float]] = {name: [] for name in writers}
    result = {}
    for _, (name, write) in itertools.product(range(rounds), writers.items()):
        for path in directory.iterdir():
            path.unlink()
        start = time.perf_counter()
        write(directory / name, records, gzip)
        rates[name].append(len(records) / (time.perf_counter() - start))
        result[f"{name}_bytes"] = float((directory / name).stat().st_size)
    (directory / "headrace").unlink()
    return result | {f"{name}_per_s": statistics.median(rates[name]) for name in writers}


def time_verify(directory: Path, records: list[Record], rounds: int) -> float:
    """GB/s over the lifetime of the process, on about 1 GB that was just written."""
    with headrace.Writer(directory / "sample") as writer:
        for record in records:
            writer.write(record)
    sample = (directory / "sample").read_bytes()
    shards = [directory / f"shard-{number}" for number in range(4)]
    for shard in shards:
        with shard.open("wb") as file:
            file.writelines([sample] * -(-250_000_000 // len(sample)))
            os.fsync(file)
    runs = [run_headrace("verify", *shards) for _ in range(rounds)]
    for path in directory.iterdir():
        path.unlink()
    return statistics.median(run["bytes"] / run["wall_seconds"] / 1e9 for run in runs)


def format_against_target(value: float, target: float) -> str:
    return f"{value:.1f}" + ("" if value >= target else f" (under {target})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory DATA of bench/README.md")
    parser.add_argument("--writer", nargs="*", choices=KINDS, default=list(KINDS))
    parser.add_argument("--verify", nargs="*", choices=KINDS, default=["jpeg", "small"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--out", type=Path, help="a file for the figures, as JSON")
    options = parser.parse_args()

    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        print("| Records | Compression | TensorFlow, a second | headrace | Times | MB | Size |")
        print("|---|---|--:|--:|--:|--:|--:|")
        for kind in options.writer:
            load_records, *counts = KINDS[kind]
            distinct = load_records(options.data)
            for compression, count in zip(("plain", "gzip"), counts, strict=True):
                records, gzip = repeat_records(distinct, count), compression == "gzip"
                row = time_writers(Path(directory), records, gzip, options.rounds)
                results[f"write {kind} {compression}"] = row
                peer_value, headrace_value = row["tensorflow_per_s"], row["headrace_per_s"]
                print(
                    f"| {kind} | {compression} | {peer_value:,.0f} | {headrace_value:,.0f} "
                    f"| {format_against_target(headrace_value / peer_value, WRITER_TARGET)} "
                    f"| {row['headrace_bytes'] / 1e6:.1f} "
                    f"| {row['headrace_bytes'] / row['tensorflow_bytes']:.1%} |",
                    flush=True,
                )
        print("\n| Records | verify, GB/s |\n|---|--:|")
        for kind in options.verify:
            rate = time_verify(Path(directory), KINDS[kind][0](options.data), options.rounds)
            results[f"verify {kind}"] = {"gb_per_s": rate}
            print(f"| {kind} | {format_against_target(rate, VERIFY_TARGET)} |", flush=True)
    if options.out:
        options.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    if not PEER_ALLOCATOR.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | PEER_ALLOCATOR)
    main()
