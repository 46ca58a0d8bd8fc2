"""Features, stages and helpers that the tests of several subjects use."""

import numpy as np
import tensorflow as tf
from image_utils import decode_rgb

BYTES, LIST = {"type": "bytes"}, {"type": "bytes", "shape": [-1]}
LABEL = {"label": {"type": "int64"}}
EDGE_CASE_SIZES = [(1, 1), (2, 200), (200, 2), (1, 37)]


CHANGES = {
    "brightness": (0.2, tf.image.adjust_brightness),
    "gain": (1.3, tf.multiply),
    "contrast": (1.6, tf.image.adjust_contrast),
    "hue": (-0.15, tf.image.adjust_hue),
    "saturation": (2.5, tf.image.adjust_saturation),
}


GEOMETRY = [
    {"pad_image": {"margin": 5}},
    {"scale_jitter": {"size": 120, "scale": [0.7, 2]}},
    "random_flip",
    {"random_crop": {"size": [100, 110]}},
    {"random_flip": {"vertical": True}},
    {"random_resized_crop": {"size": [70, 90], "area": [0.5, 1]}},
]


BOX = {"boxes": {"type": "float32", "shape": [-1, 4]}}


def get_images(samples):
    return [sample["image"] for sample in samples]


def stack_field(samples, name):
    return np.array([sample[name] for sample in samples])


def decode_pixels(encoded):
    return np.asarray(decode_rgb(encoded))


def make_jitter_stage(names, **options):
    return {"color_jitter": {name: [CHANGES[name][0]] * 2 for name in names} | options}
