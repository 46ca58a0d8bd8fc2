"""random_affine, random_perspective, letterbox and random_hsv, against torchvision and Pillow."""

import colorsys

import numpy as np
import pytest
import torch
from image_utils import decode_rgb, encode_image, have_same_distribution, make_test_image
from PIL import Image
from torchvision import transforms
from torchvision.transforms import InterpolationMode, functional
from vision.samples import decode_pixels, get_images, stack_field

import headrace

FILL = (10, 200, 90)
AFFINE_CASES = [
    {"angle": 0, "scale": 0.61, "shear": [0, 0]},  # separable
    {"angle": 0, "scale": 1.43, "shear": [0, 0]},
    {"angle": 27.3, "scale": 1.2, "shear": [0, 0]},
    {"angle": -141, "scale": 0.7, "shear": [12, -31]},
]


def make_affine_stage(case, **options):
    shear_x, shear_y = case["shear"]
    ranges = {
        "degrees": [case["angle"]] * 2,
        "scale": [case["scale"]] * 2,
        "shear": [shear_x, shear_x, shear_y, shear_y],
    }
    return {"random_affine": ranges | {"translate": 0.3, "matrix": "matrix"} | options}


def get_translation(sample):
    height, width = sample["image"].shape[:2]
    centre = np.array([width / 2, height / 2, 1])
    return np.rint(sample["matrix"] @ centre - centre)[:2].tolist()


def get_corners(width, height):
    return np.array([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]])


def get_moved_corners(matrix, width, height):
    points = np.column_stack([get_corners(width, height), np.ones(4)]) @ matrix.T
    return points[:, :2] / points[:, 2:]


def get_differences(actual, expected):
    return np.abs(actual.astype(float) - np.asarray(expected).reshape(actual.shape))


def assert_matches_except_at_ties(sample, expected, name, tolerance):
    """Rounding decides for a point exactly on the image's edge or, if nearest, on a pixel's."""
    height, width = sample["image"].shape[:2]
    rows, columns = np.mgrid[:height, :width] + 0.5
    points = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(sample["matrix"]).T
    points = points[..., :2] / points[..., 2:]
    edges = np.rint(points)
    is_tie = np.abs(points - edges) < 1e-9
    if name == "bilinear":
        is_tie &= (edges == 0) | (edges == [width, height])
    is_tie = is_tie.any(-1)
    assert is_tie.mean() < 0.05 or min(height, width) < 3
    assert get_differences(sample["image"], expected)[~is_tie].max(initial=0) <= tolerance


@pytest.mark.parametrize("case", AFFINE_CASES)
@pytest.mark.parametrize(("name", "tolerance"), [("bilinear", 1), ("nearest", 0)])
def test_random_affine_matches_torchvision(run, files, case, name, tolerance):
    samples = run(files[8:], make_affine_stage(case, filter=name, fill=FILL))
    for sample, file in zip(samples, files[8:], strict=True):
        expected = functional.affine(
            decode_rgb(file),
            translate=get_translation(sample),
            interpolation=InterpolationMode(name),
            fill=FILL,
            **case,
        )
        assert_matches_except_at_ties(sample, expected, name, tolerance)


@pytest.mark.parametrize("case", AFFINE_CASES[1:3])
@pytest.mark.parametrize("channels", [1, 2, 4])
def test_random_affine_of_other_channel_counts_matches_pillow(run, case, channels):
    source = np.random.default_rng(0).integers(0, 256, (45, 61, channels), np.uint8)
    cast = [{"decode_raw": {"field": "image", "dtype": "uint8", "shape": list(source.shape)}}]
    [sample] = run([source.tobytes()], stages=[*cast, make_affine_stage(case)])
    for channel in range(channels):
        expected = functional.affine(
            Image.fromarray(source[..., channel]),
            translate=get_translation(sample),
            interpolation=InterpolationMode.BILINEAR,
            **case,
        )
        assert get_differences(sample["image"][..., channel], expected).max() <= 1


