"""Resizing."""

import numpy as np
import pytest
import tensorflow as tf
from image_utils import compute_max_error, encode_image
from PIL import Image
from vision.samples import decode_pixels, get_images


def make_tensorflow_resizer(**options):
    return lambda image, size: tf.image.resize(image, size, **options)


def make_pillow_resizer(resample):
    return lambda image, size: Image.fromarray(image).resize(size[::-1], resample)


def resize_legacy(image, size):
    return tf.compat.v1.image.resize_bilinear(image[None], size)[0]


SIZES = [(224, 224), (37, 611), (1, 3)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("name", "reference", "tolerance"),
    [
        ("bilinear", make_tensorflow_resizer(), 0.52),
        ("legacy", resize_legacy, 0.52),
        ("nearest", make_tensorflow_resizer(method="nearest"), 0),
        ("antialias", make_pillow_resizer(Image.BILINEAR), 0),
        ("bicubic", make_pillow_resizer(Image.BICUBIC), 0),
    ],
)
def test_bytes_are_resized_as_by_others(run, files, name, reference, tolerance, size):
    actual = get_images(run(files, {"resize": {"size": size, "filter": name}}))
    for image, file in zip(actual, files, strict=True):
        assert image.dtype == np.uint8
        assert compute_max_error(image, reference(decode_pixels(file), size)) <= tolerance


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("bilinear", make_tensorflow_resizer()),
        ("legacy", resize_legacy),
        ("antialias", make_tensorflow_resizer(antialias=True)),
        ("bicubic", make_tensorflow_resizer(method="bicubic", antialias=True)),
    ],
)
def test_floats_are_resized_as_by_tensorflow(run, files, name, reference, size):
    actual = get_images(run(files, "normalize", {"resize": {"size": size, "filter": name}}))
    for image, file in zip(actual, files, strict=True):
        assert (
            compute_max_error(image, reference(decode_pixels(file) / np.float32(255), size)) < 1e-4
        )


def test_halving_rounds_ties_to_even(run):
    source = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    [actual] = get_images(run([encode_image(source)], {"resize": {"size": [20, 30]}}))
    assert np.array_equal(actual, np.rint(source.reshape(20, 2, 30, 2, 3).mean((1, 3))))


def test_aspect_is_kept(run, files):
    shorter = get_images(run(files, {"resize": {"size": 31, "fit": "shorter"}}))
    within = get_images(run(files, {"resize": {"size": [100, 150], "fit": "within"}}))
    for file, first, second in zip(files, shorter, within, strict=True):
        source = decode_pixels(file)
        assert first.shape[:2] == tuple(
            31 * side // min(source.shape[:2]) for side in source.shape[:2]
        )
        assert second.shape == tf.image.resize(source, (100, 150), preserve_aspect_ratio=True).shape


@pytest.mark.parametrize(
    "before",
    [
        [],
        [{"random_crop": {"size": [300, 200]}}, "normalize"],
        [{"random_flip": {"vertical": True, "p": 1}}],
        [{"pad_image": {"margin": 9}}],
        [{"color_jitter": {"contrast": [0.5, 0.5]}}],
        [{"image_operation": {"op": "sharpness", "amount": 3}}],
    ],
)
def test_shrinking_gives_the_same_though_rows_go_undecoded(run, files, before):
    shrink = {"resize": {"size": 19}}
    fused = get_images(run(files, *before, shrink))
    unfused = get_images(run(files, *before, lambda sample, rng: sample, shrink))
    assert np.array_equal(fused, unfused)
