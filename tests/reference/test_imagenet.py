"""The ImageNet pipeline and its packer, against TensorFlow, Pillow and NumPy references."""

import colorsys
import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from image_utils import (
    compute_max_error,
    decode_rgb,
    encode_image,
    have_same_distribution,
    load_epoch,
    load_photographs,
    make_test_image,
    write_labelled_images,
)

import headrace

COMMAND = Path(headrace.__file__).parents[2] / "cli" / "headrace"
SAMPLE_COUNT = 4096
NO_MIXING = {"mixup": False, "pca_jitter": False}
FULL_IMAGE = {"crop_size": 4, "resize_pre_crop": 4, "area_factor": 1}


def load_eval_epoch(files, **params):
    return load_epoch("imagenet", mode="eval", files=files, batch_size=32, params=params)


def load_train_epoch(files, batch_size=64, **params):
    return load_epoch("imagenet", mode="train", files=files, batch_size=batch_size, params=params)


def write_copies(directory, pixels):
    return write_labelled_images(
        directory / "copies", [encode_image(pixels)] * SAMPLE_COUNT, [0] * SAMPLE_COUNT
    )


def compute_eval_crop(image, side=256, crop=224):
    height, width = (side * length // min(image.size) for length in image.size[::-1])
    top, left = math.ceil((height - crop) / 2), math.ceil((width - crop) / 2)
    resized = tf.image.resize(np.asarray(image), (height, width)).numpy()
    return np.round(resized)[top : top + crop, left : left + crop]


def test_antialiased_evaluation_is_torchvisions(tmp_path):
    from torchvision.transforms.functional import center_crop, resize

    images = [
        *load_photographs(),
        *(encode_image(make_test_image(n, 256, 300 + n)) for n in range(4)),
    ]
    actual = load_eval_epoch(write_labelled_images(tmp_path / "val", images), antialias=True)
    for image, encoded in zip(actual["image"], images, strict=True):
        reference = center_crop(resize(decode_rgb(encoded), 256), 224)
        assert np.array_equal(image, reference)


def test_evaluation_pixels(tmp_path):
    images = load_photographs()
    actual = load_eval_epoch(write_labelled_images(tmp_path / "val", images))
    assert actual["label"].tolist() == list(range(len(images)))
    assert np.array_equal(actual["target"], np.eye(1000)[: len(images)])
    for image, encoded in zip(actual["image"], images, strict=True):
        assert compute_max_error(image, compute_eval_crop(decode_rgb(encoded))) <= 1


def test_any_kind_of_image_is_decoded_as_pillow_does(tmp_path):
    kinds = [("JPEG", "L", {}), ("JPEG", "CMYK", {}), ("JPEG", None, {"progressive": True})]
    kinds += [("PNG", mode, {}) for mode in ("RGB", "RGBA", "P", "L")]
    images = [
        encode_image(make_test_image(i, 30 + 3 * i, 60 - 5 * i), kind, mode, **options)
        for i, (kind, mode, options) in enumerate(kinds)
    ]
    actual = load_eval_epoch(write_labelled_images(tmp_path / "val", images), augment=False)
    for image, (height, width), encoded in zip(
        actual["image"], actual["image/lengths"], images, strict=True
    ):
        assert compute_max_error(image[:height, :width], decode_rgb(encoded)) == 0
        assert not image[height:].any() and not image[:, width:].any()


def test_fast_dct_is_tensorflows_default(tmp_path):
    image = load_photographs(0)[0]
    actual = load_eval_epoch(
        write_labelled_images(tmp_path / "val", [image]), augment=False, dct="fast"
    )["image"][0]
    assert (
        compute_max_error(actual, tf.io.decode_jpeg(image))
        == 0
        < compute_max_error(actual, decode_rgb(image))
    )


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-6), ("float16", 2e-3)])
def test_dtype_normalization_and_layout(tmp_path, dtype, error):
    files = write_labelled_images(tmp_path / "val", load_photographs(0))
    mean, std = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]
    actual = load_eval_epoch(files, dtype=dtype, mean=mean, std=std, layout="CHW")["image"]
    assert actual.dtype == dtype
    expected = (load_eval_epoch(files)["image"] / 255 - mean) / std
    assert compute_max_error(actual, expected.transpose(0, 3, 1, 2)) < error


