"""Images and labelled records for the tests of classification."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import stats

import headrace


def encode_image(pixels, kind="PNG", mode=None, **options):
    image = Image.fromarray(np.asarray(pixels, np.uint8))
    out = io.BytesIO()
    (image.convert(mode) if mode else image).save(out, kind, **options)
    return out.getvalue()


def decode_rgb(encoded):
    return Image.open(io.BytesIO(encoded)).convert("RGB")


def make_test_image(seed, height, width):
    """Returns smooth colours with sharp edges and noise, in a reduced range of levels."""
    rng = np.random.default_rng(seed)

    def layer(cells, resample):
        small = Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8))
        return np.asarray(small.resize((width, height), resample), float)

    mixed = 0.5 * layer(4, Image.BICUBIC) + 0.3 * layer(13, Image.NEAREST)
    return (mixed + rng.uniform(5, 35, mixed.shape)).astype(np.uint8)


def load_photographs(max_count=None):
    """Returns synthetic JPEGs of odd sizes, and up to `max_count` real ones if there are any."""
    sizes = [(375, 500), (500, 333), (257, 259), (97, 610), (50, 41), (256, 256)]
    synthetic = [
        encode_image(make_test_image(i, *size), "JPEG", quality=90) for i, size in enumerate(sizes)
    ]
    directory = os.environ.get("HEADRACE_TEST_DATA")
    real = sorted(Path(directory, "photos").glob("*.JPEG")) if directory else []
    return synthetic + [path.read_bytes() for path in real[:max_count]]


def write_labelled_images(path, images, labels=None):
    with headrace.Writer(path) as writer:
        for i, image in enumerate(images):
            writer.write({"image": image, "label": i if labels is None else labels[i]})
    return path


def load_epoch(*source, **settings):
    """Returns all batches of one epoch, concatenated."""
    batches = list(headrace.Loader(*source, **settings))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def compute_max_error(actual, reference_result):
    actual, reference_result = np.asarray(actual, float), np.asarray(reference_result, float)
    assert actual.shape == reference_result.shape
    return np.abs(actual - reference_result).max()


def have_same_distribution(actual, reference_result):
    """Returns whether a Kolmogorov-Smirnov test passes. Fixed seeds make it deterministic."""
    return (
        stats.ks_2samp(np.ravel(actual), np.ravel(reference_result), method="asymp").pvalue > 1e-3
    )