@pytest.mark.parametrize("case", AFFINE_CASES[1:3])
def test_random_affine_of_floats_matches_pillow(run, files, case):
    [sample] = run(files[:1], "normalize", make_affine_stage(case))
    expected = functional.affine(
        Image.fromarray(decode_pixels(files[0])[..., 1] / np.float32(255)),
        translate=get_translation(sample),
        interpolation=InterpolationMode.BILINEAR,
        **case,
    )
    assert get_differences(sample["image"][..., 1], expected).max() < 1e-4


def test_random_affine_distribution_matches_torchvision(run):
    options = {"degrees": [-20, 40], "translate": [0.1, 0.3], "scale": [0.5, 1.5], "shear": [-9, 9]}
    stage = {"random_affine": options | {"matrix": "matrix"}}
    actual = stack_field(
        run([encode_image(np.zeros((60, 90, 3)))] * 1000, stage, batch_size=100), "matrix"
    )
    torch.manual_seed(0)
    draws = [transforms.RandomAffine.get_params(*options.values(), [90, 60]) for _ in range(1000)]
    expected = np.array(
        [functional._get_inverse_affine_matrix([45, 30], *draw, inverted=False) for draw in draws]
    )
    for index in range(6):
        assert have_same_distribution(actual.reshape(-1, 9)[:, index], expected[:, index])


def test_random_affine_with_a_size_keeps_the_centre(run):
    source = make_test_image(0, 7, 20)
    stage = {"random_affine": {"size": [10, 12], "degrees": 90, "p": 0}}
    [actual] = get_images(run([encode_image(source)], stage))
    assert np.array_equal(actual, np.pad(source[:, 4:16], ((1, 2), (0, 0), (0, 0))))


@pytest.mark.parametrize(("name", "tolerance"), [("bilinear", 1), ("nearest", 0)])
def test_random_perspective_matches_torchvision(run, files, name, tolerance):
    options = {"p": 1, "filter": name, "fill": FILL, "matrix": "matrix"}
    samples = run(files[:6], {"random_perspective": options})
    for sample, file in zip(samples, files[:6], strict=True):
        source = decode_rgb(file)
        moved = get_moved_corners(sample["matrix"], *source.size)
        assert np.allclose(moved, np.rint(moved), atol=1e-6)
        coefficients = functional._get_perspective_coeffs(
            get_corners(*source.size).tolist(), np.rint(moved).tolist()
        )
        # torchvision rounds these to float32, which moves a few pixels across a boundary.
        inverse = np.linalg.inv(sample["matrix"]).ravel()
        exact = inverse[:8] / inverse[8]
        assert np.allclose(exact, coefficients, rtol=1e-5, atol=1e-7)
        expected = source.transform(
            source.size,
            Image.Transform.PERSPECTIVE,
            exact.tolist(),
            Image.Resampling[name.upper()],
            fillcolor=FILL,
        )
        assert_matches_except_at_ties(sample, expected, name, tolerance)


def test_random_perspective_distribution_matches_torchvision(run):
    stage = {"random_perspective": {"distortion_scale": 0.4, "matrix": "matrix"}}
    matrices = stack_field(
        run([encode_image(np.zeros((61, 90, 3)))] * 2000, stage, batch_size=100), "matrix"
    )
    warped = [matrix for matrix in matrices if not np.array_equal(matrix, np.eye(3))]
    assert 900 < len(warped) < 1100
    actual = np.rint([get_moved_corners(matrix, 90, 61).ravel() for matrix in warped])
    torch.manual_seed(0)
    draw = transforms.RandomPerspective.get_params
    expected = np.array([np.ravel(draw(90, 61, 0.4)[1]) for _ in range(1000)])
    for index in range(8):
        assert have_same_distribution(actual[:, index], expected[:, index])
        assert set(actual[:, index]) == set(expected[:, index])


def test_extreme_perspectives_of_tiny_images_stay_finite(run):
    sizes = [(1, 1), (1, 9), (2, 2), (3, 4), (8, 8)]
    records = [encode_image(make_test_image(0, *size)) for size in sizes] * 40
    stage = {"random_perspective": {"p": 1, "distortion_scale": 1, "matrix": "matrix"}}
    assert (np.linalg.det(stack_field(run(records, stage), "matrix")) > 0).all()


