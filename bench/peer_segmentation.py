"""The work of the pipeline `segmentation` in training, with OpenCV, in one process for each CPU.

Unlike the usual loaders, it resizes only the region that the crop shows, and writes straight into
batches in shared memory.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from worker_processes import Array, iterate_shared_batches

SIZE = 512
IGNORE = 255


def choose_span(side: int, scale: float, rng: np.random.Generator) -> tuple[slice, int]:
    """Returns the source pixels that a random crop shows on one axis, and their scaled count."""
    scaled_side = max(int(side * scale), 1)
    count = min(scaled_side, SIZE)
    start = int(rng.integers(scaled_side - count + 1))
    return slice(int(start / scale), max(round((start + count) / scale), 1)), count


def make_sample(path: str, out: list[Array], rng: np.random.Generator) -> None:
    mask_path = path.replace("/images/", "/masks/").replace(".jpg", ".png")
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    mask = cv2.imread(mask_path, cv2.IMREAD_UNCHANGED)
    assert image is not None
    assert mask is not None
    scale = rng.uniform(0.5, 2) * SIZE / max(mask.shape)
    (rows, height), (columns, width) = (choose_span(side, scale, rng) for side in mask.shape)
    is_flipped = rng.random() < 0.5
    layers = (image, cv2.INTER_LINEAR, 0), (mask, cv2.INTER_NEAREST, IGNORE)
    for (source, interpolation, fill), canvas in zip(layers, out, strict=True):
        target = canvas[:height, :width]
        cv2.resize(source[rows, columns], (width, height), target, interpolation=interpolation)
        if is_flipped:
            cv2.flip(target, 1, target)
        canvas[:height, width:] = fill
        canvas[height:] = fill


def create_batch_iterator(workload: str, files: str, batch_size: int) -> Iterator[Any]:
    paths = sorted(map(str, Path(files).iterdir()))

    def fill_batch(arrays: list[Array], rng: np.random.Generator) -> None:
        for index, *out in zip(rng.integers(len(paths), size=batch_size), *arrays, strict=True):
            make_sample(paths[index], out, rng)

    shapes = [(batch_size, SIZE, SIZE, 3), (batch_size, SIZE, SIZE)]
    return iterate_shared_batches(shapes, fill_batch)