def sample_region(rng, height, width):
    for _ in range(10):
        area, ratio = rng.uniform(0.08, 1) * height * width, rng.uniform(3 / 4, 4 / 3)
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if rng.random() < 0.5:
            w, h = h, w
        if 1 <= w <= width and 1 <= h <= height:
            return rng.integers(width - w + 1), rng.integers(height - h + 1), w, h
    return None


def sample_original_region(rng, height, width):
    """The original keeps the last valid position and the last size; slicing clips them."""
    position = None
    for _ in range(10):
        area, ratio = rng.uniform(0.08, 1) * height * width, rng.uniform(3 / 4, 4 / 3)
        w, h = rng.permutation([round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))])
        if h < height and w < width:
            position = rng.integers(width - w), rng.integers(height - h)
    if position is None:
        return None
    x, y = position
    return x, y, *np.empty((height, width))[y : y + h, x : x + w].shape[::-1]


@pytest.mark.parametrize(
    ("crop", "sample_reference"),
    [("regnet", sample_region), ("regnet_original", sample_original_region)],
)
def test_crops_and_flips(tmp_path, crop, sample_reference):
    """Each pixel encodes its position, from which the crop's region is recovered."""
    height, width, size, step = 48, 64, 32, 4
    y, x = np.mgrid[:height, :width]
    files = write_copies(tmp_path, np.dstack([x, y, 0 * x]) * step)
    images = (
        load_train_epoch(files, crop=crop, crop_size=size, resize_pre_crop=size, **NO_MIXING)[
            "image"
        ]
        / step
    )
    inner = np.arange(2, size - 2)
    spans = []
    for values in images[:, 0, inner, 0], images[:, inner, 0, 1]:
        length = np.round(np.polyfit(inner, values.T, 1)[0] * size)
        spans.append((np.round(values.mean(1) + 0.5 - abs(length) / 2), length))
    (left, signed_width), (top, h) = spans
    w = abs(signed_width)

    rng = np.random.default_rng(0)
    regions = (sample_reference(rng, height, width) for _ in range(20000))
    expected_left, expected_top, expected_w, expected_h = np.array([d for d in regions if d]).T
    assert have_same_distribution(w * h, expected_w * expected_h) and have_same_distribution(
        w / h, expected_w / expected_h
    )
    assert have_same_distribution(left, expected_left) and have_same_distribution(top, expected_top)
    assert have_same_distribution(left + w, expected_left + expected_w) and have_same_distribution(
        top + h, expected_top + expected_h
    )
    assert (left.min(), top.min(), (left + w).max(), (top + h).max()) == (0, 0, width, height)
    assert np.mean(signed_width < 0) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("crop", ["regnet", "regnet_original"])
def test_training_falls_back_to_the_evaluation_crop(tmp_path, crop):
    files = write_labelled_images(tmp_path / "wide", [encode_image(make_test_image(0, 10, 1000))])
    actual = load_train_epoch(files, batch_size=1, crop=crop, **NO_MIXING)["image"]
    expected = load_eval_epoch(files)["image"]
    assert (
        min(compute_max_error(actual, expected), compute_max_error(actual[:, :, ::-1], expected))
        == 0
    )


def get_hsv_component(image, index):
    return colorsys.rgb_to_hsv(*image[0, 0] / 255)[index]


