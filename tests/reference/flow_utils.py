"""Packs and loads flow data for the tests."""

import itertools
import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf
from scipy import ndimage

import headrace

COMMAND = Path(headrace.__file__).parents[2] / "cli" / "headrace"
SOURCE, CROP = (384, 512), (320, 448)
COLOR_NAMES = ("gamma", "brightness", "contrast", "color")
NO_COLOR = {"image_a": {"noise": None}, "image_b": dict.fromkeys(COLOR_NAMES)}


def make_grid(size):
    y, x = np.indices(size, dtype=float)
    return x, y


def sample_bilinear(image, x, y):
    planes = np.moveaxis(image.astype(float), -1, 0)
    return np.stack(
        [ndimage.map_coordinates(p, [y, x], order=1, mode="nearest") for p in planes], -1
    )


def write_original(path, a, b, flow):
    arrays = {"image_a": a.astype("<f8"), "image_b": b.astype("<f8"), "flow": flow.astype("<f4")}
    example = tf.train.Example()
    for key, array in arrays.items():
        example.features.feature[key].bytes_list.value.append(array.tobytes())
    compression = "ZLIB" if a.size < 100000 else ""  # deflating large ones would take seconds
    with tf.io.TFRecordWriter(str(path), compression) as out:
        out.write(example.SerializeToString())
    return path


def load_samples(files, count, source=SOURCE, crop=CROP, mode="train", **params):
    """Yields (A, B, flow) for the first `count` samples."""
    params.update(source_height=source[0], source_width=source[1])
    params.update(crop_height=crop[0], crop_width=crop[1])
    settings = {"mode": mode, "batch_size": 1, "repeat": mode == "train", "params": params}
    with headrace.Loader("flow", files=files, **settings) as loader:
        for batch in itertools.islice(loader, count):
            yield batch["image_a"][0], batch["image_b"][0], batch["flow"][0]


def run_pack(*arguments):
    return subprocess.run(
        [COMMAND, "pack", "flow", *arguments], capture_output=True, text=True, check=False
    )


def write_flo(path, flow):
    path.write_bytes(b"PIEH" + np.array(flow.shape[1::-1], "<i4").tobytes() + flow.tobytes())
