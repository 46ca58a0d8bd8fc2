"""The work of the pipeline `yolo` in training, with OpenCV, in one process for each CPU.

Unlike the usual loaders, it reads all labels once, skips tiles that do not show, reuses its
canvas, folds the flip into the warp, and writes straight into batches in shared memory.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from worker_processes import Array, iterate_shared_batches

SIZE = 640
FILL = (114, 114, 114)
LEVELS: Array = np.arange(256, dtype=np.float32)

Record = tuple[str, Array]  # an image's path, and rows of class, x0, y0, x1, y1 in fractions


def read_record(image: Path) -> Record:
    labels = Path(str(image).replace("/images/", "/labels/")).with_suffix(".txt")
    rows = np.array(labels.read_text().split(), np.float32).reshape(-1, 5)
    centres, half_sizes = rows[:, 1:3], rows[:, 3:] / 2
    return str(image), np.hstack([rows[:, :1], centres - half_sizes, centres + half_sizes])


def decode_tile(path: str) -> Array:
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    assert image is not None
    scale = SIZE / max(image.shape[:2])
    if scale == 1:
        return image
    return cv2.resize(image, (round(image.shape[1] * scale), round(image.shape[0] * scale)))


def paste_tiles(
    records: list[Record], canvas: Array, window: Array, rng: np.random.Generator
) -> Array:
    """Fills the `window` (x0, y0, x1, y1) of `canvas`, and returns the objects in its pixels."""
    x, y = rng.integers(SIZE // 2, 3 * SIZE // 2, 2)
    x0, y0, x1, y1 = window
    canvas[y0:y1, x0:x1] = FILL[0]
    objects: list[Array] = [np.empty((0, 5), np.float32)]
    for position, (path, rows) in enumerate(records):
        is_right, is_below = position % 2, position > 1
        if (x >= x1 if is_right else x <= x0) or (y >= y1 if is_below else y <= y0):
            continue
        tile = decode_tile(path)
        height, width = tile.shape[:2]
        left, top = x if is_right else x - width, y if is_below else y - height
        a, b, c, d = max(left, x0), max(top, y0), min(left + width, x1), min(top + height, y1)
        if a < c and b < d:
            canvas[b:d, a:c] = tile[b - top : d - top, a - left : c - left]
        objects.append(rows * (1, width, height, width, height) + (0, left, top, left, top))
    return np.concatenate(objects)


def move_objects(objects: Array, matrix: Array) -> Array:
    """Returns rows of class, centre and size in fractions, of the boxes that remain."""
    corners = objects[:, [1, 2, 3, 4, 1, 4, 3, 2]].reshape(-1, 4, 2) @ matrix[:, :2].T
    low, high = corners.min(1) + matrix[:, 2], corners.max(1) + matrix[:, 2]
    area = (high - low).prod(1)
    low, high = low.clip(0, SIZE), high.clip(0, SIZE)
    sides = high - low
    is_kept = (sides.min(1) > 2) & (sides.prod(1) >= 0.1 * area)
    is_kept &= sides.max(1) <= 100 * sides.min(1)
    return np.hstack([objects[:, :1], (low + high) / 2 / SIZE, sides / SIZE])[is_kept]


def change_hsv(image: Array, out: Array, rng: np.random.Generator) -> None:
    hue, saturation, value = rng.uniform(-1, 1, 3) * (0.015, 0.7, 0.4)
    tables = [(LEVELS + 180 * hue) % 180, LEVELS * (1 + saturation), LEVELS * (1 + value)]
    cv2.cvtColor(image, cv2.COLOR_RGB2HSV, dst=image)
    cv2.LUT(image, np.dstack(tables).clip(0, 255).astype(np.uint8), dst=image)
    cv2.cvtColor(image, cv2.COLOR_HSV2RGB, dst=out)


def make_sample(
    records: list[Record], degrees: float, buffers: list[Array], rng: np.random.Generator
) -> Array:
    canvas, warped, out = buffers
    matrix = cv2.getRotationMatrix2D(
        (SIZE, SIZE), rng.uniform(-degrees, degrees), rng.uniform(0.5, 1.5)
    )
    matrix[:, 2] += rng.uniform(-0.1, 0.1, 2) * SIZE - SIZE / 2
    if rng.random() < 0.5:
        matrix[0] = (0, 0, SIZE) - matrix[0]
    corners = np.array([[0, 0, 1], [SIZE, 0, 1], [0, SIZE, 1], [SIZE, SIZE, 1]])
    sources = corners @ cv2.invertAffineTransform(matrix).T
    window = np.hstack([sources.min(0) - 2, sources.max(0) + 3]).clip(0, 2 * SIZE).astype(int)
    objects = paste_tiles(records, canvas, window, rng)
    cv2.warpAffine(canvas, matrix, (SIZE, SIZE), dst=warped, borderValue=FILL)
    change_hsv(warped, out, rng)
    return move_objects(objects, matrix)


def create_batch_iterator(workload: str, files: str, batch_size: int) -> Iterator[Any]:
    records = [read_record(path) for path in sorted(Path(files).iterdir())]
    degrees = 10 if workload == "yolo_rotated" else 0
    buffers: list[Array] = [np.empty((side, side, 3), np.uint8) for side in (2 * SIZE, SIZE)]

    def fill_batch(arrays: list[Array], rng: np.random.Generator) -> list[Array]:
        draws = rng.integers(len(records), size=(batch_size, 4))
        return [
            make_sample([records[index] for index in row], degrees, [*buffers, out], rng)
            for out, row in zip(arrays[0], draws, strict=True)
        ]

    return iterate_shared_batches([(batch_size, SIZE, SIZE, 3)], fill_batch)
