"""Compares the rate of small rows in Parquet with that of the same rows in TFRecord.

usage: parquet_rows.py DIRECTORY [--prepare]

Each format runs with its default shuffle, and TFRecord with `blocks` too.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import headrace

SHARD_COUNT, ROWS_PER_SHARD, EPOCH_COUNT = 2, 500_000, 3
FEATURES = {"id": "int64", "label": "int64", "vector": {"type": "float32", "shape": [16]}}


def write_shards(directory: Path) -> None:
    """Writes Parquet with pyarrow's defaults: Snappy, dictionaries and one row group."""
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for shard in range(SHARD_COUNT):
        ids = range(shard * ROWS_PER_SHARD, (shard + 1) * ROWS_PER_SHARD)
        labels = rng.integers(0, 1000, ROWS_PER_SHARD)
        vectors = rng.standard_normal((ROWS_PER_SHARD, 16), np.float32)
        lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 16)
        table = pa.table({"id": ids, "label": labels, "vector": lists})
        pq.write_table(table, directory / f"rows-{shard}.parquet")
        with headrace.Writer(directory / f"rows-{shard}.tfrecord", overwrite=True) as writer:
            for row_id, label, vector in zip(ids, labels.tolist(), vectors, strict=True):
                writer.write({"id": row_id, "label": label, "vector": vector})


def measure_rates(files: Path, **settings: Any) -> tuple[float, float]:
    """Returns rows per second and per CPU second, after an epoch that warms the caches."""
    settings |= {"files": str(files), "features": FEATURES, "batch_size": 4096}
    with headrace.Loader("records", **settings) as loader:
        for _ in loader:
            pass
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        row_count = sum(len(batch["id"]) for _ in range(EPOCH_COUNT) for batch in loader)
        wall_time, cpu_time = time.perf_counter() - wall_start, time.process_time() - cpu_start
    return row_count / wall_time, row_count / cpu_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--prepare", action="store_true", help="write the files, and exit")
    args = parser.parse_args()
    if args.prepare:
        write_shards(args.directory)
        return
    cases: list[tuple[str, dict[str, str]]] = [
        ("parquet", {"mode": "train"}),
        ("tfrecord", {"mode": "train"}),
        ("tfrecord", {"mode": "train", "shuffle": "blocks"}),
        ("parquet", {"mode": "eval"}),
        ("tfrecord", {"mode": "eval"}),
    ]
    for extension, settings in cases:
        rate, cpu_rate = measure_rates(args.directory / f"rows-*.{extension}", **settings)
        name = " ".join([extension, *settings.values()])
        print(f"{name:22} {rate:12,.0f} rows/s {cpu_rate:12,.0f} rows per CPU second")


if __name__ == "__main__":
    main()
