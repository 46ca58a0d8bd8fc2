"""JPEG and PNG decoding, against Pillow and TensorFlow."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from image_utils import (
    compute_max_error,
    encode_image,
    load_photographs,
    make_test_image,
    write_labelled_images,
)
from PIL import Image, ImageOps

import headrace

COMMAND = [sys.executable, "-m", "headrace"]
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
JPEG_OPTIONS = [
    {"quality": 100, "subsampling": "4:4:4"},
    {"quality": 95, "subsampling": "4:2:2", "optimize": True},
    {"quality": 90, "subsampling": "4:2:0"},
    {"quality": 95, "restart_marker_blocks": 5},
    {"progressive": True},
]


@pytest.fixture
def load(tmp_path):
    """Gives each image's sample after decode_image and the stages."""

    def load(files, *stages, on_error=None, **decoding):
        path = write_labelled_images(tmp_path / f"{len(list(tmp_path.iterdir()))}.tfrecord", files)
        config = {
            "mode": "eval",
            "files": str(path),
            "batch_size": 1,
            "features": {"image": {"type": "bytes"}},
            "stages": [{"decode_image": decoding}, *stages],
        }
        with headrace.Loader(config | ({"on_error": on_error} if on_error else {})) as loader:
            return [
                {name: array[0] for name, array in batch.items()}
                for batch in loader
                if len(batch["record"])
            ]

    return load


def decode_with_pillow(file, channels=3):
    return np.atleast_3d(Image.open(io.BytesIO(file)).convert(MODES[channels]))


def save_image(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def assert_images(samples, expected):
    for i, (sample, pixels) in enumerate(zip(samples, expected, strict=True)):
        np.testing.assert_array_equal(sample["image"], pixels, f"image {i}")


@pytest.fixture(scope="module")
def jpegs():
    pixels = make_test_image(0, 211, 263)
    cmyk_bytes = Image.fromarray(
        np.dstack([pixels, make_test_image(1, 211, 263)[..., 0]])
    ).tobytes()
    images = [Image.fromarray(pixels), Image.fromarray(pixels).convert("L")]
    images.append(Image.frombytes("CMYK", (263, 211), cmyk_bytes))
    return [save_image(image, "JPEG", **options) for image in images for options in JPEG_OPTIONS]


@pytest.fixture(scope="module")
def pngs():
    image = Image.fromarray(
        np.dstack([make_test_image(2, 45, 70), make_test_image(3, 45, 70)[..., 0]])
    )
    colours = image.convert("RGB")
    return [
        *(save_image(image.convert(mode), "PNG") for mode in ["1", *MODES.values()]),
        save_image(colours.quantize(200), "PNG"),
        save_image(colours.quantize(4), "PNG", bits=2, transparency=1),
        save_image(colours, "PNG", transparency=colours.getpixel((3, 3))),
        tf.io.encode_png(np.asarray(colours, np.uint16) * 251).numpy(),
    ]


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_kind_decodes_as_pillow_does(load, jpegs, pngs, channels):
    files = jpegs + pngs
    assert_images(
        load(files, channels=channels), [decode_with_pillow(file, channels) for file in files]
    )


def test_grey_with_alpha_decodes_as_pillow_does(load, pngs):
    assert_images(load(pngs[:6], channels=2), [decode_with_pillow(file, 2) for file in pngs[:6]])


def test_photographs_and_their_crops_equal_pillows(load, jpegs, pngs):
    files = load_photographs() + jpegs + pngs
    full = [decode_with_pillow(file) for file in files]
    assert_images(load(files), full)
    for height, width in [(1, 1), (41, 33), (150, 3)]:
        samples = load(files, {"random_crop": {"size": [height, width], "offset": "at"}})
        padded = (np.pad(pixels, [(0, height), (0, width), (0, 0)]) for pixels in full)
        corners = (sample["at"] for sample in samples)
        crops = [
            p[y : y + height, x : x + width] for p, (y, x) in zip(padded, corners, strict=True)
        ]
        assert_images(samples, crops)


def test_the_fast_idct_is_tensorflows_default(load):
    files = load_photographs(20)
    assert_images(load(files, dct="fast"), [tf.io.decode_jpeg(file, 3) for file in files])


def test_masks_and_depth_keep_their_values(load):
    mask = Image.fromarray(make_test_image(4, 30, 40)).quantize(21)
    depth = np.random.default_rng(0).integers(0, 1 << 16, (30, 40), np.uint16)
    files = [save_image(mask, "PNG"), save_image(Image.fromarray(depth), "PNG")]
    samples = load(files, channels=1, values=True, dtype="uint16")
    assert_images(samples, [np.atleast_3d(mask), depth[..., None]])
    with pytest.raises(headrace.Error, match=r"record 1.*image.*needs uint16"):
        load(files, channels=1, values=True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_orientation_applies_only_if_asked_for(load, kind):
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        files.append(encode_image(make_test_image(5, 30, 50), kind, exif=exif))
    assert_images(load(files), [decode_with_pillow(file) for file in files])
    upright = [ImageOps.exif_transpose(Image.open(io.BytesIO(file))) for file in files]
    assert_images(load(files, orient=True), upright)


def test_truncated_image_is_a_bad_record(load, jpegs, pngs):
    for full in jpegs[0], jpegs[4], pngs[3]:
        files = [full[:-2], full[: len(full) // 2]]
        with pytest.raises(headrace.Error, match=r"tfrecord.*record 1.*image.*cut short"):
            load(files)
        assert_images(load(files, on_error="skip"), [decode_with_pillow(full)])


def test_truncated_image_is_a_bad_record_for_any_crop(load, jpegs, pngs):
    for complete in jpegs[0], jpegs[3], pngs[3]:
        with pytest.raises(headrace.DataError, match="cut short"):
            load([complete[:-40]], {"center_crop": {"size": 2}})


def test_short_scan_decodes_as_in_pillow(load, jpegs, tmp_path):
    end_marker = b"\xff\xd9"
    files = [jpeg[: len(jpeg) * tenths // 10] + end_marker for jpeg in jpegs for tenths in (4, 9)]
    expected = [sample["image"] for sample in load(files)]
    for file, pixels in zip(files, expected, strict=True):
        # Versions 2 and 3 of libjpeg-turbo smooth the blocks that lack later scans differently.
        is_progressive = "progressive" in Image.open(io.BytesIO(file)).info
        assert compute_max_error(pixels, decode_with_pillow(file)) <= (2 if is_progressive else 0)

    config = tmp_path / "config.json"
    crop = {"random_crop": {"size": 70, "offset": "offset"}}
    settings = {"mode": "eval", "batch_size": 1, "features": {"image": "bytes"}}
    settings |= {"files": str(write_labelled_images(tmp_path / "short", [*files, jpegs[0]]))}
    config.write_text(json.dumps(settings | {"stages": ["decode_image", crop]}))
    subprocess.run([*COMMAND, "index", config], check=True, capture_output=True)
    with headrace.Loader(config) as loader:
        for batch, pixels in zip(loader, [*expected, decode_with_pillow(jpegs[0])], strict=True):
            y, x = batch["offset"][0]
            np.testing.assert_array_equal(batch["image"][0], pixels[y : y + 70, x : x + 70])
        assert loader.stats()["damaged"] > 0
    result = subprocess.run([*COMMAND, "verify", config, "--json"], capture_output=True)
    listed = json.loads(result.stdout)["bad"]
    assert [entry["record"] for entry in listed] == list(range(len(files)))
    assert all("scan ends early" in entry["error"] for entry in listed)