@pytest.mark.parametrize(
    "stage",
    [*map(make_affine_stage, AFFINE_CASES), {"random_perspective": {"p": 1}}],
)
def test_a_crop_after_a_warp_changes_no_pixel(run, files, stage):
    crop = {"random_crop": {"size": [31, 45], "offset": "offset"}}
    whole, cropped = run(files[:4], stage), run(files[:4], stage, crop, {"random_flip": {"p": 1}})
    for expected, actual in zip(get_images(whole), cropped, strict=True):
        top, left = actual["offset"]
        assert np.array_equal(actual["image"][:, ::-1], expected[top : top + 31, left : left + 45])


@pytest.mark.parametrize("upscale", [True, False])
def test_letterbox_matches_torch_interpolation_and_padding(run, files, upscale):
    actual = get_images(run(files, {"letterbox": {"size": [301, 420], "upscale": upscale}}))
    for image, file in zip(actual, files, strict=True):
        source = torch.tensor(decode_pixels(file)).permute(2, 0, 1)[None].float()
        scale = min(301 / source.shape[2], 420 / source.shape[3], np.inf if upscale else 1)
        height, width = (round(side * scale) for side in source.shape[2:])
        top, left = (301 - height) // 2, (420 - width) // 2
        resized = torch.nn.functional.interpolate(source, (height, width), mode="bilinear")
        expected = np.full((301, 420, 3), 114.0)
        expected[top : top + height, left : left + width] = resized[0].permute(1, 2, 0)
        assert get_differences(image, expected).max() <= 1


def test_random_hsv_matches_colorsys(run):
    source = np.random.default_rng(0).integers(0, 256, (2, 300, 3), np.uint8)
    source[1, :4] = [[0, 0, 0], [255, 255, 255], [255, 0, 0], [9, 9, 200]]
    hsv = np.apply_along_axis(lambda pixel: colorsys.rgb_to_hsv(*pixel), -1, source.astype(float))
    stage = {"random_hsv": {"hue": 0.4, "saturation": 0.7, "value": 0.4}}
    changes = []
    for image in get_images(run([encode_image(source)] * 30, stage)):
        # Estimates the three random values from the pixels that no change clamps.
        result = np.apply_along_axis(lambda p: colorsys.rgb_to_hsv(*p), -1, image.astype(float))
        is_usable = (hsv[..., 1] > 0.3) & (hsv[..., 1] < 0.58) & (np.abs(hsv[..., 2] - 130) < 50)
        before, after = hsv[is_usable], result[is_usable]
        hue = np.mean((after[:, 0] - before[:, 0] + 0.5) % 1 - 0.5)
        factors = after[:, 1:].sum(0) / before[:, 1:].sum(0)
        changes.append([hue, *factors])
        changed = np.dstack([(hsv[..., 0] + hue) % 1, (hsv[..., 1:] * factors).clip(0, [1, 255])])
        expected = np.apply_along_axis(lambda pixel: colorsys.hsv_to_rgb(*pixel), -1, changed)
        assert get_differences(image, expected).max() < 2  # 1, and the error of the estimate
    spread = np.abs(np.array(changes) - [0, 1, 1]).max(0) / [0.4, 0.7, 0.4]
    assert ((spread > 0.8) & (spread < 1.01)).all()


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"random_affine": {"degrees": [9, 1]}}, r"degrees is \[9, 1\]"),
        ({"random_affine": {"shear": [1, 2, 3]}}, "shear has 3 numbers"),
        ({"random_affine": {"scale": [0, 1]}}, "scale"),
        ({"random_perspective": {"fill": [1, 2]}}, "fill"),
        ("letterbox", "size: is required"),
    ],
)
def test_bad_parameters_are_config_errors(run, files, stage, message):
    with pytest.raises(headrace.ConfigError, match=message):
        run(files[:1], stage)