@pytest.mark.parametrize(
    ("change", "rows", "measure", "low", "high"),
    [
        ("brightness", [[128] * 3] * 2, lambda image: (image[0, 0, 0] - 128) / 255, -0.5, 0.5),
        ("contrast", [[228] * 3, [28] * 3], lambda image: np.ptp(image) / 200, 0.75, 1.25),
        ("hue", [[0, 255, 255]] * 2, lambda image: get_hsv_component(image, 0) - 0.5, -0.25, 0.25),
        (
            "saturation",
            [[255, 191, 191]] * 2,
            lambda image: get_hsv_component(image, 1) * 255 / 64,
            0.75,
            3.75,
        ),
    ],
)
def test_color_jitter_distribution(tmp_path, change, rows, measure, low, high):
    files = write_copies(tmp_path, np.tile(np.array(rows)[:, None], (2, 4, 1)))
    others = {"brightness": [0, 0], "contrast": [1, 1], "hue": [0, 0], "saturation": [1, 1]}
    del others[change]
    images = load_train_epoch(files, color_jitter=True, **others, **FULL_IMAGE, **NO_MIXING)[
        "image"
    ].astype(float)
    assert have_same_distribution(list(map(measure, images)), np.linspace(low, high, SAMPLE_COUNT))


def test_mixup(tmp_path):
    images = [encode_image(make_test_image(i, 4, 4)) for i in range(16)] * 128
    files = write_labelled_images(tmp_path / "train", images)
    settings = {"batch_size": 4, "num_classes": len(images), "pca_jitter": False, **FULL_IMAGE}
    unmixed, mixed = (
        load_train_epoch(files, mixup=False, **settings),
        load_train_epoch(files, **settings),
    )
    assert np.array_equal(mixed["label"], mixed["target"].argmax(1))
    mix_weights = mixed["target"][np.arange(len(images)), unmixed["label"]].reshape(-1, 4)
    assert (mix_weights == mix_weights[:, :1]).all()
    assert have_same_distribution(
        mix_weights[:, 0], np.random.default_rng(0).beta(0.2, 0.2, 20000).astype(np.float32)
    )
    for name, error in ("image", 0.5 + 255 / 2**15), ("target", 1e-6):  # 15-bit weights
        rows = unmixed[name].reshape(len(mix_weights), 4, -1)
        expected = mix_weights[..., None] * rows + (1 - mix_weights[..., None]) * rows[:, ::-1]
        assert compute_max_error(mixed[name].reshape(rows.shape), expected) < error


def test_pca_jitter(tmp_path):
    images = load_train_epoch(
        write_copies(tmp_path, np.full((4, 4, 3), 128)), mixup=False, **FULL_IMAGE
    )["image"]
    assert (images == images[:, :1, :1]).all()
    actual = images[:, 0, 0] - 128.0
    vectors = [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
    coefficients = np.random.default_rng(0).normal(0, 0.1, (20000, 3))
    reference = np.round(255 * (coefficients * [0.2175, 0.0188, 0.0045]) @ np.transpose(vectors))
    for weights in [*np.eye(3), [1, 1, 1], [1, 0, -1], [1, -2, 1]]:
        assert have_same_distribution(actual @ weights, reference @ weights)


def test_tensorflow_reads_what_is_packed(tmp_path):
    expected = {}
    for i, image in enumerate([*load_photographs(0), encode_image(make_test_image(0, 9, 7))]):
        synset, name = ["ant", "bee", "čmelák"][i % 3], f"{i} copy.JPEG"
        (tmp_path / "source" / synset).mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / synset / name).write_bytes(image)
        expected[name.encode()] = (image, i % 3, synset.encode(), *decode_rgb(image).size)
    subprocess.run(
        [COMMAND, "pack", "imagenet", "source", "train", "--shards", "3"], cwd=tmp_path, check=True
    )

    kinds = {"image": tf.string, "label": tf.int64, "synset": tf.string}
    kinds |= {"width": tf.int64, "height": tf.int64, "filename": tf.string}
    features = {key: tf.io.FixedLenFeature([], kind) for key, kind in kinds.items()}
    found = []
    for record in tf.data.TFRecordDataset([f"{tmp_path}/train-0000{i}-of-00003" for i in range(3)]):
        example = tf.io.parse_single_example(record, features)
        *values, name = (example[key].numpy() for key in kinds)
        found.append((name, tuple(values)))
    assert sorted(found) == sorted(expected.items())
    assert (tmp_path / "train.classes.txt").read_text("utf-8") == "ant\nbee\nčmelák\n"
