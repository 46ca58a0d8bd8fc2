"""Crops, flips, rotations and padding."""

import numpy as np
import pytest
import torch
from image_utils import decode_rgb, encode_image, have_same_distribution, make_test_image
from PIL import Image
from torchvision import transforms
from vision.samples import get_images, stack_field


@pytest.mark.parametrize("size", [(224, 224), (45, 46), (3, 1)])
def test_center_crop_is_torchvisions(run, files, size):
    actual = get_images(run(files, {"center_crop": {"size": size, "rounding": "even"}}))
    for image, file in zip(actual, files, strict=True):
        assert np.array_equal(image, transforms.CenterCrop(size)(decode_rgb(file)))


@pytest.mark.parametrize(("rounding", "left"), [("down", 2), ("up", 3)])
def test_the_largest_square(run, rounding, left):
    source = make_test_image(0, 6, 11)
    [actual] = get_images(run([encode_image(source)], {"center_crop": {"rounding": rounding}}))
    assert np.array_equal(actual, source[:, left : left + 6])


def test_random_crop_offsets_are_uniform(run):
    source = make_test_image(0, 8, 9)
    crop = {"random_crop": {"size": 6, "offset": "offset"}}
    samples = run([encode_image(source)] * 1200, crop, batch_size=100)
    for sample in samples:
        top, left = sample["offset"]
        assert np.array_equal(sample["image"], source[top : top + 6, left : left + 6])
    counts = np.bincount(stack_field(samples, "offset") @ [4, 1])
    assert len(counts) == 12
    assert np.abs(counts - 100).max() < 35


def test_small_images_are_padded_or_left(run):
    source = make_test_image(0, 3, 6)
    [padded] = get_images(run([encode_image(source)], {"random_crop": {"size": 6}}))
    [left] = get_images(run([encode_image(source)], {"random_crop": {"size": 6, "pad": False}}))
    assert np.array_equal(padded, np.pad(source, ((0, 3), (0, 0), (0, 0))))
    assert np.array_equal(left, source)


def get_crop_regions(run, stage, height=60, width=90, count=2000):
    """The source region of each result: left, top, width and height."""
    file = encode_image(np.zeros((height, width, 3)))
    shrink = {"resize": {"size": 1}}
    maps = stack_field(
        run([file] * count, "track_source", stage, shrink, batch_size=100), "to_source"
    )
    return np.rint([maps[:, 0, 2], maps[:, 1, 2], maps[:, 0, 0], maps[:, 1, 1]]).astype(int)


@pytest.mark.parametrize("size", [(60, 90), (20, 200)])
def test_random_resized_crop_distribution_matches_torchvision(run, size):
    torch.manual_seed(0)
    blank, draw = torch.zeros(size), transforms.RandomResizedCrop.get_params
    top, left, height, width = np.transpose(
        [draw(blank, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)]
    )
    actual = get_crop_regions(run, {"random_resized_crop": {"size": 4}}, *size)
    for actual_values, expected_result in zip(actual, (left, top, width, height), strict=True):
        assert have_same_distribution(actual_values, expected_result)
    assert have_same_distribution(actual[2] / actual[3], width / height)


def test_uniform_ratios_are_swapped_half_of_the_time(run):
    crop = {"size": 4, "draw": "uniform", "area": [0.1, 0.2], "ratio": [1, 2]}
    _, _, width, height = get_crop_regions(run, {"random_resized_crop": crop}, 150, 150, 1000)
    rng = np.random.default_rng(0)
    assert have_same_distribution(
        width / height, rng.uniform(1, 2, 4000) ** rng.choice([-1, 1], 4000)
    )
    assert have_same_distribution(width * height / 150**2, rng.uniform(0.1, 0.2, 4000))


def test_the_fallback_is_the_evaluation_crop(run):
    file = encode_image(make_test_image(0, 9, 400))
    actual = run([file], {"random_resized_crop": {"size": 20, "fallback_size": 25}})
    resize = {"resize": {"size": 25, "fit": "shorter"}}
    expected = run([file], resize, {"center_crop": {"size": 20, "rounding": "up"}})
    assert np.array_equal(get_images(actual), get_images(expected))


def test_a_batch_can_share_its_crop(run):
    found = get_crop_regions(
        run, {"random_resized_crop": {"size": 4, "per_batch": True}}, count=500
    )
    by_batch = found.T.reshape(5, 100, 4)
    assert (by_batch == by_batch[:, :1]).all()
    assert len(np.unique(by_batch[:, 0], axis=0)) == 5


def test_random_square_crop_distribution(run):
    left, top, width, height = get_crop_regions(run, "random_square_crop")
    rng = np.random.default_rng(0)
    side = np.floor(60 * rng.uniform(0.8, 1, 4000))
    assert np.array_equal(width, height)
    assert have_same_distribution(width, side)
    assert have_same_distribution(top, rng.integers(0, 61 - side))
    assert have_same_distribution(left, rng.integers(0, 91 - side))


def test_scale_jitter_distribution(run):
    stages = [{"scale_jitter": {"size": [50, 60]}}, "image_size", {"center_crop": {"size": 1}}]
    sizes = stack_field(
        run([encode_image(make_test_image(0, 20, 30))] * 1000, *stages, batch_size=100),
        "image_size",
    )
    factor = 2 * np.random.default_rng(0).uniform(0.3, 2, 4000)
    assert have_same_distribution(sizes[:, 0], np.floor(20 * factor))
    assert have_same_distribution(sizes[:, 1], np.floor(30 * factor))


@pytest.mark.parametrize("vertical", [False, True])
def test_flips(run, vertical):
    source = make_test_image(0, 5, 23)
    flip = {"random_flip": {"p": 0.25, "vertical": vertical}}
    actual = np.array(get_images(run([encode_image(source)] * 1000, flip, batch_size=100)))
    flipped = (actual == np.flip(source, 0 if vertical else 1)).all((1, 2, 3))
    assert (actual[~flipped] == source).all()
    assert 200 < flipped.sum() < 300


@pytest.mark.parametrize("degrees", [0, 17, 90, -140])
def test_rotation_is_pillows(run, degrees):
    source = make_test_image(0, 60, 84)
    [actual] = get_images(
        run([encode_image(source)], {"random_rotate": {"degrees": [degrees] * 2}})
    )
    expected_result = Image.fromarray(source).rotate(degrees, fillcolor=(128,) * 3)
    # Pillow computes positions in fixed point, so a centre on a border may fall the other way.
    assert (actual != expected_result).any(2).mean() <= (0.005 if degrees % 90 else 0)


def test_padding(run):
    source = make_test_image(0, 5, 7)
    pad = {"pad_image": {"margin": 2, "size": [10, 14], "fill": [1, 2, 3]}}
    expected = np.full((10, 14, 3), [1, 2, 3])
    expected[2:7, 2:9] = source
    assert np.array_equal(get_images(run([encode_image(source)], pad))[0], expected)
