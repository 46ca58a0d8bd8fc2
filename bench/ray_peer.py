"""Measures headrace.ray and Ray's own read_tfrecords with Pillow alternately, on one local cluster.

Both do the work of imagenet_crop, and deliver batches of NumPy arrays to this process.
"""

import argparse
import io
import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from runners import BENCH, BUILD, PEER_ALLOCATOR
from workloads import RECORD_SETS, WORKLOADS

sys.path.insert(0, str(BUILD.resolve() / "python"))
sys.path.insert(0, str(BENCH.parent / "scripts"))

import local_ray
import numpy as np
import ray
from numpy.typing import NDArray
from PIL import Image

import headrace.ray

WORKLOAD = WORKLOADS["imagenet_crop"]
TARGET = 3
SIZE, CLASSES = 224, 1000

Batches = Iterable[dict[str, Any]]


def sample_crop_box(width: int, height: int, rng: np.random.Generator) -> tuple[int, int, int, int]:
    for _ in range(10):
        area, ratio = width * height * rng.uniform(0.08, 1), rng.uniform(3 / 4, 4 / 3)
        crop_width, crop_height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if crop_width <= width and crop_height <= height:
            x, y = (
                int(rng.integers(width - crop_width + 1)),
                int(rng.integers(height - crop_height + 1)),
            )
            return x, y, x + crop_width, y + crop_height
    side = min(width, height) * SIZE // 256
    x, y = (width - side) // 2, (height - side) // 2
    return x, y, x + side, y + side


def crop_with_pillow(records: dict[str, Any]) -> dict[str, Any]:
    rng, labels = np.random.default_rng(), records["label"]
    images: NDArray[np.uint8] = np.empty((len(labels), SIZE, SIZE, 3), np.uint8)
    for row, jpeg in zip(images, records["image"], strict=True):
        image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        box = sample_crop_box(image.width, image.height, rng)
        image = image if image.mode == "RGB" else image.convert("RGB")
        image = image.resize((SIZE, SIZE), Image.Resampling.BILINEAR, box)
        row[...] = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else image
    targets: NDArray[np.float32] = np.zeros((len(labels), CLASSES), np.float32)
    targets[np.arange(len(labels)), labels] = 1
    return {"image": images, "label": labels, "target": targets}


def read_with_peer(files: list[str], epochs: int, block_megabytes: int) -> Batches:
    """It neither shuffles records nor verifies checksums, which favours it."""
    # With a task for each file and no batch size, Ray fuses the reading and the map.
    dataset = ray.data.read_tfrecords(files * epochs, override_num_blocks=len(files) * epochs)
    dataset.context.target_max_block_size = block_megabytes << 20
    dataset = dataset.map_batches(crop_with_pillow, batch_size=None)
    return dataset.iter_batches(batch_size=WORKLOAD.batch_size)


def read_with_headrace(files: list[str], epochs: int) -> Batches:
    config = WORKLOAD.create_config(files)
    with headrace.Loader(config) as loader:
        steps = range(epochs * len(loader))
    dataset = headrace.ray.Datasource(config, steps=steps).read()
    return (row["batch"] for row in dataset.iter_rows())


def measure_rate(create_batches: Callable[[], Batches]) -> float:
    """Samples a second, from making the dataset to its last batch."""
    start, samples = time.perf_counter(), 0
    for batch in create_batches():
        assert batch["image"].shape[1:] == (SIZE, SIZE, 3)
        samples += len(batch["image"])
    return samples / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="the directory of the imagenet records")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=3, help="in each run (default: 3)")
    parser.add_argument("--peer-blocks", type=int, nargs="+", default=[8, 32], metavar="MB")
    parser.add_argument("--json", type=Path, help="a file for the rates")
    options = parser.parse_args()
    files = sorted(map(str, options.records.resolve().glob(RECORD_SETS[WORKLOAD.records])))
    if not files:
        parser.error(f"{options.records} holds no {RECORD_SETS[WORKLOAD.records]}")

    runs: dict[str, Callable[[], Batches]] = {
        f"read_tfrecords, {size} MB blocks": partial(read_with_peer, files, options.epochs, size)
        for size in options.peer_blocks
    }
    runs["headrace.ray"] = partial(read_with_headrace, files, options.epochs)
    rates: dict[str, list[float]] = {name: [] for name in runs}
    node = {"num_cpus": len(os.sched_getaffinity(0)), "object_store_memory": 2 << 30}
    with (
        tempfile.TemporaryDirectory() as cache,
        local_ray.cluster([node], PEER_ALLOCATOR | {"HEADRACE_CACHE": cache}),
    ):
        # Round 0 starts the workers, and has them import TensorFlow. It does not count.
        for round_index in range(1 + options.rounds):
            for name, create_batches in runs.items():
                rates[name].append(measure_rate(create_batches))
                print(f"round {round_index}: {name}: {rates[name][-1]:.0f}/s", file=sys.stderr)

    medians = {name: statistics.median(values[1:]) for name, values in rates.items()}
    for name, median in medians.items():
        print(f"{name:32} {median:6.0f} samples/s")
    ratio = medians.pop("headrace.ray") / max(medians.values())
    print(f"{ratio:.2f} times the peer's best, on {node['num_cpus']} CPUs; the target is {TARGET}")
    if options.json:
        options.json.write_text(json.dumps({"ratio": ratio, "samples_per_s": rates}, indent=1))


if __name__ == "__main__":
    main()
