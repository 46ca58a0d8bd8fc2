"""WebP, BMP, GIF, PPM, TIFF and AVIF, against Pillow."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image, ImageOps

import headrace

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
VARIANTS = [
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {}),
    ("WEBP", "RGBA", {"lossless": True}),
    ("WEBP", "RGB", {"save_all": True}),
    *(("BMP", mode, {}) for mode in ["1", "L", "P", "RGB", "RGBA"]),
    ("GIF", "P", {"interlace": False}),
    ("GIF", "P", {"interlace": True, "transparency": 3}),
    ("GIF", "L", {"save_all": True}),
    ("PPM", "L", {}),
    ("PPM", "RGB", {}),
    *(("TIFF", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
    ("TIFF", "RGB", {"compression": "tiff_lzw", "strip_size": 1000}),
    ("TIFF", "RGB", {"compression": "jpeg"}),
    ("TIFF", "1", {"compression": "group4"}),
    ("TIFF", "RGB", {"save_all": True}),
    ("AVIF", "RGB", {"speed": 10}),
    ("AVIF", "RGBA", {"speed": 10, "subsampling": "4:4:4"}),
]


def make_image(mode, width=53, height=38):
    rng = np.random.default_rng(width)
    image = Image.fromarray(rng.integers(0, 256, (9, 11, 4), np.uint8)).resize((width, height))
    if mode == "P":
        return image.convert("RGB").quantize(200)
    return image.convert(mode)


def encode_image(image, image_format, **options):
    output = io.BytesIO()
    if options.get("save_all"):
        options["append_images"] = [image.rotate(180)]
    image.save(output, image_format, **options)
    return output.getvalue()


@pytest.fixture
def decode_files(tmp_path):
    numbers = itertools.count()

    def decode(files, *stages, mode="eval", **decoding):
        path = tmp_path / str(next(numbers))
        with headrace.Writer(path) as writer:
            for file in files:
                writer.write({"image": file})
        config = {"files": str(path), "mode": mode, "shuffle": "none", "batch_size": 1}
        config |= {"features": {"image": "bytes"}, "stages": [{"decode_image": decoding}, *stages]}
        with headrace.Loader(config) as loader:
            return [batch["image"][0].copy() for batch in loader]

    return decode


@pytest.mark.parametrize(("image_format", "mode", "options"), VARIANTS)
def test_pixels_equal_those_of_pillow(decode_files, image_format, mode, options):
    file = encode_image(make_image(mode), image_format, **options)
    for channels, target_mode in MODES.items():
        expected = np.atleast_3d(Image.open(io.BytesIO(file)).convert(target_mode))
        (actual,) = decode_files([file], channels=channels)
        np.testing.assert_array_equal(actual, expected)

    crop = {"random_crop": {"size": [9, 14]}}
    reference = encode_image(Image.fromarray(decode_files([file])[0]), "PNG")
    np.testing.assert_array_equal(
        decode_files([file] * 30, crop, mode="train"),
        decode_files([reference] * 30, crop, mode="train"),
    )


@pytest.mark.parametrize("image_format", ["WEBP", "BMP", "GIF", "PPM", "TIFF", "AVIF"])
def test_cut_and_oversized_images_are_bad_records(decode_files, image_format, capfd):
    file = encode_image(make_image("RGB"), image_format)
    for size in [20, len(file) // 2, len(file) - 10]:
        with pytest.raises(headrace.DataError, match=f"(?i){image_format}"):
            decode_files([file[:size]])
    with pytest.raises(headrace.DataError, match="53 wide and 38 high, more than the 2000 pixels"):
        decode_files([file], max_pixels=2000)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("image_format", ["BMP", "GIF", "TIFF"])
def test_a_mask_gives_its_indices(decode_files, image_format):
    file = encode_image(make_image("P"), image_format)
    (actual,) = decode_files([file], channels=1, values=True)
    np.testing.assert_array_equal(actual[..., 0], Image.open(io.BytesIO(file)))


@pytest.mark.parametrize("image_format", ["PPM", "TIFF"])
def test_sixteen_bits_are_kept(decode_files, image_format):
    expected = np.random.default_rng(0).integers(0, 65536, (5, 7), np.uint16)
    file = encode_image(Image.fromarray(expected), image_format)
    np.testing.assert_array_equal(
        decode_files([file], channels=1, dtype="uint16")[0][..., 0], expected
    )


@pytest.mark.parametrize("max_value", [6, 100, 1000])
def test_ppm_samples_are_scaled_to_their_range(decode_files, max_value):
    samples = np.random.default_rng(0).integers(0, max_value + 1, 3 * 20 * 10)
    file = b"P6\n# comment\n20 10\n%d\n" % max_value
    file += samples.astype(">u2" if max_value > 255 else "u1").tobytes()
    np.testing.assert_array_equal(decode_files([file])[0], Image.open(io.BytesIO(file)))


@pytest.mark.parametrize(
    ("image_format", "mode"), [("WEBP", "RGB"), ("TIFF", "RGB"), ("TIFF", "1"), ("AVIF", "RGB")]
)
def test_orient_applies_the_orientation(decode_files, image_format, mode):
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        files.append(encode_image(make_image(mode), image_format, exif=exif, speed=10))
    for file, actual in zip(files, decode_files(files, orient=True), strict=True):
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
        np.testing.assert_array_equal(actual, expected)


def test_unsupported_variants_are_named(decode_files):
    bitmap = bytearray(encode_image(make_image("P"), "BMP"))
    bitmap[30] = 1
    for file, name in [
        (bytes(bitmap), "RLE"),
        (encode_image(make_image("CMYK"), "TIFF"), "CMYK"),
        (b"P3 1 1 255 0 0 0", "plain-text"),
    ]:
        with pytest.raises(headrace.DataError, match=f"{name}.* not supported"):
            decode_files([file])
