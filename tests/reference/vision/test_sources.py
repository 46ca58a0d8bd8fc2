"""Clips, raw arrays, 16 bits, EXIF and edge-case sizes."""

import io

import numpy as np
import pytest
from image_utils import encode_image, make_test_image
from PIL import Image, ImageOps
from vision.samples import (
    BOX,
    BYTES,
    CHANGES,
    EDGE_CASE_SIZES,
    GEOMETRY,
    LIST,
    decode_pixels,
    get_images,
    make_jitter_stage,
)

import headrace

AUGMENT = [
    {"random_resized_crop": {"size": 24}},
    "random_flip",
    {"color_jitter": {"contrast": [0.5, 1.5], "hue": [-0.2, 0.2]}},
]


@pytest.mark.parametrize("listed", [False, True])
def test_frames_of_a_clip_use_the_same_random_values(run, listed):
    frames = [encode_image(make_test_image(i, 40, 50), "JPEG") for i in range(4)]
    picks = [2, 0, -1, 2, 3]
    record = {
        "image": frames if listed else headrace.Steps([[frame] for frame in frames]),
        "picks": picks,
        "labels": [10, 11, 12, 13],
        "boxes": np.float32([[0.1, 0.1, 0.2 * (i + 1), 0.9] for i in range(4)]).ravel(),
    }
    features = {name: {"type": "int64", "shape": [-1]} for name in ("picks", "labels")}
    features["boxes"] = {"type": "float32", "shape": [-1, 1, 4]}
    features["image"] = LIST if listed else BYTES | {"sequence": True}
    pick = {"pick_frames": {"indices": "picks", "also": "labels"}}
    [clip] = run([record], "attach_boxes", *AUGMENT, pick, features=features, threads=3)
    assert clip["labels"].tolist() == [12, 10, 0, 12, 13]
    for index, number in enumerate(picks):
        if number < 0:
            assert not clip["image"][index].any()
            assert not clip["boxes"][index].any()
            continue
        still = {"image": frames[number], "boxes": record["boxes"][4 * number : 4 * number + 4]}
        [expected] = run([still], "attach_boxes", *AUGMENT, features=BOX)
        assert np.array_equal(clip["image"][index], expected["image"])
        assert np.array_equal(clip["boxes"][index], expected["boxes"])


def test_masks_may_be_a_stack_of_any_height(run):
    file = encode_image(make_test_image(0, 30, 40))
    stacks = [np.array([encode_image(np.full((30, 40), 1))] * count, object) for count in (0, 2)]
    samples = run(
        [{"image": file, "masks": stack} for stack in stacks],
        {"decode_image": {"from": "masks", "channels": 1, "values": True}},
        {"attach_mask": {"field": "masks"}},
        *AUGMENT,
        features={"masks": LIST},
    )
    assert [sample["masks"].shape for sample in samples] == [(0, 24, 24, 1), (2, 24, 24, 1)]
    assert (samples[1]["masks"] == 1).all()


def test_raw_arrays_are_images_too(run):
    source = make_test_image(0, 30, 40)
    [sample] = run(
        [
            {
                "image": encode_image(source),
                "raw": source.tobytes(),
                "wide": (source / 255).tobytes(),
            }
        ],
        {"normalize": {"field": "wide", "dtype": "uint8"}},
        {"attach_twin": {"field": "raw"}},
        {"attach_twin": {"field": "wide"}},
        *GEOMETRY,
        features={
            name: {"type": kind, "shape": [30, 40, 3], "raw": True}
            for name, kind in (("raw", "uint8"), ("wide", "float64"))
        },
    )
    assert np.array_equal(sample["raw"], sample["image"])
    assert np.array_equal(sample["wide"], sample["image"])


def test_sixteen_bits_are_kept(run):
    depths, file = np.arange(0, 60000, 500, np.uint16).reshape(10, 12), io.BytesIO()
    Image.fromarray(depths).save(file, "PNG")
    decoding = {"channels": 1, "dtype": "uint16", "values": True}
    flip = {"random_flip": {"p": 1}}
    [actual] = get_images(run([file.getvalue()], flip, "normalize", decoding=decoding))
    assert np.array_equal(actual[..., 0], depths[:, ::-1])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_applies_only_on_request(run, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encode_image(make_test_image(0, 30, 47), "JPEG", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    [actual] = run([file], {"random_crop": {"size": 20, "offset": "at"}}, decoding={"orient": True})
    top, left = actual["at"]
    assert np.array_equal(actual["image"], upright[top : top + 20, left : left + 20])
    assert np.array_equal(get_images(run([file]))[0], decode_pixels(file))


@pytest.mark.parametrize("before", [[], ["normalize"]])
@pytest.mark.parametrize(
    "stage",
    [
        *GEOMETRY,
        "random_rotate",
        "random_square_crop",
        "center_crop",
        {"random_grey": {"p": 1}},
        {"resize": {"size": 8, "fit": "within", "filter": "bicubic"}},
        {"random_resized_crop": {"size": 8, "fallback_size": 6, "filter": "antialias"}},
        make_jitter_stage(CHANGES),
    ],
)
def test_edge_case_sizes_are_equal_fused_and_unfused(run, before, stage):
    edge_cases = [encode_image(make_test_image(1, *size)) for size in EDGE_CASE_SIZES]
    fused = get_images(run(edge_cases, *before, stage, *AUGMENT))
    unfused = get_images(run(edge_cases, *before, stage, lambda sample, rng: sample, *AUGMENT))
    assert np.isfinite(fused).all()
    assert np.array_equal(fused, unfused)
